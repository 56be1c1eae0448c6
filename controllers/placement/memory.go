package placement

import (
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podstatus"
)

const (
	// gangMemory is how long a gang that has stopped trying is remembered to have tried.
	gangMemory = time.Hour
	// maxGangBackoff is the most times failover.blocklistTTL that a gang avoids an offer which keeps failing it.
	maxGangBackoff = 8
)

// memory is what the claims have shown of the providers. Losing it costs an attempt that fails again.
type memory struct {
	clock clock.PassiveClock

	mu     sync.Mutex
	blocks planner.Blocks
	// lastHeld is when each region last gave an instance.
	lastHeld map[string]time.Time
	// gangs has the failed attempts of each, since its claims go with every launch that fails.
	gangs map[types.NamespacedName][]v1alpha1.Attempt
}

func newMemory(clock clock.PassiveClock) *memory {
	return &memory{clock: clock, lastHeld: map[string]time.Time{}, gangs: map[types.NamespacedName][]v1alpha1.Attempt{}}
}

// learn takes in a claim's attempts. It may be nil.
func (m *memory) learn(claim *v1alpha1.NodeClaim) {
	if claim == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if region := claims.Lane(claim, ""); claims.Held(claim) {
		m.lastHeld[region] = podstatus.Later(m.lastHeld[region], claim.Answer().Time.Time)
	}
	m.blocks = m.blocks.With(claim.Status.Attempts, m.clock.Now())
	if claim.Spec.Gang != nil {
		m.learnOfGang(claim)
	}
}

func (m *memory) learnOfGang(claim *v1alpha1.NodeClaim) {
	key, now := types.NamespacedName{Namespace: claim.Spec.PodRef.Namespace, Name: claim.Spec.Gang.Name}, m.clock.Now()
	var attempt v1alpha1.Attempt
	switch why := claim.Status.Revocation; {
	case claim.Refused():
		attempt = *claim.Answer()
	case claims.RevokedFor(claim, v1alpha1.RevokedGangTimeout) && !claims.Held(claim):
		attempt = v1alpha1.Attempt{Target: claim.Spec.Target, Message: why.Message}
	case len(claim.Status.Gang.Peers) > 0 && why == nil:
		// An earlier run of the same name says nothing of what has failed since.
		if history := m.gangs[key]; len(history) > 0 && claim.Spec.AttemptTime.After(history[len(history)-1].Time.Time) {
			delete(m.gangs, key)
		}
		return
	default:
		return
	}

	history := m.gangs[key]
	pause := claim.Spec.Failover.BlocklistTTL.Duration
	for _, earlier := range history {
		switch {
		case earlier.Target != attempt.Target:
		case earlier.Time.After(claim.Spec.AttemptTime.Time):
			return // one launch says the same thing in many claims, and many times in each
		default:
			// A partial set is paid for each time that it is tried.
			pause = min(2*pause, maxGangBackoff*claim.Spec.Failover.BlocklistTTL.Duration)
		}
	}
	attempt.Scope, attempt.BlockedUntil = v1alpha1.ScopeClaim, new(metav1.NewMicroTime(now.Add(pause)))
	if attempt.Number, attempt.Time = 1, metav1.NewTime(now); len(history) > 0 {
		attempt.Number += history[len(history)-1].Number
	}
	maps.DeleteFunc(m.gangs, func(_ types.NamespacedName, h []v1alpha1.Attempt) bool {
		return now.Sub(h[len(h)-1].Time.Time) > gangMemory
	})
	m.gangs[key] = append(slices.Clone(history[max(len(history)+1-v1alpha1.MaxAttemptHistory, 0):]), attempt)
}

func (m *memory) blocklist() planner.Blocks {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blocks
}

func (m *memory) historyOf(gang types.NamespacedName) []v1alpha1.Attempt {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.gangs[gang]
}

func (m *memory) lastProgress(claim *v1alpha1.NodeClaim) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return podstatus.Later(claim.Spec.AttemptTime.Time, m.lastHeld[claims.Lane(claim, "")])
}
