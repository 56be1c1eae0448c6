package pod

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/native"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

// readTimeout bounds each of the two readers, so that both fit in the ten seconds that the API server waits.
const readTimeout = 3 * time.Second

var poolLabel = podspec.LabelPath(v1alpha1.LabelNodePool)

// verdict is what one check has against a Pod.
type verdict struct {
	errors   field.ErrorList
	warnings admission.Warnings
}

func warning(format string, args ...any) verdict {
	return verdict{warnings: admission.Warnings{fmt.Sprintf(format, args...)}}
}

func refusal(err *field.Error) verdict { return verdict{errors: field.ErrorList{err}} }

// ValidateCreate refuses an opted-in Pod that could never run, giving every cause at once.
func (w *Webhook) ValidateCreate(ctx context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	if !w.handles(pod) {
		return nil, nil
	}
	_, errs := podspec.Needs(pod)
	if pod.Spec.NodeName != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "nodeName"),
			"Nebula chooses the node once it holds an instance; remove it, and choose providers in the NodePool"))
	}
	report := w.Policy.Check(pod)
	pool := w.checkPool(ctx, pod, report)

	warnings := slices.Concat(pool.warnings, report.Warnings)
	if errs = slices.Concat(errs, pool.errors, report.Errors); len(errs) > 0 {
		return warnings, apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, pod.Name, errs)
	}
	return warnings, nil
}

// ValidateUpdate allows everything: placement checks a Pod again before it spends.
func (*Webhook) ValidateUpdate(context.Context, *corev1.Pod, *corev1.Pod) (admission.Warnings, error) {
	return nil, nil
}

// ValidateDelete allows everything.
func (*Webhook) ValidateDelete(context.Context, *corev1.Pod) (admission.Warnings, error) {
	return nil, nil
}

func (w *Webhook) checkPool(ctx context.Context, pod *corev1.Pod, report podspec.Report) verdict {
	name := pod.Labels[v1alpha1.LabelNodePool]
	switch {
	case name == "":
		return refusal(field.Required(poolLabel, "name the NodePool that places the Pod; kubectl get nodepools."+v1alpha1.Group+" lists them"))
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return refusal(field.Invalid(poolLabel, name, "a NodePool's name has only lower-case letters, digits, '-' and '.'"))
	}

	// A Pod is often applied together with its pool and namespace, so the cache is trusted only to say yes.
	if v, err := w.readPool(ctx, w.Cache, name, pod, report); err == nil && len(v.errors)+len(v.warnings) == 0 {
		return v
	}
	v, err := w.readPool(ctx, w.Live, name, pod, report)
	if err != nil {
		log.FromContext(ctx).Error(err, "admitting a Pod without checking its pool", "nodePool", name)
		return warning("NodePool %q could not be checked just now; it is checked again before the Pod is placed", name)
	}
	return v
}

func (w *Webhook) readPool(ctx context.Context, reader client.Reader, name string, pod *corev1.Pod, report podspec.Report) (verdict, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	var pool v1alpha1.NodePool
	switch err := reader.Get(ctx, client.ObjectKey{Name: name}, &pool); {
	case apierrors.IsNotFound(err):
		return warning("NodePool %q does not exist; the Pod waits until it does", name), nil
	case err != nil:
		return verdict{}, fmt.Errorf("reading the NodePool: %w", err)
	}

	v, err := checkNamespace(ctx, reader, pod.Namespace, poolLabel, "NodePool", name, pool.Spec.NamespaceSelector)
	if err != nil || len(v.errors) > 0 {
		return v, err
	}
	// A permission is worth asking for only if a provider could use it.
	if v = w.checkProviders(&pool, report); len(v.errors) == 0 {
		v.errors = report.ForbiddenBy(&pool)
	}
	queue, err := readQueue(ctx, reader, pod, &pool)
	return verdict{errors: append(v.errors, queue.errors...), warnings: append(v.warnings, queue.warnings...)}, err
}

// checkNamespace refuses a namespace that the selector of a pool or queue excludes.
func checkNamespace(ctx context.Context, reader client.Reader, namespace string, label *field.Path, kind, name string, selector *metav1.LabelSelector) (verdict, error) {
	if selector == nil {
		return verdict{}, nil
	}
	ns := metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
	if err := reader.Get(ctx, client.ObjectKey{Name: namespace}, &ns); err != nil {
		return verdict{}, fmt.Errorf("reading the namespace: %w", err)
	}
	owner := fmt.Sprintf("%s %q", kind, name)
	switch allowed, err := podspec.Allows(owner, selector, ns.Labels); {
	case err != nil:
		return refusal(field.Forbidden(label, err.Error())), nil
	case !allowed:
		return refusal(field.Forbidden(label, fmt.Sprintf(
			"namespace %q does not match the namespaceSelector of %s; use another, or ask its owner", namespace, owner))), nil
	}
	return verdict{}, nil
}

// checkProviders refuses a Pod unless one provider of the pool can do all that it asks.
func (w *Webhook) checkProviders(pool *v1alpha1.NodePool, report podspec.Report) verdict {
	ofPool := podspec.PoolUses(pool)
	report.Uses = slices.Concat(report.Uses, ofPool)

	known := map[string]providers.Capabilities{v1alpha1.ProviderLocal: native.Capabilities}
	for _, driver := range w.Drivers {
		known[driver.Name()] = driver.Capabilities()
	}
	lackedBy := map[podspec.Use][]string{}
	for _, entry := range pool.Spec.Providers {
		capabilities, ok := known[entry.Name]
		if !ok {
			continue
		}
		lacking := report.Lacking(capabilities)
		if len(lacking) == 0 {
			return verdict{}
		}
		for _, use := range lacking {
			lackedBy[use] = append(lackedBy[use], entry.Name)
		}
	}
	if len(lackedBy) == 0 {
		return warning("NodePool %q names no provider that this version of Nebula has; the Pod waits until it does", pool.Name)
	}

	var v verdict
	for _, use := range report.Uses {
		names := lackedBy[use]
		if len(names) == 0 {
			continue
		}
		path, what, fix := use.Path, "feature "+string(use.Feature), "remove the field or use another pool"
		if slices.Contains(ofPool, use) {
			path, what, fix = poolLabel, "the pool's "+strings.TrimPrefix(use.Path.String(), "NodePool."), "use another pool, or ask its owner"
		}
		v.errors = append(v.errors, field.Forbidden(path, fmt.Sprintf(
			"no provider of NodePool %q can run this Pod: %s is not supported by %s; %s", pool.Name, what, strings.Join(names, " or "), fix)))
	}
	return v
}
