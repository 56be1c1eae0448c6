package chaos

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// faultPatience is how long a fault stays in place for something to run into it.
const faultPatience = 5 * time.Second

// fault is one kind. Each comes and goes by itself, so they overlap.
type fault struct {
	name string
	// rest is the longest pause between two of them.
	rest time.Duration
	// inject reports whether it met anything. One that did not is not counted.
	inject func(ctx context.Context, dice *rand.Rand) bool
}

// tally counts the faults that fired, by kind.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[kind]++
}

func (t *tally) all() map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.counts)
}

func (t *tally) total() (n int) {
	for _, count := range t.all() {
		n += count
	}
	return n
}

func (w *world) unfired(kinds []fault) (names []string) {
	counts := w.fired.all()
	for _, kind := range kinds {
		if counts[kind.name] == 0 {
			names = append(names, kind.name)
		}
	}
	return names
}

// repeat injects a fault until ctx ends. It tries again at once while its kind has not fired.
func (w *world) repeat(ctx context.Context, kind fault) {
	dice := w.dice(kind.name)
	for rest := upTo(dice, 4*time.Second); last(ctx, rest); {
		began := time.Now()
		if kind.inject(ctx, dice) {
			w.fired.add(kind.name)
			w.history.note("%s, for %s", kind.name, time.Since(began).Round(time.Millisecond))
		}
		if rest = upTo(dice, kind.rest); w.fired.all()[kind.name] == 0 {
			rest = 100 * time.Millisecond
		}
	}
}

// episode turns a fault on until its hits rise, and for a time after.
func episode(ctx context.Context, length time.Duration, hits func() int, turn func(on bool)) bool {
	before := hits()
	turn(true)
	defer turn(false)
	hit := awaitFor(ctx, faultPatience, func() bool { return hits() > before })
	if hit {
		last(ctx, length)
	}
	return hit
}

// decisive are the calls that spend, end or record something, by the step that they belong to.
var decisive = [][]string{
	{"POST nodeclaims"}, {"ec2:CreateFleet"}, {"modal:SandboxCreate", "modal:SandboxCreateV2"}, {"PUT nodeclaims/status"},
	{"PATCH pods"}, {"agent:Start"}, {"PATCH pods/status"}, {"agent:Stop", "DELETE pods"}, {"PUT nodeclaims", "DELETE nodeclaims"},
	{"ec2:TerminateInstances", "modal:SandboxTerminate", "modal:SandboxTerminateV2"}, {"ec2:CreateVolume", "modal:VolumeGetOrCreate", "PUT disks/status"},
}

func drawPoints(dice *rand.Rand, after bool) (points []point) {
	for _, call := range pick(dice, decisive...) {
		points = append(points, point{call, after})
	}
	return points
}

func (w *world) faults() []fault {
	kill := func(after bool) fault {
		return fault{killKind(after), 60 * time.Second, func(ctx context.Context, dice *rand.Rand) bool {
			w.managers.killAt(ctx, drawPoints(dice, after))
			return false
		}}
	}
	return slices.Concat(w.ec2Faults(), w.modalFaults(), []fault{
		kill(false), kill(true),
		{"paused leader woken", 2 * time.Minute, func(ctx context.Context, dice *rand.Rand) bool {
			return w.managers.pauseAt(ctx, drawPoints(dice, false), w.longest(dice, 2*time.Second, 8*time.Second))
		}},
		{"API server outage", 2 * time.Minute, func(ctx context.Context, dice *rand.Rand) bool {
			// The longest cost the leader its Lease.
			return episode(ctx, w.longest(dice, time.Second, 14*time.Second), func() int { return int(w.gate.refused.Load()) }, w.gate.cut)
		}},
		{"API server: lost replies", 20 * time.Second, func(ctx context.Context, dice *rand.Rand) bool {
			return episode(ctx, upTo(dice, 300*time.Millisecond), func() int { return int(w.gate.dropped.Load()) }, w.gate.losing.Store)
		}},
		{"Pod force-deleted", 10 * time.Second, w.forceDelete},
		{"claim's finalizer removed", 10 * time.Second, w.removeFinalizer},
	})
}

// longest draws a fault's length. Only a thorough run has time for the long ones, and draws one in four.
func (w *world) longest(dice *rand.Rand, usual, rare time.Duration) time.Duration {
	if dice.IntN(4) == 0 && w.plan.thorough {
		return rare
	}
	return upTo(dice, usual)
}

func (w *world) anyClaim(ctx context.Context, dice *rand.Rand) *v1alpha1.NodeClaim {
	var list v1alpha1.NodeClaimList
	if !w.must(w.history.cache.List(ctx, &list)) || len(list.Items) == 0 {
		return nil
	}
	return &list.Items[dice.IntN(len(list.Items))]
}

var noFinalizers = client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/metadata/finalizers"}]`))

// forceDelete takes a Pod that has a claim, at whatever stage, and its Job's finalizer too.
func (w *world) forceDelete(ctx context.Context, dice *rand.Rand) bool {
	claim := w.anyClaim(ctx, dice)
	if claim == nil {
		return false
	}
	ref, pod := claim.Spec.PodRef, &corev1.Pod{}
	pod.Namespace, pod.Name = ref.Namespace, ref.Name
	w.history.strike(ref.UID)
	if w.admin.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &ref.UID}) != nil {
		return false
	}
	_ = w.admin.Patch(ctx, pod, noFinalizers) // most have none
	return true
}

// removeFinalizer strips a claim, and mostly deletes it too, which leaves its instance with no record.
func (w *world) removeFinalizer(ctx context.Context, dice *rand.Rand) bool {
	claim, deletes := w.anyClaim(ctx, dice), dice.IntN(4) > 0
	if claim == nil || len(claim.Finalizers) == 0 {
		return false
	}
	w.history.strike(claim.Spec.PodRef.UID)
	w.history.mu.Lock()
	if r := w.history.claim(claim.UID); r.Stripped.IsZero() {
		r.Stripped = time.Now()
	}
	w.history.mu.Unlock()
	// The UID keeps this from a later claim of the same name.
	strip := []byte(`{"metadata":{"finalizers":null,"uid":"` + claim.UID + `"}}`)
	if w.admin.Patch(ctx, claim, client.RawPatch(types.MergePatchType, strip)) != nil {
		return false
	}
	if deletes {
		_ = w.admin.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}) // it may have been going anyway
	}
	return true
}
