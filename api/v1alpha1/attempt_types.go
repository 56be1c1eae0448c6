package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AttemptResult is how a provider answered an attempt.
// +kubebuilder:validation:Enum=Held;NoCapacity;Quota;Credentials;InvalidRequest;Unreachable
type AttemptResult string

// The results of an attempt. All but Held mean that the attempt has no instance and never will.
const (
	AttemptHeld           AttemptResult = "Held"
	AttemptNoCapacity     AttemptResult = "NoCapacity"
	AttemptQuota          AttemptResult = "Quota"
	AttemptCredentials    AttemptResult = "Credentials"
	AttemptInvalidRequest AttemptResult = "InvalidRequest"
	AttemptUnreachable    AttemptResult = "Unreachable"
)

// RefusalScope is how much a refusal rules out.
// +kubebuilder:validation:Enum=Claim;Offer;Region;Account
type RefusalScope string

const (
	// ScopeClaim rules the offer out for this claim's Pod only.
	ScopeClaim RefusalScope = "Claim"
	// ScopeOffer rules out one instance type and capacity type in one region.
	ScopeOffer RefusalScope = "Offer"
	// ScopeRegion rules out one region of an account.
	ScopeRegion RefusalScope = "Region"
	// ScopeAccount rules out a whole account.
	ScopeAccount RefusalScope = "Account"
)

// MaxAttemptHistory is how many attempts a claim remembers.
const MaxAttemptHistory = 16

// Target is the place where an attempt asks for an instance.
type Target struct {
	// Provider that is asked.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=32
	Provider string `json:"provider"`
	// Account is the cloud account or member cluster that is asked. Its credentials are kept while the claim lasts.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Account string `json:"account"`
	// Region, in the provider's own words.
	// +kubebuilder:validation:MaxLength=63
	Region string `json:"region"`
	// CapacityType is Spot or OnDemand.
	CapacityType CapacityType `json:"capacityType"`
	// InstanceType, in the provider's own words.
	// +kubebuilder:validation:MaxLength=253
	InstanceType string `json:"instanceType"`
}

// Attempt records how a provider answered one request for an instance.
type Attempt struct {
	// Number of the attempt.
	Number int32 `json:"number"`

	Target `json:",inline"`

	// Result is Held, or the kind of refusal.
	Result AttemptResult `json:"result"`
	// Message is the provider's explanation of a refusal.
	// +optional
	Message string `json:"message,omitempty"`
	// Time is when the answer came.
	Time metav1.Time `json:"time"`
	// Scope is how much a refusal rules out.
	// +optional
	Scope RefusalScope `json:"scope,omitempty"`
	// BlockedUntil is when that may be tried again.
	// +optional
	BlockedUntil *metav1.MicroTime `json:"blockedUntil,omitempty"`
}
