package modal

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

var (
	errNoEnvironment = fmt.Errorf("%w: the workspace has no environment", providers.ErrCredentials)
	errBilling       = providers.WithScope(fmt.Errorf("%w: billing limit", providers.ErrQuota), v1alpha1.ScopeAccount)

	// Modal gives rate limits, quotas and spending limits one code, so only the words tell them apart.
	billingWords = regexp.MustCompile(`(?i)billing|spend(ing)? limit|budget|payment|out of credit`)
	rateWords    = regexp.MustCompile(`(?i)\brate\b|throttl|too many requests|per second`)
)

// statusOf returns the status that Modal sent, however deeply it is wrapped, or nil.
func statusOf(err error) *status.Status {
	if create, ok := errors.AsType[createError](err); ok {
		err = create.cause
	}
	var carrier interface{ GRPCStatus() *status.Status }
	if errors.As(err, &carrier) {
		return carrier.GRPCStatus()
	}
	return nil
}

// messageOf returns Modal's reason without gRPC's wrapping.
func messageOf(err error) string {
	if s := statusOf(err); s != nil {
		return s.Message()
	}
	return err.Error()
}

func isNotFound(err error) bool {
	_, typed := errors.AsType[sdk.NotFoundError](err)
	return typed || statusOf(err).Code() == codes.NotFound
}

// asNotFound types the failure of a call about one sandbox.
func asNotFound(err error) error {
	if isNotFound(err) {
		return fmt.Errorf("%w: %s", providers.ErrNotFound, messageOf(err))
	}
	return err
}

// transient reports whether the same call may well succeed in a moment.
func transient(err error) bool {
	switch statusOf(err).Code() {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Internal, codes.Unknown:
		return true
	}
	return errors.Is(translate(err), providers.ErrThrottled)
}

// translate types the failures that mean the same for every call.
func translate(err error) error {
	s := statusOf(err)
	switch s.Code() {
	case codes.ResourceExhausted, codes.FailedPrecondition, codes.PermissionDenied:
		if billingWords.MatchString(s.Message()) {
			return fmt.Errorf("%w: %s", errBilling, s.Message())
		}
	}
	switch s.Code() {
	case codes.Unauthenticated, codes.PermissionDenied:
		return fmt.Errorf("%w: %s", providers.ErrCredentials, s.Message())
	case codes.ResourceExhausted:
		if delay, asked := retryPolicy(s); asked || rateWords.MatchString(s.Message()) {
			return later(delay, "Modal asks for fewer calls: "+s.Message())
		}
	}
	return err
}

func retryPolicy(s *status.Status) (delay time.Duration, asked bool) {
	for _, detail := range s.Details() {
		if policy, ok := detail.(*pb.RPCRetryPolicy); ok {
			return min(max(time.Duration(float64(policy.GetRetryAfterSecs())*float64(time.Second)), 100*time.Millisecond), time.Minute), true
		}
	}
	return time.Second, false
}

// launchError types the failure of a step of a launch. What it does not recognize stays unknown.
func launchError(err error) error {
	err = translate(err)
	s := statusOf(err)
	switch s.Code() {
	case codes.ResourceExhausted:
		return fmt.Errorf("%w: %s", providers.ErrQuota, s.Message())
	case codes.InvalidArgument, codes.FailedPrecondition:
		return invalid("%s", s.Message())
	case codes.Unavailable, codes.DeadlineExceeded:
		if _, sent := errors.AsType[createError](err); !sent {
			return providers.WithScope(fmt.Errorf("%w: %s", providers.ErrUnreachable, s.Message()), v1alpha1.ScopeAccount)
		}
	}
	return err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", providers.ErrInvalidRequest, fmt.Sprintf(format, args...))
}

// later asks for the same call again after a delay.
func later(delay time.Duration, why string) error {
	return providers.RetryAfter(fmt.Errorf("%w: %s", providers.ErrThrottled, why), delay)
}
