package v1alpha1

// NodeVolume is an EBS volume of each instance.
// +kubebuilder:validation:XValidation:rule="has(self.size) || has(self.snapshotId)",message="is required without a snapshotId",fieldPath=".size"
// +kubebuilder:validation:XValidation:rule="has(self.iops) ? self.type in ['gp3', 'io1', 'io2'] : !(self.type in ['io1', 'io2'])",message="is required by types io1 and io2, optional for gp3, and goes with no other",fieldPath=".iops"
// +kubebuilder:validation:XValidation:rule="!has(self.throughput) || self.type == 'gp3'",message="goes only with type gp3",fieldPath=".throughput"
type NodeVolume struct {
	// Name is the device, such as /dev/xvda.
	// +kubebuilder:validation:Pattern=`^(/dev/)?[a-z0-9]{1,16}$`
	Name string `json:"name"`
	// Type of the volume.
	// +kubebuilder:default=gp3
	// +kubebuilder:validation:Enum=gp2;gp3;io1;io2;sc1;st1;standard
	// +optional
	Type string `json:"type,omitempty"`
	// Size in GiB.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65536
	// +optional
	Size *int32 `json:"size,omitempty"`
	// SnapshotID is a snapshot to start from.
	// +kubebuilder:validation:Pattern=`^snap-[0-9a-z]{1,32}$`
	// +optional
	SnapshotID *string `json:"snapshotId,omitempty"`
	// IOPS to provision.
	// +kubebuilder:validation:Minimum=100
	// +optional
	IOPS *int32 `json:"iops,omitempty"`
	// Throughput to provision, in MiB/s.
	// +kubebuilder:validation:Minimum=125
	// +optional
	Throughput *int32 `json:"throughput,omitempty"`
	// Encrypted is true by default.
	// +optional
	Encrypted *bool `json:"encrypted,omitempty"`
	// DeleteOnTermination is true by default. With false, each instance leaves a volume that is yours to delete.
	// +optional
	DeleteOnTermination *bool `json:"deleteOnTermination,omitempty"`
	// MountOptions mount a volume other than the root at boot, after the PreBootstrap scripts.
	// +optional
	MountOptions *MountOptions `json:"mountOptions,omitempty"`
}

// MountOptions mount a volume.
type MountOptions struct {
	// FileSystem is made on a volume that has none: xfs or ext4.
	// +kubebuilder:validation:Enum=xfs;ext4
	FileSystem string `json:"fileSystem"`
	// Mount is the directory, such as /data.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^(/\.?[-\w][-\w.]*)+/?$`
	Mount string `json:"mount"`
	// Persistent adds the mount to /etc/fstab, and is true by default. The key is spelled as in instance-manager.
	// +optional
	Persistent *bool `json:"persistance,omitempty"` //nolint:misspell // instance-manager's key
}

// InstancePlacement says where instances run.
// +kubebuilder:validation:XValidation:rule="!has(self.hostResourceGroupArn) || self.?tenancy.orValue('host') == 'host'",message="goes only with tenancy host",fieldPath=".hostResourceGroupArn"
type InstancePlacement struct {
	// AvailabilityZone leaves out the subnets of other zones.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	AvailabilityZone string `json:"availabilityZone,omitempty"`
	// HostResourceGroupARN is the group of Dedicated Hosts to launch on.
	// +kubebuilder:validation:MaxLength=1600
	// +kubebuilder:validation:Pattern=`^arn:[-a-z]+:resource-groups:\S+$`
	// +optional
	HostResourceGroupARN string `json:"hostResourceGroupArn,omitempty"`
	// Tenancy is default, dedicated or host.
	// +kubebuilder:validation:Enum=default;dedicated;host
	// +optional
	Tenancy string `json:"tenancy,omitempty"`
}

// LifecycleHook holds an instance that is launching or terminating until something else lets it go on.
// +kubebuilder:validation:XValidation:rule="has(self.notificationArn) == has(self.roleArn)",message="give both notificationArn and roleArn, or neither"
type LifecycleHook struct {
	// Name of the hook.
	// +kubebuilder:validation:Pattern=`^[-\w/]{1,255}$`
	Name string `json:"name"`
	// Lifecycle is launch or terminate.
	// +kubebuilder:validation:Pattern=`^(?i:launch|terminate)$`
	Lifecycle string `json:"lifecycle"`
	// DefaultResult is what a timeout means: abandon (the default) or continue.
	// +kubebuilder:validation:Pattern=`^(?i:abandon|continue)$`
	// +optional
	DefaultResult string `json:"defaultResult,omitempty"`
	// HeartbeatTimeout in seconds. The default is 300.
	// +kubebuilder:validation:Minimum=30
	// +kubebuilder:validation:Maximum=7200
	// +optional
	HeartbeatTimeout int32 `json:"heartbeatTimeout,omitempty"`
	// NotificationARN is an SNS topic or SQS queue to tell.
	// +kubebuilder:validation:Pattern=`^arn:\S{1,251}$`
	// +optional
	NotificationARN string `json:"notificationArn,omitempty"`
	// RoleARN is the role with which Auto Scaling tells it.
	// +kubebuilder:validation:Pattern=`^arn:\S{1,251}$`
	// +optional
	RoleARN string `json:"roleArn,omitempty"`
	// Metadata is added to each notification.
	// +kubebuilder:validation:MaxLength=1023
	// +optional
	Metadata string `json:"metadata,omitempty"`
}

// BootstrapOptions tune the kubelet.
type BootstrapOptions struct {
	// MaxPods replaces the limit that the image works out from the instance's network interfaces.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxPods int32 `json:"maxPods,omitempty"`
	// ContainerRuntime can only be containerd.
	// +kubebuilder:validation:Enum=containerd
	// +optional
	ContainerRuntime string `json:"containerRuntime,omitempty"`
}

// UserDataScript is a script that root runs at boot. Anyone who can describe the instance can read it.
type UserDataScript struct {
	// Name is for the reader.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Name string `json:"name,omitempty"`
	// Stage is PreBootstrap or PostBootstrap. On AL2023 both run before the kubelet starts.
	// +kubebuilder:validation:Enum=PreBootstrap;PostBootstrap
	Stage string `json:"stage"`
	// Data is the script, plain or in base64. Without a #! line, bash runs it.
	// +kubebuilder:validation:MaxLength=16384
	Data string `json:"data"`
}

// MetadataOptions restrict instance metadata.
type MetadataOptions struct {
	// HTTPEndpoint can only be enabled, since a node needs it to join.
	// +kubebuilder:validation:Enum=enabled
	// +optional
	HTTPEndpoint string `json:"httpEndpoint,omitempty"`
	// HTTPTokens is required or optional.
	// +kubebuilder:validation:Enum=required;optional
	// +optional
	HTTPTokens string `json:"httpTokens,omitempty"`
	// HTTPPutHopLimit of 1 keeps the node's role from Pods that are not on the host's network.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	// +optional
	HTTPPutHopLimit int32 `json:"httpPutHopLimit,omitempty"`
}
