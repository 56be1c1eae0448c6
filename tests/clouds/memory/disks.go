package memory

import (
	"context"
	"slices"
	"time"

	"github.com/nebula/nebula/providers"
)

// Volume is an entry of the ledger.
type Volume struct {
	providers.DiskRef
	Account string
	// Instances are the IDs of those that it was attached to, in order.
	Instances []string
	// Shared means that it was attached to one while an earlier one was not Gone.
	Shared  bool
	Deleted bool

	made time.Time
}

// Volumes returns every volume that there has been in some regions, oldest first.
func (c *Cloud) Volumes(regions ...string) (found []Volume) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, volume := range c.volumes {
		if slices.Contains(regions, volume.Region) {
			found = append(found, *volume)
		}
	}
	return found
}

// PutVolume adds a volume to the ledger, or replaces the one with its key, as if someone else had.
func (c *Cloud) PutVolume(volume Volume) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.volumes = append(slices.DeleteFunc(c.volumes, func(v *Volume) bool { return v.DiskRef == volume.DiskRef }), &volume)
}

func (p *provider) volume(ref providers.DiskRef) *Volume {
	for _, volume := range p.volumes {
		if volume.DiskRef == ref && volume.Account == p.account && !volume.Deleted {
			return volume
		}
	}
	return nil
}

// makeVolumes comes before the check for capacity, so that a refused launch leaves its new volumes behind.
func (p *provider) makeVolumes(region string, disks []providers.Disk) error {
	for _, disk := range disks {
		switch ref := (providers.DiskRef{Key: disk.Key, Region: region}); {
		case p.volume(ref) != nil:
		case disk.New:
			p.volumes = append(p.volumes, &Volume{DiskRef: ref, Account: p.account, made: time.Now()})
		default:
			return providers.DiskLostError{Disk: disk}
		}
	}
	return nil
}

func (p *provider) AttachDisks(ctx context.Context, ref providers.Ref, disks []providers.Disk) (ids []string, err error) {
	err = p.with(ctx, ref, "AttachDisks", func(instance *Instance, _ Faults) error {
		for _, disk := range disks {
			volume := p.volume(providers.DiskRef{Key: disk.Key, Region: ref.Region})
			if volume == nil {
				return providers.DiskLostError{Disk: disk}
			}
			if !slices.Contains(volume.Instances, instance.ID) {
				volume.Shared = volume.Shared || slices.ContainsFunc(p.ledger, func(other *Instance) bool {
					return other.State != providers.Gone && slices.Contains(volume.Instances, other.ID)
				})
				volume.Instances = append(slices.Clip(volume.Instances), instance.ID)
			}
			ids = append(ids, "vol-"+string(disk.Key))
		}
		return nil
	})
	return ids, err
}

func (p *provider) ListDisks(context.Context) (refs []providers.DiskRef, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, volume := range p.volumes {
		region := p.regions[volume.Region]
		hidden := region != nil && region.faults.Hide && time.Since(volume.made) < VisibilityDelay
		switch {
		case volume.Account != p.account, volume.Deleted, hidden:
		case region != nil && region.faults.Errors["ListDisks"] != nil:
			err = region.faults.Errors["ListDisks"]
		default:
			refs = append(refs, volume.DiskRef)
		}
	}
	return refs, err
}

func (p *provider) DeleteDisk(ctx context.Context, ref providers.DiskRef) error {
	return p.call(ctx, ref.Region, "DeleteDisk", func(Faults) error {
		if volume := p.volume(ref); volume != nil {
			volume.Deleted = true
		}
		return nil
	})
}
