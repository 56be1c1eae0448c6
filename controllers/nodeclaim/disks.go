package nodeclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks,verbs=get;update
// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks/status,verbs=update

// attachTimeout is how long an instance is paid for while it waits for its volumes.
const attachTimeout = 5 * time.Minute

// takeDisks makes the attempt the one holder of its Pod's Disks, and saves where their volumes are to be.
// It repeats placement's checks, which read a cache.
func (c *call) takeDisks(ctx context.Context) (volumes []providers.Disk, _ error) {
	here := v1alpha1.DiskLocation{Provider: c.claim.Spec.Provider, Account: c.claim.Spec.Account}
	if c.account.Capabilities.RegionalDisks {
		here.Region = c.claim.Spec.Region
	}
	for _, name := range c.claim.Spec.Disks {
		disk, err := c.editDisk(ctx, name, func(disk *v1alpha1.Disk) (bool, error) { return c.take(ctx, disk, here) })
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, disks.Volume(disk))
	}
	return volumes, nil
}

func (c *call) take(ctx context.Context, disk *v1alpha1.Disk, here v1alpha1.DiskLocation) (changed bool, _ error) {
	switch inUse, err := disks.InUse(ctx, c.Live, disk); {
	case err != nil:
		return false, err
	case disk.DeletionTimestamp != nil:
		return false, unusable(disk.Name, "is being deleted")
	case c.holds(disk):
		return false, nil
	case inUse:
		return false, unusable(disk.Name, "is in use by Pod "+disk.Status.Holder.Pod)
	case disk.Pinned() && disk.Status.DiskLocation != here:
		return false, unusable(disk.Name, "lives elsewhere")
	}
	if controllerutil.AddFinalizer(disk, v1alpha1.DiskFinalizer) {
		if err := c.Client.Update(ctx, disk); err != nil {
			return false, err
		}
	}
	if !disk.Pinned() {
		// With a key of its own, this volume cannot be confused with what an earlier attempt left or may yet leave.
		disk.Status = v1alpha1.DiskStatus{Phase: v1alpha1.DiskProvisioning, DiskLocation: here, Serial: disk.Status.Serial + 1}
	}
	disk.Status.Holder = new(disks.Holder(c.claim))
	return true, nil
}

func (c *call) holds(disk *v1alpha1.Disk) bool {
	return disk.Status.Holder != nil && *disk.Status.Holder == disks.Holder(c.claim)
}

func unusable(disk, why string) error {
	return fmt.Errorf("%w: Disk %s %s", providers.ErrInvalidRequest, disk, why)
}

// editDisk reads one of the Pod's Disks, and saves its status if edit has changed that. It fails with a
// refusal, or else with ErrThrottled: no cloud has been called.
func (c *call) editDisk(ctx context.Context, name string, edit func(*v1alpha1.Disk) (changed bool, _ error)) (disk *v1alpha1.Disk, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		disk = &v1alpha1.Disk{}
		if err := c.Live.Get(ctx, client.ObjectKey{Namespace: c.claim.Spec.PodRef.Namespace, Name: name}, disk); err != nil {
			return err
		}
		if changed, err := edit(disk); !changed {
			return err
		}
		return c.Client.Status().Update(ctx, disk)
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, unusable(name, "does not exist")
	case err != nil && !errors.Is(err, providers.ErrInvalidRequest):
		return nil, fmt.Errorf("%w: updating Disk %s: %w", providers.ErrThrottled, name, err)
	}
	return disk, err
}

// editHeldDisk is editDisk for a Disk that the attempt has taken.
func (c *call) editHeldDisk(ctx context.Context, name string, edit func(*v1alpha1.DiskStatus)) (*v1alpha1.Disk, error) {
	return c.editDisk(ctx, name, func(disk *v1alpha1.Disk) (bool, error) {
		if !c.holds(disk) {
			return false, unusable(name, "was replaced during the launch")
		}
		before := disk.Status
		edit(&disk.Status)
		return before != disk.Status, nil
	})
}

// noteLoss marks the Disk whose volume an error says is missing, so that placement stops trying. It returns that error.
func (c *call) noteLoss(ctx context.Context, err error) error {
	if lost, ok := errors.AsType[providers.DiskLostError](err); ok {
		if _, err := c.editHeldDisk(ctx, lost.Disk.Name, func(status *v1alpha1.DiskStatus) {
			status.Phase, status.Message = v1alpha1.DiskLost, lost.Error()
		}); err != nil {
			lanes.Report(ctx, err) // the next attempt finds the same
		}
	}
	return err
}

// bindDisks attaches a held instance's volumes and pins their Disks. That comes before the claim is Bound,
// and so before anything can be written.
func (c *call) bindDisks(ctx context.Context, ref providers.Ref) error {
	keeper, ok := c.account.Provider.(providers.DiskKeeper)
	if !ok {
		return fmt.Errorf("%w: the provider has no disks", providers.ErrInvalidRequest)
	}
	var volumes []providers.Disk
	for _, name := range c.claim.Spec.Disks {
		disk, err := c.editHeldDisk(ctx, name, func(*v1alpha1.DiskStatus) {})
		if err != nil {
			return err
		}
		volumes = append(volumes, disks.Volume(disk))
	}
	attaching, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	ids, err := keeper.AttachDisks(attaching, ref, volumes)
	if err != nil {
		return c.noteLoss(ctx, err)
	}
	for i, volume := range volumes {
		if _, err := c.editHeldDisk(ctx, volume.Name, func(status *v1alpha1.DiskStatus) {
			status.Phase, status.VolumeID, status.Message = v1alpha1.DiskBound, ids[i], ""
		}); err != nil {
			return err
		}
	}
	return nil
}

// awaitDisks records an instance whose volumes are not ready, and gives it up if they never will be.
func (c *call) awaitDisks(ctx context.Context, instance providers.Instance, cause error) (time.Duration, error) {
	_, _, refused := providers.Refusal(cause)
	err := c.save(ctx, c.claim, func(status *v1alpha1.NodeClaimStatus) {
		c.identify(status, instance)
		status.Message = explained("attaching disks", cause.Error())
		if refused && !errors.Is(cause, providers.ErrUnreachable) || c.Clock.Since(podstatus.Later(c.heldSince, c.started)) >= attachTimeout {
			status.Phase = v1alpha1.ClaimTerminating
		}
	})
	if !errors.Is(cause, providers.ErrThrottled) {
		err = errors.Join(cause, err)
	}
	return lanes.Sooner(providers.RetryDelay(cause), pollInterval), err
}

// noteHeld sets heldSince to when the attempt's instance was first seen held, which may be some steps before it is Bound.
func (c *call) noteHeld() {
	c.remember(c.claim.Name, func(m *memo) {
		if m.held != c.ref().Key {
			m.held, m.heldAt = c.ref().Key, cmp.Or(c.heldSince, c.Clock.Now())
		}
		c.heldSince = m.heldAt
	})
}
