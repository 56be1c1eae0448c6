package pod

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/native"
	"github.com/nebula/nebula/internal/podspec"
)

// readyForLocalGang has each container of a gang's Pod take variables from a Secret that does not exist yet,
// if the Pod may run on a real node. Nothing can be added to its containers once it is created.
func (w *Webhook) readyForLocalGang(ctx context.Context, pod *corev1.Pod) {
	if podspec.GangName(pod) == "" || !w.mayRunLocally(ctx, pod) {
		return
	}
	name := cmp.Or(podspec.GangSecret(pod), podspec.NewGangSecretName())
	for _, c := range podspec.Containers(pod) {
		if !slices.ContainsFunc(c.EnvFrom, podspec.IsGangSecret) {
			c.EnvFrom = append(c.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}})
		}
	}
}

// mayRunLocally is true of a pool that cannot be read, since the reference does no harm elsewhere.
func (w *Webhook) mayRunLocally(ctx context.Context, pod *corev1.Pod) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	pool := &v1alpha1.NodePool{}
	return w.Live.Get(ctx, client.ObjectKey{Name: pod.Labels[v1alpha1.LabelNodePool]}, pool) != nil || native.In(pool)
}
