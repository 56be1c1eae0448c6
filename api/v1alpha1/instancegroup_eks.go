package v1alpha1

import corev1 "k8s.io/api/core/v1"

// AMIFamily is the operating system of an EKS-optimized AMI.
// +kubebuilder:validation:Enum=AL2023;AL2
type AMIFamily string

// The families. EKS publishes no AL2 image for Kubernetes 1.33 or later.
const (
	AL2023 AMIFamily = "AL2023"
	AL2    AMIFamily = "AL2"
)

// EKSGroup is a launch template and an Auto Scaling group.
// +kubebuilder:validation:XValidation:rule="self.minSize <= self.maxSize",message="must not be above maxSize",fieldPath=".minSize"
type EKSGroup struct {
	GroupSize `json:",inline"`
	// Type is accepted for instance-manager's manifests. Either value makes a launch template.
	// +kubebuilder:validation:Enum=LaunchTemplate;LaunchConfiguration
	// +optional
	Type string `json:"type,omitempty"`
	// Configuration describes the instances.
	Configuration EKSConfiguration `json:"configuration"`
}

// GroupSize bounds a group. Between the bounds its size is an autoscaler's to choose.
type GroupSize struct {
	// MinSize is the least number of nodes, and the number that a new group starts with.
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +optional
	MinSize int32 `json:"minSize"`
	// MaxSize is the greatest number of nodes.
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	// +optional
	MaxSize int32 `json:"maxSize"`
}

// EKSConfiguration describes the instances of provisioner eks.
// +kubebuilder:validation:XValidation:rule="has(self.roleName) == has(self.instanceProfileName)",message="give both roleName and instanceProfileName, or neither to have a role created"
// +kubebuilder:validation:XValidation:rule="!has(self.roleName) || size(self.?managedPolicies.orValue([])) == 0",message="are only added to a role that Nebula creates; attach them to roleName yourself",fieldPath=".managedPolicies"
type EKSConfiguration struct {
	// ClusterName is the EKS name of this cluster. It cannot be changed.
	ClusterName ClusterName `json:"clusterName"`
	// Image is an AMI ID, latest, ssm://RELEASE for a release of the EKS-optimized AMI, or ssm:///PATH for any parameter.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^(ami-[0-9a-zA-Z]+|(?i:latest)|ssm://[-\\\\w./:]+)$')",message="must be an AMI ID, latest, or ssm:// and a release or parameter"
	Image string `json:"image"`
	// AMIFamily chooses the AMI of image latest: AL2023 (the default) or AL2. An image of either joins whatever this says.
	// +optional
	AMIFamily AMIFamily `json:"amiFamily,omitempty"`
	// InstanceType is an EC2 instance type.
	InstanceType InstanceType `json:"instanceType"`
	// Subnets of the cluster's VPC, by ID or Name tag.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Subnets []AWSName `json:"subnets"`
	// SecurityGroups by ID, Name tag or group name. The default is the cluster's own.
	// +kubebuilder:validation:MaxItems=16
	// +optional
	SecurityGroups []AWSName `json:"securityGroups,omitempty"`
	// KeyPairName is an EC2 key pair, for SSH.
	// +kubebuilder:validation:MaxLength=255
	// +optional
	KeyPairName string `json:"keyPairName,omitempty"`
	// Volumes are the EBS volumes. Unless one is the image's root device, that is an encrypted gp3 of at least 32 GiB.
	// +kubebuilder:validation:MaxItems=26
	// +listType=map
	// +listMapKey=name
	// +optional
	Volumes []NodeVolume `json:"volumes,omitempty"`
	// Labels of each Node.
	// +optional
	Labels NodeLabels `json:"labels,omitempty"`
	// Taints of each Node.
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Taints []NodeTaint `json:"taints,omitempty"`
	// Tags of the Auto Scaling group and of new instances.
	// +optional
	Tags Tags `json:"tags,omitempty"`
	// BootstrapArguments are more flags for the kubelet, separated by white space.
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="self.matches('^\\\\s*(-[\\\\s!#%&(-\\\\[\\\\]-_a-~]*)?$')",message="must be kubelet flags such as --v=2, in ASCII, with no quote, backslash or $"
	// +optional
	BootstrapArguments string `json:"bootstrapArguments,omitempty"`
	// BootstrapOptions tune the kubelet.
	// +optional
	BootstrapOptions BootstrapOptions `json:"bootstrapOptions,omitzero"`
	// UserData are scripts to run at boot. With Nebula's own they must fit EC2's 16 KiB.
	// +kubebuilder:validation:MaxItems=16
	// +optional
	UserData []UserDataScript `json:"userData,omitempty"`
	// MetadataOptions restrict instance metadata. By default it needs a token, and is two hops away.
	// +optional
	MetadataOptions MetadataOptions `json:"metadataOptions,omitzero"`
	// Placement keeps instances to a zone, or to hardware of their own.
	// +optional
	Placement InstancePlacement `json:"placement,omitzero"`
	// LicenseSpecifications are the ARNs of License Manager's configurations that the instances count against.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=255
	// +kubebuilder:validation:items:Pattern=`^arn:[-a-z]+:license-manager:\S+$`
	// +optional
	LicenseSpecifications []string `json:"licenseSpecifications,omitempty"`
	// LifecycleHooks are the Auto Scaling group's. Any other is removed.
	// +kubebuilder:validation:MaxItems=50
	// +listType=map
	// +listMapKey=name
	// +optional
	LifecycleHooks []LifecycleHook `json:"lifecycleHooks,omitempty"`
	// SpotPrice buys Spot instances, for at most this many US dollars an hour. Under a mixedInstancesPolicy it only caps their price.
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="size(self) == 0 || self.matches('^[0-9]*[.]?[0-9]+$') && double(self) > 0.001",message="must be US dollars an hour, above 0.001, such as \"0.67\""
	// +optional
	SpotPrice string `json:"spotPrice,omitempty"`
	// MixedInstancesPolicy spreads the group over instance types, and over On-Demand and Spot.
	// +optional
	MixedInstancesPolicy *MixedInstancesPolicy `json:"mixedInstancesPolicy,omitempty"`
	// SuspendProcesses are the Auto Scaling processes to keep suspended, or all. While Launch is, no node is upgraded.
	// +kubebuilder:validation:MaxItems=10
	// +kubebuilder:validation:items:Enum=all;All;Launch;Terminate;AddToLoadBalancer;AlarmNotification;AZRebalance;HealthCheck;InstanceRefresh;ReplaceUnhealthy;ScheduledActions
	// +optional
	SuspendProcesses []string `json:"suspendProcesses,omitempty"`
	// MetricsCollection are the Auto Scaling metrics to send to CloudWatch, such as GroupInServiceInstances, or all.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Pattern=`^([Aa]ll|(Group|WarmPool)[A-Za-z]{1,48})$`
	// +optional
	MetricsCollection []string `json:"metricsCollection,omitempty"`
	// RoleName is an IAM role of your own for the nodes. Unset, Nebula creates one.
	// +kubebuilder:validation:Pattern=`^[-\w+=,.@]{1,64}$`
	// +optional
	RoleName string `json:"roleName,omitempty"`
	// InstanceProfileName is the instance profile that holds roleName.
	// +kubebuilder:validation:Pattern=`^[-\w+=,.@]{1,128}$`
	// +optional
	InstanceProfileName string `json:"instanceProfileName,omitempty"`
	// ManagedPolicies are added to the role that Nebula creates: ARNs, or the names of AWS's own.
	// +kubebuilder:validation:MaxItems=17
	// +kubebuilder:validation:items:MaxLength=700
	// +kubebuilder:validation:items:Pattern=`^(arn:[-a-z]+:iam::(aws|\d{12}):policy/)?[-\w+=,.@/]+$`
	// +optional
	ManagedPolicies []string `json:"managedPolicies,omitempty"`
}

// ClusterName names an EKS cluster.
// +kubebuilder:validation:MaxLength=100
// +kubebuilder:validation:Pattern=`^[0-9A-Za-z][-\w]*$`
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed; create another InstanceGroup"
type ClusterName string

// InstanceType is an EC2 instance type, such as m7i.large.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^[-a-z0-9]+\.[-a-z0-9]+$`
type InstanceType string

// AWSName is the ID or the name of something in AWS.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=255
type AWSName string

// NodeLabels are labels that a kubelet may give its own Node.
// +kubebuilder:validation:MaxProperties=50
// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="each key must be a label's name, such as example.com/team"
// +kubebuilder:validation:XValidation:rule="self.all(k, !k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/') || k.matches('^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/'))",message="a kubelet cannot set labels under kubernetes.io or k8s.io, except under node.kubernetes.io; use another prefix"
// +kubebuilder:validation:XValidation:rule="!('nebula.inftyai.com/provider' in self) && !('nebula.inftyai.com/instance-group' in self)",message="nebula.inftyai.com/provider and nebula.inftyai.com/instance-group are Nebula's own; remove them"
type NodeLabels map[string]LabelValue

// LabelValue is the value of a label or a taint.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// NodeTaint is a taint that a Node joins with.
type NodeTaint struct {
	// Key of the taint.
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	Key string `json:"key"`
	// Value of the taint.
	// +optional
	Value LabelValue `json:"value,omitempty"`
	// Effect is NoSchedule, PreferNoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}

// Tags are AWS tags.
// +kubebuilder:validation:MaxItems=40
// +listType=map
// +listMapKey=key
type Tags []Tag

// Tag is an AWS tag.
type Tag struct {
	// Key of the tag.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="!self.matches('^(?i:aws:|nebula[.]inftyai[.]com/)')",message="is reserved; choose a key that starts with neither aws: nor nebula.inftyai.com/"
	Key string `json:"key"`
	// Value of the tag.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Value string `json:"value,omitempty"`
}
