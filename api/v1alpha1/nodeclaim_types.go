package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeClaimPhase is where a claim's instance stands.
// +kubebuilder:validation:Enum=Provisioning;Bound;Terminating;Terminated
type NodeClaimPhase string

const (
	// ClaimProvisioning means that no instance is held yet.
	ClaimProvisioning NodeClaimPhase = "Provisioning"
	// ClaimBound means that an instance is held for the Pod.
	ClaimBound NodeClaimPhase = "Bound"
	// ClaimTerminating means that the instance is being released and is not yet confirmed gone.
	ClaimTerminating NodeClaimPhase = "Terminating"
	// ClaimTerminated means that the instance is confirmed gone.
	ClaimTerminated NodeClaimPhase = "Terminated"
)

// PodReference identifies one Pod. The UID is its identity; the name only finds it.
type PodReference struct {
	// Namespace of the Pod.
	Namespace string `json:"namespace"`
	// Name of the Pod.
	Name string `json:"name"`
	// UID of the Pod.
	UID types.UID `json:"uid"`
}

// The spec and status are atomic because each is written whole. Tracking who owns each field would be a
// third of every claim, which the API server parses several times for each write.

// NodeClaimSpec is the intent to hold an instance for a Pod. It is saved before a provider is called.
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="self.attempt > oldSelf.attempt || self == oldSelf",message="the spec changes only with a new attempt"
type NodeClaimSpec struct {
	// PodRef is the Pod that the instance is for.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="podRef is immutable"
	PodRef PodReference `json:"podRef"`

	// PoolRef names the NodePool that allowed the attempt.
	PoolRef string `json:"poolRef"`

	// QueueRef names the Queue that admitted the attempt, if one did.
	// +optional
	QueueRef string `json:"queueRef,omitempty"`

	// Requests is what the Pod takes from its queue's capability, or from a real node.
	// +kubebuilder:validation:MaxProperties=5
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`

	// SpareGPUs counts the instance's GPUs beyond those that the Pod asked for.
	// +optional
	SpareGPUs int64 `json:"spareGPUs,omitempty"`

	// Gang is the Pod's place in its gang, if it has one.
	// +optional
	Gang *GangSeat `json:"gang,omitempty"`

	// Disks names the Disks that the Pod mounts, in its namespace.
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	// +optional
	Disks []string `json:"disks,omitempty"`

	// Accelerator is the GPU type and count, such as H100:8. It is empty for a CPU-only Pod.
	// +optional
	Accelerator string `json:"accelerator,omitempty"`

	// Attempt numbers the current attempt, from 1. With the install ID and the claim's UID it is the instance's key.
	// +kubebuilder:validation:Minimum=1
	Attempt int32 `json:"attempt"`

	// AttemptTime is when the current attempt was decided.
	AttemptTime metav1.MicroTime `json:"attemptTime"`

	Target `json:",inline"`

	// HourlyPrice is the offer's list price in US dollars. It is empty when unknown.
	// +optional
	HourlyPrice string `json:"hourlyPrice,omitempty"`

	// Note says how the offer differs from what the Pod asked for.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Note string `json:"note,omitempty"`

	// Failover is the pool's setting when the attempt was decided.
	// +kubebuilder:default={}
	// +optional
	Failover Failover `json:"failover,omitzero"`

	// Egress is the pool's policy when the attempt was decided.
	// +optional
	Egress *Egress `json:"egress,omitempty"`

	// ClusterAccess is the pool's list when the attempt was decided.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	ClusterAccess []ServiceReference `json:"clusterAccess,omitempty"`

	// SharedVolumes is the pool's list when the attempt was decided.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=63
	// +listType=atomic
	// +optional
	SharedVolumes []string `json:"sharedVolumes,omitempty"`
}

// Billing is the time for which an instance is paid, and an estimate of what that has cost.
type Billing struct {
	// From is when the instance was first held.
	From metav1.MicroTime `json:"from"`
	// Until is when an instance that ended under its Pod was seen to be gone.
	// +optional
	Until *metav1.MicroTime `json:"until,omitempty"`
	// Spent is the cost up to SpentTime, in US dollars at list price. It is empty when the price is unknown.
	// +optional
	Spent string `json:"spent,omitempty"`
	// SpentTime is when Spent was last brought up to date.
	// +optional
	SpentTime *metav1.Time `json:"spentTime,omitempty"`
}

// Revocation says why a Pod loses its instance.
type Revocation struct {
	// Reason is BudgetExhausted, GangMemberFailed, GangIncomplete, GangTimeout or LocalRoomLost. A Pod that is stopped gets it.
	Reason string `json:"reason"`
	// Message becomes the Pod's.
	Message string `json:"message"`
}

// NodeClaimStatus is what is known of a claim's instance.
// +structType=atomic
type NodeClaimStatus struct {
	// Phase is Provisioning, Bound, Terminating or Terminated.
	// +kubebuilder:default=Provisioning
	// +optional
	Phase NodeClaimPhase `json:"phase,omitempty"`

	// InstanceID is the provider's name for the current attempt's instance.
	// +optional
	InstanceID string `json:"instanceID,omitempty"`

	// LaunchTime is when the provider accepted the current attempt.
	// +optional
	LaunchTime *metav1.Time `json:"launchTime,omitempty"`

	// ExpiryTime is when the provider may end the instance for its age. It is empty if it never does.
	// +optional
	ExpiryTime *metav1.Time `json:"expiryTime,omitempty"`

	// HourlyPrice is the list price of the held instance in US dollars. It is empty when unknown.
	// +optional
	HourlyPrice string `json:"hourlyPrice,omitempty"`

	// Billing is the time for which the instance is paid.
	// +optional
	Billing *Billing `json:"billing,omitempty"`

	// Gang is how far the Pod has come as a member of its gang.
	// +optional
	Gang GangStatus `json:"gang,omitzero"`

	// Routes lead to the ports of the Pod that Services select.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	Routes []Route `json:"routes,omitempty"`

	// Revocation is set when Nebula takes the instance away from a Pod that still wants it.
	// +optional
	Revocation *Revocation `json:"revocation,omitempty"`

	// Message says what the claim is waiting for, or why its instance ended.
	// +optional
	Message string `json:"message,omitempty"`

	// Attempts are the most recent answers, oldest first.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	Attempts []Attempt `json:"attempts,omitempty"`
}

// NodeClaim is the only record of an instance. Nebula creates and removes it; deleting it ends the instance.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nc,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.spec.podRef.namespace`
// +kubebuilder:printcolumn:name=Pod,type=string,JSONPath=`.spec.podRef.name`
// +kubebuilder:printcolumn:name=Provider,type=string,JSONPath=`.spec.provider`
// +kubebuilder:printcolumn:name=Region,type=string,JSONPath=`.spec.region`
// +kubebuilder:printcolumn:name=Accelerator,type=string,JSONPath=`.spec.accelerator`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Hourly,type=string,JSONPath=`.spec.hourlyPrice`
// +kubebuilder:printcolumn:name=Spent,type=string,JSONPath=`.status.billing.spent`
// +kubebuilder:printcolumn:name=Queue,type=string,JSONPath=`.spec.queueRef`,priority=1
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.spec.poolRef`,priority=1
// +kubebuilder:printcolumn:name=Capacity,type=string,JSONPath=`.spec.capacityType`,priority=1
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.spec.instanceType`,priority=1
// +kubebuilder:printcolumn:name=Instance,type=string,JSONPath=`.status.instanceID`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeClaimSpec `json:"spec"`
	// +kubebuilder:default={}
	// +optional
	Status NodeClaimStatus `json:"status,omitzero"`
}

// Answer returns the provider's answer to the current attempt, or nil while there is none.
func (c *NodeClaim) Answer() *Attempt {
	if n := len(c.Status.Attempts); n > 0 && c.Status.Attempts[n-1].Number == c.Spec.Attempt {
		return &c.Status.Attempts[n-1]
	}
	return nil
}

// Refused reports whether the current attempt is known to have no instance.
func (c *NodeClaim) Refused() bool {
	answer := c.Answer()
	return answer != nil && answer.Result != AttemptHeld
}

// NodeClaimList is a list of NodeClaims.
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeClaim `json:"items"`
}
