package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// SandboxContainer is the name of the container in a Sandbox's Pod.
	SandboxContainer = "sandbox"
	// SandboxGate holds a Sandbox's Pod back until the Sandbox has it on record.
	SandboxGate = Group + "/sandbox"
)

// Reasons of a Sandbox's Ready condition. While the Pod waits to be placed, the condition repeats the
// reason and message of PodPlaced.
const (
	// ReasonWaitingForPlacement means that the Pod exists and has not been considered yet.
	ReasonWaitingForPlacement = "WaitingForPlacement"
	// ReasonPodRefused means that admission or a quota refused the Pod. It is tried again.
	ReasonPodRefused = "PodRefused"
	// ReasonPodNameTaken means that someone else's Pod has the Sandbox's name. It is never adopted.
	ReasonPodNameTaken = "PodNameTaken"
	// ReasonPodNotReady means that an instance is held and the container is not ready.
	ReasonPodNotReady = "PodNotReady"
	// ReasonRunning means that the Sandbox takes commands. It is the only reason with status True.
	ReasonRunning = "Running"
	// ReasonPodEnded means that the container exited or the instance was lost.
	ReasonPodEnded = "PodEnded"
	// ReasonPodDeleted means that the Pod was deleted or evicted.
	ReasonPodDeleted = "PodDeleted"
	// ReasonExpired means that the TTL, or the instance's lifetime, passed.
	ReasonExpired = "Expired"
	// ReasonSuspended means that someone set spec.suspend.
	ReasonSuspended = "Suspended"
	// ReasonIdle means that Nebula set spec.suspend because idleTimeout passed.
	ReasonIdle = "Idle"
	// ReasonInterrupted means that Nebula set spec.suspend because a Sandbox with disks lost its Pod.
	ReasonInterrupted = "Interrupted"
)

// ConditionExposed is on a Sandbox while it has ports. It is True once its Service exists, and its Ingress or HTTPRoute if it asks for one.
const ConditionExposed = "Exposed"

// Reasons of a Sandbox's Exposed condition.
const (
	// ReasonExposed is the only reason with status True.
	ReasonExposed = "Exposed"
	// ReasonHostTaken means that another Ingress or HTTPRoute has the host.
	ReasonHostTaken = "HostTaken"
	// ReasonNameTaken means that someone else's Service, Ingress or HTTPRoute has the Sandbox's name. It is never adopted.
	ReasonNameTaken = "NameTaken"
	// ReasonNotConfigured means that the install lacks what expose needs, such as a domain.
	ReasonNotConfigured = "NotConfigured"
	// ReasonRefused means that admission or a quota refused an object. It is tried again.
	ReasonRefused = "Refused"
)

// SandboxPhase is where a Sandbox stands.
// +kubebuilder:validation:Enum=Pending;Provisioning;Initializing;Ready;Suspending;Suspended;Failed;Expired
type SandboxPhase string

const (
	// SandboxPending means that no instance has been asked for yet.
	SandboxPending SandboxPhase = "Pending"
	// SandboxProvisioning means that a provider has been asked for an instance.
	SandboxProvisioning SandboxPhase = "Provisioning"
	// SandboxInitializing means that an instance is held and the container is not ready.
	SandboxInitializing SandboxPhase = "Initializing"
	// SandboxReady means that the Sandbox takes commands.
	SandboxReady SandboxPhase = "Ready"
	// SandboxSuspending means that the Pod is being stopped. It is seen through, even if spec.suspend is cleared.
	SandboxSuspending SandboxPhase = "Suspending"
	// SandboxSuspended means that there is no Pod until spec.suspend is cleared.
	SandboxSuspended SandboxPhase = "Suspended"
	// SandboxFailed means that the Pod ended or vanished. It held state, so it is not recreated.
	SandboxFailed SandboxPhase = "Failed"
	// SandboxExpired means that the TTL, or the instance's lifetime, passed and the instance was given up.
	SandboxExpired SandboxPhase = "Expired"
)

// SandboxSpec describes one interactive machine. In a Sandbox, its pool, image, GPUs, resources, env and disks cannot be changed.
// +kubebuilder:validation:XValidation:rule="!has(self.expose) || has(self.ports) && size(self.ports) > 0",message="expose leads to the first of ports, so list one",fieldPath=".ports",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule="has(self.acceleratorType) || [self.?resources.?limits[?'nvidia.com/gpu'], self.?resources.?requests[?'nvidia.com/gpu']].all(n, n.orValue(0) == 0 || n.orValue(0) == '0')",message="a GPU count needs an acceleratorType, such as H100",fieldPath=".acceleratorType",reason=FieldValueRequired
type SandboxSpec struct {
	// NodePoolRef names the NodePool that places the Sandbox.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')",message="must be the name of a NodePool: lower-case letters, digits, '-' and '.'"
	NodePoolRef string `json:"nodePoolRef"`

	// Image is the container image. It needs /bin/sh and sleep.
	// +kubebuilder:default="ubuntu:24.04"
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^[!-~]+$')",message="must be an image reference with no spaces, such as ubuntu:24.04"
	// +optional
	Image string `json:"image,omitempty"`

	// AcceleratorType is the GPU type, in any letter case. It is required with a GPU count.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')",message="must be a GPU type such as A100-80GB; the count goes in the nvidia.com/gpu limit"
	// +optional
	AcceleratorType string `json:"acceleratorType,omitempty"`

	// Resources of the container. The nvidia.com/gpu limit is the GPU count, 1 by default.
	// +optional
	Resources SandboxResources `json:"resources,omitzero"`

	// Env is the container's environment. Like a Pod's, it can read any Secret in the namespace.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:XValidation:rule="self.all(e, !e.?valueFrom.?resourceFieldRef.?divisor.hasValue() || type(e.valueFrom.resourceFieldRef.divisor) == int || e.valueFrom.resourceFieldRef.divisor in ['0', '1', '1m', '1k', '1M', '1G', '1T', '1P', '1E', '1Ki', '1Mi', '1Gi', '1Ti', '1Pi', '1Ei'])",message="a divisor must be one unit, such as 1, 1m or 1Mi"
	// +listType=atomic
	// +optional
	Env []corev1.EnvVar `json:"env,omitempty"`

	// Disks keep files while the Sandbox is suspended. They cannot be changed.
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.mountPath == b.mountPath))",message="each disk needs a mountPath of its own"
	// +listType=map
	// +listMapKey=name
	// +optional
	Disks []SandboxDisk `json:"disks,omitempty"`

	// SSHKeys are the public keys that may log in, each as a line of authorized_keys without options.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	SSHKeys SSHKeys `json:"sshKeys,omitempty"`

	// TTL is how long the Sandbox lives, counted from when it is first Ready. Omitted, it lives until
	// deleted. It can be changed until the Sandbox has ended.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of 1s or more, such as 90m or 48h"
	// +optional
	TTL *metav1.Duration `json:"ttl,omitempty"`

	// Suspend releases the instance and keeps the disks; all other files are lost. Clearing it resumes the Sandbox.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// IdleTimeout has Nebula set suspend once the Sandbox has had no open connection, traffic or compute for this long.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",message="must be a duration of 1s or more, such as 30m or 2h"
	// +optional
	IdleTimeout *metav1.Duration `json:"idleTimeout,omitempty"`

	// Ports are the TCP ports of a Service that has the Sandbox's name.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(p, !has(p.name) || self.exists_one(q, has(q.name) && q.name == p.name))",message="two ports have the same name"
	// +listType=map
	// +listMapKey=port
	// +optional
	Ports []SandboxPort `json:"ports,omitempty"`

	// Expose publishes the first of ports over HTTP, to anyone who can reach the cluster's ingress. It is a name
	// under the install's domain, such as notebook, or a full host name, such as notebook.example.com.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?[.])*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$') && !self.matches('[.][0-9]+$')",message="must be a name such as notebook or notebook.example.com: lower case, and no scheme, port, path, wildcard or IP address"
	// +optional
	Expose string `json:"expose,omitempty"`
}

// SandboxPort is a TCP port on which a Sandbox listens.
type SandboxPort struct {
	// Name of the port in the Service. It is tcp-PORT by default.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Name string `json:"name,omitempty"`
	// Port is the number, in the Sandbox and in the Service alike.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
}

// The generated pattern admits amounts that Go cannot decode, such as 1e1.5, and one such object would
// stop the manager from listing any Sandbox. Checking them in CEL takes maps of a known size, which
// corev1.ResourceRequirements does not have.

// SandboxResources are a container's limits and requests.
type SandboxResources struct {
	// Limits are the most that the container may use.
	// +kubebuilder:validation:MaxProperties=8
	// +kubebuilder:validation:XValidation:rule="self.all(k, type(self[k]) == int || isQuantity(self[k]))",message="each amount must be a quantity, such as 2, 500m or 16Gi"
	// +optional
	Limits corev1.ResourceList `json:"limits,omitempty"`

	// Requests are the least that the instance must have.
	// +kubebuilder:validation:MaxProperties=8
	// +kubebuilder:validation:XValidation:rule="self.all(k, type(self[k]) == int || isQuantity(self[k]))",message="each amount must be a quantity, such as 2, 500m or 16Gi"
	// +optional
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// SandboxStatus is what a Sandbox is doing.
type SandboxStatus struct {
	// Phase is Pending, Provisioning, Initializing, Ready, Suspending, Suspended, Failed or Expired.
	// +optional
	Phase SandboxPhase `json:"phase,omitempty"`
	// PodName names the Pod, once there is one.
	// +optional
	PodName string `json:"podName,omitempty"`
	// PodUID identifies the Sandbox's one Pod. Only a suspension makes way for another.
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`
	// Endpoint is a URL that reaches the Sandbox, if its provider gives one.
	// +optional
	Endpoint string `json:"endpoint,omitempty"`
	// URL is where expose has published the Sandbox.
	// +optional
	URL string `json:"url,omitempty"`
	// SSHHostKey is the public key by which the Sandbox identifies itself to SSH clients. It lasts as long as the Sandbox.
	// +optional
	SSHHostKey string `json:"sshHostKey,omitempty"`
	// ReadyTime is when the Sandbox was first Ready.
	// +optional
	ReadyTime *metav1.Time `json:"readyTime,omitempty"`
	// ExpiryTime is when the Sandbox gives up its instance: at its TTL, or sooner if its provider limits an instance's life.
	// +optional
	ExpiryTime *metav1.Time `json:"expiryTime,omitempty"`
	// Conditions holds Ready, and Exposed if the Sandbox has ports.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Sandbox is one interactive machine, backed by a Pod of the same name.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sb,categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must fit in a Pod label: at most 63 characters"
// +kubebuilder:validation:XValidation:rule="!(oldSelf.?status.?phase.orValue('Pending') in ['Expired', 'Failed']) || duration(self.spec.?ttl.orValue('0s')) == duration(oldSelf.spec.?ttl.orValue('0s'))",message="the Sandbox has ended, so its ttl cannot be changed; create a new one",fieldPath=".spec.ttl"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.ports) || size(self.spec.ports) == 0 || self.metadata.name.matches('^[a-z][-a-z0-9]*$')",message="the Sandbox's name becomes its Service's, so it must start with a letter and have no dots",fieldPath=".spec.ports"
// +kubebuilder:validation:XValidation:rule="!(oldSelf.?status.?phase.orValue('Pending') in ['Expired', 'Failed']) || self.spec.?suspend.orValue(false) || !oldSelf.spec.?suspend.orValue(false)",message="the Sandbox has ended, so it cannot be resumed; create a new one",fieldPath=".spec.suspend"
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=`.spec.nodePoolRef`
// +kubebuilder:printcolumn:name=Accelerator,type=string,JSONPath=`.spec.acceleratorType`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.status.expiryTime`
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.status.url`,priority=1
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=`.spec.image`,priority=1
// +kubebuilder:printcolumn:name=Endpoint,type=string,JSONPath=`.status.endpoint`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Sandbox struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The rules on change are here, not on the type, because a SandboxSet's template may change.

	// +kubebuilder:validation:XValidation:rule="self.nodePoolRef == oldSelf.nodePoolRef && self.image == oldSelf.image && (has(self.acceleratorType) ? has(oldSelf.acceleratorType) && self.acceleratorType == oldSelf.acceleratorType : !has(oldSelf.acceleratorType))",message="the machine cannot be changed; create a new Sandbox"
	// +kubebuilder:validation:XValidation:rule="has(self.env) && has(oldSelf.env) ? self.env == oldSelf.env : size(self.?env.orValue([])) == size(oldSelf.?env.orValue([]))",message="the machine cannot be changed; create a new Sandbox",fieldPath=".env"
	// +kubebuilder:validation:XValidation:rule="size(self.?resources.?limits.orValue({})) == size(oldSelf.?resources.?limits.orValue({})) && size(self.?resources.?requests.orValue({})) == size(oldSelf.?resources.?requests.orValue({}))",message="the machine cannot be changed; create a new Sandbox",fieldPath=".resources"
	// +kubebuilder:validation:XValidation:rule="!self.?resources.?limits.hasValue() || self.resources.limits.all(k, oldSelf.?resources.?limits[?k].hasValue() && (type(self.resources.limits[k]) == int ? dyn(string(self.resources.limits[k])) : self.resources.limits[k]) == (type(oldSelf.resources.limits[k]) == int ? dyn(string(oldSelf.resources.limits[k])) : oldSelf.resources.limits[k]))",message="the machine cannot be changed; create a new Sandbox",fieldPath=".resources.limits"
	// +kubebuilder:validation:XValidation:rule="!self.?resources.?requests.hasValue() || self.resources.requests.all(k, oldSelf.?resources.?requests[?k].hasValue() && (type(self.resources.requests[k]) == int ? dyn(string(self.resources.requests[k])) : self.resources.requests[k]) == (type(oldSelf.resources.requests[k]) == int ? dyn(string(oldSelf.resources.requests[k])) : oldSelf.resources.requests[k]))",message="the machine cannot be changed; create a new Sandbox",fieldPath=".resources.requests"
	// +kubebuilder:validation:XValidation:rule="has(self.disks) && has(oldSelf.disks) ? size(self.disks) == size(oldSelf.disks) && self.disks.all(d, oldSelf.disks.exists(o, d.name == o.name && d.mountPath == o.mountPath && d.reclaimPolicy == o.reclaimPolicy && quantity(string(d.size)).compareTo(quantity(string(o.size))) == 0)) : size(self.?disks.orValue([])) == size(oldSelf.?disks.orValue([]))",message="disks cannot be changed; create a new Sandbox",fieldPath=".disks"
	Spec SandboxSpec `json:"spec"`
	// +optional
	Status SandboxStatus `json:"status,omitzero"`
}

// Ended reports whether the Sandbox is Failed or Expired, which is final.
func (s *Sandbox) Ended() bool {
	return s.Status.Phase == SandboxFailed || s.Status.Phase == SandboxExpired
}

// SandboxList is a list of Sandboxes.
// +kubebuilder:object:root=true
type SandboxList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Sandbox `json:"items"`
}
