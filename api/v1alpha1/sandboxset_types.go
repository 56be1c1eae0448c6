package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Annotations that a SandboxSet writes on its members.
const (
	// AnnotationTemplateHash tells which template the member was made from.
	AnnotationTemplateHash = Group + "/template-hash"
	// AnnotationAfterFailure tells which failure in the set was the last when the member was made.
	AnnotationAfterFailure = Group + "/after-failure"
)

// Reasons of a SandboxSet's Ready condition. It is ReasonRefused while admission or a quota refuses a new member.
const (
	// ReasonMembersReady means that as many members are Ready as were asked for. It is the only reason with status True.
	ReasonMembersReady = "MembersReady"
	// ReasonMembersStarting means that some members are not Ready.
	ReasonMembersStarting = "MembersStarting"
	// ReasonBackOff means that members keep failing, so they are replaced slowly and one at a time.
	ReasonBackOff = "BackOff"
)

// SandboxSetSpec describes a number of Sandboxes that are alike.
type SandboxSetSpec struct {
	// Replicas is how many members the set keeps. One that is taken no longer counts.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Replicas *int32 `json:"replicas,omitempty"`
	// Template describes new members. A change leaves alone those that have been Ready.
	Template SandboxTemplate `json:"template"`
}

// SandboxTemplate describes the members of a SandboxSet.
// +kubebuilder:validation:XValidation:rule="!has(self.spec.expose)",message="members cannot share a host; set expose on a Sandbox after taking it",fieldPath=".spec.expose"
// +kubebuilder:validation:XValidation:rule="!self.spec.?suspend.orValue(false)",message="members are kept running; to stop paying for them, scale the set to 0",fieldPath=".spec.suspend"
type SandboxTemplate struct {
	// Metadata is copied to each member.
	// +optional
	Metadata TemplateMetadata `json:"metadata,omitzero"`
	// Spec is each member's spec.
	Spec SandboxSpec `json:"spec"`
}

// TemplateMetadata is the part of an object's metadata that a template can set.
type TemplateMetadata struct {
	// Labels of each member.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations of each member.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// SandboxSetStatus is what a SandboxSet has.
type SandboxSetStatus struct {
	// Replicas counts the members that have not ended.
	// +optional
	Replicas int32 `json:"replicas"`
	// ReadyReplicas counts the members that can be taken.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`
	// Selector is the label selector of the members and their Pods.
	// +optional
	Selector string `json:"selector,omitempty"`
	// Sandboxes names the members that have not ended.
	// +listType=atomic
	// +optional
	Sandboxes []string `json:"sandboxes,omitempty"`
	// BackOff records recent failures of members.
	// +optional
	BackOff *SandboxSetBackOff `json:"backOff,omitempty"`
	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// SandboxSetBackOff is a run of failures. It is saved before a failed member is deleted, so a restart forgets none.
type SandboxSetBackOff struct {
	// Failures is how many times in a row a member failed and then its replacement did.
	Failures int32 `json:"failures"`
	// LastFailureTime is when the last of them was noticed.
	LastFailureTime metav1.Time `json:"lastFailureTime"`
	// Message says which member that was, and why it failed.
	Message string `json:"message"`
	// TemplateHash identifies the template that failed. Another is tried at once.
	TemplateHash string `json:"templateHash"`
	// RecoveryTime is when a replacement became Ready. Ten minutes later the failures are forgotten.
	// +optional
	RecoveryTime *metav1.Time `json:"recoveryTime,omitempty"`
}

// SandboxSet keeps a number of Sandboxes running, ready to be taken.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sbs,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 57",message="the name must leave room for its members' suffix: at most 57 characters"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.template.spec.ports) || size(self.spec.template.spec.ports) == 0 || self.metadata.name.matches('^[a-z][-a-z0-9]*$')",message="the set's name begins those of its members' Services, so it must start with a letter and have no dots",fieldPath=".spec.template.spec.ports"
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name=Current,type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.spec.template.spec.nodePoolRef`
// +kubebuilder:printcolumn:name=Accelerator,type=string,JSONPath=`.spec.template.spec.acceleratorType`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type SandboxSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SandboxSetSpec `json:"spec"`
	// +optional
	Status SandboxSetStatus `json:"status,omitzero"`
}

// SandboxSetList is a list of SandboxSets.
// +kubebuilder:object:root=true
type SandboxSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []SandboxSet `json:"items"`
}

// MemberOf names the SandboxSet that the Sandbox is a member of. It is empty for one that never was, or has been taken.
func (s *Sandbox) MemberOf() string {
	if owner := metav1.GetControllerOfNoCopy(s); owner != nil && owner.Kind == "SandboxSet" && owner.Name == s.Labels[LabelSandboxSet] {
		return owner.Name
	}
	return ""
}
