package review

import (
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/manifest"
	"github.com/nebula/nebula/internal/podspec"
)

// view is the pools and queues that a namespace may use, by name. With no namespace it is all of them.
type view struct {
	namespace string
	pools     []v1alpha1.NodePool
	queues    []v1alpha1.Queue
}

// whole reports whether the view is a ClusterReview's.
func (v *view) whole() bool { return v.namespace == "" }

func (v *view) covers(namespace string) bool { return v.whole() || namespace == v.namespace }

// reaches reports whether some pool may use a region. Another tenant's member cluster is none of this one's business.
func (v *view) reaches(provider, region string) bool {
	return v.whole() || slices.ContainsFunc(v.pools, func(pool v1alpha1.NodePool) bool {
		return slices.ContainsFunc(pool.Spec.Providers, func(entry v1alpha1.PoolProvider) bool {
			return entry.Name == provider && (len(entry.Regions) == 0 || slices.Contains(entry.Regions, region))
		})
	})
}

func (v *view) poolNames() (names []string) {
	for _, pool := range v.pools {
		names = append(names, pool.Name)
	}
	return names
}

// viewOf reads past the cache, because a question often follows an apply at once.
func (r *Reconciler) viewOf(ctx context.Context, namespace string) (*view, error) {
	var (
		pools  v1alpha1.NodePoolList
		queues v1alpha1.QueueList
		own    = namespaceMetadata()
	)
	err := errors.Join(r.Live.List(ctx, &pools), r.Live.List(ctx, &queues))
	if namespace != "" {
		err = errors.Join(err, r.Live.Get(ctx, client.ObjectKey{Name: namespace}, own))
	}
	hidden := func(selector *metav1.LabelSelector) bool {
		allowed, _ := podspec.Allows("", selector, own.Labels) // a malformed one allows nobody
		return namespace != "" && !allowed
	}
	slices.SortFunc(pools.Items, func(a, b v1alpha1.NodePool) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(queues.Items, func(a, b v1alpha1.Queue) int { return strings.Compare(a.Name, b.Name) })
	return &view{
		namespace: namespace,
		pools:     slices.DeleteFunc(pools.Items, func(p v1alpha1.NodePool) bool { return hidden(p.Spec.NamespaceSelector) }),
		queues:    slices.DeleteFunc(queues.Items, func(q v1alpha1.Queue) bool { return hidden(q.Spec.NamespaceSelector) }),
	}, err
}

// overlay shows the view's pools and queues to whatever reads the cache.
func (v *view) overlay() (overlay manifest.Overlay, err error) {
	overlay = manifest.Overlay{}
	for _, pool := range v.pools {
		pool.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodePool"))
		err = errors.Join(err, overlay.Add(&pool))
	}
	for _, queue := range v.queues {
		queue.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Queue"))
		err = errors.Join(err, overlay.Add(&queue))
	}
	return overlay, err
}
