// Package sandbox gives each Sandbox one Pod, and another only after a suspension, and reports on it.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	workers = 4
	// pollInterval is the longest wait for a change that no watch reports, such as a raised quota.
	pollInterval = 30 * time.Second
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxes,verbs=get;list;watch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxes/status,verbs=patch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxes/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reconciler runs Sandboxes.
//
// A Sandbox's Pod is born behind a scheduling gate, which is lifted only after the Pod's UID is in
// the Sandbox's status. So wherever the manager dies, a Pod that is not on record has never run and
// may be made again, and one that is on record is the only one there will be. A suspension is
// saved before the Pod is deleted, and takes the Pod off the record only once it is gone.
type Reconciler struct {
	// Client may be cached, and need see only the Pods that opted in.
	Client client.Client
	// Live is asked before anything is concluded from a Pod's absence.
	Live     client.Reader
	Recorder events.EventRecorder
	Clock    clock.Clock
	// Activity may be nil, and then idleTimeout has no effect.
	Activity Activity
	// HostKey, if set, returns a Sandbox's public SSH key.
	HostKey func(context.Context, *v1alpha1.Sandbox) (string, error)
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	builder := ctrl.NewControllerManagedBy(mgr).
		Named("sandbox").
		For(&v1alpha1.Sandbox{}).
		Owns(&corev1.Pod{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	if r.Activity != nil {
		builder = builder.WatchesRawSource(r.Activity)
	}
	return builder.Complete(r)
}

// Reconcile records where a Sandbox stands, and only then acts on its Pod.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	sandbox := &v1alpha1.Sandbox{}
	err := r.Client.Get(ctx, req.NamespacedName, sandbox)
	if r.Activity != nil && (sandbox.Status.Phase != v1alpha1.SandboxReady || !timesOut(sandbox)) {
		r.Activity.Forget(req.NamespacedName)
	}
	if err != nil || sandbox.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector takes the Pod.
	}
	result, err := r.reconcile(ctx, sandbox)
	if apierrors.IsConflict(err) {
		// The newer object is on its way to the cache, and normally calls us sooner than this.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	}
	return result, err
}

func (r *Reconciler) reconcile(ctx context.Context, sandbox *v1alpha1.Sandbox) (ctrl.Result, error) {
	pod, err := r.findPod(ctx, sandbox)
	if err != nil {
		return ctrl.Result{}, err
	}
	if sandbox.Ended() {
		return ctrl.Result{}, r.giveUpPod(ctx, sandbox, pod)
	}
	now := r.Clock.Now()
	pod, current, err := r.advance(ctx, sandbox, pod, now)
	if err != nil {
		return ctrl.Result{}, err
	}

	before := sandbox.DeepCopy()
	record(sandbox, pod, current, now)
	if r.HostKey != nil {
		// There is no key until a provider has been opened.
		if key, err := r.HostKey(ctx, sandbox); err == nil {
			sandbox.Status.SSHHostKey = key
		}
	}
	if err := r.saveStatus(ctx, before, sandbox, pod); err != nil {
		return ctrl.Result{}, err
	}

	switch {
	case sandbox.Ended():
		return ctrl.Result{}, r.giveUpPod(ctx, sandbox, pod)
	case sandbox.Status.Phase == v1alpha1.SandboxSuspending:
		err = r.giveUpPod(ctx, sandbox, pod)
	case backs(sandbox, pod):
		err = r.updatePod(ctx, sandbox, pod)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: r.nextLook(sandbox, pod)}, nil
}

// advance returns where a Sandbox that has not ended stands, and its Pod, which it creates if one is due.
func (r *Reconciler) advance(ctx context.Context, sandbox *v1alpha1.Sandbox, pod *corev1.Pod, now time.Time) (*corev1.Pod, state, error) {
	if end := endOfTTL(sandbox); passed(end, now) {
		return pod, state{v1alpha1.SandboxExpired, v1alpha1.ReasonExpired, fmt.Sprintf("The ttl of %s has passed", sandbox.Spec.TTL.Duration)}, nil
	}
	held, err := r.suspension(ctx, sandbox, pod, now)
	if err == nil && held == nil && sandbox.Status.PodUID == "" && !owns(sandbox, pod) {
		pod, held, err = r.createPod(ctx, sandbox, pod)
	}
	switch {
	case err != nil:
		return nil, state{}, err
	case held != nil:
		return pod, *held, nil
	}
	return pod, observe(sandbox, pod, now), nil
}

// saveStatus fails on a stale Sandbox, so that a TTL extended a moment ago is never overruled.
func (r *Reconciler) saveStatus(ctx context.Context, before, sandbox *v1alpha1.Sandbox, pod *corev1.Pod) error {
	if equality.Semantic.DeepEqual(before.Status, sandbox.Status) {
		return nil
	}
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	if err := r.Client.Status().Patch(ctx, sandbox, patch); err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	r.announce(before, sandbox, pod)
	return nil
}

// reread returns a Sandbox as the API server has it now, or an empty one if it is gone.
func (r *Reconciler) reread(ctx context.Context, sandbox *v1alpha1.Sandbox) (*v1alpha1.Sandbox, error) {
	current := &v1alpha1.Sandbox{}
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(sandbox), current); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the Sandbox: %w", err)
	}
	return current, nil
}

// conflict ends a step as a write to a stale Sandbox would.
func conflict(sandbox *v1alpha1.Sandbox, why string) error {
	return apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("sandboxes").GroupResource(), sandbox.Name, errors.New(why))
}

// nextLook returns how long a live Sandbox can be left to the watches, or zero for ever.
func (r *Reconciler) nextLook(sandbox *v1alpha1.Sandbox, pod *corev1.Pod) time.Duration {
	var waits []time.Duration
	if expiry := sandbox.Status.ExpiryTime; expiry != nil {
		waits = append(waits, max(expiry.Sub(r.Clock.Now()), time.Millisecond))
	}
	switch {
	case sandbox.Status.Phase == v1alpha1.SandboxSuspended:
	case !backs(sandbox, pod):
		// Something stands in the Pod's way. The wait grows with the Sandbox's age.
		waits = append(waits, min(max(r.Clock.Since(sandbox.CreationTimestamp.Time), time.Second), pollInterval))
	case pod.Labels[v1alpha1.LabelEnabled] != "true":
		waits = append(waits, pollInterval) // no watch reports on it
	}
	if len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}

func owns(sandbox *v1alpha1.Sandbox, pod *corev1.Pod) bool {
	return pod != nil && metav1.IsControlledBy(pod, sandbox)
}

// backs reports whether pod is the one on the Sandbox's record.
func backs(sandbox *v1alpha1.Sandbox, pod *corev1.Pod) bool {
	return owns(sandbox, pod) && pod.UID == sandbox.Status.PodUID
}

// serves reports whether pod is on the Sandbox's record, or is about to be put there.
func serves(sandbox *v1alpha1.Sandbox, pod *corev1.Pod) bool {
	return backs(sandbox, pod) || sandbox.Status.PodUID == "" && owns(sandbox, pod)
}
