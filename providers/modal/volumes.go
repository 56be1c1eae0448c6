package modal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"

	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

var objectName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,64}$`)

// volumeName returns what a Pod's volume is called at Modal. A private name can be read, and its
// hash keeps it from being any other namespace's.
func volumeName(req providers.LaunchRequest, name string) string {
	if slices.Contains(req.SharedVolumes, name) {
		return name
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s", req.Key.Install, req.Pod.Namespace, name))
	return fmt.Sprintf("nebula-%.15s-%.16s-%x", req.Pod.Namespace, name, sum[:12])
}

// modalVolume returns the Pod's volume with a name, if that is a Modal Volume: one that the Pod names, or a Disk's.
func modalVolume(pod *corev1.Pod, name string) *corev1.Volume {
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == name && volume.CSI != nil && (volume.CSI.Driver == v1alpha1.ModalVolumeDriver || volume.CSI.Driver == v1alpha1.DiskDriver) {
			return &volume
		}
	}
	return nil
}

// namedVolume looks up a Modal Volume that the Pod names, and creates it if it is missing.
func namedVolume(ctx context.Context, c *client, req providers.LaunchRequest, source *corev1.Volume) (*sdk.Volume, error) {
	name := source.CSI.VolumeAttributes[v1alpha1.ModalVolumeAttribute]
	if source.CSI.Driver != v1alpha1.ModalVolumeDriver || !objectName.MatchString(name) {
		return nil, invalid("volume %s: the attribute %q must be 1 to 64 letters, digits, '.', '_' or '-'", source.Name, v1alpha1.ModalVolumeAttribute)
	}
	return c.Volumes.FromName(ctx, volumeName(req, name), &sdk.VolumeFromNameParams{CreateIfMissing: true})
}

// mounts looks up the Modal Volumes that the Pod mounts.
func (p *provider) mounts(ctx context.Context, c *client, req providers.LaunchRequest) (mounts []*pb.VolumeMount, err error) {
	// A Disk is pinned by this launch, and so gets its Volume, even if nothing mounts it.
	disks := map[string]*sdk.Volume{}
	for _, disk := range req.Disks {
		if disks[disk.Name], err = p.disk(ctx, c, disk); err != nil {
			return nil, err
		}
	}
	for _, mount := range req.Pod.Spec.Containers[0].VolumeMounts {
		source := modalVolume(req.Pod, mount.Name)
		if source == nil {
			continue
		}
		if mount.SubPathExpr != "" {
			return nil, invalid("volume %s: a Modal Volume takes subPath, not subPathExpr", mount.Name)
		}
		volume := disks[providers.DiskName(source)]
		if volume == nil {
			if volume, err = namedVolume(ctx, c, req, source); err != nil {
				return nil, err
			}
		}
		built := pb.VolumeMount_builder{
			VolumeId:               volume.VolumeID,
			MountPath:              path.Join("/", mount.MountPath),
			ReadOnly:               mount.ReadOnly || ptr.Deref(source.CSI.ReadOnly, false),
			AllowBackgroundCommits: true,
		}
		if subPath := path.Join("/", mount.SubPath); subPath != "/" {
			built.SubPath = &subPath
		}
		mounts = append(mounts, built.Build())
	}
	return mounts, nil
}

// mountedByModal names the Pod's volumes that the agent must leave alone.
func mountedByModal(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if modalVolume(pod, volume.Name) != nil {
			names = append(names, volume.Name)
		}
	}
	return names
}
