package podspec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/providers"
)

func (c *checker) containers(spec *corev1.PodSpec) {
	for i := range spec.InitContainers {
		path, container := specPath.Child("initContainers").Index(i), &spec.InitContainers[i]
		sidecar := ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		c.useIf(!sidecar, path, providers.FeatureInitContainers)
		c.useIf(sidecar, path.Child("restartPolicy"), providers.FeatureSidecars)
		c.useIf(!sidecar && container.RestartPolicy != nil, path.Child("restartPolicy"), providers.FeatureContainerRestartRules)
		c.container(path, container)
	}
	for i := range spec.Containers {
		path, container := specPath.Child("containers").Index(i), &spec.Containers[i]
		c.useIf(i == 1, path, providers.FeatureMultipleContainers)
		c.useIf(container.RestartPolicy != nil, path.Child("restartPolicy"), providers.FeatureContainerRestartRules)
		c.container(path, container)
	}
}

func (c *checker) container(path *field.Path, container *corev1.Container) {
	c.resources(path.Child("resources"), &container.Resources)
	c.env(path.Child("env"), container)
	for i, from := range container.EnvFrom {
		c.useIf(relaxed(from.Prefix), path.Child("envFrom").Index(i).Child("prefix"), providers.FeatureRelaxedEnvNames)
	}
	c.mounts(path, container)
	c.containerSecurity(path.Child("securityContext"), container.SecurityContext)
	c.probe(path.Child("startupProbe"), container.StartupProbe)
	c.probe(path.Child("livenessProbe"), container.LivenessProbe)
	c.probe(path.Child("readinessProbe"), container.ReadinessProbe)
	if lifecycle := container.Lifecycle; lifecycle != nil {
		c.hook(path.Child("lifecycle", "postStart"), lifecycle.PostStart)
		c.hook(path.Child("lifecycle", "preStop"), lifecycle.PreStop)
		c.warnIf(lifecycle.StopSignal != nil, path.Child("lifecycle", "stopSignal"), behindFeature)
	}

	c.useIf(len(container.RestartPolicyRules) > 0, path.Child("restartPolicyRules"), providers.FeatureContainerRestartRules)
	c.useIf(container.Stdin, path.Child("stdin"), providers.FeatureStdin)
	c.useIf(container.StdinOnce, path.Child("stdinOnce"), providers.FeatureStdin)
	c.useIf(container.TTY, path.Child("tty"), providers.FeatureStdin)
	for i, port := range container.Ports {
		hostPort := path.Child("ports").Index(i).Child("hostPort")
		c.useIf(port.HostPort != 0, hostPort, providers.FeatureHostAccess)
		c.warnIf(port.HostPort != 0, hostPort, oneNode+", so only one at a time can have this port")
	}
	for i, resize := range container.ResizePolicy {
		// Some API servers fill in NotRequired.
		c.warnIf(resize.RestartPolicy != corev1.NotRequired, path.Child("resizePolicy").Index(i), "a running Pod is not resized")
	}
}

func (c *checker) env(path *field.Path, container *corev1.Container) {
	plan := PlanEnv(c.pod, container)
	for i, v := range container.Env {
		c.useIf(relaxed(v.Name), path.Index(i).Child("name"), providers.FeatureRelaxedEnvNames)
		from := v.ValueFrom
		if from == nil {
			continue
		}
		path := path.Index(i).Child("valueFrom")
		if from.FieldRef == nil && from.ResourceFieldRef == nil && from.ConfigMapKeyRef == nil && from.SecretKeyRef == nil {
			c.refuseIf(true, sourcePath(path, from), "a variable can come only from a Secret, a ConfigMap or the downward API")
		}
		// Whether the earlier value survives would depend on a Secret, which the portable Pod must not.
		optional := from.SecretKeyRef != nil && ptr.Deref(from.SecretKeyRef.Optional, false) ||
			from.ConfigMapKeyRef != nil && ptr.Deref(from.ConfigMapKeyRef.Optional, false)
		earlier := plan.Steps[i].replaces
		c.refuseIf(optional && earlier >= 0 && plan.Steps[earlier].Deferred, path,
			"an optional reference cannot replace a variable that depends on the instance; give one of them another name")
	}
}

func relaxed(name string) bool { return name != "" && len(validation.IsConfigMapKey(name)) > 0 }

func (c *checker) mounts(path *field.Path, container *corev1.Container) {
	c.refuseIf(len(container.VolumeDevices) > 0, path.Child("volumeDevices"), noStorage)
	for i, mount := range container.VolumeMounts {
		path := path.Child("volumeMounts").Index(i)
		c.useIf(ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone) != corev1.MountPropagationNone,
			path.Child("mountPropagation"), providers.FeatureHostAccess)
		c.useIf(ptr.Deref(mount.RecursiveReadOnly, "") == corev1.RecursiveReadOnlyEnabled,
			path.Child("recursiveReadOnly"), providers.FeatureSecurityContext)
		c.warnIf(len(mount.BindMountOptions) > 0, path.Child("bindMountOptions"), behindFeature)
		outer := c.modalVolumeAround(container, mount)
		c.refuseIf(outer != "", path.Child("mountPath"), "it is inside the Modal Volume or Disk at "+outer+", whose files it would replace; choose a path outside it")
	}
}

func (c *checker) probe(path *field.Path, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	c.connection(path, probe.HTTPGet, probe.TCPSocket)
	c.useIf(probe.GRPC != nil, path.Child("grpc"), providers.FeatureGRPCProbes)
	c.warnIf(probe.GRPC != nil && probe.GRPC.Mode != nil, path.Child("grpc", "mode"), behindFeature)
}

func (c *checker) hook(path *field.Path, hook *corev1.LifecycleHandler) {
	if hook == nil {
		return
	}
	c.useIf(true, path, providers.FeatureLifecycleHooks)
	c.connection(path, hook.HTTPGet, hook.TCPSocket)
}

// connection checks a call that the kubelet makes from the host's network, where it could reach more than the Pod.
func (c *checker) connection(path *field.Path, http *corev1.HTTPGetAction, tcp *corev1.TCPSocketAction) {
	c.useIf(http != nil && http.Host != "", path.Child("httpGet", "host"), providers.FeatureHostAccess)
	c.useIf(tcp != nil && tcp.Host != "", path.Child("tcpSocket", "host"), providers.FeatureHostAccess)
	c.warnIf(http != nil && http.Protocol != nil, path.Child("httpGet", "protocol"), behindFeature)
}
