// Package disks ties Disks to their volumes and to the launches that mount them.
package disks

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// Key returns the key of the volume that a Disk has or is being given, or nothing.
func Key(disk *v1alpha1.Disk) providers.DiskKey {
	if disk.Status.Provider == "" {
		return ""
	}
	return providers.NewDiskKey(disk.UID, disk.Status.Serial)
}

// Account returns the account that has a Disk's volume.
func Account(disk *v1alpha1.Disk) providers.AccountRef {
	return providers.AccountRef{Provider: disk.Status.Provider, ID: disk.Status.Account}
}

// Volume describes a Disk to a provider.
func Volume(disk *v1alpha1.Disk) providers.Disk {
	const gib = 1 << 30
	return providers.Disk{
		Key: Key(disk), Namespace: disk.Namespace, Name: disk.Name, GiB: int32((disk.Spec.Size.Value() + gib - 1) / gib), New: !disk.Pinned(),
	}
}

// Holder stands for a claim's current attempt.
func Holder(claim *v1alpha1.NodeClaim) v1alpha1.DiskHolder {
	return v1alpha1.DiskHolder{Pod: claim.Spec.PodRef.Name, Claim: claim.Name, ClaimUID: claim.UID, Attempt: claim.Spec.Attempt}
}

// InUse reports whether a Disk's holder has an instance, or may yet have. Only a live reader's no can be believed.
func InUse(ctx context.Context, reader client.Reader, disk *v1alpha1.Disk) (bool, error) {
	holder := disk.Status.Holder
	if holder == nil {
		return false, nil
	}
	claim := &v1alpha1.NodeClaim{}
	if err := reader.Get(ctx, client.ObjectKey{Name: holder.Claim}, claim); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return Holder(claim) == *holder && !claim.Refused() && claim.Status.Phase != v1alpha1.ClaimTerminated, nil
}

// maxDiscarded bounds the search of one Disk's past.
const maxDiscarded = 1 << 16

// Discards returns how many volumes a Disk has given up. They had the serials from 1, and never held data.
func Discards(disk *v1alpha1.Disk) int32 {
	if Key(disk) == "" {
		return disk.Status.Serial
	}
	return disk.Status.Serial - 1
}

// Discarded returns the volumes that failed launches left for some Disks. A volume is discarded for good, so
// the Disks may be stale.
func Discarded(volumes []providers.DiskRef, all ...v1alpha1.Disk) []providers.DiskRef {
	discarded, _ := classify(volumes, all)
	return discarded
}

// Orphans returns the volumes that none of the Disks knows of, which may hold files. List the volumes first: a Disk
// is saved before its volume is made, so it is on any later list. Accounts are not compared, since two may be one cluster.
func Orphans(volumes []providers.DiskRef, all []v1alpha1.Disk) []providers.DiskRef {
	_, orphans := classify(volumes, all)
	return orphans
}

func classify(volumes []providers.DiskRef, all []v1alpha1.Disk) (discarded, orphans []providers.DiskRef) {
	current, past := sets.New[providers.DiskKey](), sets.New[providers.DiskKey]()
	for i := range all {
		current.Insert(Key(&all[i]))
	}
	volumes = slices.DeleteFunc(slices.Clone(volumes), func(volume providers.DiskRef) bool { return current.Has(volume.Key) })
	if len(volumes) == 0 {
		return nil, nil
	}
	for i := range all {
		last := Discards(&all[i])
		for back := range min(last, maxDiscarded) {
			past.Insert(providers.NewDiskKey(all[i].UID, last-back))
		}
	}
	for _, volume := range volumes {
		if past.Has(volume.Key) {
			discarded = append(discarded, volume)
		} else {
			orphans = append(orphans, volume)
		}
	}
	return discarded, orphans
}
