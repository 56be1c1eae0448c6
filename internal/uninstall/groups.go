package uninstall

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=instancegroups,verbs=list

// refuseIfGrouped returns an error while an InstanceGroup may have nodes, even under a drain: they run Pods that are not Nebula's.
func (h *Hook) refuseIfGrouped(ctx context.Context) error {
	var list v1alpha1.InstanceGroupList
	if err := h.Client.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	var names []string
	for i := range list.Items {
		if group := &list.Items[i]; controllerutil.ContainsFinalizer(group, v1alpha1.InstanceGroupFinalizer) {
			names = append(names, group.Namespace+"/"+group.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("these InstanceGroups have nodes, which would go on billing: %s. An uninstall never deletes one. "+
		"Delete them while instanceGroups.enabled is true, wait until they are gone, and uninstall again", shortList(names))
}
