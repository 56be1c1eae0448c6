package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	kjson "sigs.k8s.io/json"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Workload is an object that makes Pods.
type Workload struct {
	Kind, Namespace, Name string
	// Pods is how many it runs at one time, when it runs.
	Pods     int32
	Template corev1.PodTemplateSpec
	// Job is set for a Job or a CronJob.
	Job *batchv1.JobSpec
	// Sandbox is set for a Sandbox or a SandboxSet. Template then has only its environment.
	Sandbox *v1alpha1.Sandbox
	// Typos are the fields that the kind does not have.
	Typos []string
}

// Title names a workload for people.
func (w *Workload) Title() string { return w.Kind + " " + w.Name }

func nebula(kind string) schema.GroupKind { return schema.GroupKind{Group: v1alpha1.Group, Kind: kind} }

// ClusterWide reports whether an object is a NodePool, a Queue or a Namespace: a setting that only an administrator makes.
func ClusterWide(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind().GroupKind()
	return kind == nebula("NodePool") || kind == nebula("Queue") || kind == schema.GroupKind{Kind: "Namespace"}
}

// Surrounds reports whether an object is no workload, and yet bears on where one runs.
func Surrounds(object *unstructured.Unstructured) bool {
	kind := object.GroupVersionKind().GroupKind()
	return ClusterWide(object) || kind == nebula("Disk") || kind == schema.GroupKind{Kind: "ServiceAccount"} ||
		kind == schema.GroupKind{Group: "scheduling.volcano.sh", Kind: "PodGroup"}
}

// WorkloadOf returns nil for an object of any other kind. It leaves a workload, or what Surrounds one, safe to decode.
func WorkloadOf(object *unstructured.Unstructured) (w *Workload, err error) {
	w = &Workload{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: cmp.Or(object.GetName(), object.GetGenerateName()), Pods: 1}
	trim(object)
	switch object.GroupVersionKind().GroupKind() {
	case schema.GroupKind{Kind: "Pod"}:
		err = decode(w, object, func(o *corev1.Pod) { w.Template = corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec} })
	case schema.GroupKind{Group: appsv1.GroupName, Kind: "Deployment"}:
		err = decode(w, object, func(o *appsv1.Deployment) { w.Template, w.Pods = o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1) })
	case schema.GroupKind{Group: appsv1.GroupName, Kind: "ReplicaSet"}:
		err = decode(w, object, func(o *appsv1.ReplicaSet) { w.Template, w.Pods = o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1) })
	case schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}:
		err = decode(w, object, w.ofStatefulSet)
	case schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}:
		err = decode(w, object, func(o *batchv1.Job) { w.ofJob(&o.Spec) })
	case schema.GroupKind{Group: batchv1.GroupName, Kind: "CronJob"}:
		err = decode(w, object, func(o *batchv1.CronJob) { w.ofJob(&o.Spec.JobTemplate.Spec) })
	case nebula("Sandbox"):
		err = decode(w, object, w.ofSandbox)
	case nebula("SandboxSet"):
		err = decode(w, object, w.ofSandboxSet)
	default:
		if Surrounds(object) {
			err = checkQuantities(object.Object, false)
		}
		return nil, err
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", w.Title(), err)
	case w.Name == "":
		return nil, fmt.Errorf("a %s has no metadata.name", w.Kind)
	case w.Pods < 0:
		return nil, fmt.Errorf("%s: it cannot have %d Pods", w.Title(), w.Pods)
	}
	return w, nil
}

// decode reads an object as the API server does, which minds the letter case of fields.
func decode[T any](w *Workload, object *unstructured.Unstructured, read func(*T)) error {
	data, err := json.Marshal(object.Object)
	if err = errors.Join(err, checkQuantities(object.Object, false)); err != nil {
		return err
	}
	typed := new(T)
	typos, err := kjson.UnmarshalStrict(data, typed)
	for _, typo := range typos {
		w.Typos = append(w.Typos, typo.Error())
	}
	read(typed)
	return err
}

func (w *Workload) ofStatefulSet(set *appsv1.StatefulSet) {
	w.Template, w.Pods = set.Spec.Template, ptr.Deref(set.Spec.Replicas, 1)
	for _, claim := range set.Spec.VolumeClaimTemplates {
		w.Template.Spec.Volumes = append(w.Template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + set.Name + "-0"},
		}})
	}
}

func (w *Workload) ofJob(job *batchv1.JobSpec) {
	w.Job, w.Template, w.Pods = job, job.Template, min(ptr.Deref(job.Parallelism, 1), ptr.Deref(job.Completions, math.MaxInt32))
}

func (w *Workload) ofSandbox(sandbox *v1alpha1.Sandbox) {
	w.Sandbox = sandbox
	w.Template.Labels = map[string]string{v1alpha1.LabelEnabled: "true"}
	w.Template.Spec.Containers = []corev1.Container{{Name: v1alpha1.SandboxContainer, Env: sandbox.Spec.Env}}
}

func (w *Workload) ofSandboxSet(set *v1alpha1.SandboxSet) {
	template := set.Spec.Template
	template.Spec.Disks = v1alpha1.MemberDisks(set.Name+"-member", template.Spec.Disks)
	w.Pods = ptr.Deref(set.Spec.Replicas, 1)
	w.ofSandbox(&v1alpha1.Sandbox{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: set.Namespace, Name: set.Name, Labels: template.Metadata.Labels, Annotations: template.Metadata.Annotations,
	}})
}

// Pod returns one of the workload's Pods as its controller would submit it, with no name.
func (w *Workload) Pod() *corev1.Pod {
	template := w.Template.DeepCopy()
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
}
