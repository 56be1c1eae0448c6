package modal

import (
	"fmt"
	"testing"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula/nebula/providers"
)

func TestOnlyACertainNoIsARefusal(t *testing.T) {
	create := func(code codes.Code, message string) error {
		return fmt.Errorf("creating: %w", createError{status.Error(code, message)})
	}
	for name, tc := range map[string]struct {
		err  error
		want string
	}{
		"a wrong token":            {create(codes.Unauthenticated, "Token not found"), "Credentials Account"},
		"a spending limit":         {create(codes.ResourceExhausted, "workspace billing cycle spend limit reached"), "Quota Account"},
		"another limit":            {create(codes.ResourceExhausted, "too many GPUs"), "Quota Offer"},
		"a bad request":            {create(codes.InvalidArgument, "too much memory"), "InvalidRequest Claim"},
		"an outage before it":      {status.Error(codes.Unavailable, "down"), "Unreachable Account"},
		"an outage during it":      {create(codes.Unavailable, "down"), " "},
		"a create that timed out":  {create(codes.DeadlineExceeded, "slow"), " "},
		"a failure that says bill": {create(codes.Internal, "billing is down"), " "},
		"a rate limit":             {create(codes.ResourceExhausted, "creation rate limit exceeded"), " "},
	} {
		t.Run(name, func(t *testing.T) {
			g, err := NewWithT(t), launchError(tc.err)
			result, scope, _ := providers.Refusal(err)
			g.Expect(fmt.Sprintf("%s %s", result, scope)).To(Equal(tc.want))
			g.Expect(err).To(MatchError(ContainSubstring(messageOf(tc.err))))
		})
	}
}

func TestModalsOwnDelayIsPassedOn(t *testing.T) {
	g := NewWithT(t)
	busy, err := status.New(codes.ResourceExhausted, "busy").WithDetails(pb.RPCRetryPolicy_builder{RetryAfterSecs: 7}.Build())
	g.Expect(err).NotTo(HaveOccurred())
	err = launchError(createError{busy.Err()})
	g.Expect(err).To(MatchError(providers.ErrThrottled))
	g.Expect(providers.RetryDelay(err)).To(Equal(7 * time.Second))
}
