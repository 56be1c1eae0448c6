package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// SandboxDisk asks for storage that outlives a Sandbox's instance.
type SandboxDisk struct {
	// Name of the Disk in the Sandbox's namespace.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Size of the disk, such as 100Gi.
	Size resource.Quantity `json:"size"`
	// MountPath is where the container sees it.
	// +kubebuilder:validation:MaxLength=1024
	MountPath string `json:"mountPath"`
}
