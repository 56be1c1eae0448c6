package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Labels that a user puts on a Pod.
const (
	// LabelEnabled opts a Pod in when it is "true".
	LabelEnabled = Group + "/enabled"
	// LabelNodePool names the NodePool that places the Pod.
	LabelNodePool = Group + "/nodepool"
	// LabelAcceleratorType names the GPU type, in any letter case. Without it the Pod is CPU only.
	LabelAcceleratorType = Group + "/accelerator-type"
	// LabelQueue names the Queue whose quota the Pod uses.
	LabelQueue = Group + "/queue"
	// LabelGang names the Pods of a namespace that start together or not at all.
	LabelGang = Group + "/gang"
)

// Annotations that a user puts on a Pod. They narrow what its pool allows, and never widen it.
const (
	// AnnotationAcceleratorAlternatives lists other GPU types that would do, separated by commas.
	AnnotationAcceleratorAlternatives = Group + "/accelerator-alternatives"
	// AnnotationMaxPrice is the most that the Pod's instance may cost, in US dollars an hour.
	AnnotationMaxPrice = Group + "/max-price"
	// AnnotationGangSize is how many Pods the gang has.
	AnnotationGangSize = Group + "/gang-size"
	// AnnotationGangSplit, when it is "true", lets a gang that fits in no one member cluster use several.
	AnnotationGangSplit = Group + "/gang-split"
)

// ProviderLocal stands, in a pool, for this cluster's real nodes.
const ProviderLocal = "local"

// Labels that Nebula sets.
const (
	// LabelProvider names the provider of a virtual node or a settings Secret. It is also the key of the node's taint.
	LabelProvider = Group + "/provider"
	// LabelRegion marks a settings Secret that describes one region.
	LabelRegion = Group + "/region"
	// LabelAccountOf marks the manager's own copy of an account's credentials, and names the provider.
	LabelAccountOf = Group + "/account-of"
	// LabelRelayed is "true" on a NodeClaim that has had routes or clusterAccess. The gateway watches no others.
	LabelRelayed = Group + "/relayed"
	// LabelSandbox names the Sandbox that a Pod backs.
	LabelSandbox = Group + "/sandbox"
	// LabelSandboxSet names the SandboxSet of a Sandbox and its Pod. Removing it from the Sandbox takes it out of the set.
	LabelSandboxSet = Group + "/sandboxset"
)

// Annotations that Nebula writes on a Pod. They are output: editing them changes nothing.
const (
	AnnotationRegion       = Group + "/region"
	AnnotationCapacityType = Group + "/capacity-type"
	AnnotationInstanceType = Group + "/instance-type"
	AnnotationInstanceID   = Group + "/instance-id"
	AnnotationEndpoint     = Group + "/endpoint"
	// AnnotationExpiryTime is when, in RFC 3339, the Pod is stopped because its instance's lifetime runs out.
	AnnotationExpiryTime = Group + "/expiry-time"
)

// AnnotationConnectPort asks for authenticated HTTPS access to one port of a Pod or Sandbox.
const AnnotationConnectPort = Group + "/connect-port"

// A Pod mounts a named Modal Volume as a CSI volume with this driver, and its name in this attribute.
const (
	ModalVolumeDriver    = "modal." + Group
	ModalVolumeAttribute = "name"
)

const (
	// SchedulingGate keeps a Pod from the scheduler until an instance is held for it.
	SchedulingGate = Group + "/provider-selection"
	// TerminationFinalizer keeps a NodeClaim until its instance is confirmed gone.
	TerminationFinalizer = Group + "/terminate-instance"
	// NodeFinalizer keeps a virtual node while it has instances, because a Node that is gone takes its Pods with it.
	NodeFinalizer = Group + "/keep-pods"
	// ResourceGPU is the resource whose limit gives the GPU count.
	ResourceGPU corev1.ResourceName = "nvidia.com/gpu"
	// VirtualNodePrefix is followed by a provider's name to make the name of its node.
	VirtualNodePrefix = "nebula-"
)

// VirtualNodeName returns the name of the Node that stands for a provider.
func VirtualNodeName(provider string) string { return VirtualNodePrefix + provider }
