package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// InstanceGroupFinalizer keeps an InstanceGroup until all that it made is confirmed gone.
	InstanceGroupFinalizer = Group + "/delete-nodes"
	// LabelInstanceGroup has the group's name, on its Nodes and on the resources of strategy crd.
	LabelInstanceGroup = Group + "/instance-group"
)

// Annotations that instance-manager's manifests carry, and that mean the same on an InstanceGroup.
const (
	AnnotationOSFamily          = "instancemgr.keikoproj.io/os-family"
	AnnotationLockUpgrades      = "instancemgr.keikoproj.io/lock-upgrades"
	AnnotationClusterAutoscaler = "instancemgr.keikoproj.io/cluster-autoscaler-enabled"
	AnnotationIRSA              = "instancemgr.keikoproj.io/irsa-enabled"
)

// Provisioner is what runs a group's instances.
// +kubebuilder:validation:Enum=eks;eks-managed
type Provisioner string

const (
	// ProvisionerEKS is a launch template and an Auto Scaling group.
	ProvisionerEKS Provisioner = "eks"
	// ProvisionerEKSManaged is an EKS managed node group.
	ProvisionerEKSManaged Provisioner = "eks-managed"
)

// UpgradeStrategyType is who replaces outdated nodes.
type UpgradeStrategyType string

const (
	// UpgradeRolling has Nebula replace them.
	UpgradeRolling UpgradeStrategyType = "rollingUpdate"
	// UpgradeCRD leaves them to the controller of a custom resource.
	UpgradeCRD UpgradeStrategyType = "crd"
	// UpgradeManaged leaves them to EKS.
	UpgradeManaged UpgradeStrategyType = "managed"
)

// InstanceGroupSpec describes a group of EKS worker nodes.
// +kubebuilder:validation:XValidation:rule="has(self.eks) == (self.provisioner == 'eks')",message="is required by provisioner eks, and goes with no other",fieldPath=".eks"
// +kubebuilder:validation:XValidation:rule="has(self.eks__dash__managed) == (self.provisioner == 'eks-managed')",message="spec.eks-managed is required by provisioner eks-managed, and goes with no other"
// +kubebuilder:validation:XValidation:rule="!has(self.strategy) || !has(self.strategy.type) || self.strategy.type.lowerAscii() != (self.provisioner == 'eks' ? 'managed' : 'crd')",message="must be rollingUpdate or crd for provisioner eks, and managed for eks-managed",fieldPath=".strategy.type"
type InstanceGroupSpec struct {
	// Provisioner is eks, for a launch template and an Auto Scaling group, or eks-managed. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed; create another InstanceGroup"
	Provisioner Provisioner `json:"provisioner"`
	// EKS describes a group of provisioner eks.
	// +optional
	EKS *EKSGroup `json:"eks,omitempty"`
	// EKSManaged describes a group of provisioner eks-managed.
	// +optional
	EKSManaged *ManagedGroup `json:"eks-managed,omitempty"`
	// Strategy says how outdated nodes are replaced.
	// +optional
	Strategy UpgradeStrategy `json:"strategy,omitzero"`
}

// UpgradeStrategy says how outdated nodes are replaced.
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type.lowerAscii() != 'crd' || has(self.crd)",message="is required by type crd",fieldPath=".crd"
type UpgradeStrategy struct {
	// Type is rollingUpdate (the default) or crd. For provisioner eks-managed it is managed, and EKS does the work.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['rollingupdate', 'crd', 'managed']",message="must be rollingUpdate, crd or managed"
	// +optional
	Type UpgradeStrategyType `json:"type,omitempty"`
	// Paused starts no further replacement, and gives back the nodes that are being drained.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// RollingUpdate tunes that strategy.
	// +optional
	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// CRD describes the resource of that strategy.
	// +optional
	CRD *CRDStrategy `json:"crd,omitempty"`
}

// RollingUpdate bounds a rolling upgrade.
type RollingUpdate struct {
	// MaxUnavailable is how many nodes may be out at once: a number, or a percentage that is rounded down to at least one. The default is 1.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",message="must be a number from 1 up, without quotes, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// JoinTimeout is how long to wait for a node to be Ready before that is an Error. The default is 10m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}(h|m|s))+$') && duration(self) > duration('0s')",message="must be a duration above zero, such as 15m"
	// +optional
	JoinTimeout *metav1.Duration `json:"joinTimeout,omitempty"`
}

// CRDStrategy describes a custom resource whose controller replaces the nodes.
type CRDStrategy struct {
	// CRDName is the plural of the resource's kind, with or without its API group.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	CRDName string `json:"crdName"`
	// Spec is the resource's manifest, as a Go template over the fields of .InstanceGroup. It cannot call methods.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	Spec string `json:"spec"`
	// StatusJSONPath finds the resource's state, such as .status.phase.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	StatusJSONPath string `json:"statusJSONPath"`
	// StatusSuccessString is the state of a resource that has succeeded, in any letter case.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	StatusSuccessString string `json:"statusSuccessString"`
	// StatusFailureString is the state of a resource that has failed, in any letter case.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	StatusFailureString string `json:"statusFailureString"`
	// ConcurrencyPolicy says what to do while an earlier upgrade's resource runs: forbid (the default) waits, replace deletes it, allow goes ahead.
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="self.lowerAscii() in ['forbid', 'replace', 'allow']",message="must be forbid, replace or allow"
	// +optional
	ConcurrencyPolicy string `json:"concurrencyPolicy,omitempty"`
	// MaxRetries is how often a failed resource is made again, or -1 for no limit. The default is 3.
	// +kubebuilder:validation:Minimum=-1
	// +optional
	MaxRetries *int32 `json:"maxRetries,omitempty"`
}

// InstanceGroup is a group of EKS worker nodes of this cluster. Deleting it drains and terminates them.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=ig,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name labels the nodes, so it must be at most 63 characters"
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.currentState`
// +kubebuilder:printcolumn:name=Min,type=integer,JSONPath=`.status.currentMin`
// +kubebuilder:printcolumn:name=Max,type=integer,JSONPath=`.status.currentMax`
// +kubebuilder:printcolumn:name="Group Name",type=string,JSONPath=`.status.activeScalingGroupName`
// +kubebuilder:printcolumn:name=Provisioner,type=string,JSONPath=`.spec.provisioner`
// +kubebuilder:printcolumn:name=Strategy,type=string,JSONPath=`.status.strategy`
// +kubebuilder:printcolumn:name=Lifecycle,type=string,JSONPath=`.status.lifecycle`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.status.desiredNodes`,priority=1
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyNodes`,priority=1
// +kubebuilder:printcolumn:name=Outdated,type=integer,JSONPath=`.status.outdatedNodes`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type InstanceGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec InstanceGroupSpec `json:"spec"`
	// +optional
	Status InstanceGroupStatus `json:"status,omitzero"`
}

// ClusterName is the EKS cluster that the nodes join.
func (g *InstanceGroup) ClusterName() string {
	if g.Spec.EKSManaged != nil {
		return string(g.Spec.EKSManaged.Configuration.ClusterName)
	}
	return string(g.Spec.EKS.Configuration.ClusterName)
}

// StrategyType is the strategy in effect.
func (g *InstanceGroup) StrategyType() UpgradeStrategyType {
	switch {
	case g.Spec.Provisioner == ProvisionerEKSManaged:
		return UpgradeManaged
	case strings.EqualFold(string(g.Spec.Strategy.Type), string(UpgradeCRD)):
		return UpgradeCRD
	}
	return UpgradeRolling
}

// Paused reports whether upgrades are held.
func (g *InstanceGroup) Paused() bool {
	return g.Spec.Strategy.Paused || g.Flag(AnnotationLockUpgrades)
}

// Flag reports whether an annotation is true.
func (g *InstanceGroup) Flag(annotation string) bool {
	return strings.EqualFold(g.Annotations[annotation], "true")
}

// InstanceGroupList is a list of InstanceGroups.
// +kubebuilder:object:root=true
type InstanceGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []InstanceGroup `json:"items"`
}
