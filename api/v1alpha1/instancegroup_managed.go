package v1alpha1

// ManagedGroup is an EKS managed node group.
// +kubebuilder:validation:XValidation:rule="self.minSize <= self.maxSize",message="must not be above maxSize",fieldPath=".minSize"
// +kubebuilder:validation:XValidation:rule="self.maxSize >= 1",message="must be at least 1 in a managed group",fieldPath=".maxSize"
type ManagedGroup struct {
	GroupSize `json:",inline"`
	// Configuration describes the instances.
	Configuration ManagedConfiguration `json:"configuration"`
}

// ManagedConfiguration describes the instances of provisioner eks-managed. Only labels, taints, tags and versions can be changed.
// +kubebuilder:validation:XValidation:rule="has(self.instanceType) ? has(oldSelf.instanceType) && self.instanceType == oldSelf.instanceType : !has(oldSelf.instanceType)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".instanceType"
// +kubebuilder:validation:XValidation:rule="has(self.amiType) ? has(oldSelf.amiType) && self.amiType == oldSelf.amiType : !has(oldSelf.amiType)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".amiType"
// +kubebuilder:validation:XValidation:rule="has(self.capacityType) ? has(oldSelf.capacityType) && self.capacityType == oldSelf.capacityType : !has(oldSelf.capacityType)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".capacityType"
// +kubebuilder:validation:XValidation:rule="has(self.volSize) ? has(oldSelf.volSize) && self.volSize == oldSelf.volSize : !has(oldSelf.volSize)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".volSize"
// +kubebuilder:validation:XValidation:rule="has(self.subnets) ? has(oldSelf.subnets) && self.subnets == oldSelf.subnets : !has(oldSelf.subnets)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".subnets"
// +kubebuilder:validation:XValidation:rule="has(self.securityGroups) ? has(oldSelf.securityGroups) && self.securityGroups == oldSelf.securityGroups : !has(oldSelf.securityGroups)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".securityGroups"
// +kubebuilder:validation:XValidation:rule="has(self.keyPairName) ? has(oldSelf.keyPairName) && self.keyPairName == oldSelf.keyPairName : !has(oldSelf.keyPairName)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".keyPairName"
// +kubebuilder:validation:XValidation:rule="has(self.nodeRole) ? has(oldSelf.nodeRole) && self.nodeRole == oldSelf.nodeRole : !has(oldSelf.nodeRole)",message="EKS cannot change it; create another InstanceGroup",fieldPath=".nodeRole"
// +kubebuilder:validation:XValidation:rule="!has(self.version) || !has(self.releaseVersion) || !self.?amiType.orValue('AL').startsWith('AL') || self.releaseVersion.startsWith(self.version + '.')",message="is a release of another Kubernetes version than version",fieldPath=".releaseVersion"
type ManagedConfiguration struct {
	// ClusterName is the EKS name of this cluster.
	ClusterName ClusterName `json:"clusterName"`
	// InstanceType is an EC2 instance type. EKS's default is t3.medium.
	// +optional
	InstanceType InstanceType `json:"instanceType,omitempty"`
	// AMIType is one of EKS's, such as AL2023_x86_64_NVIDIA. The default is the AL2023 image for the instance type.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^\w+$`
	// +optional
	AMIType string `json:"amiType,omitempty"`
	// CapacityType is ON_DEMAND (the default) or SPOT.
	// +kubebuilder:validation:Enum=ON_DEMAND;SPOT
	// +optional
	CapacityType string `json:"capacityType,omitempty"`
	// VolSize is the root volume's size in GiB.
	// +kubebuilder:validation:Minimum=1
	// +optional
	VolSize *int32 `json:"volSize,omitempty"`
	// Subnets of the cluster's VPC, by ID or Name tag.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Subnets []AWSName `json:"subnets"`
	// KeyPairName is an EC2 key pair. With one, EKS opens port 22.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	KeyPairName string `json:"keyPairName,omitempty"`
	// SecurityGroups may reach port 22 if there is a key pair. With none, anyone may.
	// +kubebuilder:validation:MaxItems=16
	// +optional
	SecurityGroups []AWSName `json:"securityGroups,omitempty"`
	// NodeRole is the ARN or name of the nodes' IAM role. Unset, Nebula creates one.
	// +kubebuilder:validation:MaxLength=700
	// +kubebuilder:validation:Pattern=`^(arn:[-a-z]+:iam::\d{12}:role/(\S+/)?)?[-\w+=,.@]{1,64}$`
	// +optional
	NodeRole string `json:"nodeRole,omitempty"`
	// NodeLabels are the labels of each Node.
	// +optional
	NodeLabels NodeLabels `json:"nodeLabels,omitempty"`
	// Labels are added to nodeLabels.
	// +optional
	Labels NodeLabels `json:"labels,omitempty"`
	// Taints of each Node.
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Taints []NodeTaint `json:"taints,omitempty"`
	// Tags of the node group. EKS does not pass them to instances.
	// +optional
	Tags Tags `json:"tags,omitempty"`
	// Version is the nodes' Kubernetes version. Unset, a new group gets the cluster's and stays on it.
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:Pattern=`^1\.\d+$`
	// +optional
	Version string `json:"version,omitempty"`
	// ReleaseVersion is a release of the AMI, such as 1.34.1-20251108. Unset, it is the latest whenever version changes.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-\w.]+$`
	// +optional
	ReleaseVersion string `json:"releaseVersion,omitempty"`
}
