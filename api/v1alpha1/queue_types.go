package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// QueueState says whether a queue admits Pods.
// +kubebuilder:validation:Enum=Open;Closed
type QueueState string

// The states of a queue.
const (
	QueueOpen   QueueState = "Open"
	QueueClosed QueueState = "Closed"
)

// QueueSpec is a quota, and a place in the order of admission.
type QueueSpec struct {
	// Capability is the most that the queue's Pods may request together, on all providers: pods, cpu, memory,
	// ephemeral-storage and nvidia.com/gpu. What it does not name is unlimited.
	// +kubebuilder:validation:MaxProperties=5
	// +kubebuilder:validation:XValidation:rule="self.all(name, name in ['pods', 'cpu', 'memory', 'ephemeral-storage', 'nvidia.com/gpu'])",message="may name only pods, cpu, memory, ephemeral-storage and nvidia.com/gpu"
	// +kubebuilder:validation:XValidation:rule="self.all(name, type(self[name]) == int || isQuantity(self[name]))",message="each amount must be a quantity, such as 2, 500m or 16Gi"
	// +kubebuilder:validation:XValidation:rule="self.all(name, type(self[name]) == int ? self[name] >= 0 : !self[name].startsWith('-'))",message="no amount may be negative"
	// +optional
	Capability corev1.ResourceList `json:"capability,omitempty"`

	// Priority puts the queue's Pods ahead of those of every queue with a lower one. Pods with no queue have 0.
	// +optional
	Priority int32 `json:"priority,omitempty"`

	// Weight is the queue's share among the queues of its priority.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	// +optional
	Weight int32 `json:"weight,omitempty"`

	// State is Open, or Closed to keep new Pods waiting. Running ones go on.
	// +kubebuilder:default=Open
	// +optional
	State QueueState `json:"state,omitempty"`

	// NamespaceSelector says who may use the queue. Omitted, every namespace may.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, has(e.values) && size(e.values) > 0 ? e.operator == 'In' || e.operator == 'NotIn' : e.operator == 'Exists' || e.operator == 'DoesNotExist')",message="an expression is In or NotIn with values, or Exists or DoesNotExist with none"
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Budget bounds what the queue's Pods spend, in all pools.
	// +optional
	Budget *Budget `json:"budget,omitempty"`
}

// QueueStatus is what a queue holds now.
type QueueStatus struct {
	// Allocated is how much of the capability is taken, by Pods that have capacity or have asked a provider for it.
	// +optional
	Allocated corev1.ResourceList `json:"allocated,omitempty"`

	// Pending counts the Pods that wait to be placed.
	// +optional
	Pending int32 `json:"pending"`

	// Running counts the Pods that hold capacity.
	// +optional
	Running int32 `json:"running"`

	// Cost is the hourly cost and the spend so far.
	// +optional
	Cost *Cost `json:"cost,omitempty"`

	// Conditions holds Ready, with reason Open or Closed, and BudgetExhausted while the budget is spent.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Queue is one quota across every provider and member cluster, for the Pods that name it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=nq,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must fit in a Pod label: at most 63 characters"
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.spec.state`
// +kubebuilder:printcolumn:name=Pending,type=integer,JSONPath=`.status.pending`
// +kubebuilder:printcolumn:name=Running,type=integer,JSONPath=`.status.running`
// +kubebuilder:printcolumn:name=Hourly,type=string,JSONPath=`.status.cost.hourly`
// +kubebuilder:printcolumn:name=Spent,type=string,JSONPath=`.status.cost.spent`
// +kubebuilder:printcolumn:name=Budget,type=string,JSONPath=`.spec.budget.amount`
// +kubebuilder:printcolumn:name=Priority,type=integer,JSONPath=`.spec.priority`,priority=1
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=`.spec.weight`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec QueueSpec `json:"spec,omitzero"`
	// +optional
	Status QueueStatus `json:"status,omitzero"`
}

// QueueList is a list of Queues.
// +kubebuilder:object:root=true
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}
