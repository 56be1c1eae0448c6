package ec2

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Machine is a booted instance.
type Machine interface {
	// IP is both its private and its public address.
	IP() string
	// Done is closed when it has powered itself off.
	Done() <-chan struct{}
	Stop() error
	// SpotNotice announces through its metadata when it will be taken back.
	SpotNotice(at time.Time)
	Console() string
}

type instance struct {
	Instance
	vCPUs   int
	visible time.Time
	machine Machine
	// end begins its shutdown.
	end context.CancelFunc
}

func (i *instance) active() bool { return i.State == Pending || i.State == Running }

func (s *Server) launch(r *request, p *pool) string {
	i := &instance{Instance: p.Instance, vCPUs: p.vCPUs, visible: r.now.Add(s.faults.Lag)}
	i.ID, i.State, i.Launched, i.Volumes = s.newID("i"), Pending, r.now, slices.Clone(p.Volumes)
	for n := range i.Volumes {
		i.Volumes[n].ID = s.newID("vol")
	}
	s.instances = append(s.instances, i)
	if s.faults.Lag > 0 {
		s.hits.Hidden++
	}
	boot, host := s.options.Boot != nil && !s.faults.NoBoot, fmt.Sprintf("%d.%d", len(s.instances)/250, len(s.instances)%250+1)
	if !boot {
		i.PrivateIP = "127.10." + host
	}
	var ctx context.Context
	ctx, i.end = context.WithCancel(s.ctx)
	launched := i.Instance
	s.running.Go(func() {
		if sleep(ctx, s.options.Pending) && boot {
			s.boot(ctx, i, launched)
		} else {
			s.locked(func() { i.start(i.PrivateIP, "127.20."+host) })
			<-ctx.Done()
		}
		if sleep(s.ctx, s.options.ShuttingDown) {
			s.locked(i.finish)
		}
	})
	return i.ID
}

// boot runs an instance's machine until either of them ends.
func (s *Server) boot(ctx context.Context, i *instance, launched Instance) {
	machine, err := s.options.Boot(ctx, launched)
	if err != nil {
		s.locked(func() { i.Error = err.Error(); i.shutDown(ReasonFailed) })
		return
	}
	s.locked(func() { i.machine = machine; i.start(machine.IP(), machine.IP()) })
	select {
	case <-machine.Done():
		s.locked(func() { i.shutDown(ReasonPoweredOff) })
	case <-ctx.Done():
	}
	if err := machine.Stop(); err != nil {
		s.locked(func() { i.Error = err.Error() })
	}
}

func (i *instance) start(private, public string) {
	if i.State != Pending {
		return
	}
	i.State, i.Started, i.PrivateIP = Running, time.Now(), private
	if *i.AssociatePublicIP {
		i.PublicIP = public
	}
}

func (i *instance) shutDown(reason string) {
	switch {
	case i.active():
		i.State, i.Reason = ShuttingDown, reason
		i.end()
	case i.State == Stopped && reason == ReasonTerminated:
		i.State, i.Reason, i.Ended = Terminated, reason, time.Now()
	case i.State == ShuttingDown && i.stops():
		i.Reason = reason
	}
}

// stops says whether an instance that is shutting down will be kept, and its disks paid for.
func (i *instance) stops() bool {
	return i.Reason == ReasonPoweredOff && i.ShutdownBehavior != "terminate" && i.Market == OnDemand
}

func (i *instance) finish() {
	if i.stops() {
		i.State = Stopped
	} else {
		i.State, i.Ended = Terminated, time.Now()
	}
}

// End shuts an instance down from outside the API, for one of the reasons.
func (s *Server) End(id, reason string) error {
	return s.change(id, func(i *instance) error {
		i.shutDown(reason)
		return nil
	})
}

// Interrupt gives a Spot instance notice, and takes it back when that has run out. EC2 gives two minutes.
func (s *Server) Interrupt(id string, notice time.Duration) error {
	return s.change(id, func(i *instance) error {
		if i.Market != Spot || i.State != Running {
			return fmt.Errorf("only a running Spot instance can be interrupted, and %s is %s and %s", id, i.Market, i.State)
		}
		if i.machine != nil {
			i.machine.SpotNotice(time.Now().Add(notice))
		}
		s.running.Go(func() {
			if sleep(s.ctx, notice) {
				s.locked(func() { i.shutDown(ReasonInterrupted) })
			}
		})
		return nil
	})
}

// Console returns what an instance's machine has printed.
func (s *Server) Console(id string) (output string, err error) {
	err = s.change(id, func(i *instance) error {
		output = i.console()
		return nil
	})
	return output, err
}

func (i *instance) console() string {
	if i.machine == nil {
		return i.Error
	}
	return i.machine.Console()
}

func (s *Server) change(id string, do func(*instance) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := slices.IndexFunc(s.instances, func(i *instance) bool { return i.ID == id }); n >= 0 {
		return do(s.instances[n])
	}
	return fmt.Errorf("there is no instance %q in the ledger", id)
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
