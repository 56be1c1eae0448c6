// Package placement chooses which gated Pods go next and where each is tried, and lets a Pod go to the
// scheduler once capacity is held. It writes the intent; the NodeClaim controller spends the money.
//
// Each Pod's reconcile checks that it could run, and puts it on the board. The board asks the planner
// whose turn it is, and wakes the Pods whose answer has changed.
package placement

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/cachelag"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=patch
// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims,verbs=get;list;watch;create;update
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

const (
	// quietLaunch is how long a region may go without giving an instance before the Pods that wait for
	// one say so. A burst that keeps moving costs no such write.
	quietLaunch = 5 * time.Second
	// watchLag is how long to give a watch that is behind another.
	watchLag = 20 * time.Millisecond
	// watchGap is how long a claim that was written may stay unseen, before it is taken to have come and gone in a gap of the watch.
	watchGap = 10 * time.Second
)

// Reconciler places gated Pods.
type Reconciler struct {
	Client client.Client
	// Live is uncached, for the Jobs and PodGroups that Pods belong to.
	Live     client.Reader
	Registry *providers.Registry
	Ledger   *ledger.Ledger
	Resolver *resolve.Resolver
	Policy   podspec.Policy
	Recorder events.EventRecorder
	Clock    clock.Clock

	written cachelag.Guard
	board   *board
	market  *market
	memory  *memory
	// watchPodGroups is called once one has been read, which shows that Volcano is installed.
	watchPodGroups func() error
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	pod := &corev1.Pod{}
	err := r.Client.Get(ctx, req.NamespacedName, pod, client.UnsafeDisableDeepCopy)
	switch {
	case apierrors.IsNotFound(err):
		r.written.Forget(req.NamespacedName)
	case err != nil, r.written.Stale(pod) && podstatus.Waiting(pod):
		return ctrl.Result{}, err
	case podstatus.Waiting(pod):
		after, err := r.place(ctx, pod)
		if err != nil {
			r.board.heard(req.NamespacedName) // or one Pod's trouble would hold up every queue
		}
		return lanes.Requeue(after, client.IgnoreNotFound(err))
	}
	r.board.withdraw(req.NamespacedName)
	r.Ledger.SetWaiting(req.NamespacedName, "")
	return ctrl.Result{}, nil
}

// place takes a Pod one step on. The Pod shares memory with the cache.
func (r *Reconciler) place(ctx context.Context, pod *corev1.Pod) (time.Duration, error) {
	// Asked before the claim is read: once the ledger has seen a claim, so has the cache.
	promised := r.Ledger.Promised(pod.UID)
	claim, err := claims.ForPod(ctx, r.Client, pod)
	if err != nil {
		return 0, err
	}
	r.memory.learn(claim)
	switch {
	case claim == nil, r.spent(claim), claim.Refused() && claim.Spec.Gang == nil:
		return r.attempt(ctx, pod, claim, promised)
	case claim.Refused():
		r.board.launching(&claim.Spec)
		r.board.heard(client.ObjectKeyFromObject(pod))
		return 0, nil // its whole gang is about to be released
	}
	r.board.launching(&claim.Spec)
	r.board.fulfilled(client.ObjectKeyFromObject(pod))
	return r.await(ctx, pod, claim)
}

// spent reports whether a claim is on its way out. Its Pod may line up for another meanwhile.
func (r *Reconciler) spent(claim *v1alpha1.NodeClaim) bool {
	return claims.Ending(claim) || r.Ledger.Released(claim)
}

// await follows a claim that has not been refused.
func (r *Reconciler) await(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim) (time.Duration, error) {
	crew, err := claims.CrewOf(ctx, r.Client, claim)
	if err != nil {
		return 0, err
	}
	bound := claim.Status.Phase == v1alpha1.ClaimBound
	held := hold{reason: v1alpha1.ReasonProvisioning, message: "waiting for " + claims.Describe(claim.Spec.Target)}
	if bound {
		r.Ledger.SetWaiting(client.ObjectKeyFromObject(pod), "")
		if claim.Spec.Gang == nil || crew.Bound() {
			return 0, r.ungate(ctx, pod, claim)
		}
		held = hold{reason: v1alpha1.ReasonWaitingForGang, message: "holding " + claims.Placement(claim) + " until the rest of the gang has capacity"}
	} else {
		r.Ledger.SetWaiting(client.ObjectKeyFromObject(pod), claim.Spec.QueueRef)
	}
	if claim.Status.Message != "" {
		held.message += ": " + claim.Status.Message
	} else if quiet := quietLaunch - r.Clock.Since(r.memory.lastProgress(claim)); quiet > 0 {
		// The further back in a long line, the less often it looks.
		return max(quiet, r.Clock.Since(claim.Spec.AttemptTime.Time)/2), nil
	}
	return 0, r.explain(ctx, pod, held)
}

// attempt applies for a Pod's next offer, and saves the intent to try it once that is granted. The Pod's
// claim, if it has one, is refused or spent.
func (r *Reconciler) attempt(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim, promised bool) (time.Duration, error) {
	key := client.ObjectKeyFromObject(pod)
	if sent := r.board.sent(key, pod.UID); sent != nil {
		switch {
		case !promised, claim != nil && claim.Spec.AttemptTime.Equal(&sent.AttemptTime):
			r.board.fulfilled(key)
		case r.Clock.Since(sent.AttemptTime.Time) < watchGap:
			return watchGap, nil // its event comes sooner
		default:
			r.board.withdraw(key)
		}
	}

	a, held, err := r.check(ctx, pod, claim)
	if err != nil {
		return 0, err
	}
	r.Ledger.SetWaiting(key, a.queue)
	if held == nil && !r.board.vetted(a) {
		a.vetted = r.Clock.Now()
		if held, err = r.references(ctx, pod); err != nil {
			return 0, err
		}
	}
	if held != nil {
		return held.retry, r.standAside(ctx, pod, claim, *held)
	}

	grant, wait, ok := r.board.apply(ctx, a, claim)
	switch {
	case !ok:
		return watchLag, nil
	case grant == nil:
		return 0, r.explain(ctx, pod, hold{reason: wait.Reason, message: wait.Message})
	}
	return 0, r.save(ctx, pod, claim, a, grant)
}

// standAside takes a Pod that cannot run now off the board.
func (r *Reconciler) standAside(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim, held hold) error {
	if held.reason == "" {
		return nil // it has not had its say yet, and keeps what it holds
	}
	r.board.withdraw(client.ObjectKeyFromObject(pod))
	if claim != nil && claim.Refused() && !r.Ledger.Vacate(claim) {
		return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("nodeclaims").GroupResource(), claim.Name, errors.New("the ledger is behind"))
	}
	return r.explain(ctx, pod, held)
}

// save writes a granted attempt, in a new claim or in one whose attempt was refused.
func (r *Reconciler) save(ctx context.Context, pod *corev1.Pod, claim *v1alpha1.NodeClaim, a *applicant, grant *grant) (err error) {
	if claim == nil {
		claim = &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: claims.Name(pod)}}
	}
	if grant.Target.Provider == v1alpha1.ProviderLocal {
		controllerutil.RemoveFinalizer(claim, v1alpha1.TerminationFinalizer) // there will be nothing to terminate
	} else {
		controllerutil.AddFinalizer(claim, v1alpha1.TerminationFinalizer)
	}
	needs := a.Needs
	needs.Accelerator = grant.Accelerator
	claim.Spec = v1alpha1.NodeClaimSpec{
		PodRef:        v1alpha1.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		PoolRef:       a.pool.Name,
		QueueRef:      a.queue,
		Requests:      a.Size().List(),
		SpareGPUs:     grant.SpareGPUs,
		Gang:          grant.seat,
		Disks:         podspec.Disks(pod),
		Accelerator:   needs.GPUString(),
		Attempt:       claim.Spec.Attempt + 1,
		AttemptTime:   metav1.NewMicroTime(r.Clock.Now()),
		Target:        grant.Target,
		HourlyPrice:   grant.Price.String(),
		Note:          text.Message(grant.Note),
		Failover:      a.pool.Spec.Failover,
		Egress:        a.pool.Spec.Egress,
		ClusterAccess: a.pool.Spec.ClusterAccess,
		SharedVolumes: a.pool.Spec.SharedVolumes,
	}
	if claims.Relayed(claim) {
		claims.MarkRelayed(claim)
	}
	if claim.UID == "" {
		err = r.Client.Create(ctx, claim)
	} else {
		err = r.Client.Update(ctx, claim)
	}
	switch {
	case apierrors.IsAlreadyExists(err):
		return nil // its event is on the way
	case err != nil:
		return fmt.Errorf("saving attempt %d: %w", claim.Spec.Attempt, err)
	}
	r.board.markSent(a.key, &claim.Spec)
	return nil
}
