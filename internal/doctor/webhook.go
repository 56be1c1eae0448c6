package doctor

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/finding"
)

const mutatingName, validatingName = "nebula-mutating-webhook-configuration", "nebula-validating-webhook-configuration"

func (d *Doctor) checkWebhook(ctx context.Context) []v1alpha1.Finding {
	check := finding.Check{Name: "webhook"}
	var (
		mutating   admissionv1.MutatingWebhookConfiguration
		validating admissionv1.ValidatingWebhookConfiguration
	)
	for name, configuration := range map[string]client.Object{mutatingName: &mutating, validatingName: &validating} {
		// A tenant learns as much from the probe.
		if d.missing(ctx, &finding.Check{}, name, client.ObjectKey{Name: name}, configuration) {
			check.Fail(reinstall, "%s does not exist", name)
		}
	}
	d.hooks = map[string]admissionv1.WebhookClientConfig{}
	for _, hook := range mutating.Webhooks {
		d.hooks[hook.Name] = hook.ClientConfig
	}
	for _, hook := range validating.Webhooks {
		d.hooks[hook.Name] = hook.ClientConfig
	}
	d.release = d.findRelease(ctx)
	if len(check.Findings) == 0 {
		d.probe(ctx, &check)
	}
	return check.Or("the API server calls it, and it answers")
}

// findRelease returns Nebula's namespace, if the user can see it.
func (d *Doctor) findRelease(ctx context.Context) string {
	for _, hook := range d.hooks {
		if hook.Service != nil {
			return hook.Service.Namespace
		}
	}
	for _, namespace := range []string{metav1.NamespaceAll, d.Namespace} {
		var list appsv1.DeploymentList
		if d.Client.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{"metadata.name": managerName}) == nil && len(list.Items) > 0 {
			return list.Items[0].Namespace
		}
	}
	return ""
}

// probe tries a Pod that only Nebula has a reason to refuse: it names no pool.
func (d *Doctor) probe(ctx context.Context, check *finding.Check) {
	namespace := d.Namespace
	if namespace == d.release || slices.Contains([]string{metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}, namespace) {
		namespace = metav1.NamespaceDefault
	}
	if namespace == d.release {
		check.Skip("run this with --namespace, and one in which Pods are placed", "it leaves the Pods of namespace %s alone", namespace)
		return
	}
	err := d.Client.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "nebula-doctor-", Labels: map[string]string{v1alpha1.LabelEnabled: "true"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "registry.k8s.io/pause:3.10", SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}}},
	}, client.DryRunAll)
	// The API server passes on a webhook's refusal, and its own failure to call one, only as text.
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case err == nil:
		check.Fail(reinstall, "it is not called for namespace %s, so Pods that opt in run on the cluster's own nodes", namespace)
	case says("denied the request") && says(v1alpha1.LabelNodePool):
	case !says("failed calling webhook") || !says(v1alpha1.Group):
		check.Skip("run this where you may create Pods", "a dry run of a Pod did not get as far as Nebula: %v", err)
	case says("x509"):
		check.Fail("see the check of the certificate", "%v", err)
	case says("deadline exceeded"), says("i/o timeout"), says("Client.Timeout"):
		check.Fail("let the control plane reach port 9443 of the manager's Pods, in the firewall and any NetworkPolicy", "%v", err)
	default:
		check.Fail("see that a replica of the manager is Ready", "%v", err)
	}
}
