package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// InstanceGroupState sums up an InstanceGroup's Ready condition.
// +kubebuilder:validation:Enum=ReconcileModifying;Ready;Deleting;Error
type InstanceGroupState string

const (
	// GroupModifying means that the group is on its way to its spec.
	GroupModifying InstanceGroupState = "ReconcileModifying"
	// GroupReady means that the group matches its spec, and that its nodes are Ready.
	GroupReady InstanceGroupState = "Ready"
	// GroupDeleting means that the group is being drained and removed.
	GroupDeleting InstanceGroupState = "Deleting"
	// GroupError means that the group needs a person. Nebula keeps trying.
	GroupError InstanceGroupState = "Error"
)

// Lifecycle is how a group's instances are bought.
// +kubebuilder:validation:Enum=normal;spot;mixed
type Lifecycle string

// The lifecycles. A group with a mixed instances policy is mixed if that buys any Spot.
const (
	LifecycleNormal Lifecycle = "normal"
	LifecycleSpot   Lifecycle = "spot"
	LifecycleMixed  Lifecycle = "mixed"
)

// Conditions of an InstanceGroup. Ready has the reason of the one that is most in the way.
const (
	// ConditionProvisioned says whether AWS and the cluster's access match the spec. Its reasons are ReasonProvisioned,
	// ReasonProvisioning, ReasonNamespaceNotAllowed, ReasonProvisioningFailed and ReasonAccessFailed.
	ConditionProvisioned = "Provisioned"
	// ConditionNodesReady says whether each desired instance is a Ready Node. Its reasons are ReasonNodesReady,
	// ReasonNodesJoining and ReasonNodesNotJoining.
	ConditionNodesReady = "NodesReady"
	// ConditionUpToDate says whether no node is outdated. Its reasons are ReasonUpToDate, ReasonUpgrading,
	// ReasonUpgradePaused, ReasonUpgradeFailed and ReasonNodesLeftBehind.
	ConditionUpToDate = "UpToDate"
)

// Reasons of an InstanceGroup's conditions.
const (
	ReasonProvisioned = "Provisioned"
	// ReasonNamespaceNotAllowed means that the values do not list the group's namespace.
	ReasonNamespaceNotAllowed = "NamespaceNotAllowed"
	// ReasonProvisioningFailed means that AWS refused a call or was not reached, or that the spec names something that it lacks.
	ReasonProvisioningFailed = "ProvisioningFailed"
	// ReasonAccessFailed means that the nodes' role cannot be admitted to the cluster.
	ReasonAccessFailed = "AccessFailed"

	ReasonNodesReady   = "NodesReady"
	ReasonNodesJoining = "NodesJoining"
	// ReasonNodesNotJoining means that the join timeout has passed. An upgrade takes no further node.
	ReasonNodesNotJoining = "NodesNotJoining"

	ReasonUpToDate      = "UpToDate"
	ReasonUpgrading     = "Upgrading"
	ReasonUpgradePaused = "UpgradePaused"
	// ReasonUpgradeFailed means that the resource of strategy crd, or EKS's update, failed or could not be made.
	ReasonUpgradeFailed = "UpgradeFailed"
	// ReasonNodesLeftBehind means that the resource of strategy crd succeeded without replacing every node. The group is Ready.
	ReasonNodesLeftBehind = "NodesLeftBehind"

	// ReasonDeleting and ReasonDeletionFailed are the Ready condition's own.
	ReasonDeleting       = "Deleting"
	ReasonDeletionFailed = "DeletionFailed"
)

// InstanceGroupStatus is what a group has. It is saved before the step that it announces.
type InstanceGroupStatus struct {
	// CurrentState is ReconcileModifying, Ready, Deleting or Error.
	// +optional
	CurrentState InstanceGroupState `json:"currentState,omitempty"`
	// CurrentMin is the least size that AWS has for the group.
	// +optional
	CurrentMin int32 `json:"currentMin"`
	// CurrentMax is the greatest size that AWS has for the group.
	// +optional
	CurrentMax int32 `json:"currentMax"`
	// DesiredNodes is the group's desired capacity, which an autoscaler sets.
	// +optional
	DesiredNodes int32 `json:"desiredNodes"`
	// ReadyNodes counts the instances that are Ready Nodes.
	// +optional
	ReadyNodes int32 `json:"readyNodes"`
	// OutdatedNodes counts the instances that an upgrade has yet to replace.
	// +optional
	OutdatedNodes int32 `json:"outdatedNodes"`
	// Provisioner repeats the spec's.
	// +optional
	Provisioner Provisioner `json:"provisioner,omitempty"`
	// Strategy is the strategy in effect.
	// +optional
	Strategy UpgradeStrategyType `json:"strategy,omitempty"`
	// Lifecycle is normal, spot or mixed.
	// +optional
	Lifecycle Lifecycle `json:"lifecycle,omitempty"`

	// Account is the AWS account and region that have the group. It is only ever changed, or taken for gone, there.
	// +optional
	Account string `json:"account,omitempty"`
	// ActiveScalingGroupName names the Auto Scaling group, or the managed node group.
	// +optional
	ActiveScalingGroupName string `json:"activeScalingGroupName,omitempty"`
	// ActiveLaunchTemplateName names the launch template.
	// +optional
	ActiveLaunchTemplateName string `json:"activeLaunchTemplateName,omitempty"`
	// LatestTemplateVersion is the version of it that the group launches.
	// +optional
	LatestTemplateVersion string `json:"latestTemplateVersion,omitempty"`
	// Image is the AMI that the group launches, or the release of a managed one.
	// +optional
	Image string `json:"image,omitempty"`
	// NodesInstanceRoleARN is the role of new nodes.
	// +optional
	NodesInstanceRoleARN string `json:"nodesInstanceRoleArn,omitempty"`
	// Roles are the roles that the group's instances may have. Each stays admitted while a group lists it.
	// +listType=set
	// +optional
	Roles []string `json:"roles,omitempty"`
	// StrategyResourceName names the latest resource of strategy crd.
	// +optional
	StrategyResourceName string `json:"strategyResourceName,omitempty"`
	// WaitingSince is when the wait for a node began, from which the join timeout counts.
	// +optional
	WaitingSince *metav1.Time `json:"waitingSince,omitempty"`
	// Upgrade is set while nodes are outdated.
	// +optional
	Upgrade *UpgradeStatus `json:"upgrade,omitempty"`

	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Provisioned, NodesReady, UpToDate, and Ready, which sums them up.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// UpgradeStatus is the record from which an upgrade resumes.
type UpgradeStatus struct {
	// Revision identifies what the nodes are upgraded to.
	Revision string `json:"revision"`
	// StartTime is when this upgrade began.
	StartTime metav1.Time `json:"startTime"`
	// Draining lists the instances that have been chosen to go, and are not yet terminated.
	// +listType=set
	// +optional
	Draining []string `json:"draining,omitempty"`
	// Unproven counts the instances that were terminated, to be replaced, before any node of this revision was Ready. It stops at one batch.
	// +optional
	Unproven int32 `json:"unproven,omitempty"`
	// Retries counts the resources of strategy crd that have failed.
	// +optional
	Retries int32 `json:"retries,omitempty"`
	// Succeeded means that the resource of strategy crd has.
	// +optional
	Succeeded bool `json:"succeeded,omitempty"`
	// UpdateID names EKS's update of a managed group.
	// +optional
	UpdateID string `json:"updateID,omitempty"`
	// FailureTime is when that update was found to have failed.
	// +optional
	FailureTime *metav1.Time `json:"failureTime,omitempty"`
}
