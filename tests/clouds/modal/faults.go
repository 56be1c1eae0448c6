package modal

import (
	"context"
	"maps"
	"math"
	"path"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula/nebula/tests/clouds"
)

// Faults say how the server misbehaves. The zero value is a healthy Modal. RPCs are named as in "SandboxCreateV2".
type Faults struct {
	// Queued lists GPU types ("H100", or "CPU" for none) and regions that have no capacity.
	// Their sandboxes are created, and wait until the entry is removed.
	Queued []string `json:"queued,omitempty"`
	// CreatesPerSecond limits each workspace's creates, with a burst of one second's worth.
	CreatesPerSecond float64 `json:"createsPerSecond,omitempty"`
	// Throttle refuses the next so many calls of each RPC as over a rate limit.
	Throttle map[string]int `json:"throttle,omitempty"`
	// NoRetryPolicy leaves out of those refusals the delay that makes the SDK retry by itself.
	NoRetryPolicy bool `json:"noRetryPolicy,omitempty"`
	// Errors answers the next calls of each RPC with these codes, one each, and does not carry them out.
	Errors map[string][]codes.Code `json:"errors,omitempty"`
	// LoseReplies carries out the next so many calls of each unary RPC, and answers Unavailable.
	// The SDK makes four attempts.
	LoseReplies map[string]int `json:"loseReplies,omitempty"`
	// HoldReplies carries out calls of these unary RPCs, and answers only once the entry is removed.
	HoldReplies []string `json:"holdReplies,omitempty"`
	// Lag hides a sandbox made from now on for this long, from all but the call that made it.
	Lag time.Duration `json:"lag,omitempty"`
	// IgnoreTerminates answers a termination with success, and ends nothing.
	IgnoreTerminates bool `json:"ignoreTerminates,omitempty"`
	// Outage answers every call with Unavailable, and cuts those in progress. Sandboxes run on.
	Outage bool `json:"outage,omitempty"`
	// Revoked are the IDs of tokens that no longer work. Their workspaces' sandboxes run on.
	Revoked []string `json:"revoked,omitempty"`
	// BillingLimit refuses creates, as for a workspace that has spent its budget.
	BillingLimit bool `json:"billingLimit,omitempty"`
	// MaxLifetime times out new sandboxes after this long, even if they asked for more.
	MaxLifetime time.Duration `json:"maxLifetime,omitempty"`
	// BuildTime is added to each image build, and TerminateTime passes before a terminated sandbox ends.
	BuildTime     time.Duration `json:"buildTime,omitempty"`
	TerminateTime time.Duration `json:"terminateTime,omitempty"`
}

// SetFaults replaces all faults.
func (s *Server) SetFaults(f Faults) {
	f.Throttle, f.LoseReplies, f.Errors = maps.Clone(f.Throttle), maps.Clone(f.LoseReplies), maps.Clone(f.Errors)
	s.ChangeFaults(func(current *Faults) { *current = f })
}

// Hits returns what the faults have met so far.
func (s *Server) Hits() clouds.Hits {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hits
}

// ChangeFaults edits the faults in place, so that several can come and go independently.
func (s *Server) ChangeFaults(change func(*Faults)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.faults)
	for _, w := range s.workspaces {
		w.limiter = nil
	}
	close(s.newFaults)
	s.newFaults = make(chan struct{})
}

// awaitFaults blocks until the faults satisfy ok, and reports whether they did before ctx ended.
func (s *Server) awaitFaults(ctx context.Context, ok func(Faults) bool) bool {
	for {
		s.mu.Lock()
		done, changed := ok(s.faults), s.newFaults
		s.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

var errOutage = status.Error(codes.Unavailable, "upstream connect error or disconnect/reset before headers")

func (s *Server) serve(ctx context.Context, method string, call func(context.Context) error) error {
	err := errOutage
	s.options.Around.Do(path.Base(method), func() { err = s.carryOut(ctx, method, call) })
	return err
}

// carryOut runs a call that gets past the faults and the credentials check.
func (s *Server) carryOut(ctx context.Context, method string, call func(context.Context) error) error {
	who, err := s.admit(ctx, method)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, callerKey{}, who))
	defer cancel(nil)
	go func() {
		if s.awaitFaults(ctx, func(f Faults) bool { return f.Outage }) {
			cancel(errOutage)
		}
	}()
	err = call(ctx)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

func (s *Server) admit(ctx context.Context, method string) (caller, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rpc := path.Base(method)
	s.calls[rpc] = append(s.calls[rpc], time.Now())
	if s.faults.Outage {
		s.hits.Outages++
		return caller{}, errOutage
	}
	who, err := s.authenticate(ctx, method)
	if err == nil && clouds.Spend(s.faults.Throttle, rpc) {
		err = s.throttle(200 * time.Millisecond)
	}
	if next := s.faults.Errors[rpc]; err == nil && len(next) > 0 {
		s.faults.Errors[rpc], err = next[1:], status.Errorf(next[0], "%s failed", rpc)
	}
	return who, err
}

func (s *Server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	var reply any
	err := s.serve(ctx, info.FullMethod, func(ctx context.Context) (err error) {
		if reply, err = handler(ctx, req); err != nil {
			return err
		}
		rpc := path.Base(info.FullMethod)
		s.awaitFaults(ctx, func(f Faults) bool { return !slices.Contains(f.HoldReplies, rpc) })
		s.mu.Lock()
		defer s.mu.Unlock()
		if clouds.Spend(s.faults.LoseReplies, rpc) {
			s.hits.LostReplies++
			return status.Error(codes.Unavailable, "connection reset by peer")
		}
		return nil
	})
	return reply, err
}

func (s *Server) interceptStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return s.serve(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		return handler(srv, admittedStream{stream, ctx})
	})
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (a admittedStream) Context() context.Context { return a.ctx }

// admitCreate is called with the lock held.
func (s *Server) admitCreate(w *workspace) error {
	if s.faults.BillingLimit {
		return status.Error(codes.ResourceExhausted, "Workspace billing cycle spend limit reached")
	}
	limit := s.faults.CreatesPerSecond
	if limit == 0 {
		return nil
	}
	if w.limiter == nil {
		w.limiter = rate.NewLimiter(rate.Limit(limit), int(math.Ceil(limit)))
	}
	if !w.limiter.Allow() {
		return s.throttle(time.Duration(float64(time.Second) / limit))
	}
	return nil
}

// throttle is called with the lock held.
func (s *Server) throttle(retryAfter time.Duration) error {
	s.hits.Throttled++
	refusal := status.New(codes.ResourceExhausted, "Rate limit exceeded")
	if s.faults.NoRetryPolicy {
		return refusal.Err()
	}
	refusal, err := refusal.WithDetails(pb.RPCRetryPolicy_builder{RetryAfterSecs: float32(retryAfter.Seconds())}.Build())
	if err != nil {
		return err
	}
	return refusal.Err()
}
