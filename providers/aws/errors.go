package aws

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/smithy-go"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const codeTokenMismatch = "IdempotentParameterMismatch"

// encodedDetail is kilobytes that only sts:DecodeAuthorizationMessage can read.
var encodedDetail = regexp.MustCompile(`\s*Encoded authorization failure message:.*`)

// kindOf returns the typed error that one of AWS's codes stands for, or nil if the outcome is unknown.
func kindOf(code string) error {
	switch code {
	case "UnfulfillableCapacity", "Unsupported", "SpotMaxPriceTooLow":
		return providers.ErrNoCapacity
	case "MaxSpotInstanceCountExceeded", "MaxFleetCountExceeded":
		return providers.ErrQuota
	case "RequestLimitExceeded", "RequestResourceCountExceeded", "Throttling", "ThrottlingException", "RequestThrottled":
		return providers.ErrThrottled
	case "AuthFailure", "UnauthorizedOperation", "PendingVerification", "OptInRequired", "Blocked",
		"AuthFailure.ServiceLinkedRoleCreationNotPermitted", "AccessDenied", "AccessDeniedException", "InvalidClientTokenId",
		"UnrecognizedClientException", "SignatureDoesNotMatch", "InvalidSignatureException", "ExpiredToken",
		"ExpiredTokenException", "RequestExpired", "InvalidIdentityToken":
		return providers.ErrCredentials
	case "MissingParameter", "MissingInput", "UnsupportedOperation", "ParameterNotFound", "VPCIdNotSpecified", "TagLimitExceeded", "TagPolicyViolation":
		return providers.ErrInvalidRequest
	}
	switch {
	case strings.HasPrefix(code, "Insufficient"):
		return providers.ErrNoCapacity
	case strings.HasSuffix(code, "LimitExceeded"):
		return providers.ErrQuota
	case strings.HasPrefix(code, "Invalid"):
		return providers.ErrInvalidRequest
	}
	return nil
}

// cloudError is AWS's own words, without the SDK's account of its attempts.
type cloudError struct{ operation, code, message string }

func (e cloudError) Error() string {
	return fmt.Sprintf("%s: %s: %s", e.operation, e.code, encodedDetail.ReplaceAllString(e.message, ""))
}

// typed adds the error's kind. A policy may forbid one region and allow the next, so refused
// credentials rule out only the region that refused them.
func (e cloudError) typed() error {
	kind := kindOf(e.code)
	if kind == nil {
		return e
	}
	err := fmt.Errorf("%w: %w", kind, e)
	switch {
	case e.code == "AuthFailure.ServiceLinkedRoleCreationNotPermitted":
		return providers.WithScope(fmt.Errorf("%w; run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com, and the same for ec2fleet.amazonaws.com", err), v1alpha1.ScopeOffer)
	case errors.Is(kind, providers.ErrCredentials):
		return providers.WithScope(err, v1alpha1.ScopeRegion)
	}
	return err
}

// translate types an error of the SDK. It may be applied twice.
func translate(err error) error {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		refusal := cloudError{operation: "AWS", code: api.ErrorCode(), message: api.ErrorMessage()}
		if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
			refusal.operation = operation.Operation()
		}
		return refusal.typed()
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return fmt.Errorf("%w: %s", providers.ErrUnreachable, op.Error())
	}
	return err
}

// codeOf returns AWS's code for an error, translated or not.
func codeOf(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	refusal, _ := errors.AsType[cloudError](err)
	return refusal.code
}

// except drops an error that only says that there was nothing to do.
func except(err error, codes ...string) error {
	if slices.Contains(codes, codeOf(err)) {
		return nil
	}
	return translate(err)
}

// misconfigured is the refusal of a region that can launch nothing until its settings change.
func misconfigured(format string, args ...any) error {
	return providers.WithScope(fmt.Errorf("%w: %s", providers.ErrInvalidRequest, fmt.Sprintf(format, args...)), v1alpha1.ScopeRegion)
}

// notYet asks for a call to be repeated when EC2 has caught up with something that was just made.
func notYet(what string) error {
	return providers.RetryAfter(fmt.Errorf("%w: EC2 does not show %s yet", providers.ErrThrottled, what), time.Second)
}
