// Package disk frees a Disk when its instance is gone, and is the only code that deletes a volume.
// The NodeClaim controller makes volumes, as part of a launch.
package disk

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/notebook"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks/status,verbs=update

// pollInterval is how often a deletion that has to wait is looked at.
const pollInterval = 5 * time.Second

// Reconciler takes each Disk from its last use to confirmed gone.
type Reconciler struct {
	Client client.Client
	// Live is uncached. No Disk is freed, and no volume called an orphan, on the cache's word.
	Live     client.Reader
	Registry *providers.Registry
	Notebook notebook.Notebook
	Clock    clock.Clock
	// SweepInterval is how often an account that has volumes is swept.
	SweepInterval time.Duration

	lanes  *lanes.Runner
	doubts doubts
	// burying keeps the writers of tombstones from failing each other.
	burying sync.Mutex
}

// SetupWithManager registers the controller and its sweep.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.lanes, r.doubts.byDisk = lanes.New(), map[client.ObjectKey]doubt{}
	err := ctrl.NewControllerManagedBy(mgr).Named("disk").
		For(&v1alpha1.Disk{}).
		Watches(&v1alpha1.NodeClaim{}, handler.EnqueueRequestsFromMapFunc(disksOf)).
		WatchesRawSource(r.lanes).
		Complete(r)
	return errors.Join(err, (&sweeper{Reconciler: r, lanes: lanes.New()}).setup(mgr))
}

func disksOf(_ context.Context, obj client.Object) (requests []ctrl.Request) {
	claim := obj.(*v1alpha1.NodeClaim)
	for _, name := range claim.Spec.Disks {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: claim.Spec.PodRef.Namespace, Name: name}})
	}
	return requests
}

// Reconcile picks the Disk's next step. Every write carries a lock, so none follows from a stale Disk.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if r.lanes.Busy(req) {
		return ctrl.Result{}, nil
	}
	disk := &v1alpha1.Disk{}
	if err := r.Client.Get(ctx, req.NamespacedName, disk); err != nil {
		r.lanes.Forget(req)
		r.doubts.forget(req.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	doubted := r.doubts.note(disk, r.Clock.Now())
	inUse, err := disks.InUse(ctx, r.Client, disk)
	if !inUse && err == nil {
		inUse, err = disks.InUse(ctx, r.Live, disk)
	}
	deleted := disk.DeletionTimestamp != nil
	switch {
	case err != nil:
	case !deleted && disks.Key(disk) != "" && controllerutil.AddFinalizer(disk, v1alpha1.DiskFinalizer):
		err = r.Client.Update(ctx, disk)
	case inUse && deleted:
		err = r.setMessage(ctx, disk, "it is deleted once the instance of Pod "+disk.Status.Holder.Pod+" is gone")
	case inUse:
	case disk.Status.Holder != nil:
		err = r.free(ctx, disk)
	case !deleted, !controllerutil.ContainsFinalizer(disk, v1alpha1.DiskFinalizer):
	default:
		r.lanes.Go(ctx, req, disks.Account(disk).String()+"/"+disk.Status.Region, func(ctx context.Context) (time.Duration, error) {
			return r.destroy(ctx, disk, doubted)
		})
	}
	return lanes.Retry(client.IgnoreNotFound(err))
}

// free lets another launch have the Disk. A volume that never held data is discarded, which leaves it to the sweep.
func (r *Reconciler) free(ctx context.Context, disk *v1alpha1.Disk) error {
	return r.save(ctx, disk, func(status *v1alpha1.DiskStatus) {
		if status.Holder = nil; !disk.Pinned() {
			*status = v1alpha1.DiskStatus{Phase: v1alpha1.DiskPending, Serial: status.Serial}
		}
	})
}

func (r *Reconciler) setMessage(ctx context.Context, disk *v1alpha1.Disk, message string) error {
	return r.save(ctx, disk, func(status *v1alpha1.DiskStatus) { status.Message = text.Message(message) })
}

// save applies a change to the status and writes it, if it is one.
func (r *Reconciler) save(ctx context.Context, disk *v1alpha1.Disk, change func(*v1alpha1.DiskStatus)) error {
	before := disk.Status.DeepCopy()
	if change(&disk.Status); equality.Semantic.DeepEqual(before, &disk.Status) {
		return nil
	}
	return r.Client.Status().Update(ctx, disk)
}
