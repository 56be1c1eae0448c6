package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/manifest"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/text"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=create

const (
	// maxWarnings bounds those of one workload.
	maxWarnings = 8
	// defaultImage stands for the one that a Sandbox's schema fills in. No plan depends on which it is.
	defaultImage = "default"
)

// plan takes each workload's Pod through admission, and then all of them through placement.
func (r *Reconciler) plan(ctx context.Context, v *view, objects []runtime.RawExtension) ([]v1alpha1.WorkloadPlan, error) {
	workloads, overlay, err := readObjects(v, objects)
	if err != nil {
		return nil, err
	}
	var (
		plans    = make([]v1alpha1.WorkloadPlan, len(workloads))
		admitted []*v1alpha1.WorkloadPlan
		pods     []*corev1.Pod
		users    = diskUsers{}
	)
	for i, w := range workloads {
		plan := &plans[i]
		*plan = v1alpha1.WorkloadPlan{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, Pods: w.Pods}
		if w.Pods == 0 {
			continue
		}
		pod, warnings, err := r.admit(ctx, overlay, w)
		for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
			plan.Warnings = append(plan.Warnings, text.Clip(warning, 256))
		}
		if refused, ok := errors.AsType[refusal](err); ok {
			plan.Waits = []v1alpha1.Wait{{Pods: w.Pods, Reason: refused.reason, Message: text.Message(refused.message)}}
			continue
		} else if err == nil {
			err = r.surround(ctx, overlay, w, pod)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.Title(), err)
		}
		if users.ration(w, pod, plan); plan.Pods > 0 {
			admitted, pods = append(admitted, plan), append(pods, pod)
		}
	}
	err = r.Placement.Preview(ctx, overlay.Over(r.Client), overlay.Over(r.Live), pods, admitted)
	for i, w := range workloads {
		plans[i].Pods = w.Pods
	}
	return plans, err
}

// readObjects sorts a review's objects into workloads and their surroundings. It is what keeps a tenant to its namespace.
func readObjects(v *view, objects []runtime.RawExtension) (workloads []*manifest.Workload, overlay manifest.Overlay, err error) {
	if overlay, err = v.overlay(); err != nil {
		return nil, nil, err
	}
	namespace, pods := v.namespace, int64(0)
	for _, raw := range objects {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(raw.Raw); err != nil {
			return nil, nil, errors.New("each of spec.objects needs apiVersion and kind")
		}
		title := object.GetKind() + " " + object.GetName()
		if object.GetNamespace() == "" && !manifest.ClusterWide(object) {
			object.SetNamespace(namespace)
		}
		w, err := manifest.WorkloadOf(object)
		switch {
		case err != nil:
			return nil, nil, err
		case namespace != "" && (manifest.ClusterWide(object) || object.GetNamespace() != namespace):
			return nil, nil, fmt.Errorf("%s is not in namespace %s; only a ClusterReview can plan with it", title, namespace)
		case !manifest.ClusterWide(object) && len(validation.IsDNS1123Label(object.GetNamespace())) > 0:
			return nil, nil, fmt.Errorf("%s needs a valid metadata.namespace", title)
		case w != nil:
			workloads, pods = append(workloads, w), pods+int64(w.Pods)
		case manifest.Surrounds(object):
			object.SetUID(uuid.NewUUID()) // which tells pools apart
			if err := overlay.Add(object); err != nil {
				return nil, nil, err
			}
		default:
			return nil, nil, fmt.Errorf("%s is of a kind that cannot be planned", title)
		}
	}
	if pods > v1alpha1.MaxPlanPods {
		return nil, nil, fmt.Errorf("the workloads have %d Pods, and a plan takes at most %d; plan fewer at a time", pods, v1alpha1.MaxPlanPods)
	}
	return workloads, overlay, nil
}

// refusal is why a Pod would never reach placement.
type refusal struct{ reason, message string }

func (r refusal) Error() string { return r.message }

// admit returns a workload's Pod as the API server would store it.
func (r *Reconciler) admit(ctx context.Context, overlay manifest.Overlay, w *manifest.Workload) (pod *corev1.Pod, warnings []string, err error) {
	if pod = w.Pod(); w.Sandbox != nil {
		w.Sandbox.Spec.Image = cmp.Or(w.Sandbox.Spec.Image, defaultImage)
		var wait *v1alpha1.Wait
		if pod, wait, err = r.SandboxPod(ctx, r.Live, w.Sandbox); err != nil {
			return nil, nil, err
		} else if wait != nil {
			return nil, nil, refusal{wait.Reason, wait.Message}
		}
		pod.Name, pod.OwnerReferences, pod.Spec.SchedulingGates = "", nil, nil
	}
	pod.GenerateName = "plan-"
	// The webhook runs here, where it can see the pools that are only in the file.
	webhook := r.Admission(overlay.Over(r.Live))
	if err := webhook.Default(ctx, pod); err != nil {
		return nil, nil, err
	}
	switch err := r.Live.Get(ctx, client.ObjectKey{Name: w.Namespace}, namespaceMetadata()); {
	case !podspec.OptedIn(pod):
		return nil, nil, refusal{v1alpha1.ReasonNotManaged, "its Pods lack the label " + v1alpha1.LabelEnabled + `: "true"`}
	case !podspec.Gated(pod) && pod.Spec.NodeName == "":
		return nil, nil, refusal{v1alpha1.ReasonNotManaged, "Nebula places no Pod of namespace " + w.Namespace}
	case err == nil:
		if err := r.dryRun(ctx, overlay, pod); err != nil {
			return nil, nil, err
		}
	case !apierrors.IsNotFound(err):
		return nil, nil, err
	case !overlay.Has(corev1.SchemeGroupVersion.WithKind("Namespace").GroupKind(), client.ObjectKey{Name: w.Namespace}):
		return nil, nil, refusal{v1alpha1.ReasonPodRefused, "namespace " + w.Namespace + " does not exist"}
	default:
		setDefaults(pod)
	}

	pod.Name, pod.UID = w.Name, uuid.NewUUID()
	if warnings, err = webhook.ValidateCreate(ctx, pod); err != nil {
		return nil, warnings, refusal{v1alpha1.ReasonPodRefused, err.Error()}
	}
	pod.Spec.SchedulingGates = slices.DeleteFunc(pod.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool {
		if gate.Name != v1alpha1.SchedulingGate {
			warnings = append(warnings, "it is placed only once the scheduling gate "+gate.Name+" is removed")
		}
		return gate.Name != v1alpha1.SchedulingGate
	})
	return pod, warnings, nil
}

// dryRun gives a Pod the API server's defaults, and holds it to the namespace's LimitRanges, quotas and policies.
func (r *Reconciler) dryRun(ctx context.Context, overlay manifest.Overlay, pod *corev1.Pod) error {
	delete(pod.Labels, v1alpha1.LabelEnabled)
	account := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}
	if overlay.Has(corev1.SchemeGroupVersion.WithKind("ServiceAccount").GroupKind(), account) {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
	}
	err := r.Live.Create(ctx, pod, client.DryRunAll)
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		// The Pod's made-up name would only puzzle.
		_, why, named := strings.Cut(err.Error(), `" is `)
		if named {
			return refusal{v1alpha1.ReasonPodRefused, "the Pod is " + why}
		}
		return refusal{v1alpha1.ReasonPodRefused, err.Error()}
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.LabelEnabled, "true")
	return err
}

// setDefaults makes those of the API server that bear on placement, for a namespace that does not exist yet.
func setDefaults(pod *corev1.Pod) {
	if pod.Spec.RestartPolicy == "" {
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	}
	for _, c := range podspec.Containers(pod) {
		requests := corev1.ResourceList{}
		maps.Copy(requests, c.Resources.Limits)
		maps.Copy(requests, c.Resources.Requests)
		c.Resources.Requests = requests
	}
}

// surround adds what would exist by the time that a Pod is placed: its Job and its Disks.
func (r *Reconciler) surround(ctx context.Context, overlay manifest.Overlay, w *manifest.Workload, pod *corev1.Pod) error {
	if w.Job != nil {
		kind := batchv1.SchemeGroupVersion.WithKind("Job")
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: string(pod.UID), UID: pod.UID}, Spec: *w.Job}
		job.SetGroupVersionKind(kind)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, kind)}
		if err := overlay.Add(job); err != nil {
			return err
		}
	}
	return r.addDisks(ctx, overlay, w, pod)
}
