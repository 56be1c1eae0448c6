package uninstall

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// listRented leaves out the claims of Pods on real nodes. Those cost nothing, and run on without Nebula.
func (h *Hook) listRented(ctx context.Context, list *v1alpha1.NodeClaimList) error {
	err := h.Client.List(ctx, list)
	list.Items = slices.DeleteFunc(list.Items, func(claim v1alpha1.NodeClaim) bool { return claim.Spec.Provider == v1alpha1.ProviderLocal })
	return err
}

// refuseIfBusy returns an error while a Pod has an instance.
func (h *Hook) refuseIfBusy(ctx context.Context) error {
	var claims v1alpha1.NodeClaimList
	if err := h.listRented(ctx, &claims); err != nil || len(claims.Items) == 0 {
		return err
	}
	return fmt.Errorf("these Pods still have instances, which would go on billing: %s. Delete them, or let the uninstall end them with "+
		"`kubectl -n %s annotate --overwrite deployment %s %s=true`; then uninstall again", describeClaims(claims.Items), h.Namespace, deploymentName, AnnotationDrain)
}

func (h *Hook) deleteClaims(ctx context.Context, claims []v1alpha1.NodeClaim) error {
	for i := range claims {
		if claim := &claims[i]; claim.DeletionTimestamp == nil {
			h.Log.Info("ending an instance", "pod", claim.Spec.PodRef.Namespace+"/"+claim.Spec.PodRef.Name, "instance", claim.Status.InstanceID)
			if err := h.Client.Delete(ctx, claim); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

func describeClaims(claims []v1alpha1.NodeClaim) string {
	pods := make([]string, len(claims))
	for i, claim := range claims {
		pods[i] = fmt.Sprintf("%s/%s (%s)", claim.Spec.PodRef.Namespace, claim.Spec.PodRef.Name, claim.Spec.Provider)
	}
	return shortList(pods)
}
