package doctor

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/finding"
)

// mistakes are the reasons for which a Pod waits until someone corrects something.
var mistakes = []string{
	v1alpha1.ReasonMissingReference, v1alpha1.ReasonInvalidPod, v1alpha1.ReasonPoolNotFound, v1alpha1.ReasonPoolForbidden,
	v1alpha1.ReasonQueueNotFound, v1alpha1.ReasonQueueForbidden, v1alpha1.ReasonQueueRequired,
}

// checkWorkloads looks at the Pods that wait, in every namespace if the user may, and at the quotas of the namespaces that use Nebula.
func (d *Doctor) checkWorkloads(ctx context.Context) []v1alpha1.Finding {
	check, scope := finding.Check{Name: "pods"}, ""
	var pods corev1.PodList
	optedIn := client.MatchingLabels{v1alpha1.LabelEnabled: "true"}
	err := d.Client.List(ctx, &pods, optedIn)
	if apierrors.IsForbidden(err) {
		scope = d.Namespace
		err = d.Client.List(ctx, &pods, optedIn, client.InNamespace(scope))
	}
	if err != nil {
		unread(&check, "the Pods of namespace "+d.Namespace, err)
		return check.Findings
	}

	// The replicas of one workload make one finding.
	type cause struct{ namespace, reason, message string }
	var causes []cause
	waiting, users := map[cause][]string{}, map[string]bool{d.Namespace: true}
	for i := range pods.Items {
		why := diagnose(&pods.Items[i])
		if users[why.Namespace] = true; why.State == Waiting && (why.Reason == v1alpha1.ReasonNoOffer || slices.Contains(mistakes, why.Reason)) {
			c := cause{why.Namespace, why.Reason, why.Message}
			if waiting[c] = append(waiting[c], why.Name); len(waiting[c]) == 1 {
				causes = append(causes, c)
			}
		}
	}
	for _, c := range causes {
		report, fix := check.Fail, fixes[c.reason]
		switch c.reason {
		case v1alpha1.ReasonNoOffer:
			report = check.Warn
		case v1alpha1.ReasonMissingReference:
			fix = fixReference(ctx, d.Client, c.namespace, c.message)
		}
		report(fix, "Pod %s in namespace %s waits: %s", finding.Some(waiting[c]), c.namespace, c.message)
	}

	var quotas corev1.ResourceQuotaList
	if err := d.Client.List(ctx, &quotas, client.InNamespace(scope)); err != nil {
		unread(&check, "the ResourceQuotas", err)
	}
	for _, quota := range quotas.Items {
		for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			if hard, used := quota.Status.Hard[name], quota.Status.Used[name]; users[quota.Namespace] && bindsPods(name) && used.Cmp(hard) >= 0 {
				check.Warn("have it raised, or delete Pods", "ResourceQuota %s in namespace %s refuses new Pods: all %s %s are in use", quota.Name, quota.Namespace, &hard, name)
			}
		}
	}
	return check.Or("none waits for a mistake to be corrected, and no ResourceQuota is used up")
}

func bindsPods(name corev1.ResourceName) bool {
	return slices.Contains([]corev1.ResourceName{
		corev1.ResourcePods, "count/pods", corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory,
		corev1.ResourceLimitsCPU, corev1.ResourceLimitsMemory, corev1.DefaultResourceRequestsPrefix + v1alpha1.ResourceGPU,
	}, name)
}
