package modal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
)

// backend is one of Modal's two sandbox services. Each knows only its own sandboxes.
type backend int

const (
	v1 backend = iota + 1
	v2
)

type sandbox struct {
	// Sandbox is guarded by the server's lock. Its maps are replaced, never changed, so a copy is a snapshot.
	Sandbox
	backend   backend
	workspace *workspace
	app       *app
	image     *image
	imageID   string
	task      string
	workdir   string
	pty       *pb.PTYInfo
	binds     []bind
	execs     map[string]*process // guarded by the server's lock
	// visible is when the API stops denying it.
	visible time.Time
	// main holds the streams of the sandbox's command from the start, so that they can be opened while it queues.
	main *process
	// stdinIndex numbers the last write to it on V1. It is guarded by the server's lock.
	stdinIndex uint32

	// ctx ends when the sandbox is to stop. Its cause is an ending.
	ctx  context.Context
	stop context.CancelCauseFunc
	// scheduled closes when it starts or ends. From then on container and guest are fixed: both nil if it never started.
	scheduled chan struct{}
	container *container
	guest     Guest
	// ended closes when all its processes are gone. From then on outcome is fixed.
	ended   chan struct{}
	outcome ending
}

// ending is why a sandbox stopped.
type ending struct {
	status   Status
	exitCode int32
	message  string
}

func (e ending) Error() string { return string(e.status) }

func (sb *sandbox) queued(f Faults) bool {
	available := func(name string) bool { return !slices.Contains(f.Queued, name) }
	return !available(cmp.Or(sb.GPU, "CPU")) || len(sb.Regions) > 0 && !slices.ContainsFunc(sb.Regions, available)
}

func (sb *sandbox) started() bool { return sb.container != nil || sb.guest != nil }

func (sb *sandbox) hidden() bool { return time.Now().Before(sb.visible) }

// result is nil until the sandbox has ended.
func (sb *sandbox) result() *pb.GenericResult {
	if !closed(sb.ended) {
		return nil
	}
	return pb.GenericResult_builder{
		Status: sb.outcome.status.proto(), Exitcode: sb.outcome.exitCode, Exception: sb.outcome.message,
	}.Build()
}

func (sb *sandbox) metadata() *pb.SandboxHandleMetadata {
	return pb.SandboxHandleMetadata_builder{AppId: sb.app.id, Result: sb.result()}.Build()
}

// launch begins the life of a sandbox. It is called with the lock held.
func (s *Server) launch(sb *sandbox) {
	sb.ctx, sb.stop = context.WithCancelCause(s.ctx)
	sb.scheduled, sb.ended = make(chan struct{}), make(chan struct{})
	sb.main, sb.execs = newProcess(), map[string]*process{}
	if sb.visible = time.Now().Add(s.faults.Lag); s.faults.Lag > 0 {
		s.hits.Hidden++
	}
	if sb.queued(s.faults) {
		s.hits.SoldOut++
	}
	lifetime := min(sb.Timeout, cmp.Or(s.faults.MaxLifetime, maxTimeout))
	s.lifetimes.Go(func() {
		if s.awaitFaults(sb.ctx, func(f Faults) bool { return !sb.queued(f) }) && sb.ctx.Err() == nil {
			sb.stop(s.run(sb, lifetime))
		}
		s.finish(sb)
	})
}

// run runs the sandbox's command until it exits, its time is up, or something stops it.
func (s *Server) run(sb *sandbox, lifetime time.Duration) ending {
	if s.options.Boot != nil {
		return s.runGuest(sb, lifetime)
	}
	c, err := s.host.start(sb.ID, sb.image.Files, sb.workdir, sb.binds)
	if err != nil {
		return ending{status: InitFailure, message: err.Error()}
	}
	sb.container = c
	argv := sb.Command
	if len(argv) == 0 {
		argv = []string{"sleep", "172800"}
	}
	s.mu.Lock()
	sb.Started = time.Now()
	s.mu.Unlock()
	sb.main.start(c.command(argv, sb.environ(nil), sb.workdir), sb.pty)
	close(sb.scheduled)

	if !await(sb.ctx, sb.main.exited, lifetime) {
		return ending{status: Timeout}
	}
	if sb.main.signal != 0 {
		return ending{status: Failure, exitCode: 128 + sb.main.signal}
	}
	if sb.main.code != 0 {
		return ending{status: Failure, exitCode: sb.main.code}
	}
	return ending{status: Success}
}

func (s *Server) finish(sb *sandbox) {
	if sb.container != nil {
		sb.container.destroy()
		<-sb.main.drained
	} else {
		sb.main.stdout.close()
		sb.main.stderr.close()
	}
	sb.main.stdin.close()
	if !errors.As(context.Cause(sb.ctx), &sb.outcome) {
		sb.outcome = ending{status: Terminated}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sb.Ended, sb.Status, sb.ExitCode = time.Now(), sb.outcome.status, sb.outcome.exitCode
	sb.execs = nil
	close(sb.ended)
	if !sb.started() {
		close(sb.scheduled)
	}
}

func (sb *sandbox) environ(extra map[string]string) map[string]string {
	return merged(
		map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"},
		sb.image.Env,
		map[string]string{"MODAL_SANDBOX_ID": sb.ID, "MODAL_TASK_ID": sb.task, "MODAL_IMAGE_ID": sb.imageID},
		sb.Env, extra)
}
