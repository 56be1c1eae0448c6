package modal

import (
	"context"
	"errors"
	"strings"

	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula/nebula/providers"
)

// volumePageSize is what Modal's own client asks for.
const volumePageSize = 100

// diskVolumeName returns what a Disk's Volume is called. A Volume has no tags, so its name says whose it is.
func (p *provider) diskVolumeName(key providers.DiskKey) string {
	return "nebula-disk-" + p.install + "-" + string(key)
}

// disk looks up a Disk's Volume, and creates it only if it is new.
func (p *provider) disk(ctx context.Context, c *client, disk providers.Disk) (*sdk.Volume, error) {
	volume, err := c.Volumes.FromName(ctx, p.diskVolumeName(disk.Key), &sdk.VolumeFromNameParams{CreateIfMissing: disk.New})
	if isNotFound(err) && !disk.New {
		return nil, providers.DiskLostError{Disk: disk}
	}
	return volume, err
}

// AttachDisks implements providers.DiskKeeper. A sandbox is created with its Volumes, so there is nothing left to do.
func (p *provider) AttachDisks(_ context.Context, _ providers.Ref, disks []providers.Disk) ([]string, error) {
	names := make([]string, len(disks))
	for i, disk := range disks {
		names[i] = p.diskVolumeName(disk.Key)
	}
	return names, nil
}

// ListDisks implements providers.DiskKeeper. It pages back through creation times.
func (p *provider) ListDisks(ctx context.Context) ([]providers.DiskRef, error) {
	return call(ctx, p, listTimeout, func(ctx context.Context, c *client) (refs []providers.DiskRef, _ error) {
		for before := 0.0; ; {
			page, err := c.rpc.VolumeList(ctx, pb.VolumeListRequest_builder{
				EnvironmentName: c.environment, Pagination: pb.ListPagination_builder{MaxObjects: volumePageSize, CreatedBefore: before}.Build(),
			}.Build())
			items := page.GetItems()
			for _, item := range items {
				if key, ours := strings.CutPrefix(item.GetLabel(), p.diskVolumeName("")); ours && providers.DiskKey(key).Valid() {
					refs = append(refs, providers.DiskRef{Key: providers.DiskKey(key)})
				}
			}
			if err != nil || len(items) < volumePageSize {
				return refs, err
			}
			oldest := items[len(items)-1].GetMetadata().GetCreationInfo().GetCreatedAt()
			if oldest == 0 || before != 0 && oldest >= before {
				return refs, errors.New("the listing of Volumes does not advance")
			}
			before = oldest
		}
	})
}

// DeleteDisk implements providers.DiskKeeper.
func (p *provider) DeleteDisk(ctx context.Context, ref providers.DiskRef) error {
	_, err := call(ctx, p, callTimeout, func(ctx context.Context, c *client) (struct{}, error) {
		return struct{}{}, c.Volumes.Delete(ctx, p.diskVolumeName(ref.Key), &sdk.VolumeDeleteParams{AllowMissing: true})
	})
	return err
}
