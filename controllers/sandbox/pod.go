package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// idleScript keeps the container alive. A shell runs traps during wait but not during a foreground
// command, and as process 1 it would otherwise ignore SIGTERM. It outlives a killed sleep, but does
// not spin on a missing one.
const idleScript = `trap 'exit 0' TERM; PATH=$PATH:/usr/bin:/bin; while :; do sleep 86400 & wait $!; [ $? != 127 ] || exit 127; done`

// newPod copies only our own requests from the Sandbox's metadata: admission sees the manager as the Pod's author,
// and may trust its labels and annotations more than a tenant's.
func newPod(sandbox *v1alpha1.Sandbox) *corev1.Pod {
	spec := sandbox.Spec.DeepCopy()
	labels := map[string]string{
		v1alpha1.LabelEnabled:  "true",
		v1alpha1.LabelNodePool: spec.NodePoolRef,
		v1alpha1.LabelSandbox:  sandbox.Name,
	}
	if spec.AcceleratorType != "" {
		labels[v1alpha1.LabelAcceleratorType] = spec.AcceleratorType
	}
	if queue := sandbox.Labels[v1alpha1.LabelQueue]; queue != "" {
		labels[v1alpha1.LabelQueue] = queue
	}
	annotations := map[string]string{}
	for _, key := range []string{v1alpha1.AnnotationConnectPort, v1alpha1.AnnotationAcceleratorAlternatives, v1alpha1.AnnotationMaxPrice} {
		if value, asked := sandbox.Annotations[key]; asked {
			annotations[key] = value
		}
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       sandbox.Namespace,
			Name:            sandbox.Name,
			Labels:          labels,
			Annotations:     annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(sandbox, v1alpha1.GroupVersion.WithKind("Sandbox"))},
		},
		Spec: corev1.PodSpec{
			SchedulingGates:              []corev1.PodSchedulingGate{{Name: v1alpha1.SandboxGate}},
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			Containers: []corev1.Container{{
				Name:      v1alpha1.SandboxContainer,
				Image:     spec.Image,
				Command:   []string{"/bin/sh", "-c", idleScript},
				Env:       spec.Env,
				Resources: corev1.ResourceRequirements{Limits: spec.Resources.Limits, Requests: spec.Resources.Requests},
			}},
		},
	}
	mountDisks(pod, sandbox)
	return pod
}

// findPod returns the Pod of the Sandbox's name, whoever owns it, or nil.
func (r *Reconciler) findPod(ctx context.Context, sandbox *v1alpha1.Sandbox) (*corev1.Pod, error) {
	key := client.ObjectKeyFromObject(sandbox)
	if cached := new(corev1.Pod); r.Client.Get(ctx, key, cached) == nil && backs(sandbox, cached) {
		return cached, nil
	}
	pod := &corev1.Pod{}
	if err := r.Live.Get(ctx, key, pod); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return pod, nil
}

// createPod returns the new Pod, or else what stands in its way. namesake is the Pod that has its name now, if any.
func (r *Reconciler) createPod(ctx context.Context, sandbox *v1alpha1.Sandbox, namesake *corev1.Pod) (*corev1.Pod, *state, error) {
	if namesake != nil {
		return nil, &state{v1alpha1.SandboxPending, v1alpha1.ReasonPodNameTaken,
			fmt.Sprintf("Pod %s exists and is not this Sandbox's; delete it, or give the Sandbox another name", sandbox.Name)}, nil
	}
	// A stale Sandbox may not show that it has had its Pod already.
	current, err := r.reread(ctx, sandbox)
	if err != nil {
		return nil, nil, err
	}
	if current.ResourceVersion != sandbox.ResourceVersion {
		return nil, nil, conflict(sandbox, "the cache is behind")
	}

	if obstacle, err := r.takeDisks(ctx, sandbox); obstacle != nil || err != nil {
		return nil, obstacle, err
	}
	pod := newPod(sandbox)
	err = r.Client.Create(ctx, pod)
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered && !apierrors.IsAlreadyExists(err) {
		return nil, &state{v1alpha1.SandboxPending, v1alpha1.ReasonPodRefused, err.Error()}, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("creating the Pod: %w", err)
	}
	return pod, nil, nil
}

// updatePod lets a Pod that is on record be placed, and keeps it under its set's selector until the Sandbox is taken.
func (r *Reconciler) updatePod(ctx context.Context, sandbox *v1alpha1.Sandbox, pod *corev1.Pod) error {
	set := sandbox.MemberOf()
	if !heldBack(pod) && pod.Labels[v1alpha1.LabelSandboxSet] == set {
		return nil
	}
	updated := pod.DeepCopy()
	updated.Spec.SchedulingGates = slices.DeleteFunc(updated.Spec.SchedulingGates,
		func(gate corev1.PodSchedulingGate) bool { return gate.Name == v1alpha1.SandboxGate })
	if delete(updated.Labels, v1alpha1.LabelSandboxSet); set != "" {
		metav1.SetMetaDataLabel(&updated.ObjectMeta, v1alpha1.LabelSandboxSet, set)
	}
	err := r.Client.Patch(ctx, updated, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating the Pod: %w", err)
	}
	return nil
}

// giveUpPod deletes the Pod of a Sandbox that has ended or is being suspended. A Failed Sandbox keeps a finished Pod, which
// holds no instance, for its logs.
func (r *Reconciler) giveUpPod(ctx context.Context, sandbox *v1alpha1.Sandbox, pod *corev1.Pod) error {
	if !owns(sandbox, pod) || pod.DeletionTimestamp != nil || (sandbox.Status.Phase == v1alpha1.SandboxFailed && podspec.Finished(pod)) {
		return nil
	}
	if err := r.Client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the Pod: %w", err)
	}
	return nil
}

func heldBack(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.SandboxGate})
}
