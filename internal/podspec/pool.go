package podspec

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// PoolUses returns the features that a pool's policy asks of the provider of each of its Pods.
func PoolUses(pool *v1alpha1.NodePool) (uses []Use) {
	spec := field.NewPath("NodePool", "spec")
	if pool.Spec.Egress.Restricts() {
		uses = append(uses, Use{Feature: providers.FeatureEgress, Path: spec.Child("egress")})
	}
	if len(pool.Spec.ClusterAccess) > 0 {
		uses = append(uses, Use{Feature: providers.FeatureClusterAccess, Path: spec.Child("clusterAccess")})
	}
	return uses
}
