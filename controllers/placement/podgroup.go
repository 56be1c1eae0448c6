package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// +kubebuilder:rbac:groups=scheduling.volcano.sh,resources=podgroups,verbs=get;list;watch

// Two fields are all that is read of a PodGroup, which does not justify importing Volcano's API.
var podGroupKind = schema.GroupVersionKind{Group: "scheduling.volcano.sh", Version: "v1beta1", Kind: "PodGroup"}

// volcanoDefaultQueue is what Volcano writes into a PodGroup that names none.
const volcanoDefaultQueue = "default"

// checkPodGroup takes a gang and a queue from the Pod's Volcano PodGroup, where its own labels name none.
func (r *Reconciler) checkPodGroup(ctx context.Context, pod *corev1.Pod, a *applicant) (*hold, error) {
	name := podspec.PodGroup(pod)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	group := &unstructured.Unstructured{}
	group.SetGroupVersionKind(podGroupKind)
	err := r.Live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, group)
	switch {
	case meta.IsNoMatchError(err):
		return nil, nil // without Volcano, the annotation is some other scheduler's
	case apierrors.IsNotFound(err):
		return holdf(v1alpha1.ReasonWaitingForGang, "PodGroup %s does not exist; the Pod starts when it does", name), r.watchPodGroups()
	case err != nil:
		return nil, fmt.Errorf("reading PodGroup %s: %w", name, err)
	}

	size, _, sizeErr := unstructured.NestedInt64(group.Object, "spec", "minMember")
	queue, _, queueErr := unstructured.NestedString(group.Object, "spec", "queue")
	if err := errors.Join(sizeErr, queueErr); err != nil {
		return holdf(v1alpha1.ReasonInvalidPod, "PodGroup %s: %v", name, err), r.watchPodGroups()
	}
	if size > v1alpha1.MaxGangSize {
		return holdf(v1alpha1.ReasonInvalidPod, "PodGroup %s has a minMember of %d; a gang may have at most %d Pods", name, size, v1alpha1.MaxGangSize), r.watchPodGroups()
	}
	if a.gang.Name == "" && size > 1 {
		a.gang.Name, a.gang.Size, a.gang.podGroup = name, int32(size), true
	}
	if queue == volcanoDefaultQueue && apierrors.IsNotFound(r.Client.Get(ctx, client.ObjectKey{Name: queue}, &v1alpha1.Queue{})) {
		queue = ""
	}
	a.queue = cmp.Or(a.queue, queue)
	return nil, r.watchPodGroups()
}
