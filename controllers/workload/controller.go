// Package workload is the kubelet of the virtual nodes. It starts a bound Pod on the instance held
// for it, mirrors its status, stops it, and completes its deletion. It never launches or terminates.
package workload

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/cachelag"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/podlogs"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/internal/vnode"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=patch;delete
// +kubebuilder:rbac:groups="",resources=pods/status,verbs=patch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims,verbs=get;list;watch;delete

const workers = 16

// Timeouts bound the waits that cost money. None runs while the manager is down: each counts from
// the later of its own start and this leader's.
type Timeouts struct {
	// Bind is how long an instance is held for a Pod that the scheduler does not bind.
	Bind time.Duration
	// Start is how long a container may take to start, boot and image pull included.
	Start time.Duration
	// Stop is how long past the grace period a provider has to report the Pod's end.
	Stop time.Duration
	// Blind is how long a Pod stays Ready while its provider gives no status.
	Blind time.Duration
	// Files is how often mounted Secrets and ConfigMaps are read again.
	Files time.Duration
}

// Reconciler runs the Pods on virtual nodes.
type Reconciler struct {
	Client client.Client
	// Live is uncached. No claim is taken for gone on the cache's word.
	Live      client.Client
	Pods      *podcache.Cache
	Registry  *providers.Registry
	Ledger    *ledger.Ledger
	Resolver  *resolve.Resolver
	Archive   *podlogs.Archive
	Policy    podspec.Policy
	Recorder  events.EventRecorder
	Clock     clock.Clock
	InstallID string
	Timeouts  Timeouts
	// ClusterDomain ends the names of the Services that a Pod may call.
	ClusterDomain string

	lanes   *lanes.Runner
	started time.Time
	written cachelag.Guard

	mu    sync.Mutex
	memos map[types.NamespacedName]*memo
}

// memo saves repeating calls for one Pod. Losing it repeats a call that is safe to repeat.
type memo struct {
	uid, claim types.UID
	// startedAt is when Start last succeeded, and explainedAt when the Pod was last told why it failed.
	startedAt, explainedAt time.Time
	order                  *stopOrder
	// stopBy is when the grace period ends, and stopSent whether the provider has been told.
	stopBy   time.Time
	stopSent bool
	// blindSince is when the provider stopped giving a status.
	blindSince time.Time
	// released means that the claim was deleted.
	released    bool
	logFailures int
	connect     connectMemo
	files       filesMemo
	editable    digest
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.lanes, r.started, r.memos = lanes.New(), r.Clock.Now(), map[types.NamespacedName]*memo{}
	b := ctrl.NewControllerManagedBy(mgr).Named("workload").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Watches(&v1alpha1.NodeClaim{}, handler.EnqueueRequestsFromMapFunc(r.claimChanged)).
		Watches(&v1alpha1.NodeClaim{}, claims.WatchCrews(r.Client, claims.Crew.Introduced, claims.PodKey)).
		WatchesRawSource(r.lanes).
		WatchesRawSource(source.Func(r.watchProviders))
	return r.Pods.Watch(b, &handler.EnqueueRequestForObject{}).Complete(r)
}

func (r *Reconciler) claimChanged(ctx context.Context, obj client.Object) []ctrl.Request {
	claim := obj.(*v1alpha1.NodeClaim)
	if pod, err := r.Pods.Get(ctx, claims.PodKey(claim)); err == nil && (pod == nil || unplaced(pod, claim)) {
		return nil
	}
	return []ctrl.Request{{NamespacedName: claims.PodKey(claim)}}
}

// unplaced reports whether a Pod is placement's alone. Its claim may be nil.
func unplaced(pod *corev1.Pod, claim *v1alpha1.NodeClaim) bool {
	return podspec.Gated(pod) && (claim == nil || !claims.Held(claim))
}

func (r *Reconciler) watchProviders(ctx context.Context, queue lanes.Queue) error {
	enqueue := func(claim *v1alpha1.NodeClaim) { queue.Add(ctrl.Request{NamespacedName: claims.PodKey(claim)}) }
	r.Ledger.Listen(ledger.Listener{Ended: func(_ string, pod types.NamespacedName) { queue.Add(ctrl.Request{NamespacedName: pod}) }})
	r.Registry.Listen(providers.Listener{
		Changed: func(provider string) { claims.ByProvider.Each(ctx, r.Client, provider, enqueue) },
		Event: func(e providers.Event) {
			if e.Kind == providers.WorkloadChanged {
				claims.ByUID.Each(ctx, r.Client, string(e.Key.Claim), enqueue)
			}
		},
	})
	return nil
}

// Reconcile calls no cloud: a Pod that has an instance is synced in its region's lane.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if r.lanes.Busy(req) {
		return ctrl.Result{}, nil
	}
	pod, err := r.Pods.Get(ctx, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	if pod == nil {
		r.forget(req)
		return ctrl.Result{}, nil
	}
	if r.written.Stale(pod) || r.elsewhere(pod) {
		return ctrl.Result{}, nil
	}
	claim, err := claims.ForPod(ctx, r.Client, pod, client.UnsafeDisableDeepCopy)
	if err != nil || unplaced(pod, claim) {
		return ctrl.Result{}, err
	}

	w := &work{Reconciler: r, pod: pod, stored: pod, claim: claim, memo: r.memo(pod, claim)}
	switch {
	case pod.Spec.NodeName == "":
		return lanes.Requeue(w.begin().awaitBinding(ctx))
	case w.betweenInstances():
		return lanes.Requeue(w.begin().awaitRenewal(ctx))
	case !claims.Serves(claim, pod):
		return lanes.Retry(w.begin().withoutInstance(ctx))
	case claim.Status.Phase == v1alpha1.ClaimTerminated:
		return lanes.Retry(w.begin().afterInstance(ctx, claim.Status.Message))
	case r.Ledger.Released(claim):
		return lanes.Retry(w.begin().afterInstance(ctx, "")) // the claim stays a moment longer, until its cost is saved
	case podspec.Finished(pod), w.memo.released && claim.Status.Phase == v1alpha1.ClaimBound:
		return ctrl.Result{}, nil // the NodeClaim controller's turn
	case r.opening(claim):
		return ctrl.Result{}, nil // the registry wakes it
	}
	r.lanes.Go(ctx, req, claims.Lane(claim, "run"), func(ctx context.Context) (time.Duration, error) { return w.begin().sync(ctx) })
	return ctrl.Result{}, nil
}

// opening reports whether a new leader has yet to try a claim's account, which is no error.
func (r *Reconciler) opening(claim *v1alpha1.NodeClaim) bool {
	_, open := r.Registry.Account(claims.Account(claim))
	return !open && !r.Registry.Health(claim.Spec.Provider).Checked
}

// elsewhere reports whether a Pod is a real kubelet's to run.
func (r *Reconciler) elsewhere(pod *corev1.Pod) bool {
	provider, virtual := vnode.Provider(pod.Spec.NodeName)
	_, known := r.Registry.Driver(provider)
	return pod.Spec.NodeName != "" && (!virtual || !known)
}

// memo returns what is remembered of a Pod on its current instance.
func (r *Reconciler) memo(pod *corev1.Pod, claim *v1alpha1.NodeClaim) *memo {
	fresh := &memo{uid: pod.UID}
	if claim != nil {
		fresh.claim = claim.UID
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := client.ObjectKeyFromObject(pod)
	if m := r.memos[key]; m == nil || m.uid != fresh.uid || m.claim != fresh.claim {
		r.dropMemo(key)
		r.memos[key] = fresh
	}
	return r.memos[key]
}

func (r *Reconciler) forget(req ctrl.Request) {
	r.lanes.Forget(req)
	r.written.Forget(req.NamespacedName)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropMemo(req.NamespacedName)
}

func (r *Reconciler) dropMemo(key types.NamespacedName) {
	if m := r.memos[key]; m != nil {
		r.Resolver.Forget(m.uid)
		delete(r.memos, key)
	}
}
