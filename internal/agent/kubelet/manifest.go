package kubelet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/internal/agent/podnet"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/expansion"
)

const (
	// A kubelet appends its node's name to a static Pod's, for which the Pod's own may leave no room.
	staticName = "workload"
	nodeName   = "nebula"
	listedName = staticName + "-" + nodeName

	netRaw corev1.Capability = "NET_RAW"
)

// place is where a Pod has landed.
type place struct {
	address string
	// volumes has a directory for each volume whose files come from home.
	volumes string
}

// staticPod translates a portable Pod for a kubelet that has no API server, no Pod network and no device plugin.
func staticPod(w wire.Workload, at place) (*corev1.Pod, error) {
	switch {
	case w.Pod == nil || len(w.Pod.Spec.Containers) == 0:
		return nil, errors.New("the Pod has no containers")
	case w.Pod.UID == "":
		return nil, errors.New("the Pod has no UID")
	case !ptr.Deref(w.Pod.Spec.HostUsers, true):
		return nil, errors.New("the Pod uses its instance's network, which rules out a user namespace; remove hostUsers")
	}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		// With a UID of its own, it stays the same Pod when its manifest changes.
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Pod.Namespace, Name: staticName, UID: w.Pod.UID},
		Spec:       *w.Pod.Spec.DeepCopy(),
	}
	spec := &pod.Spec
	spec.HostNetwork, spec.Hostname, spec.HostnameOverride = true, "", nil
	spec.HostAliases = append(spec.HostAliases, corev1.HostAlias{IP: at.address, Hostnames: []string{podnet.Hostname(w.Pod)}})
	if spec.SecurityContext != nil {
		spec.SecurityContext.Sysctls = slices.DeleteFunc(spec.SecurityContext.Sysctls, isNetworkSysctl)
	}
	if spec.Resources != nil {
		requestNothing(spec.Resources)
	}
	if err := mountFiles(pod, at.volumes); err != nil {
		return nil, err
	}
	for c := range containers(pod) {
		if err := setEnv(c, w.Env[c.Name], at.address); err != nil {
			return nil, fmt.Errorf("container %s: %w", c.Name, err)
		}
		aimHandlers(c, at.address)
		dropNetRaw(c)
		requestNothing(&c.Resources)
	}
	assignGPUs(pod, w.GPUs)
	return pod, nil
}

func containers(pod *corev1.Pod) iter.Seq[*corev1.Container] {
	return each(pod.Spec.InitContainers, pod.Spec.Containers)
}

// mountFiles turns the volumes that name objects at home into read-only directories of the machine.
func mountFiles(pod *corev1.Pod, dir string) error {
	for v := range each(pod.Spec.Volumes) {
		if v.EmptyDir != nil || v.HostPath != nil || v.Image != nil {
			continue
		}
		if v.Secret == nil && v.ConfigMap == nil && v.DownwardAPI == nil && v.Projected == nil {
			return fmt.Errorf("volume %q must be a Secret, a ConfigMap, the downward API, projected, an emptyDir, an image or a hostPath", v.Name)
		}
		if len(validation.IsDNS1123Label(v.Name)) > 0 {
			return fmt.Errorf("the name of volume %q must be a DNS label", v.Name)
		}
		v.VolumeSource = corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: filepath.Join(dir, v.Name)}}
		for c := range containers(pod) {
			for mount := range each(c.VolumeMounts) {
				mount.ReadOnly = mount.ReadOnly || mount.Name == v.Name
			}
		}
	}
	return nil
}

// setEnv puts the final variables ahead of those that depend on the instance, which the kubelet evaluates.
func setEnv(c *corev1.Container, final []wire.EnvVar, address string) error {
	var env []corev1.EnvVar
	for _, v := range final {
		if !utf8.Valid(v.Value) || bytes.IndexByte(v.Value, 0) >= 0 {
			return fmt.Errorf("variable %s is not text; mount binary data as a file", v.Name)
		}
		env = append(env, corev1.EnvVar{Name: v.Name, Value: expansion.Escape(string(v.Value))})
	}
	for _, v := range c.Env {
		switch from := v.ValueFrom; {
		case from == nil, from.ResourceFieldRef != nil, from.FileKeyRef != nil:
		case from.FieldRef != nil && strings.HasPrefix(from.FieldRef.FieldPath, "status."):
			// These are all addresses, and a kubelet with no API server gives a Pod none.
			v.Value, v.ValueFrom = address, nil
		default:
			return fmt.Errorf("variable %s has a source that the instance cannot read", v.Name)
		}
		env = append(env, v)
	}
	c.Env = env
	return nil
}

// aimHandlers gives probes and hooks the Pod's address and numbered ports. The list of
// ports can then go, which on the host's network would be claims that can conflict.
func aimHandlers(c *corev1.Container, address string) {
	aim := func(host *string, port *intstr.IntOrString) {
		*host = cmp.Or(*host, address)
		for _, named := range c.Ports {
			if port.Type == intstr.String && port.StrVal == named.Name {
				*port = intstr.FromInt32(named.ContainerPort)
			}
		}
	}
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		if probe != nil && probe.HTTPGet != nil {
			aim(&probe.HTTPGet.Host, &probe.HTTPGet.Port)
		} else if probe != nil && probe.TCPSocket != nil {
			aim(&probe.TCPSocket.Host, &probe.TCPSocket.Port)
		}
	}
	hooks := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	for _, hook := range []*corev1.LifecycleHandler{hooks.PostStart, hooks.PreStop} {
		if hook != nil && hook.HTTPGet != nil {
			aim(&hook.HTTPGet.Host, &hook.HTTPGet.Port)
		}
	}
	c.Ports = nil
}

// dropNetRaw takes away raw sockets, which on the host's network get past its firewall.
func dropNetRaw(c *corev1.Container) {
	c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	if ptr.Deref(c.SecurityContext.Privileged, false) {
		return
	}
	capabilities := cmp.Or(c.SecurityContext.Capabilities, &corev1.Capabilities{})
	if !slices.ContainsFunc(capabilities.Add, func(added corev1.Capability) bool {
		return strings.EqualFold(string(added), string(netRaw)) || strings.EqualFold(string(added), "ALL")
	}) {
		capabilities.Drop = append(capabilities.Drop, netRaw)
	}
	c.SecurityContext.Capabilities = capabilities
}

// requestNothing keeps the kubelet from refusing the Pod, since a machine has a little less than it
// is sold with. The zeros are spelled out because a missing request defaults to the limit.
func requestNothing(resources *corev1.ResourceRequirements) {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		delete(resources.Requests, name)
		if _, limited := resources.Limits[name]; limited {
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			resources.Requests[name] = resource.Quantity{}
		}
	}
}
