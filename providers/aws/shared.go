package aws

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nebula/nebula/internal/pause"
)

// sharedIdle is how long a launch template is kept after its last launch.
const sharedIdle = 10 * time.Minute

// shared is what a region's launches have in common.
type shared struct {
	network memo[struct{}, network]
	images  memo[bool, image]
	// groups are by VPC, or by gang.
	groups    memo[string, string]
	templates memo[string, string]

	// inUse is held for reading by each launch, and for writing while anything is removed.
	inUse sync.RWMutex

	mu sync.Mutex
	// used is when each template was last wanted, until it is removed.
	used map[string]time.Time
}

func newShared() shared {
	return shared{
		network:   memo[struct{}, network]{keep: sharedIdle},
		images:    memo[bool, image]{keep: time.Hour},
		groups:    memo[string, string]{keep: sharedIdle},
		templates: memo[string, string]{keep: sharedIdle},
		used:      map[string]time.Time{},
	}
}

func (s *shared) use(template string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used[template] = time.Now()
}

func (s *shared) launchedHere() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.used) > 0
}

// idle reports whether a template has gone unused for long enough, and if so forgets it.
func (s *shared) idle(template string, patience time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.used[template]) < patience {
		return false
	}
	delete(s.used, template)
	return true
}

func (s *shared) forget() {
	s.groups.forget()
	s.templates.forget()
}

// CleanUp implements providers.Cleaner.
func (p *provider) CleanUp(ctx context.Context) error {
	return p.inEachRegion(ctx, callTimeout, func(ctx context.Context, r *region) error {
		r.shared.inUse.Lock()
		defer r.shared.inUse.Unlock()
		for {
			// A group is held for a moment after its last instance has ended.
			gangHeld, gangErr := r.sweepGangs(ctx, time.Now(), 0)
			held, err := r.tidy(ctx, 0)
			if err := cmp.Or(gangErr, err); err != nil || !held && !gangHeld {
				return err
			}
			if live, err := r.list(ctx); err != nil || len(live) > 0 {
				return err
			}
			if !pause.For(ctx, 2*time.Second) {
				return errors.New("a security group of Nebula's is still in use by something else")
			}
		}
	})
}

func (r *region) keepTidy(ctx context.Context) {
	for pause.For(ctx, sharedIdle/2) {
		// A region that is launching can wait.
		if !r.shared.inUse.TryLock() {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		if _, err := r.tidy(ctx, sharedIdle); err != nil {
			r.log.V(1).Info("could not remove unused launch templates and security groups", "error", err)
		}
		cancel()
		r.shared.inUse.Unlock()
	}
}

// tidy removes the templates that no launch has wanted for some time, and with the last of them the
// groups. It reports whether a group had to stay because something is in it. Those of gangs are left to sweepGangs.
func (r *region) tidy(ctx context.Context, patience time.Duration) (held bool, err error) {
	templates, err := r.describeTemplates(ctx)
	if err != nil {
		return false, err
	}
	wanted := false
	for _, template := range templates {
		if gangOf(template.Tags) != "" {
			continue
		}
		if !r.shared.idle(sdk.ToString(template.LaunchTemplateName), patience) {
			wanted = true
			continue
		}
		r.shared.templates.forget()
		if err := r.deleteTemplate(ctx, template.LaunchTemplateId); err != nil {
			return false, err
		}
	}
	if wanted || patience > 0 && r.inventory.occupied() {
		return false, nil
	}
	r.shared.groups.forget()
	groups, err := r.describeGroups(ctx)
	for _, group := range groups {
		if gangOf(group.Tags) == "" {
			inUse, deleteErr := r.deleteGroup(ctx, group.GroupId)
			held, err = held || inUse, errors.Join(err, deleteErr)
		}
	}
	return held, err
}

// hasLeftovers reports whether the region shows anything of this install's. One that is forbidden or
// out of reach does not.
func (r *region) hasLeftovers(ctx context.Context) bool {
	instances, err := r.list(ctx)
	if err != nil {
		return false
	}
	templates, _ := r.describeTemplates(ctx)
	groups, _ := r.describeGroups(ctx)
	return len(instances)+len(templates)+len(groups) > 0
}
