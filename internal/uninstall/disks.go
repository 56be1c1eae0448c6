package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks,verbs=get;list;update

// refuseIfStoring returns an error while a Disk may hold files, even under a drain, which is consent to end
// instances and not to lose data. Otherwise it returns the Disks whose volumes are on their way out.
func (h *Hook) refuseIfStoring(ctx context.Context) (going []v1alpha1.Disk, _ error) {
	var list v1alpha1.DiskList
	if err := h.Client.List(ctx, &list); err != nil {
		return nil, err
	}
	pinned := slices.DeleteFunc(list.Items, func(disk v1alpha1.Disk) bool { return !disk.Pinned() })
	kept := slices.DeleteFunc(slices.Clone(pinned), func(disk v1alpha1.Disk) bool { return disk.DeletionTimestamp != nil })
	if len(kept) == 0 {
		return pinned, nil
	}
	return nil, fmt.Errorf("these Disks hold files, and would go on billing: %s. An uninstall never deletes one. Copy out what you need, "+
		"delete them with `kubectl delete disks.%s --all --all-namespaces --wait=false`, and uninstall again", describeDisks(kept), v1alpha1.Group)
}

// freeDisks takes the finalizer off the Disks that have no volume, since nobody will be there to do so.
func (h *Hook) freeDisks(ctx context.Context) error {
	var list v1alpha1.DiskList
	errs := []error{h.Client.List(ctx, &list)}
	for i := range list.Items {
		if disk := &list.Items[i]; !disk.Pinned() {
			errs = append(errs, client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
				if err := h.Client.Get(ctx, client.ObjectKeyFromObject(disk), disk); err != nil || !controllerutil.RemoveFinalizer(disk, v1alpha1.DiskFinalizer) {
					return err
				}
				return h.Client.Update(ctx, disk)
			})))
		}
	}
	return errors.Join(errs...)
}

func describeDisks(disks []v1alpha1.Disk) string {
	names := make([]string, len(disks))
	for i, disk := range disks {
		names[i] = fmt.Sprintf("%s/%s (%s)", disk.Namespace, disk.Name, disk.Status.Provider)
	}
	return shortList(names)
}
