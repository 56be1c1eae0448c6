package claims

import (
	"context"
	"fmt"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Index is a way of looking claims up in the cache.
type Index string

// The indexes.
const (
	ByUID      Index = "uid"
	ByProvider Index = "provider"
	ByPool     Index = "pool"
	ByQueue    Index = "queue"
	ByLaunch   Index = "launch"
)

// AddIndexes registers every Index.
func AddIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	for index, value := range map[Index]func(*v1alpha1.NodeClaim) string{
		ByUID:      func(c *v1alpha1.NodeClaim) string { return string(c.UID) },
		ByProvider: func(c *v1alpha1.NodeClaim) string { return c.Spec.Provider },
		ByPool:     func(c *v1alpha1.NodeClaim) string { return c.Spec.PoolRef },
		ByQueue:    func(c *v1alpha1.NodeClaim) string { return c.Spec.QueueRef },
		ByLaunch:   func(c *v1alpha1.NodeClaim) string { return ptr.Deref(c.Spec.Gang, v1alpha1.GangSeat{}).Launch },
	} {
		extract := func(obj client.Object) []string {
			if indexed := value(obj.(*v1alpha1.NodeClaim)); indexed != "" {
				return []string{indexed}
			}
			return nil
		}
		if err := indexer.IndexField(ctx, &v1alpha1.NodeClaim{}, string(index), extract); err != nil {
			return fmt.Errorf("indexing NodeClaims by %s: %w", index, err)
		}
	}
	return nil
}

// List returns the cached claims with a value. They share memory with the cache: do not change them.
func (i Index) List(ctx context.Context, cache client.Reader, value string, more ...client.ListOption) ([]v1alpha1.NodeClaim, error) {
	var list v1alpha1.NodeClaimList
	err := cache.List(ctx, &list, append(more, client.MatchingFields{string(i): value}, client.UnsafeDisableDeepCopy)...)
	return list.Items, err
}

// Each visits what List returns, for event handlers, which have nobody to return an error to.
func (i Index) Each(ctx context.Context, cache client.Reader, value string, visit func(*v1alpha1.NodeClaim)) {
	found, err := i.List(ctx, cache, value)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "listing NodeClaims", "index", i, "value", value)
	}
	for n := range found {
		visit(&found[n])
	}
}
