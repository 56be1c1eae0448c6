package uninstall

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/podspec"
)

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,verbs=delete,resourceNames=nebula-mutating-webhook-configuration
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,verbs=delete,resourceNames=nebula-validating-webhook-configuration
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,verbs=patch,resourceNames=nebula-leader
// +kubebuilder:rbac:groups="",namespace=system,resources=serviceaccounts,verbs=get,resourceNames=nebula-controller-manager

// LeaderLease is the name of the managers' Lease.
const LeaderLease = "nebula-leader"

// removeLeftovers runs once no instance is left. Each step can be repeated.
func (h *Hook) removeLeftovers(ctx context.Context, owners []metav1.OwnerReference) error {
	// The webhooks go first, or the replacement of each Pod would be gated with nobody to lift the gate.
	if err := errors.Join(
		h.delete(ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "nebula-validating-webhook-configuration"}}),
		h.delete(ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "nebula-mutating-webhook-configuration"}}),
	); err != nil {
		return err
	}
	return errors.Join(h.removeSecrets(ctx), h.removeNodes(ctx), h.ungatePods(ctx), h.freeDisks(ctx), h.tieLease(ctx, owners))
}

// removeSecrets deletes the manager's copies, and the chart's Secrets that Helm was told to keep. A user's own stay.
func (h *Hook) removeSecrets(ctx context.Context) error {
	var secrets corev1.SecretList
	if err := h.Client.List(ctx, &secrets, client.InNamespace(h.Namespace)); err != nil {
		return err
	}
	var errs []error
	for i := range secrets.Items {
		secret := &secrets.Items[i]
		// Only what the templates write counts, since Argo CD adds none of Helm's own marks.
		fromChart := secret.Labels[v1alpha1.LabelProvider] != "" && secret.Labels["app.kubernetes.io/name"] == "nebula" &&
			secret.Annotations["helm.sh/resource-policy"] == "keep"
		if fromChart || secret.Name == accountstore.InstallKeyName || secret.Labels[v1alpha1.LabelAccountOf] != "" {
			errs = append(errs, h.delete(ctx, secret))
		}
	}
	return errors.Join(errs...)
}

// removeNodes leaves the Pods that were bound to them to the cluster's Pod garbage collector.
func (h *Hook) removeNodes(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := h.Client.List(ctx, &nodes, client.HasLabels{v1alpha1.LabelProvider}); err != nil {
		return err
	}
	var errs []error
	for i := range nodes.Items {
		if node := &nodes.Items[i]; node.Name == v1alpha1.VirtualNodeName(node.Labels[v1alpha1.LabelProvider]) {
			// The manager takes its finalizer off a little after the last claim, and may be removed before that.
			patch := client.StrategicMergeFrom(node.DeepCopy())
			if controllerutil.RemoveFinalizer(node, v1alpha1.NodeFinalizer) {
				errs = append(errs, client.IgnoreNotFound(h.Client.Patch(ctx, node, patch)))
			}
			errs = append(errs, h.delete(ctx, node))
		}
	}
	return errors.Join(errs...)
}

// ungatePods makes the waiting Pods ordinary ones, like every Pod created from now on. A Sandbox's is
// deleted instead: its author may have no right to run a Pod on the cluster's own nodes.
func (h *Hook) ungatePods(ctx context.Context) error {
	var pods corev1.PodList
	if err := h.Client.List(ctx, &pods, client.MatchingLabels{v1alpha1.LabelEnabled: "true"}, client.MatchingFields{"spec.nodeName": ""}); err != nil {
		return err
	}
	var errs []error
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.Labels[v1alpha1.LabelSandbox] != "" {
			errs = append(errs, h.delete(ctx, pod))
		} else if podspec.Gated(pod) {
			if podspec.GangSecret(pod) != "" {
				errs = append(errs, client.IgnoreAlreadyExists(h.Client.Create(ctx, podspec.NewGangSecret(pod))))
			}
			patch := client.StrategicMergeFrom(pod.DeepCopy())
			podspec.Ungate(pod)
			errs = append(errs, client.IgnoreNotFound(h.Client.Patch(ctx, pod, patch)))
		}
	}
	return errors.Join(errs...)
}

// owners are what the fence and the Lease go with. Helm deletes the ServiceAccount after the roles. Were they gone any
// sooner, a replica that is still stopping would make the Lease and the install key again.
func (h *Hook) owners(ctx context.Context, manager *appsv1.Deployment) ([]metav1.OwnerReference, error) {
	owners := []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: manager.Name, UID: manager.UID}}
	var account corev1.ServiceAccount
	if err := h.Client.Get(ctx, client.ObjectKeyFromObject(manager), &account); err != nil {
		return owners, client.IgnoreNotFound(err)
	}
	return append(owners, metav1.OwnerReference{APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID}), nil
}

// tieLease has the Lease go with the manager. Deleted now, it would only be made again.
func (h *Hook) tieLease(ctx context.Context, owners []metav1.OwnerReference) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: LeaderLease}}
	patch := client.MergeFrom(lease.DeepCopy())
	lease.OwnerReferences = owners
	return client.IgnoreNotFound(h.Client.Patch(ctx, lease, patch))
}

func (h *Hook) delete(ctx context.Context, obj client.Object) error {
	if err := h.Client.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", obj.GetName(), err)
	}
	return nil
}
