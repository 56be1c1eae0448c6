package doctor

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/finding"
	"github.com/nebula/nebula/internal/podstatus"
)

const managerName, gatewayName = "nebula-controller-manager", "nebula-gateway"

func (d *Doctor) checkGateway(ctx context.Context) []v1alpha1.Finding {
	check := finding.Check{Name: "gateway"}
	switch {
	case d.release == "":
		check.Skip(askAdministrator, "Nebula's namespace is not known")
	case d.missing(ctx, &check, "Deployment "+gatewayName, client.ObjectKey{Namespace: d.release, Name: gatewayName}, &appsv1.Deployment{}):
		return check.Or("it is not installed, so Services do not reach Pods on providers")
	case len(check.Findings) == 0:
		d.checkDeployment(ctx, &check, gatewayName, "Services do not reach Pods on providers")
	}
	return check.Or("every replica is Ready")
}

// checkDeployment reports whether one of the release's is known to have no Ready replica.
func (d *Doctor) checkDeployment(ctx context.Context, check *finding.Check, name, meanwhile string) (down bool) {
	var deployment appsv1.Deployment
	if d.release == "" || d.Client.Get(ctx, client.ObjectKey{Namespace: d.release, Name: name}, &deployment) != nil || deployment.Status.ObservedGeneration == 0 {
		return false
	}
	wanted, ready := ptr.Deref(deployment.Spec.Replicas, 1), deployment.Status.ReadyReplicas
	fix := fmt.Sprintf("kubectl --namespace %s describe pods --selector control-plane=%s says more", d.release, deployment.Spec.Selector.MatchLabels["control-plane"])
	switch {
	case wanted == 0:
		check.Fail("run helm upgrade, or scale it up", "Deployment %s is scaled to 0: %s", name, meanwhile)
	case ready == 0:
		check.Fail(fix, "no replica of %s is Ready%s: %s", name, d.trouble(ctx, &deployment), meanwhile)
	case ready < wanted:
		check.Warn(fix, "only %d of the %d replicas of %s are Ready%s", ready, wanted, name, d.trouble(ctx, &deployment))
	}
	return ready == 0
}

// trouble says, in brackets, what holds up one of a Deployment's Pods.
func (d *Doctor) trouble(ctx context.Context, deployment *appsv1.Deployment) string {
	var pods corev1.PodList
	_ = d.Client.List(ctx, &pods, client.InNamespace(deployment.Namespace), client.MatchingLabels(deployment.Spec.Selector.MatchLabels)) // it is only a hint
	for i := range pods.Items {
		if _, stuck := stuckContainer(&pods.Items[i]); stuck != nil {
			return " (" + stuck.Reason + ": " + cmp.Or(stuck.Message, "no message") + ")"
		}
		if c := podstatus.Condition(&pods.Items[i].Status, corev1.PodScheduled); c != nil && c.Status == corev1.ConditionFalse {
			return " (" + c.Message + ")"
		}
	}
	return ""
}
