package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A Pod mounts a Disk of its namespace as a CSI volume with this driver, and the Disk's name in this attribute.
const (
	DiskDriver    = "disk." + Group
	DiskAttribute = "name"
)

// DiskFinalizer keeps a Disk until its volume is confirmed gone.
const DiskFinalizer = Group + "/delete-volume"

// Reasons for which a Pod, or a Sandbox, waits for a Disk.
const (
	// ReasonDiskInUse means that another Sandbox has the Disk, or that another instance may still write to it.
	ReasonDiskInUse = "DiskInUse"
	// ReasonDiskUnavailable means that the Disk is missing, lost, too small or being deleted.
	ReasonDiskUnavailable = "DiskUnavailable"
)

// DiskReclaimPolicy says what becomes of a Disk when its Sandbox is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DiskReclaimPolicy string

const (
	// DiskRetain keeps the Disk, for another Sandbox of the namespace to use.
	DiskRetain DiskReclaimPolicy = "Retain"
	// DiskDelete deletes the Disk and its files.
	DiskDelete DiskReclaimPolicy = "Delete"
)

// SandboxDisk asks for storage that outlives a Sandbox's instance.
type SandboxDisk struct {
	// Name of the Disk in the Sandbox's namespace. It is created unless it exists.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`

	// Size of the disk, from 1Gi to 16Ti. A Disk that exists must be at least as large.
	// +kubebuilder:validation:XValidation:rule="isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Gi')) >= 0 && quantity(string(self)).compareTo(quantity('16Ti')) <= 0",message="must be from 1Gi to 16Ti, with its unit, such as 100Gi"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	Size resource.Quantity `json:"size"`

	// MountPath is where the container sees it.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/[^/:[:cntrl:]]+)+/?$') && !self.matches('/[.][.]?(/|$)|^/(dev|proc|sys)(/|$)')",message="must be an absolute path such as /workspace, with no ':', '.' or '..', and not /, /dev, /proc or /sys"
	MountPath string `json:"mountPath"`

	// ReclaimPolicy is Retain, which keeps the Disk when the Sandbox is deleted, or Delete.
	// +kubebuilder:default=Retain
	// +optional
	ReclaimPolicy DiskReclaimPolicy `json:"reclaimPolicy,omitempty"`
}

// MemberDisks returns a template's disks under names that are one member's alone.
func MemberDisks(member string, template []SandboxDisk) []SandboxDisk {
	disks := slices.Clone(template)
	for i := range disks {
		disks[i].Name = member + "-" + disks[i].Name
	}
	return disks
}

// DiskPhase is where a Disk stands.
// +kubebuilder:validation:Enum=Pending;Provisioning;Bound;Lost
type DiskPhase string

const (
	// DiskPending means that the Disk has no volume, and can go anywhere.
	DiskPending DiskPhase = "Pending"
	// DiskProvisioning means that a launch is making a volume. It is empty, and is discarded if the launch fails.
	DiskProvisioning DiskPhase = "Provisioning"
	// DiskBound means that the volume may hold data. It is never replaced.
	DiskBound DiskPhase = "Bound"
	// DiskLost means that the provider no longer has the volume.
	DiskLost DiskPhase = "Lost"
)

// DiskSpec describes a Disk.
type DiskSpec struct {
	// Size of the disk, from 1Gi to 16Ti. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule="isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Gi')) >= 0 && quantity(string(self)).compareTo(quantity('16Ti')) <= 0",message="must be from 1Gi to 16Ti, with its unit, such as 100Gi"
	// +kubebuilder:validation:XValidation:rule="!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity(string(oldSelf))) == 0",message="a Disk cannot be resized; copy its files to a new one"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=32
	Size resource.Quantity `json:"size"`
}

// DiskLocation is where a volume lives.
type DiskLocation struct {
	// Provider that has the volume.
	// +optional
	Provider string `json:"provider,omitempty"`
	// Account is the cloud account or member cluster. Its credentials are kept while the Disk lasts.
	// +optional
	Account string `json:"account,omitempty"`
	// Region is empty if every region of the account can mount the volume.
	// +optional
	Region string `json:"region,omitempty"`
}

// DiskHolder is the one launch that may mount a Disk.
type DiskHolder struct {
	// Pod that the launch is for.
	Pod string `json:"pod"`
	// Claim names the Pod's NodeClaim.
	Claim string `json:"claim"`
	// ClaimUID identifies that NodeClaim.
	ClaimUID types.UID `json:"claimUID"`
	// Attempt is the NodeClaim's attempt.
	Attempt int32 `json:"attempt"`
}

// DiskStatus is what is known of a Disk's volume. It is saved before a provider is called.
type DiskStatus struct {
	// Phase is Pending, Provisioning, Bound or Lost.
	// +kubebuilder:default=Pending
	// +optional
	Phase DiskPhase `json:"phase,omitempty"`

	DiskLocation `json:",inline"`

	// Serial counts the volumes that launches have asked for. With the Disk's UID it is the current one's key.
	// +optional
	Serial int32 `json:"serial,omitempty"`
	// VolumeID is the provider's name for the volume. It is output: a volume is only ever found by its key.
	// +optional
	VolumeID string `json:"volumeID,omitempty"`
	// Holder is set from before a launch until its instance is confirmed gone.
	// +optional
	Holder *DiskHolder `json:"holder,omitempty"`
	// Message says why the Disk is Lost, or what its deletion waits for.
	// +optional
	Message string `json:"message,omitempty"`
}

// Disk is storage at a provider that outlives instances. Deleting it deletes its files.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=nebula
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.spec.size`
// +kubebuilder:printcolumn:name=Provider,type=string,JSONPath=`.status.provider`
// +kubebuilder:printcolumn:name=Region,type=string,JSONPath=`.status.region`
// +kubebuilder:printcolumn:name=Pod,type=string,JSONPath=`.status.holder.pod`
// +kubebuilder:printcolumn:name=Volume,type=string,JSONPath=`.status.volumeID`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Disk struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec DiskSpec `json:"spec"`
	// +kubebuilder:default={}
	// +optional
	Status DiskStatus `json:"status,omitzero"`
}

// Pinned reports whether the Disk's volume may have held data, so that no other will do.
func (d *Disk) Pinned() bool { return d.Status.Phase == DiskBound || d.Status.Phase == DiskLost }

// DiskList is a list of Disks.
// +kubebuilder:object:root=true
type DiskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Disk `json:"items"`
}
