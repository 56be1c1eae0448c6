package placement

import (
	"crypto/sha256"
	"encoding/json"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/native"
	"github.com/nebula/nebula/internal/planner"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// applicant is a Pod that could run, and asks to.
type applicant struct {
	planner.Pod
	key      types.NamespacedName
	pool     *v1alpha1.NodePool
	queue    string
	gang     membership
	priority int32
	created  time.Time
	// owner is the Pod's controller, and index its completion index or -1.
	owner types.UID
	index int
	// succeeded is how many of its Job's Pods have, including those that have been deleted since.
	succeeded int
	history   []v1alpha1.Attempt
	// lingering means that the Pod's last claim has yet to go, so another cannot be written.
	lingering bool
	// alone means that nothing which it wants can run out, so it need not wait its turn.
	alone bool
	// vetted is when the Secrets and ConfigMaps that it names were last found.
	vetted time.Time

	// The rest is the board's.
	ticket   *planner.Ticket
	standing planner.Standing
	wait     planner.Wait
	grant    *grant
	// sent is the attempt that was written for the grant.
	sent *v1alpha1.NodeClaimSpec
}

// membership is a Pod's gang, whether a label or a PodGroup makes it.
type membership struct {
	podspec.Gang
	podGroup bool
	// job is set if the Pod's Job makes a whole gang by itself. Another Job of the same template, such as a
	// CronJob's next, then makes its own.
	job types.UID
}

// grant is the offer that a Pod may try, which the ledger has booked.
type grant struct {
	planner.Choice
	seat *v1alpha1.GangSeat
	// launch is shared by the crew: the Pods that were granted together, this one included.
	launch string
	crew   []types.NamespacedName
}

// newApplicant passes over malformed labels and annotations, which the Pod's checks then report.
func newApplicant(pod *corev1.Pod, claim *v1alpha1.NodeClaim, lingering bool) *applicant {
	a := &applicant{
		key: client.ObjectKeyFromObject(pod), queue: pod.Labels[v1alpha1.LabelQueue], priority: ptr.Deref(pod.Spec.Priority, 0),
		created: pod.CreationTimestamp.Time, owner: ownerOf(pod), index: -1, lingering: lingering,
	}
	a.Pod = planner.Pod{UID: pod.UID, Guest: a.key.String(), PassedOver: map[string]string{}}
	a.Needs, _ = podspec.Needs(pod)
	a.Alternatives, _ = podspec.Alternatives(pod)
	a.MaxPrice, _ = podspec.MaxPrice(pod)
	a.gang.Gang, _ = podspec.GangOf(pod)
	for _, index := range []string{pod.Annotations[batchv1.JobCompletionIndexAnnotation], pod.Labels[appsv1.PodIndexLabel]} {
		if n, err := strconv.ParseUint(index, 10, 31); err == nil {
			a.index = int(n)
		}
	}
	if claim != nil && !lingering {
		a.history = claim.Status.Attempts
	}
	return a
}

func ownerOf(pod *corev1.Pod) types.UID {
	return ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).UID
}

// finish completes an applicant that has passed its checks.
func (a *applicant) finish(pod *corev1.Pod, bounded bool) {
	var constraints *corev1.Pod
	if native.In(a.pool) {
		constraints = native.Constraints(pod)
		a.Admits = native.Admits(constraints)
	}
	class, _ := json.Marshal(struct { // these types always marshal
		Pool         types.UID
		Generation   int64
		Needs        providers.Needs
		Alternatives []string
		MaxPrice     *providers.Price
		PassedOver   map[string]string
		Pin          *planner.Site
		Constraints  *corev1.Pod
	}{a.pool.UID, a.pool.Generation, a.Needs, a.Alternatives, a.MaxPrice, a.PassedOver, a.Pin, constraints})
	sum := sha256.Sum256(class)
	a.Class = string(sum[:16])
	a.alone = !bounded && a.queue == "" && a.gang.Name == "" && a.pool.Spec.Limits == nil && a.pool.Spec.Budget == nil
}

// same reports whether an earlier application of the Pod's asked for the same thing.
func (a *applicant) same(earlier *applicant) bool {
	return earlier != nil && a.UID == earlier.UID && a.Class == earlier.Class && a.queue == earlier.queue && a.gang == earlier.gang &&
		a.alone == earlier.alone && lastAttempt(a.history) == lastAttempt(earlier.history)
}

func lastAttempt(history []v1alpha1.Attempt) int32 {
	if len(history) == 0 {
		return 0
	}
	return history[len(history)-1].Number
}

// newTicket returns the ticket of some applicants that go together, and have these attempts behind them.
func newTicket(members []*applicant, request planner.Request) *planner.Ticket {
	first := members[0]
	t := &planner.Ticket{Request: request, Key: first.Guest, Pool: first.pool.Name, Queue: first.queue, Priority: first.priority, Created: first.created}
	class := sha256.New()
	for _, a := range members {
		t.Pods, t.Demand, t.Priority = append(t.Pods, a.Pod), t.Demand.Plus(planner.Requested(a.Size())), max(t.Priority, a.priority)
		if a.created.Before(t.Created) {
			t.Created = a.created
		}
		t.Lingering = t.Lingering || t.Gang && a.lingering
		class.Write([]byte(a.Class))
	}
	if t.Class = string(class.Sum(nil)) + strconv.FormatBool(t.Gang) + strconv.FormatBool(t.Split); len(t.History)+len(t.Sites) > 0 || t.Lingering {
		t.Class = string(first.UID)
	}
	return t
}
