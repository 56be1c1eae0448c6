package v1alpha1

import corev1 "k8s.io/api/core/v1"

// ConditionReady is the summary condition of NodePools, Queues, Sandboxes, SandboxSets and InstanceGroups.
const ConditionReady = "Ready"

// Reasons of a NodePool's Ready condition.
const (
	// ReasonValid means that every provider of the pool is registered.
	ReasonValid = "Valid"
	// ReasonUnknownProvider means that some provider is not registered. The pool still places on the others.
	ReasonUnknownProvider = "UnknownProvider"
)

// ConditionBillingLimited is on a NodePool, with reason ReasonSpendingLimit, only while a provider's
// own spending limit stops launches.
const (
	ConditionBillingLimited = "BillingLimited"
	ReasonSpendingLimit     = "SpendingLimitReached"
)

// BudgetExhausted is on a NodePool or Queue, as a condition and its reason, only while its budget is spent.
// It is also the reason of the Pods that wait or are stopped because of it.
const BudgetExhausted = "BudgetExhausted"

// PodRenewing is the Pod condition that is True while a Pod that has outlived its instance waits to restart in another.
const PodRenewing corev1.PodConditionType = Group + "/Renewing"

// PodStopping is the Pod condition that is True while Nebula stops a Pod that nobody has deleted. Services then drain it.
const PodStopping corev1.PodConditionType = Group + "/Stopping"

// ReasonStatusUnknown is the reason of a Pod's Ready condition that is False because the provider gives no status.
const ReasonStatusUnknown = "StatusUnknown"

// PodPlaced is the Pod condition that says why a Pod waits, and then where it runs.
const PodPlaced corev1.PodConditionType = Group + "/Placed"

// Reasons of the PodPlaced condition.
const (
	// ReasonPlaced means that an instance is held for the Pod. It is the only reason with status True.
	ReasonPlaced = "Placed"
	// ReasonProvisioning means that a provider has been asked for an instance and has not yet given one.
	ReasonProvisioning = "Provisioning"
	// ReasonOtherGates means that another controller's scheduling gate remains.
	ReasonOtherGates = "WaitingForOtherGates"
	// ReasonPoolNotFound means that the Pod's NodePool does not exist.
	ReasonPoolNotFound = "NodePoolNotFound"
	// ReasonPoolForbidden means that the pool's namespaceSelector excludes the Pod's namespace.
	ReasonPoolForbidden = "NodePoolForbidden"
	// ReasonInvalidPod means that the Pod's labels or GPU request make no sense.
	ReasonInvalidPod = "InvalidPod"
	// ReasonMissingReference means that a Secret, ConfigMap or key that the Pod needs is missing.
	ReasonMissingReference = "MissingReference"
	// ReasonNoOffer means that no provider of the pool can run the Pod now.
	ReasonNoOffer = "NoOffer"
	// ReasonQueueNotFound means that the Pod's Queue does not exist.
	ReasonQueueNotFound = "QueueNotFound"
	// ReasonQueueForbidden means that the queue's namespaceSelector excludes the Pod's namespace.
	ReasonQueueForbidden = "QueueForbidden"
	// ReasonQueueRequired means that the Pod names no queue, and its pool requires one.
	ReasonQueueRequired = "QueueRequired"
	// ReasonQueueClosed means that the Pod's queue admits nothing now.
	ReasonQueueClosed = "QueueClosed"
	// ReasonQueued means that the Pod waits for quota in its queue.
	ReasonQueued = "Queued"
	// ReasonLimitReached means that the Pod waits for room under its pool's limits.
	ReasonLimitReached = "LimitReached"
	// ReasonWaitingForGang means that the Pod waits for the other members of its gang.
	ReasonWaitingForGang = "WaitingForGang"
	// ReasonNotManaged means that the Pod reached a virtual node without being placed by Nebula, so nothing runs.
	ReasonNotManaged = "NotManaged"
)

// Values of status.reason on a Pod that Nebula ended.
const (
	// PodReasonDeadlineExceeded means that activeDeadlineSeconds passed. A kubelet uses the same word.
	PodReasonDeadlineExceeded = "DeadlineExceeded"
	// PodReasonTerminated means that the Pod was stopped before it finished.
	PodReasonTerminated = "Terminated"
	// PodReasonInstanceLost means that the instance ended under the Pod.
	PodReasonInstanceLost = "InstanceLost"
	// PodReasonLifetimeExceeded means that the instance reached the longest life that its provider allows.
	PodReasonLifetimeExceeded = "LifetimeExceeded"
	// PodReasonBindTimeout means that the scheduler did not bind the Pod while its instance was held.
	PodReasonBindTimeout = "BindTimeout"
	// PodReasonStartError means that the provider will not run the Pod as it is written.
	PodReasonStartError = "StartError"
	// PodReasonStartTimeout means that the instance did not boot, or could not start the containers, in time.
	PodReasonStartTimeout = "StartTimeout"
	// PodReasonGangMemberFailed means that another member of the Pod's gang ended without succeeding.
	PodReasonGangMemberFailed = "GangMemberFailed"
	// PodReasonLocalRoomLost means that something else took the room that was kept for the Pod on a real node.
	PodReasonLocalRoomLost = "LocalRoomLost"
)
