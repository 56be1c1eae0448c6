// Package sandboxset keeps each SandboxSet's number of members.
package sandboxset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
)

const (
	workers = 4
	// burst is the most members that one look creates, so that a mistyped count can be taken back.
	burst = 50
	// retryInterval is how often a member that admission or a quota refused is offered again.
	retryInterval = 10 * time.Second
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxsets,verbs=get;list;watch
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxsets/status,verbs=update
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxsets/finalizers,verbs=update
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks,verbs=delete

// Reconciler runs SandboxSets.
type Reconciler struct {
	// Client may be cached.
	Client client.Client
	// Live is asked before any member is created or deleted.
	Live     client.Reader
	Recorder events.EventRecorder
	Clock    clock.PassiveClock
	// HasSession reports whether someone is in a Pod.
	HasSession func(pod types.UID) bool
}

// SetupWithManager registers the controllers.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).
			Named("sandboxset").
			For(&v1alpha1.SandboxSet{}).
			Owns(&v1alpha1.Sandbox{}).
			WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
			Complete(r),
		ctrl.NewControllerManagedBy(mgr).Named("sandboxset-release").For(&v1alpha1.Sandbox{}).Complete(reconcile.Func(r.release)),
	)
}

// Reconcile brings a set to its size.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	p, err := r.look(ctx, r.Client, req.NamespacedName)
	if p != nil && (p.create > 0 || len(p.remove) > 0) {
		// A cache that has not seen the last members would have them made, and paid for, twice.
		p, err = r.look(ctx, r.Live, req.NamespacedName)
	}
	if p == nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.carryOut(ctx, p); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The newer object is on its way to the cache, and normally calls us sooner than this.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: p.wait}, nil
}

// look returns no plan for a set that is being deleted, whose members the garbage collector takes.
func (r *Reconciler) look(ctx context.Context, reader client.Reader, key client.ObjectKey) (*plan, error) {
	set := &v1alpha1.SandboxSet{}
	if err := reader.Get(ctx, key, set); err != nil || set.DeletionTimestamp != nil {
		return nil, err
	}
	var list v1alpha1.SandboxList
	if err := reader.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingLabels{v1alpha1.LabelSandboxSet: set.Name}); err != nil {
		return nil, fmt.Errorf("listing members: %w", err)
	}
	members := slices.DeleteFunc(list.Items, func(member v1alpha1.Sandbox) bool {
		return !metav1.IsControlledBy(&member, set) || member.DeletionTimestamp != nil
	})
	return newPlan(set, members, r.HasSession, r.Clock.Now()), nil
}

func (r *Reconciler) carryOut(ctx context.Context, p *plan) error {
	// A failed member is the only evidence of its failure until this is saved.
	if p.failed {
		if err := r.saveStatus(ctx, p.set, p.status(r.Clock.Now())); err != nil {
			return err
		}
		r.Recorder.Eventf(p.set, nil, corev1.EventTypeWarning, "MemberFailed", "Replace", "%s", p.backOff.Message)
	}
	for i := range p.remove {
		if err := r.deleteMember(ctx, &p.remove[i]); err != nil {
			return err
		}
	}
	for range min(p.create, burst) {
		member := newMember(p)
		err := r.Client.Create(ctx, member)
		if _, answered := errors.AsType[*apierrors.StatusError](err); answered && !apierrors.IsAlreadyExists(err) {
			// A message that differed by the name would be saved, and wake us, at every try.
			p.refusal, p.wait = text.Message(strings.ReplaceAll(err.Error(), member.Name, p.set.Name+"-*")), retryInterval
			break
		} else if err != nil {
			return fmt.Errorf("creating a member: %w", err)
		}
		p.keep = append(p.keep, *member)
	}
	return r.saveStatus(ctx, p.set, p.status(r.Clock.Now()))
}

func (r *Reconciler) saveStatus(ctx context.Context, set *v1alpha1.SandboxSet, status v1alpha1.SandboxSetStatus) error {
	if equality.Semantic.DeepEqual(set.Status, status) {
		return nil
	}
	// Unlike a patch, an update also writes the counts that are zero.
	set.Status = status
	if err := r.Client.Status().Update(ctx, set); err != nil {
		return fmt.Errorf("saving status: %w", err)
	}
	return nil
}
