package aws

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func fleetFailing(codes ...string) error {
	var failures []types.CreateFleetError
	for _, code := range codes {
		failures = append(failures, types.CreateFleetError{ErrorCode: &code})
	}
	return new(region).fleetError(failures, "")
}

func TestACodeMeansTheSameFromACallAndFromAFleet(t *testing.T) {
	g := NewWithT(t)
	for want, codes := range map[error]string{
		providers.ErrNoCapacity:     "InsufficientInstanceCapacity UnfulfillableCapacity Unsupported InsufficientFreeAddressesInSubnet SpotMaxPriceTooLow",
		providers.ErrQuota:          "VcpuLimitExceeded MaxSpotInstanceCountExceeded InstanceLimitExceeded MaxFleetCountExceeded NetworkInterfaceLimitExceeded",
		providers.ErrCredentials:    "AuthFailure UnauthorizedOperation PendingVerification AuthFailure.ServiceLinkedRoleCreationNotPermitted InvalidClientTokenId",
		providers.ErrInvalidRequest: "InvalidParameterValue TagLimitExceeded",
	} {
		for code := range strings.FieldsSeq(codes) {
			for _, err := range []error{translate(&smithy.GenericAPIError{Code: code}), fleetFailing(code)} {
				g.Expect(err).To(And(MatchError(want), MatchError(ContainSubstring(code))))
				g.Expect(scopeOf(err)).NotTo(Equal(v1alpha1.ScopeAccount), "%s in one region must not rule out another", code)
			}
		}
	}
}

func TestAThrottledFleetNeedsANewToken(t *testing.T) {
	g := NewWithT(t)
	for _, code := range []string{"RequestLimitExceeded", "RequestResourceCountExceeded"} {
		g.Expect(translate(&smithy.GenericAPIError{Code: code})).To(MatchError(providers.ErrThrottled))
		g.Expect(fleetFailing(code)).To(And(Not(MatchError(providers.ErrThrottled)), WithTransform(scopeOf, Equal(v1alpha1.ScopeClaim))))
	}
}

func TestOneZoneWithAnUnknownOutcomeIsNoRefusal(t *testing.T) {
	for _, err := range []error{fleetFailing(), fleetFailing("InsufficientInstanceCapacity", "InternalError", "VcpuLimitExceeded")} {
		NewWithT(t).Expect(err).To(And(HaveOccurred(), WithTransform(scopeOf, BeEmpty())))
	}
}
