package v1alpha1

// Quote is a place to run one Pod, and its price.
type Quote struct {
	// Provider of the instance.
	Provider string `json:"provider"`
	// Region, in the provider's own words.
	// +optional
	Region string `json:"region,omitempty"`
	// InstanceType, in the provider's own words. On provider local it is the node.
	// +optional
	InstanceType string `json:"instanceType,omitempty"`
	// CapacityType is Spot or OnDemand.
	// +optional
	CapacityType CapacityType `json:"capacityType,omitempty"`
	// Accelerator is the GPU type and count, such as H100:8, or empty for CPU only.
	// +optional
	Accelerator string `json:"accelerator,omitempty"`
	// HourlyPrice is for one instance.
	// +optional
	HourlyPrice string `json:"hourlyPrice,omitempty"`
	// Note says how the offer differs from what was asked for.
	// +optional
	Note string `json:"note,omitempty"`
}

// Offer is something that a provider rents.
type Offer struct {
	Quote `json:",inline"`
	// NodePools are those that may take it.
	// +listType=atomic
	// +optional
	NodePools []string `json:"nodePools,omitempty"`
	// Unavailable says why it cannot be taken now.
	// +optional
	Unavailable string `json:"unavailable,omitempty"`
}

// WorkloadPlan is what would become of a workload's Pods if it were created now.
type WorkloadPlan struct {
	// Kind of the workload.
	Kind string `json:"kind"`
	// Namespace of the workload.
	Namespace string `json:"namespace"`
	// Name of the workload.
	Name string `json:"name"`
	// Pods is how many it runs at one time.
	Pods int32 `json:"pods"`
	// HourlyCost is that of the Pods that would start.
	// +optional
	HourlyCost string `json:"hourlyCost,omitempty"`
	// Placements say where Pods would be tried first.
	// +listType=atomic
	// +optional
	Placements []Placement `json:"placements,omitempty"`
	// Waits say why the other Pods would not start.
	// +listType=atomic
	// +optional
	Waits []Wait `json:"waits,omitempty"`
	// Losers are the pool's other offers, the best first, and its providers that have none.
	// +listType=atomic
	// +optional
	Losers []Loser `json:"losers,omitempty"`
	// MoreLosers counts those that are not listed.
	// +optional
	MoreLosers int32 `json:"moreLosers,omitempty"`
	// Warnings are what creating the Pods would print.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
}

// Placement is an offer that some Pods would take.
type Placement struct {
	// Pods that would take it.
	Pods  int32 `json:"pods"`
	Quote `json:",inline"`
}

// Wait is why some Pods would not start.
type Wait struct {
	// Pods that it holds back.
	Pods int32 `json:"pods"`
	// Reason is one of the condition Placed, or PodRefused.
	Reason string `json:"reason"`
	// Message explains it.
	Message string `json:"message"`
}

// Loser is an offer that would not be taken.
type Loser struct {
	Quote `json:",inline"`
	// Why it loses.
	Why string `json:"why"`
}

// Spend is what a pool, a queue or a namespace costs. In a Review it counts only that namespace's Pods.
type Spend struct {
	// Kind is NodePool, Queue or Namespace.
	Kind string `json:"kind"`
	// Name of the pool, queue or namespace.
	Name string `json:"name"`
	// Hourly is the price of the instances that are held.
	Hourly string `json:"hourly"`
	// Day is the spend today, in UTC.
	Day string `json:"day"`
	// Week is the spend since Monday.
	Week string `json:"week"`
	// Month is the spend this month.
	Month string `json:"month"`
	// Budget is the whole pool's or queue's, such as 500.00/Month.
	// +optional
	Budget string `json:"budget,omitempty"`
}

// Verdict is how a check went.
// +kubebuilder:validation:Enum=OK;Skipped;Warning;Failed
type Verdict string

// The verdicts.
const (
	VerdictOK      Verdict = "OK"
	VerdictSkipped Verdict = "Skipped"
	VerdictWarning Verdict = "Warning"
	VerdictFailed  Verdict = "Failed"
)

// Finding is the outcome of a check.
type Finding struct {
	// Check names what was looked at.
	Check string `json:"check"`
	// Verdict is OK, Skipped, Warning or Failed.
	Verdict Verdict `json:"verdict"`
	// Message says what was found.
	Message string `json:"message"`
	// Fix says what to do, unless the verdict is OK.
	// +optional
	Fix string `json:"fix,omitempty"`
}
