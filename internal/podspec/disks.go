package podspec

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	// NoDisksInGangs is why a member of a gang is refused a Disk.
	NoDisksInGangs = "a gang's member cannot have a Disk, which would pin it apart from the others"

	maxDisks = 8
)

// Disks returns the names of the Disks that a Pod mounts.
func Disks(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		if name := providers.DiskName(&pod.Spec.Volumes[i]); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (c *checker) disk(path *field.Path, csi *corev1.CSIVolumeSource) {
	c.useIf(true, path, providers.FeatureDisks)
	name, attributes, all := csi.VolumeAttributes[v1alpha1.DiskAttribute], path.Child("volumeAttributes"), Disks(c.pod)
	c.refuseIf(len(validation.IsDNS1123Subdomain(name)) > 0, attributes.Key(v1alpha1.DiskAttribute), "name a Disk of the Pod's namespace")
	for _, key := range slices.Sorted(maps.Keys(csi.VolumeAttributes)) {
		c.refuseIf(key != v1alpha1.DiskAttribute, attributes.Key(key), "a Disk has only the attribute "+v1alpha1.DiskAttribute)
	}
	c.refuseIf(slices.Contains(all[slices.Index(all, name)+1:], name), path, "another volume has the same Disk; mount one volume twice instead")
	c.refuseIf(len(all) > maxDisks, path, fmt.Sprintf("a Pod has at most %d Disks", maxDisks))
	c.refuseIf(c.pod.Labels[v1alpha1.LabelGang] != "", path, NoDisksInGangs)
	c.refuseIf(csi.FSType != nil, path.Child("fsType"), "the provider chooses a Disk's file system")
	c.refuseIf(ptr.Deref(csi.ReadOnly, false), path.Child("readOnly"), "set readOnly on the volumeMount instead")
	c.refuseIf(csi.NodePublishSecretRef != nil, path.Child("nodePublishSecretRef"), "a Disk is reached with the provider's credentials")
}
