package eks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Instance is what an Auto Scaling group launched.
type Instance struct {
	ID, Group, Zone, Type, Image string
	// RoleARN is the role that its instance profile held at launch.
	RoleARN         string
	TemplateVersion int64
	// UserData is not in base64.
	UserData []byte `json:",omitempty"`
}

// Machine is what runs an instance.
type Machine interface {
	// Stop is called once, when the instance is terminated or the Server is closed.
	Stop() error
}

// Instances returns those of every Auto Scaling group that are not terminated.
func (s *Server) Instances(ctx context.Context) ([]Instance, error) { return s.moto.instances(ctx) }

func (m *moto) instances(ctx context.Context) (instances []Instance, err error) {
	err = m.control(ctx, &instances, "instances")
	return instances, err
}

// fleet keeps a machine running for each of moto's instances.
type fleet struct {
	moto    *moto
	boot    func(context.Context, Instance) (Machine, error)
	changed chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

func startFleet(m *moto, boot func(context.Context, Instance) (Machine, error)) *fleet {
	ctx, cancel := context.WithCancel(context.Background())
	f := &fleet{moto: m, boot: boot, changed: make(chan struct{}, 1), cancel: cancel}
	if boot != nil {
		f.running.Go(func() { f.follow(ctx) })
	}
	return f
}

// notify says that the instances may have changed.
func (f *fleet) notify() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *fleet) follow(ctx context.Context) {
	terminators := map[string]context.CancelFunc{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.changed:
		}
		instances, err := f.moto.instances(ctx)
		if err != nil {
			f.report(err)
			continue
		}
		for id, terminate := range terminators {
			if !slices.ContainsFunc(instances, func(i Instance) bool { return i.ID == id }) {
				terminate()
				delete(terminators, id)
			}
		}
		for _, instance := range instances {
			if terminators[instance.ID] == nil {
				life, terminate := context.WithCancel(ctx)
				terminators[instance.ID] = terminate
				f.running.Go(func() { f.report(f.run(life, instance)) })
			}
		}
	}
}

func (f *fleet) run(life context.Context, instance Instance) error {
	machine, err := f.boot(life, instance)
	if err != nil {
		// A boot that the instance's end cut short has not failed.
		return fmt.Errorf("booting %s: %w", instance.ID, errors.Join(err, life.Err()))
	}
	<-life.Done()
	if machine == nil {
		return nil
	}
	return machine.Stop()
}

func (f *fleet) report(err error) {
	if !errors.Is(err, context.Canceled) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.err = errors.Join(f.err, err)
	}
}

func (f *fleet) stop() error {
	f.cancel()
	f.running.Wait()
	return f.err
}
