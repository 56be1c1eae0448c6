package modal

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Volume is the record of one Volume.
type Volume struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Deleted time.Time `json:"deleted,omitzero"`
}

type volume struct {
	id, name, environment, dir string
	created, deleted           time.Time
}

func (c *controlPlane) VolumeGetOrCreate(ctx context.Context, req *pb.VolumeGetOrCreateRequest) (*pb.VolumeGetOrCreateResponse, error) {
	name := req.GetDeploymentName()
	env, err := environment(req.GetEnvironmentName())
	if err := cmp.Or(err, checkName("Volume", name)); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w := callerOf(ctx).workspace
	metadata := pb.VolumeMetadata_builder{Name: name, Version: req.GetVersion()}.Build()
	for _, v := range w.volumes {
		if v.name == name && v.environment == env {
			return pb.VolumeGetOrCreateResponse_builder{VolumeId: v.id, Metadata: metadata}.Build(), nil
		}
	}
	if req.GetObjectCreationType() != createIfMissing {
		return nil, status.Errorf(codes.NotFound, "Volume '%s' not found", name)
	}
	v := &volume{id: newID("vo"), name: name, environment: env, created: time.Now()}
	v.dir = filepath.Join(c.host.dir, v.id)
	if err := os.Mkdir(v.dir, 0o755); err != nil {
		return nil, err
	}
	w.volumes[v.id], c.volumes = v, append(c.volumes, v)
	return pb.VolumeGetOrCreateResponse_builder{VolumeId: v.id, Metadata: metadata}.Build(), nil
}

// VolumeList answers with the newest first.
func (c *controlPlane) VolumeList(ctx context.Context, req *pb.VolumeListRequest) (*pb.VolumeListResponse, error) {
	env, err := environment(req.GetEnvironmentName())
	c.mu.Lock()
	defer c.mu.Unlock()
	var items []*pb.VolumeListItem
	before, most := req.GetPagination().GetCreatedBefore(), int(req.GetPagination().GetMaxObjects())
	for _, v := range slices.Backward(c.volumes) {
		if callerOf(ctx).workspace.volumes[v.id] != nil && v.environment == env && (before == 0 || timestamp(v.created) < before) && (most == 0 || len(items) < most) {
			metadata := pb.VolumeMetadata_builder{Name: v.name, CreationInfo: pb.CreationInfo_builder{CreatedAt: timestamp(v.created)}.Build()}
			items = append(items, pb.VolumeListItem_builder{Label: v.name, VolumeId: v.id, Metadata: metadata.Build()}.Build())
		}
	}
	return pb.VolumeListResponse_builder{Items: items, EnvironmentName: env}.Build(), err
}

func (c *controlPlane) VolumeDelete(ctx context.Context, req *pb.VolumeDeleteRequest) (*emptypb.Empty, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := callerOf(ctx).workspace
	v := w.volumes[req.GetVolumeId()]
	if v == nil {
		return nil, status.Errorf(codes.NotFound, "Volume '%s' not found", req.GetVolumeId())
	}
	delete(w.volumes, v.id)
	v.deleted = time.Now()
	return &emptypb.Empty{}, os.RemoveAll(v.dir)
}
