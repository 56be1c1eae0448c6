// Package expose gives a Sandbox's ports a Service, and its host an Ingress or HTTPRoute.
package expose

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/cachelag"
	"github.com/nebula/nebula/internal/text"
)

// retryInterval is how often a Sandbox that was refused asks again.
const retryInterval = 10 * time.Second

// +kubebuilder:rbac:groups="",resources=services,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=networking.k8s.io,resources=ingresses,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=gateway.networking.k8s.io,resources=httproutes,verbs=get;list;watch;create;update;delete

// Reconciler publishes Sandboxes. It has one worker, so that two Sandboxes never ask for a host at once.
type Reconciler struct {
	// Client may be cached.
	Client client.Client
	// Live is asked before a host is believed to be free.
	Live     client.Reader
	Recorder events.EventRecorder
	Config   Config

	written cachelag.Guard
	// looked is set once the cluster has been asked about HTTPRoutes, and httpRoutes once it has them and they are watched.
	looked, httpRoutes bool
	watch              func(client.Object) error
}

// outcome is what a Sandbox's status says of its ports. It is zero for one that has none.
type outcome struct{ reason, message, url string }

// refusal is why an object cannot be had. Unlike other errors, it withdraws the Sandbox's route.
type refusal struct{ reason, message string }

func (r refusal) Error() string { return r.message }

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	// Objects have their Sandbox's name, and so does anyone else's that is in the way.
	byName := &handler.EnqueueRequestForObject{}
	controller, err := ctrl.NewControllerManagedBy(mgr).
		Named("expose").
		For(&v1alpha1.Sandbox{}).
		Watches(&corev1.Service{}, byName).
		Watches(&networkingv1.Ingress{}, byName).
		Build(r)
	if err != nil {
		return err
	}
	r.watch = func(kind client.Object) error { return controller.Watch(source.Kind(mgr.GetCache(), kind, byName)) }
	return nil
}

// discoverHTTPRoutes notices the Gateway API, which may be installed at any time or never.
func (r *Reconciler) discoverHTTPRoutes() error {
	if r.httpRoutes {
		return nil
	}
	if _, err := r.Client.IsObjectNamespaced(&gatewayv1.HTTPRoute{}); meta.IsNoMatchError(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("looking for the Gateway API: %w", err)
	}
	if err := r.watch(&gatewayv1.HTTPRoute{}); err != nil {
		return err
	}
	r.httpRoutes = true
	return nil
}

// Reconcile makes or removes a Sandbox's objects, and says so in its status.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	sandbox := &v1alpha1.Sandbox{}
	if err := r.Client.Get(ctx, req.NamespacedName, sandbox); apierrors.IsNotFound(err) {
		r.written.Forget(req.NamespacedName)
		return ctrl.Result{}, nil // The garbage collector takes its objects.
	} else if err != nil || sandbox.DeletionTimestamp != nil || r.written.Stale(sandbox) {
		return ctrl.Result{}, err
	}

	result, err := r.publish(ctx, sandbox)
	if refused, ok := errors.AsType[refusal](err); ok {
		result, err = outcome{reason: refused.reason, message: refused.message}, r.remove(ctx, sandbox, r.routeKinds()...)
	}
	if err == nil {
		err = r.saveStatus(ctx, sandbox, result)
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		// The newer object is on its way to the cache, and normally calls us sooner than this.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	case err != nil:
		r.Recorder.Eventf(sandbox, nil, corev1.EventTypeWarning, "ExposeFailed", "Expose", "%s", text.Message(err.Error()))
		return ctrl.Result{}, err
	case result.reason != "" && result.reason != v1alpha1.ReasonExposed:
		return ctrl.Result{RequeueAfter: retryInterval}, nil
	}
	return ctrl.Result{}, nil
}

// publish keeps a suspended Sandbox's Service and host for its return. One that has ended gives them up.
func (r *Reconciler) publish(ctx context.Context, sandbox *v1alpha1.Sandbox) (outcome, error) {
	// An HTTPRoute may be left from before a restart, whatever the Sandbox asks for now.
	if sandbox.Spec.Expose != "" || !r.looked {
		if err := r.discoverHTTPRoutes(); err != nil {
			return outcome{}, err
		}
		r.looked = true
	}
	if len(sandbox.Spec.Ports) == 0 || sandbox.Ended() {
		return outcome{}, r.remove(ctx, sandbox, append(r.routeKinds(), &corev1.Service{})...)
	}
	if err := r.applyService(ctx, sandbox); err != nil {
		return outcome{}, err
	}
	if sandbox.Spec.Expose == "" {
		return outcome{reason: v1alpha1.ReasonExposed, message: "Service " + sandbox.Name + " has the ports"}, r.remove(ctx, sandbox, r.routeKinds()...)
	}

	host := r.Config.host(sandbox.Spec.Expose)
	switch {
	case r.Config.Disabled:
		return outcome{}, refusal{v1alpha1.ReasonNotConfigured, "This install has expose.enabled set to false; use the Service, or kubectl port-forward"}
	case host == "":
		return outcome{}, refusal{v1alpha1.ReasonNotConfigured, "This install has no expose.domain in its values; set one, or give expose a full host name"}
	case r.Config.Gateway.Name != "" && !r.httpRoutes:
		return outcome{}, refusal{v1alpha1.ReasonNotConfigured, "This install has expose.gateway in its values, but the cluster has no HTTPRoute kind; install the Gateway API"}
	}
	return r.takeHost(ctx, sandbox, host)
}

func (r *Reconciler) saveStatus(ctx context.Context, sandbox *v1alpha1.Sandbox, result outcome) error {
	before := sandbox.DeepCopy()
	condition := metav1.Condition{
		Type: v1alpha1.ConditionExposed, Status: metav1.ConditionFalse, Reason: result.reason, Message: text.Message(result.message),
		ObservedGeneration: sandbox.Generation,
	}
	kind := corev1.EventTypeWarning
	if result.reason == v1alpha1.ReasonExposed {
		condition.Status, kind = metav1.ConditionTrue, corev1.EventTypeNormal
	}
	if sandbox.Status.URL = result.url; result.reason == "" {
		meta.RemoveStatusCondition(&sandbox.Status.Conditions, condition.Type)
	} else {
		meta.SetStatusCondition(&sandbox.Status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(before.Status, sandbox.Status) {
		return nil
	}
	if err := r.Client.Status().Patch(ctx, sandbox, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("saving status: %w", err))
	}
	r.written.Wrote(sandbox)
	if was := meta.FindStatusCondition(before.Status.Conditions, condition.Type); result.reason != "" && (was == nil || was.Message != condition.Message) {
		r.Recorder.Eventf(sandbox, nil, kind, result.reason, "Expose", "%s", condition.Message)
	}
	return nil
}
