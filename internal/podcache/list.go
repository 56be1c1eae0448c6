package podcache

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// List returns the matching Pods of every watch. They share memory with the cache: do not change them.
func (c *Cache) List(ctx context.Context, opts ...client.ListOption) (pods []corev1.Pod, _ error) {
	for _, each := range c.caches {
		var list corev1.PodList
		if err := each.List(ctx, &list, append(opts, client.UnsafeDisableDeepCopy)...); err != nil {
			return nil, err
		}
		pods = append(pods, list.Items...)
	}
	return pods, nil
}
