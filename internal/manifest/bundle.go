package manifest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Bundle is what matters to a plan in some files.
type Bundle struct {
	// Workloads are those that have one of Nebula's labels.
	Workloads []*Workload
	// Settings are the NodePools, Queues and Namespaces.
	Settings []*unstructured.Unstructured
	// Inputs are the Secrets and ConfigMaps, which never leave this process.
	Inputs   Overlay
	Warnings []string

	// sent are the workloads' objects, and those in their namespaces that bear on them.
	sent []*unstructured.Unstructured
}

// NewBundle sorts objects by kind, and changes them. One with no namespace is given this one; if enforced, another is an error.
func NewBundle(objects []*unstructured.Unstructured, namespace string, enforced bool) (*Bundle, error) {
	b := &Bundle{Inputs: Overlay{}}
	var surroundings []*unstructured.Unstructured
	for _, object := range objects {
		trim(object)
		if ClusterWide(object) {
			object.SetNamespace("")
			b.Settings = append(b.Settings, object)
			continue
		} else if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		w, err := WorkloadOf(object)
		switch kind := object.GroupVersionKind(); {
		case err != nil:
			return nil, err
		case w != nil && w.Template.Labels[v1alpha1.LabelEnabled] == "" && w.Template.Labels[v1alpha1.LabelNodePool] == "":
			b.Warnings = append(b.Warnings, fmt.Sprintf("%s is left out: its Pods lack the label %s, so they run on the cluster's own nodes", w.Title(), v1alpha1.LabelEnabled))
		case w != nil && enforced && w.Namespace != namespace:
			return nil, fmt.Errorf("%s is for namespace %s, not %s; leave --namespace out", w.Title(), w.Namespace, namespace)
		case w != nil:
			b.add(w, object)
		case Surrounds(object):
			surroundings = append(surroundings, object)
		case kind == corev1.SchemeGroupVersion.WithKind("Secret"), kind == corev1.SchemeGroupVersion.WithKind("ConfigMap"):
			if err := b.Inputs.Add(withData(object)); err != nil {
				return nil, err
			}
		case makesOurPods(object):
			b.Warnings = append(b.Warnings, fmt.Sprintf("%s %s is left out: plan does not know how many Pods that kind makes", kind.Kind, object.GetName()))
		}
	}
	for _, object := range surroundings {
		if slices.ContainsFunc(b.Workloads, func(w *Workload) bool {
			return w.Namespace == object.GetNamespace() && (object.GetKind() != "ServiceAccount" || w.Template.Spec.ServiceAccountName == object.GetName())
		}) {
			b.sent = append(b.sent, object)
		}
	}
	return b, nil
}

// add lets a later copy of a workload replace an earlier one, as it would when applied.
func (b *Bundle) add(w *Workload, object *unstructured.Unstructured) {
	if i := slices.Index(b.Workloads, b.Workload(w.Kind, w.Namespace, object.GetName())); i >= 0 {
		b.Workloads[i], b.sent[i] = w, object
	} else {
		b.Workloads, b.sent = append(b.Workloads, w), append(b.sent, object)
	}
}

// trim removes what an object has from having been in a cluster.
func trim(object *unstructured.Unstructured) {
	for _, path := range [][]string{
		{"status"}, {"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"metadata", "uid"},
		{"metadata", "annotations", corev1.LastAppliedConfigAnnotation},
	} {
		unstructured.RemoveNestedField(object.Object, path...)
	}
}

// withData moves a Secret's stringData to where the API server would.
func withData(object *unstructured.Unstructured) *unstructured.Unstructured {
	values, _, _ := unstructured.NestedStringMap(object.Object, "stringData")
	for key, value := range values {
		_ = unstructured.SetNestedField(object.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) // malformed data stays so
	}
	return object
}

func makesOurPods(object *unstructured.Unstructured) bool {
	data, _ := json.Marshal(object.Object["spec"]) // it was read from JSON
	return bytes.Contains(data, []byte(`"`+v1alpha1.LabelEnabled+`"`)) && bytes.Contains(data, []byte(`"containers"`))
}

// Workload returns one by its name, or nil.
func (b *Bundle) Workload(kind, namespace, name string) *Workload {
	for _, w := range b.Workloads {
		if w.Kind == kind && w.Namespace == namespace && w.Name == name {
			return w
		}
	}
	return nil
}

// Namespaces returns those of the workloads, in the files' order.
func (b *Bundle) Namespaces() (names []string) {
	for _, w := range b.Workloads {
		if !slices.Contains(names, w.Namespace) {
			names = append(names, w.Namespace)
		}
	}
	return names
}

// Objects returns what a review needs to plan one namespace, or with none all of them, under some settings.
func (b *Bundle) Objects(namespace string, settings []*unstructured.Unstructured) (objects []runtime.RawExtension, _ error) {
	size := 0
	for _, object := range slices.Concat(settings, b.sent) {
		if namespace != "" && object.GetNamespace() != namespace {
			continue
		}
		trim(object)
		data, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		objects, size = append(objects, runtime.RawExtension{Raw: data}), size+len(data)
	}
	if len(objects) > v1alpha1.MaxPlanObjects || size > v1alpha1.MaxPlanBytes {
		return nil, fmt.Errorf("there are %d objects of %d KiB to plan, and a plan takes at most %d of %d KiB; plan fewer at a time",
			len(objects), size>>10, v1alpha1.MaxPlanObjects, v1alpha1.MaxPlanBytes>>10)
	}
	return objects, nil
}
