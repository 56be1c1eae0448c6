//go:build e2e

package e2e

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

const (
	// idle runs until it is stopped, and then exits 0.
	idle = `trap 'exit 0' TERM; touch /tmp/up; while :; do sleep 3600 & wait $!; done`
	// prelude defines `await NAME`, which returns once the test has called signal with that name.
	prelude = `await() { until [ -e /tmp/$1 ]; do sleep 0.3; done; }; `
)

func newPod(namespace, name, pool, script string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: cluster.OptIn(pool)},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(5)),
			Containers:                    []corev1.Container{container("main", script)},
		},
	}
}

func container(name, script string) corev1.Container {
	return corev1.Container{Name: name, Image: home.WorkloadImage, Command: []string{"sh", "-c", prelude + script}}
}

// pod returns an opted-in Pod that runs a shell script once.
func (u *tenant) pod(name, script string) *corev1.Pod {
	return newPod(u.namespace, name, u.provider.name, script)
}

func template(pod *corev1.Pod) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec}
}

func onRealNode(pod *corev1.Pod) *corev1.Pod {
	delete(pod.Labels, v1alpha1.LabelEnabled)
	return pod
}

func withGPUs(pod *corev1.Pod, gpu, count string) *corev1.Pod {
	pod.Labels[v1alpha1.LabelAcceleratorType] = gpu
	askForGPUs(pod, count)
	return pod
}

func askForGPUs(pod *corev1.Pod, count string) {
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse(count)}
}

// mount puts a volume at /name in a Pod's first container.
func mount(pod *corev1.Pod, name string, source corev1.VolumeSource) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
}

func fromSecret(name, secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key,
	}}}
}
