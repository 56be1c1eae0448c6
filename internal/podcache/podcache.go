// Package podcache watches the Pods that concern Nebula and no others: those that opt in, which the
// manager's cache holds, and those on a virtual node without the label, such as a DaemonSet's or one
// whose label was removed while it ran.
package podcache

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch

// OptedIn selects the Pods that the manager's own cache must hold.
func OptedIn() labels.Selector {
	return labels.SelectorFromSet(labels.Set{v1alpha1.LabelEnabled: "true"})
}

// Cache is the union of the watches.
type Cache struct {
	caches []cache.Cache
}

// New adds a watch for each provider's node to the manager. They run on every replica.
func New(ctx context.Context, mgr manager.Manager, providers []string) (*Cache, error) {
	notOptedIn, err := labels.Parse(v1alpha1.LabelEnabled + "!=true")
	if err != nil {
		return nil, err
	}
	c := &Cache{caches: []cache.Cache{mgr.GetCache()}}
	for _, provider := range providers {
		onNode, err := cache.New(mgr.GetConfig(), cache.Options{
			HTTPClient:           mgr.GetHTTPClient(),
			Scheme:               mgr.GetScheme(),
			Mapper:               mgr.GetRESTMapper(),
			DefaultLabelSelector: notOptedIn,
			DefaultFieldSelector: fields.OneTermEqualSelector("spec.nodeName", v1alpha1.VirtualNodeName(provider)),
			DefaultTransform:     cache.TransformStripManagedFields(),
		})
		if err == nil {
			_, err = onNode.GetInformer(ctx, &corev1.Pod{})
		}
		if err == nil {
			err = mgr.Add(onNode)
		}
		if err != nil {
			return nil, fmt.Errorf("watching the Pods on %s: %w", v1alpha1.VirtualNodeName(provider), err)
		}
		c.caches = append(c.caches, onNode)
	}
	return c, nil
}

// Watch sends the Pod events of every watch to a controller.
func (c *Cache) Watch(b *builder.Builder, h handler.EventHandler, only ...predicate.Predicate) *builder.Builder {
	for _, each := range c.caches {
		b = b.WatchesRawSource(source.Kind[client.Object](each, &corev1.Pod{}, h, only...))
	}
	return b
}

// Get returns a Pod, or nil when no watch holds it. That is no proof that it is gone.
// It shares memory with the cache: do not change it.
func (c *Cache) Get(ctx context.Context, key client.ObjectKey) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	for _, each := range c.caches {
		switch err := each.Get(ctx, key, pod, client.UnsafeDisableDeepCopy); {
		case err == nil:
			return pod, nil
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	return nil, nil
}

// Of returns a claim's Pod as Get does, or nil once the API server confirms that it is gone.
func (c *Cache) Of(ctx context.Context, claim *v1alpha1.NodeClaim, live client.Reader) (*corev1.Pod, error) {
	pod, err := c.Get(ctx, claims.PodKey(claim))
	if err != nil || (pod != nil && pod.UID == claim.Spec.PodRef.UID) {
		return pod, err
	}
	return claims.PodOf(ctx, claim, live)
}
