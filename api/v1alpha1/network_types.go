package v1alpha1

// ServiceReference names a Service of this cluster.
type ServiceReference struct {
	// Namespace of the Service.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
	// Name of the Service.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}

// MaxRoutes is how many ports of one Pod can be reached through Services.
const MaxRoutes = 100

// Route has the gateway relay one of its ports to a port of a claim's Pod.
type Route struct {
	// Port of the Pod.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
	// GatewayPort is the port of every gateway replica that leads to it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	GatewayPort int32 `json:"gatewayPort"`
}
