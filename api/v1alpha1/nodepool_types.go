package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CapacityType is a way of buying an instance.
// +kubebuilder:validation:Enum=Spot;OnDemand
type CapacityType string

// The capacity types.
const (
	CapacityOnDemand CapacityType = "OnDemand"
	CapacitySpot     CapacityType = "Spot"
)

// Strategy ranks offers within a capacity type.
// +kubebuilder:validation:Enum=Ordered;LowestPrice;Weighted
type Strategy string

const (
	// StrategyOrdered follows the order of the providers, then of their regions.
	StrategyOrdered Strategy = "Ordered"
	// StrategyLowestPrice takes the lowest hourly price first.
	StrategyLowestPrice Strategy = "LowestPrice"
	// StrategyWeighted spreads Pods over the providers in proportion to their weights.
	StrategyWeighted Strategy = "Weighted"
)

// EgressMode says where a Pod may connect to.
// +kubebuilder:validation:Enum=Open;Blocked;Allowlist
type EgressMode string

// The egress modes.
const (
	EgressOpen      EgressMode = "Open"
	EgressBlocked   EgressMode = "Blocked"
	EgressAllowlist EgressMode = "Allowlist"
)

// NodePoolSpec is the policy for placing Pods.
// +kubebuilder:validation:XValidation:rule="self.strategy != 'Weighted' || self.providers.all(p, has(p.weight) || p.name == 'local' && self.providers[0].name == 'local')",message="strategy Weighted needs a weight on every provider"
type NodePoolSpec struct {
	// Providers that may run the pool's Pods, in order of preference.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.name == b.name))",message="a provider may be listed only once; put all its regions in one entry"
	// +listType=atomic
	Providers []PoolProvider `json:"providers"`

	// CapacityTypes that may be bought, in order of preference.
	// +kubebuilder:default={OnDemand,Spot}
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:XValidation:rule="size(self) < 2 || self[0] != self[1]",message="a capacity type may be listed only once"
	// +listType=atomic
	// +optional
	CapacityTypes []CapacityType `json:"capacityTypes,omitempty"`

	// Strategy ranks offers within a capacity type.
	// +kubebuilder:default=Ordered
	// +optional
	Strategy Strategy `json:"strategy,omitempty"`

	// Limits bound what the pool rents at one time. An offer with no known price cannot pass one in dollars.
	// +optional
	Limits *Limits `json:"limits,omitempty"`

	// Budget bounds what the pool spends. An offer with no known price cannot pass it.
	// +optional
	Budget *Budget `json:"budget,omitempty"`

	// RequireQueue refuses the Pods that name no Queue.
	// +optional
	RequireQueue bool `json:"requireQueue,omitempty"`

	// Failover tunes how a Pod moves on from an offer that has no capacity.
	// +kubebuilder:default={}
	// +optional
	Failover Failover `json:"failover,omitzero"`

	// Egress limits where the pool's Pods may connect to. A provider that cannot enforce it is passed over.
	// +optional
	Egress *Egress `json:"egress,omitempty"`

	// ClusterAccess lists the Services of this cluster that the pool's Pods may call by their DNS names.
	// A provider that cannot carry such calls is passed over.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=namespace
	// +listMapKey=name
	// +optional
	ClusterAccess []ServiceReference `json:"clusterAccess,omitempty"`

	// AllowPrivileged lets Pods use what the baseline Pod Security Standard forbids, such as privileged
	// containers, NET_ADMIN and host paths. Such a Pod controls its instance, and can use the instance's role.
	// +optional
	AllowPrivileged bool `json:"allowPrivileged,omitempty"`

	// SharedVolumes are the Modal Volumes that every namespace of the pool mounts under the same name.
	// Any other name gives each namespace a Volume of its own.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9][-A-Za-z0-9._]{0,62}$`
	// +listType=set
	// +optional
	SharedVolumes []string `json:"sharedVolumes,omitempty"`

	// NamespaceSelector says who may use the pool. Omitted, every namespace may.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator == 'In' || e.operator == 'NotIn' : e.operator == 'Exists' || e.operator == 'DoesNotExist')",message="an expression is In or NotIn with values, or Exists or DoesNotExist with none"
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// PoolProvider admits one provider to a pool.
type PoolProvider struct {
	// Name of the provider, such as aws, modal or kubernetes; or local, for this cluster's real nodes.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Weight is the provider's share of Pods under strategy Weighted.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Weight *int32 `json:"weight,omitempty"`

	// Regions, in order of preference: the provider's own names, or the groups us, eu, ap, ca and sa. None means all.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=atomic
	// +optional
	Regions []string `json:"regions,omitempty"`
}

// The defaults below are spelled as Go prints them. Otherwise a Go client's update would look like a
// change to a NodeClaim's frozen spec.

// Failover tunes how a Pod moves on from an offer that has no capacity.
type Failover struct {
	// BlocklistTTL is how long an offer is avoided after a refusal. Up to a fifth is added as jitter.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h, such as 30s"
	// +optional
	BlocklistTTL *metav1.Duration `json:"blocklistTTL,omitempty"`

	// CapacityTimeout is how long a provider may keep a request in its queue before the next offer is tried.
	// It is also how long a gang keeps a partial set of instances.
	// +kubebuilder:default="2m0s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h, such as 2m"
	// +optional
	CapacityTimeout *metav1.Duration `json:"capacityTimeout,omitempty"`
}

// Egress limits where a Pod may connect to.
// +kubebuilder:validation:XValidation:rule="(self.mode == 'Allowlist') == (has(self.targets) && size(self.targets) > 0)",message="mode Allowlist needs targets, and no other mode takes them"
type Egress struct {
	// Mode is Open, Blocked or Allowlist.
	// +kubebuilder:default=Open
	// +optional
	Mode EgressMode `json:"mode,omitempty"`

	// Targets are the CIDRs, IP addresses and domains (example.com, *.example.com) that an Allowlist admits.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:XValidation:rule="isCIDR(self) || isIP(self) || self.matches('^([*][.])?([A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?[.])+[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$')",message="must be a CIDR, an IP address or a domain such as *.example.com, with no scheme or port"
	// +listType=atomic
	// +optional
	Targets []string `json:"targets,omitempty"`
}

// Restricts reports whether the policy forbids anything. A nil policy does not.
func (e *Egress) Restricts() bool {
	return e != nil && (e.Mode == EgressBlocked || e.Mode == EgressAllowlist)
}

// NodePoolStatus is what a pool runs now.
type NodePoolStatus struct {
	// Placed counts the instances that the pool holds, by provider.
	// +optional
	Placed map[string]int32 `json:"placed,omitempty"`

	// Cost is the hourly cost and the spend so far.
	// +optional
	Cost *Cost `json:"cost,omitempty"`

	// Conditions holds Ready, with reason Valid or UnknownProvider; BudgetExhausted while the budget is spent; and
	// BillingLimited while a spending limit at a provider stops launches.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodePool says where the Pods that name it may run.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=np,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must fit in a Pod label: at most 63 characters"
// +kubebuilder:printcolumn:name=Providers,type=string,JSONPath=`.spec.providers[*].name`
// +kubebuilder:printcolumn:name=Strategy,type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Hourly,type=string,JSONPath=`.status.cost.hourly`
// +kubebuilder:printcolumn:name=Spent,type=string,JSONPath=`.status.cost.spent`
// +kubebuilder:printcolumn:name=Budget,type=string,JSONPath=`.spec.budget.amount`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePoolSpec `json:"spec"`
	// +optional
	Status NodePoolStatus `json:"status,omitzero"`
}

// NodePoolList is a list of NodePools.
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodePool `json:"items"`
}
