package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/providers"
)

// volumePageSize is the most that DescribeVolumes takes.
const volumePageSize = 500

// deviceName returns where a Pod's nth disk is attached. EC2 recommends f to p for data volumes.
func deviceName(n int) string { return "/dev/xvd" + string(rune('f'+n)) }

func keyOf(volume types.Volume) providers.DiskKey {
	return providers.DiskKey(tagValue(volume.Tags, providers.TagDisk))
}

// diskError keeps a policy without the volume actions from ruling a region out for the Pods that have none.
func diskError(err error) error {
	if codeOf(err) != "UnauthorizedOperation" {
		return translate(err)
	}
	// The advice comes first, since a long message is cut short.
	cause, _ := errors.AsType[cloudError](translate(err))
	return providers.WithScope(fmt.Errorf("%w: disks need the volume actions of examples/aws/iam-policy.json: %w", providers.ErrCredentials, cause), v1alpha1.ScopeClaim)
}

// describeVolumes returns the volumes of this install's Disks. Instances' root volumes have no key.
func (r *region) describeVolumes(ctx context.Context, only types.Filter) (volumes []types.Volume, err error) {
	pages := ec2.NewDescribeVolumesPaginator(r.ec2, &ec2.DescribeVolumesInput{Filters: []types.Filter{r.ours(), only}, MaxResults: new(int32(volumePageSize))})
	err = eachPage(ctx, pages, func(page *ec2.DescribeVolumesOutput) { volumes = append(volumes, page.Volumes...) })
	return slices.DeleteFunc(volumes, func(v types.Volume) bool { return !keyOf(v).Valid() || v.State == types.VolumeStateDeleted }), diskError(err)
}

// volumesOf returns each disk's volume. That of a new disk may be missing, and no other.
func (r *region) volumesOf(ctx context.Context, disks []providers.Disk) (map[providers.DiskKey]types.Volume, error) {
	keys := make([]string, len(disks))
	for i, disk := range disks {
		keys[i] = string(disk.Key)
	}
	volumes, err := r.describeVolumes(ctx, filter("tag:"+providers.TagDisk, keys...))
	if err != nil {
		return nil, err
	}
	found := map[providers.DiskKey]types.Volume{}
	for _, volume := range slices.DeleteFunc(volumes, func(v types.Volume) bool { return v.State == types.VolumeStateDeleting }) {
		id := sdk.ToString(volume.VolumeId)
		if twin, ok := found[keyOf(volume)]; ok {
			return nil, fmt.Errorf("%w: volumes %s and %s have the same tag %s; take it off one", providers.ErrInvalidRequest, id, sdk.ToString(twin.VolumeId), providers.TagDisk)
		} else if volume.State == types.VolumeStateError {
			return nil, fmt.Errorf("%w: EBS says that volume %s has failed", providers.ErrInvalidRequest, id)
		}
		found[keyOf(volume)] = volume
	}
	for _, disk := range disks {
		if _, ok := found[disk.Key]; !ok && !disk.New {
			return nil, providers.DiskLostError{Disk: disk}
		}
	}
	return found, nil
}

// zonesFor narrows the zones of a launch to that of its volumes. It also asks about new disks, which shows
// before anything is paid for whether the account may have volumes at all.
func (r *region) zonesFor(ctx context.Context, s *shape, disks []providers.Disk) ([]string, error) {
	if len(disks) == 0 {
		return s.zones, nil
	}
	volumes, err := r.volumesOf(ctx, disks)
	if err != nil {
		return nil, err
	}
	var zones []string
	for _, disk := range disks {
		if !disk.New {
			zones = distinct(append(zones, sdk.ToString(volumes[disk.Key].AvailabilityZone)))
		}
	}
	switch {
	case len(zones) == 0:
		return s.zones, nil
	case len(zones) > 1:
		return nil, fmt.Errorf("%w: the Pod's disks are in %s, and no instance can have both", providers.ErrInvalidRequest, strings.Join(zones, " and "))
	case !slices.Contains(s.zones, zones[0]):
		return nil, fmt.Errorf("%w: %s is not sold in %s, where the Pod's disks are", providers.ErrNoCapacity, s.name, zones[0])
	}
	return zones, nil
}

// AttachDisks implements providers.DiskKeeper. A new volume is made only now, when its zone is known to have capacity.
func (p *provider) AttachDisks(ctx context.Context, ref providers.Ref, disks []providers.Disk) ([]string, error) {
	r, err := p.region(ref.Region)
	if err != nil {
		return nil, err
	}
	host, err := r.find(ctx, ref)
	if errors.Is(err, providers.ErrNotFound) {
		return nil, notYet("instance " + ref.ID)
	} else if err != nil {
		return nil, err
	}
	volumes, err := r.volumesOf(ctx, disks)
	if err != nil {
		return nil, err
	}
	var ids []string
	for n, disk := range disks {
		switch volume, exists := volumes[disk.Key]; {
		case !exists:
			err = r.createVolume(ctx, disk, host.zone)
		case attachedAs(volume, host.ID) != "":
			ids = append(ids, sdk.ToString(volume.VolumeId))
		case volume.State == types.VolumeStateAvailable && host.ec2State == types.InstanceStateNameRunning:
			err = r.attachVolume(ctx, volume.VolumeId, host.ID, deviceName(n))
		}
		if err != nil {
			return nil, err
		}
	}
	if len(ids) < len(disks) {
		return nil, notYet("the volumes attached to " + host.ID)
	}
	return ids, nil
}

// attachedAs returns a volume's device name on an instance, or nothing until it is attached there.
func attachedAs(volume types.Volume, instanceID string) string {
	for _, attachment := range volume.Attachments {
		if sdk.ToString(attachment.InstanceId) == instanceID && attachment.State == types.VolumeAttachmentStateAttached {
			return sdk.ToString(attachment.Device)
		}
	}
	return ""
}

// createVolume may be repeated while EC2 does not show the volume: the token makes it one.
func (r *region) createVolume(ctx context.Context, disk providers.Disk, zone string) error {
	tags := map[string]string{"Name": nameTag(disk.Namespace, disk.Name)}
	maps.Copy(tags, r.sharedTags(""))
	tags[providers.TagDisk] = string(disk.Key)
	_, err := r.ec2.CreateVolume(ctx, &ec2.CreateVolumeInput{
		ClientToken: new(string(disk.Key)), AvailabilityZone: &zone, Size: &disk.GiB, VolumeType: types.VolumeTypeGp3, Encrypted: new(true),
		TagSpecifications: tagged(tags, types.ResourceTypeVolume),
	})
	return diskError(except(err, codeTokenMismatch))
}

// attachVolume drops the errors which say that EC2 is not ready, or has attached the volume and does not show it yet.
func (r *region) attachVolume(ctx context.Context, volumeID *string, instanceID, device string) error {
	_, err := r.ec2.AttachVolume(ctx, &ec2.AttachVolumeInput{VolumeId: volumeID, InstanceId: &instanceID, Device: &device})
	// EC2 has no code of its own for a device name that is taken.
	if codeOf(err) == "InvalidParameterValue" && strings.Contains(err.Error(), "already in use") {
		return nil
	}
	return diskError(except(err, "VolumeInUse", "IncorrectState", "IncorrectInstanceState", "InvalidVolume.NotFound", "InvalidInstanceID.NotFound"))
}

// withDevices returns a copy of the Pod whose disks tell the agent where to find their block devices.
func (p *provider) withDevices(ctx context.Context, ref providers.Ref, pod *corev1.Pod) (*corev1.Pod, error) {
	if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return providers.DiskName(&v) != "" }) {
		return pod, nil
	}
	m, err := p.machine(ctx, ref)
	if err != nil {
		return nil, err
	}
	volumes, err := m.region.describeVolumes(ctx, filter("attachment.instance-id", m.ref.ID))
	if err != nil {
		return nil, err
	}
	pod, n := pod.DeepCopy(), 0
	for i := range pod.Spec.Volumes {
		mounted := &pod.Spec.Volumes[i]
		if providers.DiskName(mounted) == "" {
			continue
		}
		at := slices.IndexFunc(volumes, func(v types.Volume) bool { return attachedAs(v, m.ref.ID) == deviceName(n) })
		if at < 0 {
			return nil, notYet("the volume of Disk " + providers.DiskName(mounted))
		}
		// Under Nitro a volume is an NVMe device whose serial is its ID. Under Xen it has the name that it was given.
		nvme := "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(sdk.ToString(volumes[at].VolumeId), "-", "", 1)
		mounted.CSI.VolumeAttributes[wire.DiskDevices] = nvme + " " + deviceName(n)
		n++
	}
	return pod, nil
}

// ListDisks implements providers.DiskKeeper.
func (p *provider) ListDisks(ctx context.Context) ([]providers.DiskRef, error) {
	var mu sync.Mutex
	var refs []providers.DiskRef
	err := p.inEachRegion(ctx, callTimeout, func(ctx context.Context, r *region) error {
		volumes, err := r.describeVolumes(ctx, filter("tag-key", providers.TagDisk))
		mu.Lock()
		defer mu.Unlock()
		for _, volume := range volumes {
			refs = append(refs, providers.DiskRef{Key: keyOf(volume), Region: r.name})
		}
		return err
	})
	return refs, err
}

// DeleteDisk implements providers.DiskKeeper.
func (p *provider) DeleteDisk(ctx context.Context, ref providers.DiskRef) error {
	r, err := p.region(ref.Region)
	if err != nil || !ref.Key.Valid() {
		return nil // there is no such volume, and in a filter the key could be a pattern
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	volumes, err := r.describeVolumes(ctx, filter("tag:"+providers.TagDisk, string(ref.Key)))
	if err != nil || len(volumes) == 0 {
		return err
	}
	for _, volume := range volumes {
		if volume.State != types.VolumeStateDeleting {
			_, err := r.ec2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: volume.VolumeId})
			if err := except(err, "InvalidVolume.NotFound"); err != nil {
				return diskError(err)
			}
		}
	}
	return providers.RetryAfter(fmt.Errorf("%w: EC2 is deleting the volume", providers.ErrThrottled), time.Second)
}
