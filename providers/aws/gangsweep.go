package aws

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nebula/nebula/internal/pause"
)

const (
	// gangIdle outlasts a launch. It is short because each try of each gang makes a group, and a region holds 2,500.
	gangIdle          = 2 * time.Minute
	gangSweepInterval = time.Minute
	// Where no gang is known, only one sweep in so many looks for what another process left.
	quietSweeps = 5
)

// gangs remembers when each launch of a gang was last wanted. What there is to remove is read from EC2.
type gangs struct {
	mu   sync.Mutex
	used map[string]time.Time
}

func (g *gangs) use(gang string, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.used[gang] = now
}

func (g *gangs) known() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.used) > 0
}

// idle returns the gangs that have gone unused, and forgets those of which EC2 shows nothing. One
// that is new to this process counts as just used, since another may be launching it.
func (g *gangs) idle(shown []string, now time.Time, patience time.Duration) map[string]bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	exists := map[string]bool{}
	for _, gang := range shown {
		exists[gang] = true
		if g.used[gang].IsZero() {
			g.used[gang] = now
		}
	}
	idle := map[string]bool{}
	for gang, used := range g.used {
		if now.Sub(used) < patience {
			continue
		}
		idle[gang] = true
		if !exists[gang] {
			delete(g.used, gang)
		}
	}
	return idle
}

// keepSweepingGangs does not wait for launches to pause, as keepTidy does: a busy region needs it most.
func (r *region) keepSweepingGangs(ctx context.Context) {
	for round := 1; pause.For(ctx, gangSweepInterval); round++ {
		if round%quietSweeps != 0 && !r.gangs.known() {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, gangIdle)
		if _, err := r.sweepGangs(ctx, time.Now(), gangIdle); err != nil && r.gangs.known() {
			r.log.Error(err, "could not remove the launch templates and security groups of past gangs")
		}
		cancel()
	}
}

// sweepGangs removes the templates of idle gangs, and the groups of those with no instance left. It
// reports whether a group had to stay because something is in it.
func (r *region) sweepGangs(ctx context.Context, now time.Time, patience time.Duration) (held bool, err error) {
	templates, err := r.describeTemplates(ctx)
	if err != nil {
		return false, err
	}
	groups, err := r.describeGroups(ctx)
	if err != nil {
		return false, err
	}
	var shown []string
	for _, template := range templates {
		shown = append(shown, gangOf(template.Tags))
	}
	for _, group := range groups {
		shown = append(shown, gangOf(group.Tags))
	}
	idle := r.gangs.idle(slices.DeleteFunc(shown, func(gang string) bool { return gang == "" }), now, patience)
	if len(idle) == 0 {
		return false, nil
	}
	for gang := range idle {
		r.shared.groups.drop(gang)
	}
	instances, err := r.list(ctx)
	if err != nil {
		return false, err
	}

	for _, group := range groups {
		switch {
		case !idle[gangOf(group.Tags)]:
		case slices.ContainsFunc(instances, func(i instance) bool { return slices.Contains(i.groups, sdk.ToString(group.GroupId)) }):
			held = true
		default:
			inUse, deleteErr := r.deleteGroup(ctx, group.GroupId)
			held, err = held || inUse, errors.Join(err, deleteErr)
		}
	}
	for _, template := range templates {
		if idle[gangOf(template.Tags)] {
			r.shared.templates.drop(sdk.ToString(template.LaunchTemplateName))
			err = errors.Join(err, r.deleteTemplate(ctx, template.LaunchTemplateId))
		}
	}
	return held, err
}
