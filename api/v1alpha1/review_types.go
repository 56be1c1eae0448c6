package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The most that one plan takes. With its answer, it must fit in one object.
const (
	MaxPlanObjects = 100
	MaxPlanBytes   = 512 << 10
	MaxPlanPods    = 5000
)

// Topic is what a review is about.
// +kubebuilder:validation:Enum=Plan;Offers;Cost;Health
type Topic string

// The topics.
const (
	TopicPlan   Topic = "Plan"
	TopicOffers Topic = "Offers"
	TopicCost   Topic = "Cost"
	TopicHealth Topic = "Health"
)

// ReviewSpec is a question.
type ReviewSpec struct {
	// Topic is Plan, Offers, Cost or Health.
	Topic Topic `json:"topic"`

	// Objects are the manifests to plan: workloads, and their PodGroups, Disks and ServiceAccounts. In a ClusterReview they may include
	// NodePools, Queues and Namespaces, which stand in for the cluster's.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	Objects []runtime.RawExtension `json:"objects,omitempty"`

	// Accelerators are the GPUs to list offers for, such as H100, H100:8 or CPU. None means one of each type.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=80
	// +listType=atomic
	// +optional
	Accelerators []string `json:"accelerators,omitempty"`

	// NodePool narrows the offers to one pool's.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	NodePool string `json:"nodePool,omitempty"`

	// Cheapest keeps one offer of each accelerator, provider and capacity type.
	// +optional
	Cheapest bool `json:"cheapest,omitempty"`
}

// ReviewStatus is the answer. Amounts are in US dollars at list prices, and empty when unknown.
type ReviewStatus struct {
	// Answered is set when the rest is.
	// +optional
	Answered bool `json:"answered,omitempty"`
	// Error says why there is no answer.
	// +optional
	Error string `json:"error,omitempty"`
	// Warnings say what the answer leaves out.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
	// NodePools are those that the namespace may use, whatever the topic.
	// +listType=atomic
	// +optional
	NodePools []string `json:"nodePools,omitempty"`

	// Workloads answer Plan.
	// +listType=atomic
	// +optional
	Workloads []WorkloadPlan `json:"workloads,omitempty"`
	// Offers answer Offers.
	// +listType=atomic
	// +optional
	Offers []Offer `json:"offers,omitempty"`
	// Costs answer Cost.
	// +listType=atomic
	// +optional
	Costs []Spend `json:"costs,omitempty"`
	// Findings answer Health.
	// +listType=atomic
	// +optional
	Findings []Finding `json:"findings,omitempty"`
}

// Review asks the manager what its namespace may rent, would pay and has spent. kubectl nebula creates one, reads
// its status and deletes it. Any that is left is deleted after a minute.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Review struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReviewSpec `json:"spec"`
	// +optional
	Status ReviewStatus `json:"status,omitzero"`
}

// ReviewList is a list of Reviews.
// +kubebuilder:object:root=true
type ReviewList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Review `json:"items"`
}

// ClusterReview is a Review of every namespace.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
type ClusterReview struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReviewSpec `json:"spec"`
	// +optional
	Status ReviewStatus `json:"status,omitzero"`
}

// ClusterReviewList is a list of ClusterReviews.
// +kubebuilder:object:root=true
type ClusterReviewList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ClusterReview `json:"items"`
}

// AnyReview is a Review or a ClusterReview.
// +kubebuilder:object:generate=false
type AnyReview interface {
	metav1.Object
	runtime.Object
}

// NewReview returns a Review in a namespace, or with none a ClusterReview, and its two parts.
func NewReview(namespace string) (AnyReview, *ReviewSpec, *ReviewStatus) {
	if namespace == "" {
		review := &ClusterReview{}
		return review, &review.Spec, &review.Status
	}
	review := &Review{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	return review, &review.Spec, &review.Status
}
