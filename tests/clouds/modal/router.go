package modal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// router serves what the worker that runs a sandbox does.
type router struct {
	pb.UnimplementedTaskCommandRouterServer
	*Server
}

// routerURL is https even when the router speaks plaintext, because the SDK insists.
func (s *Server) routerURL() string { return "https://" + s.address }

var errTaskGone = status.Error(codes.NotFound, "Modal Sandbox not found. This means this Sandbox has already shut down.")

func (sb *sandbox) checkRunning() error {
	if sb.ctx.Err() != nil {
		return errTaskGone
	}
	if !closed(sb.scheduled) {
		return status.Error(codes.FailedPrecondition, "Sandbox has not been scheduled yet")
	}
	return nil
}

func (c *controlPlane) TaskGetCommandRouterAccess(ctx context.Context, req *pb.TaskGetCommandRouterAccessRequest) (*pb.TaskGetCommandRouterAccessResponse, error) {
	c.mu.Lock()
	sb := c.byTask[req.GetTaskId()]
	c.mu.Unlock()
	if sb == nil || sb.backend != v1 || sb.workspace != callerOf(ctx).workspace {
		return nil, status.Errorf(codes.NotFound, "Task '%s' not found", req.GetTaskId())
	}
	token, err := c.sign(sb.task)
	return pb.TaskGetCommandRouterAccessResponse_builder{Jwt: token, Url: c.routerURL()}.Build(), cmp.Or(err, sb.checkRunning())
}

func (c *controlPlane) SandboxGetCommandRouterAccess(ctx context.Context, req *pb.SandboxGetCommandRouterAccessRequest) (*pb.SandboxGetCommandRouterAccessResponse, error) {
	sb, err := c.find(ctx, v2, req.GetSandboxId())
	if err != nil {
		return nil, err
	}
	token, err := c.sign(sb.task)
	return pb.SandboxGetCommandRouterAccessResponse_builder{Jwt: token, Url: c.routerURL()}.Build(), err
}

// task returns the sandbox that the caller's JWT is for.
func (r *router) task(ctx context.Context, id string) (*sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if sb := r.byTask[id]; sb != nil && callerOf(ctx).task == id {
		return sb, nil
	}
	return nil, status.Errorf(codes.PermissionDenied, "The JWT is not for task '%s'", id)
}

type execRequest interface {
	GetTaskId() string
	GetExecId() string
}

func (r *router) exec(ctx context.Context, req execRequest) (*sandbox, *process, error) {
	sb, err := r.task(ctx, req.GetTaskId())
	if err != nil {
		return nil, nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := sb.execs[req.GetExecId()]; p != nil {
		return sb, p, nil
	}
	return nil, nil, cmp.Or(sb.checkRunning(), status.Errorf(codes.NotFound, "Exec '%s' not found", req.GetExecId()))
}

func (r *router) TaskExecStart(ctx context.Context, req *pb.TaskExecStartRequest) (*pb.TaskExecStartResponse, error) {
	sb, err := r.task(ctx, req.GetTaskId())
	if err != nil {
		return nil, err
	}
	argv, err := translate(req.GetCommandArgs())
	if err != nil {
		return nil, err
	}
	p, env, err := r.register(sb, req)
	if p == nil {
		return &pb.TaskExecStartResponse{}, err
	}
	if req.GetStdoutConfig() == pb.TaskExecStdoutConfig_TASK_EXEC_STDOUT_CONFIG_DEVNULL {
		p.stdout.close()
	}
	if req.GetStderrConfig() == pb.TaskExecStderrConfig_TASK_EXEC_STDERR_CONFIG_DEVNULL {
		p.stderr.close()
	}
	if sb.guest != nil {
		p.simulate(sb.guest)
		return &pb.TaskExecStartResponse{}, nil
	}
	p.start(sb.container.command(argv, sb.environ(env), cmp.Or(req.GetWorkdir(), sb.workdir)), req.GetPtyInfo())
	if req.HasTimeoutSecs() {
		time.AfterFunc(time.Duration(req.GetTimeoutSecs())*time.Second, p.kill)
	}
	return &pb.TaskExecStartResponse{}, nil
}

// register records a new exec. It returns no process for one that was started before.
func (r *router) register(sb *sandbox, req *pb.TaskExecStartRequest) (*process, map[string]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	env, err := sb.workspace.env(req.GetSecretIds(), req.GetSecretSources())
	if err := cmp.Or(sb.checkRunning(), err); err != nil || sb.execs[req.GetExecId()] != nil {
		return nil, nil, err
	}
	p := newProcess()
	sb.execs[req.GetExecId()] = p
	sb.Execs = append(sb.Execs, req.GetCommandArgs())
	return p, merged(env, req.GetEnv()), nil
}

func (r *router) TaskExecWait(ctx context.Context, req *pb.TaskExecWaitRequest) (*pb.TaskExecWaitResponse, error) {
	sb, p, err := r.exec(ctx, req)
	if err != nil {
		return nil, err
	}
	select {
	case <-p.exited:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if p.signal != 0 {
		// A command that died with its sandbox has nobody left to report it.
		return pb.TaskExecWaitResponse_builder{Signal: &p.signal}.Build(), sb.checkRunning()
	}
	return pb.TaskExecWaitResponse_builder{Code: &p.code}.Build(), nil
}

func (r *router) TaskExecStdioRead(req *pb.TaskExecStdioReadRequest, out grpc.ServerStreamingServer[pb.TaskExecStdioReadResponse]) error {
	_, p, err := r.exec(out.Context(), req)
	if err != nil {
		return err
	}
	source := p.stdout
	if req.GetFileDescriptor() == pb.TaskExecStdioFileDescriptor_TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDERR {
		source = p.stderr
	}
	return source.follow(out.Context(), req.GetOffset(), func(_ uint64, data []byte) error {
		return out.Send(pb.TaskExecStdioReadResponse_builder{Data: data}.Build())
	})
}

func (p *process) input(offset uint64, data []byte, eof bool) error {
	if err := p.stdin.writeAt(offset, data); err != nil {
		return status.Errorf(codes.FailedPrecondition, "Cannot write to stdin: %v", err)
	}
	if eof {
		p.stdin.close()
	}
	return nil
}

func (r *router) TaskExecStdinWrite(ctx context.Context, req *pb.TaskExecStdinWriteRequest) (*pb.TaskExecStdinWriteResponse, error) {
	_, p, err := r.exec(ctx, req)
	if err != nil {
		return nil, err
	}
	return &pb.TaskExecStdinWriteResponse{}, p.input(req.GetOffset(), req.GetData(), req.GetEof())
}

func (r *router) TaskExecStdinStatus(ctx context.Context, req *pb.TaskExecStdinStatusRequest) (*pb.TaskExecStdinStatusResponse, error) {
	_, p, err := r.exec(ctx, req)
	if err != nil {
		return nil, err
	}
	size, done := p.stdin.state()
	return pb.TaskExecStdinStatusResponse_builder{NumBytesWritten: size, Closed: done}.Build(), nil
}

func (r *router) TaskExecStdinWriteStream(in grpc.ClientStreamingServer[pb.TaskExecStdinWriteStreamRequest, pb.TaskExecStdinWriteStreamResponse]) error {
	message, err := in.Recv()
	if err != nil {
		return err
	}
	_, p, err := r.exec(in.Context(), message.GetStart())
	if err != nil {
		return err
	}
	for offset := message.GetStart().GetOffset(); ; offset += uint64(len(message.GetData())) {
		if message, err = in.Recv(); errors.Is(err, io.EOF) {
			return in.SendAndClose(&pb.TaskExecStdinWriteStreamResponse{})
		} else if err != nil {
			return err
		}
		if err := p.input(offset, message.GetData(), message.HasEnd()); err != nil {
			return err
		}
	}
}

func (r *router) TaskSetNetworkAccess(ctx context.Context, req *pb.TaskSetNetworkAccessRequest) (*pb.TaskSetNetworkAccessResponse, error) {
	sb, err := r.task(ctx, req.GetTaskId())
	if err != nil {
		return nil, err
	}
	if err := sb.checkRunning(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	sb.Egress = egressOf(req.GetNetworkAccess())
	return &pb.TaskSetNetworkAccessResponse{}, nil
}
