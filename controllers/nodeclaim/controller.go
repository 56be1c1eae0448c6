// Package nodeclaim is the only code that launches or terminates an instance.
//
// The claim is the only record. What this controller holds in memory makes it faster, never safer:
// a new process starts out doubting every attempt that was saved before it began.
package nodeclaim

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/cachelag"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims,verbs=get;list;watch;update;delete
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodeclaims/status,verbs=update

const (
	workers = 8
	// pollInterval backs up a provider's events while an instance is queued or ending.
	pollInterval = 5 * time.Second
)

// Reconciler drives each claim's instance from intent to confirmed gone.
type Reconciler struct {
	Client client.Client
	// Live is uncached. Nothing is launched, and no Pod is taken for gone, on the cache's word.
	Live      client.Reader
	Pods      *podcache.Cache
	Registry  *providers.Registry
	Ledger    *ledger.Ledger
	Resolver  *resolve.Resolver
	Policy    podspec.Policy
	Recorder  events.EventRecorder
	Clock     clock.Clock
	InstallID string
	// LostReplyDelay is how long a launch that never answered may still take effect.
	LostReplyDelay time.Duration
	// SweepInterval is how often each account is searched for orphans.
	SweepInterval time.Duration

	lanes   *lanes.Runner
	started time.Time
	written cachelag.Guard

	mu    sync.Mutex
	memos map[string]*memo
}

// memo is what this process knows of a claim beyond its record.
type memo struct {
	// suspect means that the instance may have changed state since it was last looked up.
	suspect bool
	// doubtedAt is the last time that a launch with the key doubted ended without its outcome being recorded.
	doubted    providers.Key
	doubtedAt  time.Time
	rewordedAt time.Time
	// heldAt is when the instance with the key held began to wait for its volumes.
	held   providers.Key
	heldAt time.Time
}

// SetupWithManager registers the controller and its orphan sweep.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.lanes, r.started, r.memos = lanes.New(), r.Clock.Now(), map[string]*memo{}
	b := ctrl.NewControllerManagedBy(mgr).Named("nodeclaim").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(&v1alpha1.NodeClaim{}).
		// A crew that is complete may launch, and one that is broken up may go.
		Watches(&v1alpha1.NodeClaim{}, claims.WatchCrews(r.Client, func(crew claims.Crew) bool { return crew.Intact() || crew.Disbanded() }, claims.Key)).
		WatchesRawSource(r.lanes).
		WatchesRawSource(source.Func(r.watchProviders))
	if err := r.Pods.Watch(b, claims.WatchPods(r.Client, claims.Itself(claims.Rented)), needChanged).Complete(r); err != nil {
		return err
	}
	return (&sweeper{Reconciler: r, lanes: lanes.New()}).setup(mgr)
}

func request(name string) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Name: name}}
}

func (r *Reconciler) watchProviders(ctx context.Context, queue lanes.Queue) error {
	r.Ledger.Listen(ledger.Listener{Ended: func(claim string, _ types.NamespacedName) { queue.Add(request(claim)) }})
	r.Registry.Listen(providers.Listener{
		Changed: func(provider string) {
			claims.ByProvider.Each(ctx, r.Client, provider, func(claim *v1alpha1.NodeClaim) { queue.Add(request(claim.Name)) })
		},
		Event: func(e providers.Event) {
			if e.Kind != providers.InstanceChanged {
				return
			}
			claims.ByUID.Each(ctx, r.Client, string(e.Key.Claim), func(claim *v1alpha1.NodeClaim) {
				r.setSuspect(claim.Name, true)
				queue.Add(request(claim.Name))
			})
		},
	})
	return nil
}

// Reconcile picks the claim's next step. It calls no cloud: steps run in their region's lane.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if r.lanes.Busy(req) {
		return ctrl.Result{}, nil
	}
	claim := &v1alpha1.NodeClaim{}
	if err := r.Client.Get(ctx, req.NamespacedName, claim); err != nil {
		r.forget(req)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if r.written.Stale(claim) || claims.Local(claim) {
		return ctrl.Result{}, nil
	}
	if r.Ledger.Released(claim) {
		return lanes.Retry(r.remove(ctx, claim)) // whatever has become of its Pod
	}
	pod, err := r.Pods.Of(ctx, claim, r.Live)
	if err != nil {
		return ctrl.Result{}, err
	}

	needed := needed(claim, pod)
	switch {
	case revocationDue(claim, pod):
		return lanes.Retry(client.IgnoreNotFound(r.Client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID})))
	case !needed && claim.Refused(), !needed && claim.Status.Phase == v1alpha1.ClaimTerminated:
		return lanes.Retry(r.remove(ctx, claim))
	case needed && claim.DeletionTimestamp == nil && controllerutil.AddFinalizer(claim, v1alpha1.TerminationFinalizer):
		return lanes.Retry(r.Client.Update(ctx, claim))
	case claim.Refused(), claim.Status.Phase == v1alpha1.ClaimTerminated:
		return ctrl.Result{}, nil // placement's turn, or the Pod's
	}

	account, ok := r.Registry.Account(claims.Account(claim))
	if !ok {
		return lanes.Retry(r.awaitAccount(ctx, claim))
	}
	c := &call{Reconciler: r, claim: claim, account: account}
	crew, err := claims.CrewOf(ctx, r.Client, claim)
	switch {
	case err != nil:
		return ctrl.Result{}, err
	case needed && claim.Spec.Gang != nil && !claims.Held(claim) && !crew.Intact():
		// Nothing is spent on part of a gang. It is completed or revoked.
	case !needed:
		r.lanes.Go(ctx, req, claims.Lane(claim, "release"), c.release)
	case !claims.Held(claim):
		r.lanes.Go(ctx, req, claims.Lane(claim, "launch"), c.provision)
	case r.setSuspect(claim.Name, false):
		r.lanes.Go(ctx, req, claims.Lane(claim, "verify"), c.verify)
	}
	return ctrl.Result{}, nil
}

// awaitAccount says why a claim that has to launch or release cannot. The registry wakes it.
func (r *Reconciler) awaitAccount(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	health := r.Registry.Health(claim.Spec.Provider)
	if !health.Checked || (claim.Status.Phase == v1alpha1.ClaimBound && claim.DeletionTimestamp == nil) {
		return nil
	}
	return r.save(ctx, claim, func(status *v1alpha1.NodeClaimStatus) {
		status.Message = "account " + claim.Spec.Account + " is not connected: " + health.Problem
	})
}

// setSuspect sets or clears the mark on a claim, and returns what it was.
func (r *Reconciler) setSuspect(name string, suspect bool) (was bool) {
	r.remember(name, func(m *memo) { was, m.suspect = m.suspect, suspect })
	return was
}

func (r *Reconciler) remember(name string, use func(*memo)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memos[name] == nil {
		r.memos[name] = &memo{}
	}
	use(r.memos[name])
}

func (r *Reconciler) forget(req ctrl.Request) {
	r.lanes.Forget(req)
	r.written.Forget(req.NamespacedName)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.memos, req.Name)
}
