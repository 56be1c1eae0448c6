package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	// annotationHomeDisk tells the member's administrator whose PVC this is.
	annotationHomeDisk = v1alpha1.Group + "/home-disk"
	// annotationDisks marks a namespace that has had a PVC. Only there must Nebula be allowed to list them.
	annotationDisks = v1alpha1.Group + "/disks"
	// diskGroup is the group that may write to a disk, unless the Pod names another.
	diskGroup = 65534
)

func pvcName(key providers.DiskKey) string { return "nebula-disk-" + string(key) }

// diskError keeps a role without the rights for disks from ruling the member out for the Pods that have none.
func diskError(err error) error {
	if apierrors.IsForbidden(err) {
		return providers.WithScope(classify(err), v1alpha1.ScopeClaim)
	}
	return classify(err)
}

// shareDisks lets a container that is not root write to its disks, as it can on the other providers.
func shareDisks(pod *corev1.Pod) {
	if pod.Spec.SecurityContext == nil {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{}
	}
	if security := pod.Spec.SecurityContext; security.FSGroup == nil {
		security.FSGroup, security.FSGroupChangePolicy = new(int64(diskGroup)), new(corev1.FSGroupChangeOnRootMismatch)
	}
}

// ensurePVCs checks the PVCs of a launch's disks, and makes those that are new. Their namespace is reserved.
func (m *member) ensurePVCs(ctx context.Context, namespace string, disks []providers.Disk) error {
	for _, disk := range disks {
		pvc, err := m.core.PersistentVolumeClaims(namespace).Get(ctx, pvcName(disk.Key), metav1.GetOptions{})
		missing := apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
		switch {
		case missing && disk.New:
			err = m.createPVC(ctx, namespace, disk)
		case missing, err == nil && !disk.New && !intact(pvc):
			return providers.DiskLostError{Disk: disk}
		}
		if err != nil {
			return diskError(err)
		}
	}
	return nil
}

// intact reports whether a PVC that has held data still leads to it. An unbound one would get an empty volume.
func intact(pvc *corev1.PersistentVolumeClaim) bool {
	return pvc.DeletionTimestamp == nil && pvc.Spec.VolumeName != "" && pvc.Status.Phase != corev1.ClaimLost
}

func (m *member) createPVC(ctx context.Context, namespace string, disk providers.Disk) error {
	// The mark comes first, so that no sweep takes the namespace for empty.
	mark := patch{Metadata: metadataPatch{Annotations: map[string]string{annotationDisks: "true"}}}
	if _, err := m.core.Namespaces().Patch(ctx, namespace, types.MergePatchType, mark.bytes(), metav1.PatchOptions{}); err != nil {
		return err
	}
	_, err := m.core.PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:        pvcName(disk.Key),
			Labels:      map[string]string{providers.TagInstall: m.install, providers.TagDisk: string(disk.Key)},
			Annotations: map[string]string{annotationHomeDisk: disk.Namespace + "/" + disk.Name},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(int64(disk.GiB)<<30, resource.BinarySI)},
			},
		},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// awaitsPVCs reports whether the scheduler has turned a Pod down only because its PVCs are too new.
func awaitsPVCs(message string) bool {
	return strings.Contains(message, "unbound immediate PersistentVolumeClaims") || strings.Contains(message, `persistentvolumeclaim "`)
}

// AttachDisks implements providers.DiskKeeper. The scheduler binds a Pod's PVCs before it binds the Pod.
func (m *member) AttachDisks(_ context.Context, _ providers.Ref, disks []providers.Disk) ([]string, error) {
	ids := make([]string, len(disks))
	for i, disk := range disks {
		ids[i] = m.namespaceFor(disk.Namespace) + "/" + pvcName(disk.Key)
	}
	return ids, nil
}

// listPVCs returns this install's PVCs with a label. Labels can be copied, so each must also be where Launch puts it.
func (m *member) listPVCs(ctx context.Context, label string) ([]corev1.PersistentVolumeClaim, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := m.core.PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: m.selector() + "," + label})
	if err != nil {
		return nil, diskError(err)
	}
	return slices.DeleteFunc(list.Items, func(pvc corev1.PersistentVolumeClaim) bool {
		tenant, _, _ := strings.Cut(pvc.Annotations[annotationHomeDisk], "/")
		return pvc.Name != pvcName(providers.DiskKey(pvc.Labels[providers.TagDisk])) || pvc.Namespace != m.namespaceFor(tenant)
	}), nil
}

// ListDisks implements providers.DiskKeeper. It leaves out a PVC that has lost its volume, until it is restored.
func (m *member) ListDisks(ctx context.Context) (refs []providers.DiskRef, _ error) {
	pvcs, err := m.listPVCs(ctx, providers.TagDisk)
	for _, pvc := range pvcs {
		if pvc.DeletionTimestamp == nil && pvc.Status.Phase != corev1.ClaimLost {
			refs = append(refs, providers.DiskRef{Key: providers.DiskKey(pvc.Labels[providers.TagDisk])})
		}
	}
	return refs, err
}

// DeleteDisk implements providers.DiskKeeper. What then becomes of the volume is its StorageClass's to say.
func (m *member) DeleteDisk(ctx context.Context, ref providers.DiskRef) error {
	pvcs, err := m.listPVCs(ctx, providers.TagDisk+"="+string(ref.Key))
	if err != nil || len(pvcs) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, pvc := range pvcs {
		if pvc.DeletionTimestamp == nil {
			err := m.core.PersistentVolumeClaims(pvc.Namespace).Delete(ctx, pvc.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pvc.UID}})
			if err != nil && !apierrors.IsNotFound(err) {
				return diskError(err)
			}
		}
	}
	return providers.RetryAfter(fmt.Errorf("%w: the member cluster is deleting the claim", providers.ErrThrottled), time.Second)
}

// hasPVCs reports whether removing a namespace would take a disk with it.
func (m *member) hasPVCs(ctx context.Context, ns *corev1.Namespace) (bool, error) {
	if !metav1.HasAnnotation(ns.ObjectMeta, annotationDisks) {
		return false, nil
	}
	pvcs, err := m.core.PersistentVolumeClaims(ns.Name).List(ctx, metav1.ListOptions{Limit: 1})
	return err == nil && len(pvcs.Items) > 0, err
}
