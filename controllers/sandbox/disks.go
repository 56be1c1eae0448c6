package sandbox

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=disks,verbs=get;create;update

// mountDisks gives a Sandbox's Pod its disks.
func mountDisks(pod *corev1.Pod, sandbox *v1alpha1.Sandbox) {
	container := &pod.Spec.Containers[0]
	for i, disk := range sandbox.Spec.Disks {
		name := "disk-" + strconv.Itoa(i) // a Disk's name may be too long for a volume's
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			CSI: &corev1.CSIVolumeSource{Driver: v1alpha1.DiskDriver, VolumeAttributes: map[string]string{v1alpha1.DiskAttribute: disk.Name}},
		}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: disk.MountPath})
	}
}

// takeDisks makes a Sandbox's Disks, or takes over those that exist, or else returns what stands in the way.
// It takes none unless it can have all: a Sandbox that only waits must not take a Disk with it when it is deleted.
func (r *Reconciler) takeDisks(ctx context.Context, sandbox *v1alpha1.Sandbox) (*state, error) {
	disks := make([]*v1alpha1.Disk, len(sandbox.Spec.Disks))
	for i, wanted := range sandbox.Spec.Disks {
		disks[i] = &v1alpha1.Disk{
			// The finalizer comes with the first launch. One that is set here could outlast an uninstall.
			ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: wanted.Name},
			Spec:       v1alpha1.DiskSpec{Size: wanted.Size},
		}
		found := &v1alpha1.Disk{}
		switch err := r.Live.Get(ctx, client.ObjectKeyFromObject(disks[i]), found); {
		case err == nil:
			disks[i] = found
			if obstacle, err := diskObstacle(ctx, r.Live, sandbox, wanted, found); obstacle != nil || err != nil {
				return obstacle, err
			}
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("reading Disk %s: %w", wanted.Name, err)
		case sandbox.Status.ReadyTime != nil:
			return waitForDisk(v1alpha1.ReasonDiskUnavailable, wanted, "was deleted, and is not replaced by an empty one; create the Disk or a new Sandbox"), nil
		}
	}
	if slices.ContainsFunc(disks, func(disk *v1alpha1.Disk) bool { return disk.UID != "" }) {
		// A Sandbox that was deleted before its Disk came free must not become that Disk's owner.
		current, err := r.reread(ctx, sandbox)
		if err != nil {
			return nil, err
		}
		if current.UID != sandbox.UID || current.DeletionTimestamp != nil {
			return nil, conflict(sandbox, "it was deleted")
		}
	}
	for i, wanted := range sandbox.Spec.Disks {
		if err := r.takeDisk(ctx, sandbox, wanted, disks[i]); apierrors.IsForbidden(err) {
			return waitForDisk(v1alpha1.ReasonDiskUnavailable, wanted, "was refused: "+err.Error()), nil
		} else if err != nil {
			return nil, fmt.Errorf("taking Disk %s: %w", wanted.Name, err)
		}
	}
	return nil, nil
}

func waitForDisk(reason string, wanted v1alpha1.SandboxDisk, why string) *state {
	return &state{v1alpha1.SandboxPending, reason, "Disk " + wanted.Name + " " + why}
}

// diskObstacle says why a Sandbox cannot have a Disk that exists. A suspended Sandbox keeps its own.
func diskObstacle(ctx context.Context, live client.Reader, sandbox *v1alpha1.Sandbox, wanted v1alpha1.SandboxDisk, disk *v1alpha1.Disk) (*state, error) {
	last := &v1alpha1.Sandbox{}
	if name := disk.Labels[v1alpha1.LabelSandbox]; name != "" {
		if err := live.Get(ctx, client.ObjectKey{Namespace: disk.Namespace, Name: name}, last); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading the Sandbox of Disk %s: %w", disk.Name, err)
		}
	}
	doomed := slices.ContainsFunc(disk.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return isSandbox(owner) && (owner.UID != last.UID || last.DeletionTimestamp != nil)
	})
	named := slices.ContainsFunc(last.Spec.Disks, func(d v1alpha1.SandboxDisk) bool { return d.Name == disk.Name })
	switch {
	case doomed, disk.DeletionTimestamp != nil:
		return waitForDisk(v1alpha1.ReasonDiskUnavailable, wanted, "is being deleted"), nil
	case named && last.UID != sandbox.UID && !last.Ended():
		return waitForDisk(v1alpha1.ReasonDiskInUse, wanted, "belongs to Sandbox "+last.Name+"; delete that Sandbox, or give this disk another name"), nil
	case disk.Spec.Size.Cmp(wanted.Size) < 0:
		return waitForDisk(v1alpha1.ReasonDiskUnavailable, wanted,
			fmt.Sprintf("has %s and cannot grow to %s; ask for its size, or give this disk another name", &disk.Spec.Size, &wanted.Size)), nil
	}
	return nil, nil
}

// takeDisk marks a Disk as the Sandbox's. One that is not to be kept is left to the garbage collector.
func (r *Reconciler) takeDisk(ctx context.Context, sandbox *v1alpha1.Sandbox, wanted v1alpha1.SandboxDisk, disk *v1alpha1.Disk) error {
	before := disk.DeepCopy()
	metav1.SetMetaDataLabel(&disk.ObjectMeta, v1alpha1.LabelSandbox, sandbox.Name)
	disk.OwnerReferences = slices.DeleteFunc(disk.OwnerReferences, isSandbox)
	if wanted.ReclaimPolicy == v1alpha1.DiskDelete {
		disk.OwnerReferences = append(disk.OwnerReferences, metav1.OwnerReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: "Sandbox", Name: sandbox.Name, UID: sandbox.UID,
		})
	}
	switch {
	case disk.UID == "":
		return r.Client.Create(ctx, disk)
	case equality.Semantic.DeepEqual(before, disk):
		return nil
	}
	return r.Client.Update(ctx, disk)
}

func isSandbox(owner metav1.OwnerReference) bool {
	return owner.Kind == "Sandbox" && owner.APIVersion == v1alpha1.GroupVersion.String()
}
