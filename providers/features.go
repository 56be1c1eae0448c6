package providers

// Feature is an optional part of a Pod, or of a pool's policy. A provider that does not declare one
// is passed over for the Pods that use it. What no feature names, every provider must honour.
type Feature string

// The features.
const (
	FeatureMultipleContainers Feature = "MultipleContainers"
	FeatureInitContainers     Feature = "InitContainers"
	// FeatureSidecars is init containers with restartPolicy Always.
	FeatureSidecars Feature = "Sidecars"
	// FeatureContainerRestartRules is a container's own restartPolicy and restartPolicyRules.
	FeatureContainerRestartRules Feature = "ContainerRestartRules"
	FeatureLifecycleHooks        Feature = "LifecycleHooks"
	FeatureGRPCProbes            Feature = "GRPCProbes"
	// FeatureStdin is a container's stdin, stdinOnce and tty.
	FeatureStdin Feature = "Stdin"
	// FeatureSecurityContext is the settings that the baseline Pod Security Standard allows.
	FeatureSecurityContext Feature = "SecurityContext"
	// FeaturePrivileged is the security settings that the baseline Pod Security Standard forbids.
	FeaturePrivileged Feature = "Privileged"
	// FeatureHostAccess is host namespaces, ports and paths, and probes or hooks aimed at another host.
	FeatureHostAccess Feature = "HostAccess"
	// FeatureUserNamespaces is hostUsers: false.
	FeatureUserNamespaces         Feature = "UserNamespaces"
	FeatureSharedProcessNamespace Feature = "SharedProcessNamespace"
	// FeatureCustomDNS is hostAliases, dnsConfig and dnsPolicy None.
	FeatureCustomDNS Feature = "CustomDNS"
	// FeatureMemoryVolumes is emptyDir with medium Memory.
	FeatureMemoryVolumes Feature = "MemoryVolumes"
	// FeatureImageVolumes is volumes whose source is an OCI image.
	FeatureImageVolumes Feature = "ImageVolumes"
	// FeatureRelaxedEnvNames is variable names with other characters than letters, digits, '-', '_' and '.'.
	FeatureRelaxedEnvNames Feature = "RelaxedEnvNames"
	// FeatureModalVolumes is CSI volumes with the driver v1alpha1.ModalVolumeDriver.
	FeatureModalVolumes Feature = "ModalVolumes"
	// FeatureDisks is CSI volumes with the driver v1alpha1.DiskDriver. A provider that declares it is a DiskKeeper.
	FeatureDisks Feature = "Disks"
	// FeatureConnect is the annotation v1alpha1.AnnotationConnectPort.
	FeatureConnect Feature = "Connect"
	// FeatureGang is membership of a gang. A provider that declares it is an Addresser.
	FeatureGang Feature = "Gang"
	// FeatureEgress is a pool's egress policy other than Open.
	FeatureEgress Feature = "Egress"
	// FeatureClusterAccess is a pool's list of the cluster's Services that its Pods may call.
	FeatureClusterAccess Feature = "ClusterAccess"
)
