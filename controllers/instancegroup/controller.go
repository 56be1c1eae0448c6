// Package instancegroup keeps each InstanceGroup's nodes as its spec says, and replaces the outdated ones.
// It runs in a Deployment of its own, whose rights are written out in the chart.
package instancegroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/drain"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/nodegroup"
	"github.com/nebula/nebula/internal/text"
)

// passTimeout keeps a call that hangs from holding a worker for good.
const passTimeout = 2 * time.Minute

// Config is what the administrator allows, and how often to look.
type Config struct {
	// Namespaces are those whose groups are honoured.
	Namespaces []string
	// StrategyResources are the CRDs, as plural.group, that strategy crd may create.
	StrategyResources []string
	// Poll is the time between two looks at a group that is changing, and Resync at one that is not.
	Poll, Resync time.Duration
	// VisibilityDelay is how long AWS may hide what has just been created.
	VisibilityDelay time.Duration
	// UpdateRetry is how long after a managed group's update has failed the next may start.
	UpdateRetry time.Duration
}

// Reconciler takes each InstanceGroup from its spec to confirmed gone.
type Reconciler struct {
	Config
	// Client caches nothing. Groups are few, and each step must see what the last one saved.
	Client   client.Client
	Nodes    client.Reader
	Drainer  drain.Drainer
	Accounts *Accounts
	// ClusterCA is what signs this cluster's API server, in PEM.
	ClusterCA []byte
	Recorder  events.EventRecorder
	Clock     clock.PassiveClock

	memos memos
	// access keeps one group from dismissing a role while another is admitting it.
	access sync.Mutex
}

// pass is one reconcile of one group.
type pass struct {
	*Reconciler
	group *v1alpha1.InstanceGroup
	saved *v1alpha1.InstanceGroupStatus
	memo  *memo

	cloud   nodegroup.Group
	account string
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	group := &v1alpha1.InstanceGroup{}
	if err := r.Client.Get(ctx, req.NamespacedName, group); apierrors.IsNotFound(err) {
		r.memos.drop(req)
		return ctrl.Result{}, nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	p := &pass{Reconciler: r, group: group, saved: group.Status.DeepCopy(), memo: r.memos.of(req)}
	step, deleted := p.converge, group.DeletionTimestamp != nil
	switch {
	case deleted && !controllerutil.ContainsFinalizer(group, v1alpha1.InstanceGroupFinalizer):
		return ctrl.Result{}, nil
	case deleted: // in any namespace: to leave the list must not strand a group's instances
		step = p.finalize
	case !slices.Contains(r.Namespaces, group.Namespace):
		p.setCondition(v1alpha1.ConditionProvisioned, false, v1alpha1.ReasonNamespaceNotAllowed,
			"namespace "+group.Namespace+" is not in the Helm value instanceGroups.namespaces, so nothing is created or changed")
		return lanes.Retry(p.save(ctx))
	}

	limited, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	after, err := step(limited)
	if ctx.Err() != nil || apierrors.IsConflict(err) {
		return lanes.Retry(err)
	}
	if err != nil {
		p.memo.forget()
		p.fail(err)
	}
	if errors.Is(err, nodegroup.ErrNotYet) {
		after, err = r.Poll, nil
	}
	return lanes.Requeue(after, cmp.Or(client.IgnoreNotFound(p.save(ctx)), err))
}

// converge returns when to look again.
func (p *pass) converge(ctx context.Context) (time.Duration, error) {
	if err := inOrder(ctx, p.signIn, p.survey, p.commit); err != nil {
		return 0, err
	}
	fleet, err := p.cloud.Apply(ctx, p.memo.inputs)
	if err != nil {
		return 0, err
	}
	p.recordFleet(fleet)
	if p.memo.hooksDue && fleet.Busy == "" {
		if err := p.cloud.EnsureHooks(ctx); err != nil {
			return 0, err
		}
		p.memo.hooksDue = false
	}
	if p.group.Spec.EKSManaged != nil {
		return p.followManaged(ctx, fleet)
	}
	return p.followNodes(ctx, fleet)
}

// commit saves the finalizer and the account. It comes before anything is made, and only after the cluster has been
// found: a wrong region could otherwise never be corrected, nor a group with a wrong clusterName be deleted.
func (p *pass) commit(ctx context.Context) error {
	if err := p.patchFinalizer(ctx, controllerutil.AddFinalizer); err != nil || p.group.Status.Account != "" {
		return err
	}
	p.group.Status.Account = p.account
	p.setCondition(v1alpha1.ConditionProvisioned, false, v1alpha1.ReasonProvisioning, "the group is being created")
	return p.save(ctx)
}

func (p *pass) patchFinalizer(ctx context.Context, change func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(p.group.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !change(p.group, v1alpha1.InstanceGroupFinalizer) {
		return nil
	}
	return p.Client.Patch(ctx, p.group, patch)
}

// signIn refuses any account but the group's own. In another, it would be doubled, or taken for gone.
func (p *pass) signIn(ctx context.Context) error {
	cloud, err := p.Accounts.Current(ctx)
	if err != nil {
		return err
	}
	if own := p.group.Status.Account; own != "" && own != cloud.Account() {
		return fmt.Errorf("the group is in %s, and the credentials are now for %s; restore the values under instanceGroups.aws", own, cloud.Account())
	}
	p.cloud, p.account = cloud.Group(p.group, p.changed), cloud.Account()
	return nil
}

// changed announces a change that was made outside the InstanceGroup.
func (p *pass) changed(what string) {
	// Events that differ only in their note are merged, so the action tells them apart.
	p.Recorder.Eventf(p.group, nil, corev1.EventTypeNormal, "Changed", text.Clip(what, 128), "%s", text.Message(what))
}
