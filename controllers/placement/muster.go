package placement

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podspec"
)

// gangKey is what the members of a gang must agree on.
type gangKey struct {
	namespace, pool, queue string
	membership
}

func (a *applicant) gangKey() gangKey {
	return gangKey{namespace: a.key.Namespace, pool: a.pool.Name, queue: a.queue, membership: a.gang}
}

// roll is what has become of a gang's Pods that are not waiting for a grant.
type roll struct {
	// succeeded counts those of the same owner that have done their part.
	succeeded int
	// launching have been granted and are still gated. seated run as the gang, and extra beside it.
	launching, seated, extra int
	sites                    []planner.Site
}

// muster makes tickets of a gang's waiting Pods, and tells those that are left over what they wait for.
func (b *board) muster(ctx context.Context, key gangKey, waiting []*applicant) (entries []entry) {
	slices.SortFunc(waiting, func(a, b *applicant) int {
		return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.key.Name, b.key.Name))
	})
	size, need := int(key.Size), int(key.Size)
	if key.podGroup || len(waiting) < size {
		r := b.callRoll(ctx, key, waiting[0].owner)
		switch placed := r.succeeded + r.seated + r.extra; {
		case key.podGroup && placed >= size:
			// A PodGroup's Pods beyond its minMember start one by one.
			for _, a := range waiting {
				entries = append(entries, entry{ticket: newTicket([]*applicant{a}, planner.Request{History: a.history, Sites: r.sites}), members: []*applicant{a}})
			}
			return entries
		case r.launching+r.seated > 0:
			need = len(waiting) + 1 // it has yet to start, or to finish stopping
		case key.podGroup:
			need -= placed
		default:
			// A Job does not make again the Pods that succeeded, so the others must not wait for them.
			for _, a := range waiting {
				r.succeeded = max(r.succeeded, a.succeeded)
			}
			need -= r.succeeded % size
		}
	}

	history := b.memory.historyOf(types.NamespacedName{Namespace: key.namespace, Name: key.Name})
	for len(waiting) >= need && (len(entries) == 0 || need == size && !key.podGroup) {
		members := waiting[:need]
		ticket := newTicket(members, planner.Request{Gang: true, Split: key.Split, History: history})
		entries, waiting = append(entries, entry{ticket: ticket, members: members, ranks: ranks(members, size)}), waiting[need:]
	}
	wait := planner.Wait{Reason: v1alpha1.ReasonWaitingForGang, Message: fmt.Sprintf(
		"gang %s starts when %d of its Pods exist, could each run, and agree on their pool, queue, size and splitting", key.Name, size)}
	for _, a := range waiting {
		b.tell(a, wait, b.wake)
	}
	return entries
}

func (b *board) callRoll(ctx context.Context, key gangKey, owner types.UID) (r roll) {
	var pods corev1.PodList
	if err := b.cache.List(ctx, &pods, client.InNamespace(key.namespace), client.MatchingFields{indexGang: key.Name}, client.UnsafeDisableDeepCopy); err != nil {
		lanes.Report(ctx, err)
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		a := b.applicants[client.ObjectKeyFromObject(pod)]
		switch {
		case key.job != "" && ownerOf(pod) != key.job:
		case pod.Status.Phase == corev1.PodSucceeded && (key.podGroup || owner != "" && ownerOf(pod) == owner):
			r.succeeded++
		case podspec.Finished(pod), a != nil && a.grant == nil && a.sent == nil:
		case a != nil:
			r.launching++
		default:
			claim, _ := claims.ForPod(ctx, b.cache, pod) // the cache has just answered
			r.count(pod, claim)
		}
	}
	return r
}

func (r *roll) count(pod *corev1.Pod, claim *v1alpha1.NodeClaim) {
	switch {
	case claim == nil:
		return
	case podspec.Gated(pod), claims.Ending(claim):
		r.launching++
	case claim.Spec.Gang != nil:
		r.seated++
	default:
		r.extra++
	}
	if site := planner.SiteOf(claim.Spec.Target); !slices.Contains(r.sites, site) {
		r.sites = append(r.sites, site)
	}
}

// ranks follows the Pods' indexes where those tell them apart, and otherwise their order.
func ranks(members []*applicant, size int) []int32 {
	byIndex, byOrder := make([]int32, len(members)), make([]int32, len(members))
	distinct := true
	for i, a := range members {
		byIndex[i], byOrder[i] = int32(a.index%size), int32(i)
		distinct = distinct && a.index >= 0 && !slices.Contains(byIndex[:i], byIndex[i])
	}
	if distinct {
		return byIndex
	}
	return byOrder
}
