package fake

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

var _ providers.DiskKeeper = (*provider)(nil)

// restoreVolumes takes every Disk's word that its volume exists.
func (p *provider) restoreVolumes(ctx context.Context) (sets.Set[providers.DiskRef], error) {
	volumes := sets.New[providers.DiskRef]()
	if p.home == nil {
		return volumes, nil
	}
	var list v1alpha1.DiskList
	err := p.home.List(ctx, &list)
	for _, disk := range list.Items {
		if disk.Status.Provider == Name {
			volumes.Insert(providers.DiskRef{Key: providers.NewDiskKey(disk.UID, disk.Status.Serial), Region: disk.Status.Region})
		}
	}
	return volumes, err
}

// checkVolumes is called with the mutex held.
func (p *provider) checkVolumes(region string, disks []providers.Disk) error {
	for _, disk := range disks {
		if !disk.New && !p.volumes.Has(providers.DiskRef{Key: disk.Key, Region: region}) {
			return providers.DiskLostError{Disk: disk}
		}
	}
	return nil
}

func (p *provider) AttachDisks(ctx context.Context, ref providers.Ref, disks []providers.Disk) (ids []string, err error) {
	err = p.with(ctx, ref, func(inst *instance) error {
		if err := p.checkVolumes(inst.ref.Region, disks); err != nil {
			return err
		}
		for _, disk := range disks {
			p.volumes.Insert(providers.DiskRef{Key: disk.Key, Region: inst.ref.Region})
			ids = append(ids, Name+"-"+string(disk.Key))
		}
		return nil
	})
	return ids, err
}

func (p *provider) ListDisks(ctx context.Context) ([]providers.DiskRef, error) {
	if err := p.lock(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	return p.volumes.UnsortedList(), nil
}

func (p *provider) DeleteDisk(ctx context.Context, ref providers.DiskRef) error {
	if err := p.lock(ctx); err != nil {
		return err
	}
	defer p.mu.Unlock()
	p.volumes.Delete(ref)
	return nil
}
