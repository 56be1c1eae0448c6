package chaos

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/tests/chaos/guest"
	"github.com/nebula/nebula/tests/clouds"
	"github.com/nebula/nebula/tests/clouds/ec2"
	"github.com/nebula/nebula/tests/clouds/modal"
)

// standIn is a cloud whose faults are an F.
type standIn[F any] interface {
	ChangeFaults(func(*F))
	Hits() clouds.Hits
}

// cloudFault is an episode at a stand-in. set turns it on with dice, and off without.
func cloudFault[F any](cloud standIn[F], name string, rest time.Duration, hits func(clouds.Hits) int, set func(f *F, dice *rand.Rand)) fault {
	return fault{name, rest, func(ctx context.Context, dice *rand.Rand) bool {
		return episode(ctx, upTo(dice, 2*time.Second), func() int { return hits(cloud.Hits()) }, func(on bool) {
			cloud.ChangeFaults(func(f *F) { set(f, when(on, dice)) })
		})
	}}
}

// when returns a value, or else its zero.
func when[T any](on bool, value T) (zero T) {
	if on {
		return value
	}
	return zero
}

// some draws, for each kind of call, how many in a row are to fail. Enough of them outlast an SDK's retries.
func some(dice *rand.Rand, calls ...string) map[string]int {
	counts := map[string]int{}
	for _, call := range when(dice != nil, calls) {
		counts[call] = 1 + dice.IntN(5)
	}
	return counts
}

// one draws a list of one name.
func one(dice *rand.Rand, names ...string) []string {
	if dice == nil {
		return nil
	}
	return []string{pick(dice, names...)}
}

func lostReplies(h clouds.Hits) int { return h.LostReplies }
func hidden(h clouds.Hits) int      { return h.Hidden }
func ignored(h clouds.Hits) int     { return h.IgnoredTerminates }
func throttled(h clouds.Hits) int   { return h.Throttled }
func soldOut(h clouds.Hits) int     { return h.SoldOut }
func outages(h clouds.Hits) int     { return h.Outages }

func (w *world) ec2Faults() []fault {
	calls := []string{"CreateFleet", "TerminateInstances", "DescribeInstances", "CreateTags", "CreateVolume", "AttachVolume", "DeleteVolume",
		"CreateLaunchTemplate", "CreateSecurityGroup"}
	keys := []ec2.Key{ec2.DefaultKey, ec2.RotatedKey}
	return []fault{
		// A lost reply is at its worst when what it made cannot be seen either.
		cloudFault(w.ec2, "EC2: lost replies", 10*time.Second, lostReplies, func(f *ec2.Faults, dice *rand.Rand) {
			f.LostReplies, f.Lag = some(dice, calls...), when(dice != nil, lag)
		}),
		cloudFault(w.ec2, "EC2: late visibility", 15*time.Second, hidden, func(f *ec2.Faults, dice *rand.Rand) { f.Lag = when(dice != nil, lag) }),
		cloudFault(w.ec2, "EC2: ignored terminates", 15*time.Second, ignored, func(f *ec2.Faults, dice *rand.Rand) { f.IgnoreTerminates = dice != nil }),
		cloudFault(w.ec2, "EC2: throttling", 15*time.Second, throttled, func(f *ec2.Faults, dice *rand.Rand) { f.Throttled = some(dice, calls...) }),
		cloudFault(w.ec2, "EC2: no capacity", 20*time.Second, soldOut, func(f *ec2.Faults, dice *rand.Rand) {
			f.Shortages = nil
			for _, region := range one(dice, regions...) {
				f.Shortages = []ec2.Shortage{{Region: region}}
			}
		}),
		cloudFault(w.ec2, "EC2: dead region", 30*time.Second, outages, func(f *ec2.Faults, dice *rand.Rand) {
			if f.DeadRegions, f.HungRegions = one(dice, regions...), nil; dice != nil && dice.IntN(4) == 0 && w.plan.thorough {
				f.DeadRegions, f.HungRegions = nil, f.DeadRegions
			}
		}),
		w.revocation("EC2: revoked credentials", w.ec2.Hits,
			func(key int, on bool) {
				w.ec2.ChangeFaults(func(f *ec2.Faults) { f.Revoked = when(on, []string{keys[key].ID}) })
			},
			func(key int) *corev1.Secret { return w.awsCredentials(keys[key]) }),
		{"EC2: Spot interruption", 10 * time.Second, func(_ context.Context, dice *rand.Rand) bool {
			victim := w.victim(dice, func(g *guest.Guest) bool { return g.Spot })
			return victim != nil && w.ec2.Interrupt(victim.ID, upTo(dice, 2*time.Second)) == nil
		}},
	}
}

func (w *world) modalFaults() []fault {
	calls := []string{"SandboxCreate", "SandboxCreateV2", "SandboxTerminate", "SandboxTerminateV2", "SandboxListV2", "SandboxTagsGet", "SandboxTagsGetV2",
		"VolumeGetOrCreate", "VolumeDelete", "TaskExecStart", "TaskExecStdinWrite"}
	tokens := []modal.Token{modal.DefaultToken, modal.RotatedToken}
	return []fault{
		cloudFault(w.modal, "Modal: lost replies", 10*time.Second, lostReplies, func(f *modal.Faults, dice *rand.Rand) {
			f.LoseReplies, f.Lag = some(dice, calls...), when(dice != nil, lag)
		}),
		cloudFault(w.modal, "Modal: late visibility", 15*time.Second, hidden, func(f *modal.Faults, dice *rand.Rand) { f.Lag = when(dice != nil, lag) }),
		cloudFault(w.modal, "Modal: ignored terminates", 15*time.Second, ignored, func(f *modal.Faults, dice *rand.Rand) { f.IgnoreTerminates = dice != nil }),
		cloudFault(w.modal, "Modal: throttling", 15*time.Second, throttled, func(f *modal.Faults, dice *rand.Rand) {
			f.Throttle, f.NoRetryPolicy = some(dice, calls...), dice != nil && dice.IntN(2) == 0
		}),
		cloudFault(w.modal, "Modal: no capacity", 20*time.Second, soldOut, func(f *modal.Faults, dice *rand.Rand) { f.Queued = one(dice, "T4", "CPU") }),
		cloudFault(w.modal, "Modal: outage", time.Minute, outages, func(f *modal.Faults, dice *rand.Rand) { f.Outage = dice != nil }),
		w.revocation("Modal: revoked credentials", w.modal.Hits,
			func(key int, on bool) {
				w.modal.ChangeFaults(func(f *modal.Faults) { f.Revoked = when(on, []string{tokens[key].ID}) })
			},
			func(key int) *corev1.Secret { return w.modalCredentials(tokens[key]) }),
		{"Modal: preemption", 10 * time.Second, func(_ context.Context, dice *rand.Rand) bool {
			victim := w.victim(dice, func(g *guest.Guest) bool { return g.Provider == "modal" })
			return victim != nil && w.modal.End(victim.ID, modal.Preempted) == nil
		}},
	}
}

// revocation takes away the key in use, and after a time gives the manager the account's other one.
func (w *world) revocation(name string, hits func() clouds.Hits, revoke func(key int, on bool), secret func(key int) *corev1.Secret) fault {
	key := 0
	return fault{name, 90 * time.Second, func(ctx context.Context, dice *rand.Rand) bool {
		defer revoke(key, false)
		hit := episode(ctx, upTo(dice, 2*time.Second), func() int { return hits().Revoked }, func(bool) { revoke(key, true) })
		key = 1 - key
		w.must(w.admin.Update(w.t.Context(), secret(key)))
		last(ctx, time.Second)
		return hit
	}}
}

// victim draws one of our instances for the cloud to take back, which excuses its Pod.
func (w *world) victim(dice *rand.Rand, eligible func(*guest.Guest) bool) *guest.Guest {
	guests := slices.DeleteFunc(w.fleet.Live(), func(g *guest.Guest) bool { return g.Key.Install == neighbour || !eligible(g) })
	if len(guests) == 0 {
		return nil
	}
	victim := pick(dice, guests...)
	w.history.mu.Lock()
	claim := w.history.claims[victim.Key.Claim]
	var pod types.UID
	if claim != nil {
		pod = claim.Pod
	}
	w.history.mu.Unlock()
	if pod == "" {
		return nil // the watch is behind
	}
	w.history.strike(pod)
	return victim
}
