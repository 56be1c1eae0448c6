package modal

import (
	"cmp"
	"context"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const pageSize = 100

// find returns a sandbox of the caller's on one backend.
func (s *Server) find(ctx context.Context, b backend, id string) (*sandbox, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sb := s.byID[id]; sb != nil && !sb.hidden() && sb.backend == b && sb.workspace == callerOf(ctx).workspace {
		return sb, nil
	}
	return nil, status.Errorf(codes.NotFound, "Sandbox '%s' not found", id)
}

func (s *Server) wait(ctx context.Context, b backend, req *pb.SandboxWaitRequest) (*pb.SandboxWaitResponse, error) {
	sb, err := s.find(ctx, b, req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	await(ctx, sb.ended, pollTime(req.GetTimeout()))
	return pb.SandboxWaitResponse_builder{Result: sb.result(), Metadata: sb.metadata()}.Build(), nil
}

func (s *Server) taskID(ctx context.Context, b backend, req *pb.SandboxGetTaskIdRequest) (*pb.SandboxGetTaskIdResponse, error) {
	sb, err := s.find(ctx, b, req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	// The SDK gives no timeout, and polls.
	var reply pb.SandboxGetTaskIdResponse_builder
	if await(ctx, sb.scheduled, pollTime(req.GetTimeout())) && sb.started() {
		reply.TaskId = &sb.task
	}
	reply.TaskResult = sb.result()
	return reply.Build(), nil
}

// terminate answers before the sandbox has ended.
func (s *Server) terminate(ctx context.Context, b backend, req *pb.SandboxTerminateRequest) (*pb.SandboxTerminateResponse, error) {
	sb, err := s.find(ctx, b, req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults.IgnoreTerminates {
		s.hits.IgnoredTerminates++
	} else {
		time.AfterFunc(s.faults.TerminateTime, func() { sb.stop(ending{status: Terminated}) })
	}
	return pb.SandboxTerminateResponse_builder{ExistingResult: sb.result()}.Build(), nil
}

func (s *Server) fromName(ctx context.Context, b backend, req *pb.SandboxGetFromNameRequest) (*pb.SandboxGetFromNameResponse, error) {
	env, err := environment(req.GetEnvironmentName())
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := callerOf(ctx).workspace
	for _, sb := range slices.Backward(s.sandboxes) {
		if sb.workspace == w && sb.backend == b &&
			sb.app.environment == env && sb.App == req.GetAppName() && sb.Name == req.GetSandboxName() && !sb.hidden() &&
			(sb.Status == "" || b == v2 && req.GetIncludeTerminated()) {
			return pb.SandboxGetFromNameResponse_builder{SandboxId: sb.ID, Metadata: sb.metadata()}.Build(), nil
		}
	}
	return nil, status.Errorf(codes.NotFound, "No Sandbox named '%s' in App '%s'", req.GetSandboxName(), req.GetAppName())
}

// list returns one page, newest first. V2's list also holds V1's sandboxes.
func (s *Server) list(ctx context.Context, b backend, req *pb.SandboxListRequest) (*pb.SandboxListResponse, error) {
	env, err := environment(req.GetEnvironmentName())
	if err := cmp.Or(err, checkTags(req.GetTags())); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var page []*pb.SandboxInfo
	w := callerOf(ctx).workspace
	for _, sb := range slices.Backward(s.sandboxes) {
		switch {
		case sb.workspace != w, sb.backend > b:
		case req.GetAppId() == "" && sb.app.environment != env, req.GetAppId() != "" && sb.app.id != req.GetAppId():
		case req.GetBeforeTimestamp() != 0 && timestamp(sb.Created) >= req.GetBeforeTimestamp():
		case sb.Status != "" && !req.GetIncludeFinished():
		case slices.ContainsFunc(req.GetTags(), func(tag *pb.SandboxTag) bool {
			value, tagged := sb.Tags[tag.GetTagName()]
			return !tagged || value != tag.GetTagValue()
		}):
		case sb.hidden():
		default:
			page = append(page, sb.info())
		}
		if len(page) == pageSize {
			break
		}
	}
	return pb.SandboxListResponse_builder{Sandboxes: page}.Build(), nil
}

// info is called with the lock held.
func (sb *sandbox) info() *pb.SandboxInfo {
	task := pb.TaskInfo_builder{
		SandboxId: sb.ID, GpuType: sb.GPU, Result: sb.result(),
		EnqueuedAt: timestamp(sb.Created), StartedAt: timestamp(sb.Started), FinishedAt: timestamp(sb.Ended),
	}
	if !sb.Started.IsZero() {
		task.Id = sb.task
	}
	return pb.SandboxInfo_builder{
		Id: sb.ID, AppId: sb.app.id, Name: sb.Name, Tags: tagList(sb.Tags), ImageId: sb.imageID, Regions: sb.Regions,
		CreatedAt: timestamp(sb.Created), TimeoutSecs: uint32(sb.Timeout.Seconds()),
		TaskInfo: task.Build(), Metadata: sb.metadata(),
	}.Build()
}

func (s *Server) tags(ctx context.Context, b backend, req *pb.SandboxTagsGetRequest) (*pb.SandboxTagsGetResponse, error) {
	sb, err := s.find(ctx, b, req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return pb.SandboxTagsGetResponse_builder{Tags: tagList(sb.Tags)}.Build(), nil
}

func (s *Server) setTags(ctx context.Context, b backend, req *pb.SandboxTagsSetRequest) (*emptypb.Empty, error) {
	sb, err := s.find(ctx, b, req.GetSandboxId())
	if err := cmp.Or(err, checkTags(req.GetTags())); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sb.Tags = tagMap(req.GetTags())
	return &emptypb.Empty{}, nil
}
