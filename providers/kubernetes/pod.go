package kubernetes

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

const (
	// gateKey is the one key of the gate Secret that is mounted. The other holds registry credentials.
	gateKey = "started"
	// gatePath is under /dev, a tmpfs, so that it leaves no trace in the container's root.
	gatePath = "/dev/.nebula"
)

var podSecurity = sync.OnceValues(func() (policy.Evaluator, error) { return policy.NewEvaluator(policy.DefaultChecks(), nil) })

func podName(key providers.Key) string { return "nebula-" + key.Token() }

// remotePod translates a portable Pod. It copies only the fields that it names, so a field that
// Kubernetes adds later grants nothing in the member until someone decides that it should.
func remotePod(req providers.LaunchRequest, namespace string) (*corev1.Pod, error) {
	if err := checkUnprivileged(req.Pod); err != nil {
		return nil, err
	}
	// The suffix keeps the Secrets of a deleted Pod of the same name from opening this one's gate.
	gate := podName(req.Key) + "-" + rand.String(6)
	spec := req.Pod.Spec.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace,
			Name:      podName(req.Key),
			Labels:    req.Key.Tags(),
			Annotations: map[string]string{
				annotationHomePod: req.Pod.Namespace + "/" + req.Pod.Name,
				annotationGate:    gate,
			},
		},
		Spec: corev1.PodSpec{
			InitContainers:                spec.InitContainers,
			Containers:                    spec.Containers,
			Resources:                     spec.Resources,
			RestartPolicy:                 spec.RestartPolicy,
			TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds,
			SecurityContext:               spec.SecurityContext,
			ShareProcessNamespace:         spec.ShareProcessNamespace,
			HostUsers:                     spec.HostUsers,
			HostAliases:                   spec.HostAliases,
			DNSPolicy:                     spec.DNSPolicy,
			DNSConfig:                     spec.DNSConfig,
			OS:                            spec.OS,

			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			// Naming one also stops the member from adding those of its default service account.
			ImagePullSecrets: []corev1.LocalObjectReference{{Name: gate}},
		},
	}
	for _, volume := range spec.Volumes {
		if disk, ok := req.DiskFor(&volume); ok {
			volume.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pvcName(disk.Key)}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
			shareDisks(pod)
			continue
		}
		remote, err := remoteVolume(volume, gate)
		if err != nil {
			return nil, err
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, remote)
	}
	for _, c := range podspec.Containers(pod) {
		c.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: envSecret(gate, c.Name)},
		}}}
	}
	keepHostname(pod, req.Pod)
	addGate(pod, gate)
	addGPUs(pod, req.Needs)
	hideOtherGPUs(pod)
	return pod, nil
}

// envVisibleGPUs tells NVIDIA's runtime which of the node's GPUs a container gets. CUDA images set it to "all".
const envVisibleGPUs = "NVIDIA_VISIBLE_DEVICES"

// hideOtherGPUs leaves that choice to the member's device plugin, which sets the variable for the containers that have a GPU limit.
func hideOtherGPUs(pod *corev1.Pod) {
	for _, c := range podspec.Containers(pod) {
		c.Env = slices.DeleteFunc(c.Env, func(env corev1.EnvVar) bool { return env.Name == envVisibleGPUs })
		if limit := c.Resources.Limits[v1alpha1.ResourceGPU]; limit.IsZero() {
			c.Env = append(c.Env, corev1.EnvVar{Name: envVisibleGPUs, Value: "void"})
		}
	}
}

// checkUnprivileged holds even where the member has Pod Security admission off, or exempts us from it.
func checkUnprivileged(pod *corev1.Pod) error {
	if len(pod.Spec.Containers) == 0 {
		return invalid("the Pod has no containers")
	}
	evaluator, err := podSecurity()
	if err != nil {
		return err
	}
	baseline := podsecurity.LevelVersion{Level: podsecurity.LevelBaseline, Version: podsecurity.LatestVersion()}
	if result := policy.AggregateCheckResults(evaluator.EvaluatePod(baseline, &metav1.ObjectMeta{}, &pod.Spec)); !result.Allowed {
		return invalid("member clusters allow only the baseline Pod Security Standard; remove %s", result.ForbiddenDetail())
	}
	for _, c := range podspec.Containers(pod) {
		for _, env := range c.Env {
			if from := env.ValueFrom; from != nil && (from.SecretKeyRef != nil || from.ConfigMapKeyRef != nil) {
				return invalid("container %s: variable %s would be read from the member cluster", c.Name, env.Name)
			}
		}
		for _, resources := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
			for name := range resources {
				if strings.Contains(string(name), "/") && name != v1alpha1.ResourceGPU {
					return invalid("container %s: member clusters lend no device but %s; remove %s", c.Name, v1alpha1.ResourceGPU, name)
				}
			}
		}
	}
	return nil
}

func keepHostname(remote, home *corev1.Pod) {
	hostname := truncate(cmp.Or(home.Spec.Hostname, home.Name), validation.DNS1123LabelMaxLength)
	remote.Spec.Hostname, remote.Spec.HostnameOverride = strings.ReplaceAll(hostname, ".", "-"), home.Spec.HostnameOverride
	// Only the override takes dots. A member that is too old for it falls back on the dashes.
	if remote.Spec.HostnameOverride == nil && remote.Spec.Hostname != hostname {
		remote.Spec.HostnameOverride = &hostname
	}
}

// addGate mounts a Secret that does not exist yet. A kubelet pulls and runs nothing until every
// mounted volume is ready. The gate is also the pull secret, so the kubelet cannot see one without the other.
func addGate(pod *corev1.Pod, gate string) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: gate, VolumeSource: corev1.VolumeSource{
		Secret: &corev1.SecretVolumeSource{SecretName: gate, Items: []corev1.KeyToPath{{Key: gateKey, Path: gateKey}}},
	}})
	first := &pod.Spec.Containers[0]
	first.VolumeMounts = append(first.VolumeMounts, corev1.VolumeMount{Name: gate, MountPath: gatePath, ReadOnly: true})
}

func addGPUs(pod *corev1.Pod, needs providers.Needs) {
	if needs.Accelerator == "" {
		return
	}
	pod.Spec.Tolerations = []corev1.Toleration{room.GPUToleration}
	for _, c := range podspec.Containers(pod) {
		if count := c.Resources.Limits[v1alpha1.ResourceGPU]; !count.IsZero() {
			return
		}
	}
	// The Pod gave a type and left the count to the default.
	first := &pod.Spec.Containers[0].Resources
	if first.Limits == nil {
		first.Limits = corev1.ResourceList{}
	}
	first.Limits[v1alpha1.ResourceGPU] = *resource.NewQuantity(needs.GPUs, resource.DecimalSI)
	delete(first.Requests, v1alpha1.ResourceGPU)
}

// versionedFields names the fields in use that only recent versions of Kubernetes know.
func versionedFields(pod *corev1.Pod) sets.Set[string] {
	fields := sets.New[string]()
	if !ptr.Deref(pod.Spec.HostUsers, true) {
		fields.Insert("hostUsers")
	}
	if pod.Spec.Resources != nil {
		fields.Insert("Pod-level resources")
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Image != nil {
			fields.Insert("image volumes")
		}
	}
	for _, c := range podspec.Containers(pod) {
		if len(c.RestartPolicyRules) > 0 {
			fields.Insert("restartPolicyRules")
		}
	}
	for _, c := range pod.Spec.Containers {
		if c.RestartPolicy != nil {
			fields.Insert("a container's own restartPolicy")
		}
	}
	return fields
}
