package aws

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula/nebula/providers"
)

const (
	watchInterval = 20 * time.Second
	// eagerInterval is the pace of the watch's calls while something is about to change.
	eagerInterval = 6 * time.Second
	eagerSpell    = 30 * time.Second
	// goneMemory lets the controllers hear that an instance has ended before it is forgotten.
	goneMemory = 10 * time.Minute
)

// inventory is the instances of a region that were launched or asked about.
type inventory struct {
	wake chan struct{}

	mu       sync.Mutex
	machines map[providers.Ref]*machine
	hurried  time.Time
}

func newInventory() inventory {
	return inventory{wake: make(chan struct{}, 1), machines: map[providers.Ref]*machine{}}
}

// hurry has the watch look soon, and often for a while.
func (v *inventory) hurry() {
	v.mu.Lock()
	v.hurried = time.Now()
	v.mu.Unlock()
	select {
	case v.wake <- struct{}{}:
	default:
	}
}

// living returns the machines that are not gone, and drops those that long have been.
func (v *inventory) living() []*machine {
	v.mu.Lock()
	defer v.mu.Unlock()
	var living []*machine
	for ref, m := range v.machines {
		if ended := m.view().ended; ended.IsZero() {
			living = append(living, m)
		} else if time.Since(ended) > goneMemory {
			delete(v.machines, ref)
		}
	}
	return living
}

func (v *inventory) occupied() bool { return len(v.living()) > 0 }

func (v *inventory) get(ref providers.Ref) *machine {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.machines[ref]
}

// awaited reports whether this process launched the instance, and EC2 may not be showing it yet.
func (v *inventory) awaited(ref providers.Ref) bool {
	m := v.get(ref)
	return m != nil && m.launched && m.view().state == "" && time.Since(m.since) < visibilityDelay
}

// track returns an instance's machine. The type is known only to the process that launched it.
func (r *region) track(ref providers.Ref, instanceType string) *machine {
	v := &r.inventory
	v.mu.Lock()
	m, known := v.machines[ref]
	if !known {
		m = newMachine(r, ref, instanceType)
		v.machines[ref] = m
	}
	v.mu.Unlock()
	if !known {
		v.hurry()
	}
	return m
}

// observe passes on whatever EC2 has said, whoever asked.
func (r *region) observe(found []instance) {
	for _, i := range found {
		if m := r.inventory.get(i.Ref); m != nil {
			m.observe(i)
		}
	}
}

// watch lists the region for as long as it has instances. Its calls are paced by the page.
func (r *region) watch(ctx context.Context) {
	pace := rate.NewLimiter(rate.Every(eagerInterval), 3)
	for delay := watchInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.inventory.wake:
		case <-time.After(delay):
		}
		delay = watchInterval
		if !r.inventory.occupied() || pace.Wait(ctx) != nil {
			continue
		}
		living := r.inventory.living()
		if err := r.survey(ctx, living, pace); err != nil && ctx.Err() == nil {
			r.log.Error(err, "could not list instances")
		}
		r.inventory.mu.Lock()
		eager := time.Since(r.inventory.hurried) < eagerSpell
		r.inventory.mu.Unlock()
		if eager || slices.ContainsFunc(living, (*machine).unaddressed) {
			delay = time.Second
		}
	}
}

// survey lists the region, then asks by ID about the machines that the list left out.
func (r *region) survey(ctx context.Context, living []*machine, pace *rate.Limiter) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	listed, err := r.list(ctx)
	if err != nil {
		return err
	}
	for range len(listed) / pageSize {
		pace.Reserve()
	}
	missing := slices.DeleteFunc(without(living, listed), func(m *machine) bool { return r.inventory.awaited(m.ref) && time.Since(m.since) < eagerSpell })
	for chunk := range slices.Chunk(missing, maxBatch) {
		pace.Reserve()
		var ids []string
		for _, m := range chunk {
			ids = append(ids, m.ref.ID)
		}
		found, err := r.describeIDs(ctx, ids)
		if err != nil {
			return err
		}
		for _, m := range without(chunk, found) {
			if time.Since(m.since) >= visibilityDelay {
				m.observe(instance{Instance: providers.Instance{Ref: m.ref, State: providers.Gone}})
			}
		}
	}
	return nil
}

func without(machines []*machine, found []instance) []*machine {
	seen := make(map[providers.Ref]bool, len(found))
	for _, i := range found {
		seen[i.Ref] = true
	}
	return slices.DeleteFunc(slices.Clone(machines), func(m *machine) bool { return seen[m.ref] })
}
