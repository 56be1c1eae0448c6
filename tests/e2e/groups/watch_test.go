//go:build e2e && !nomachines

package groups

import (
	"context"
	"maps"
	"slices"
	"sync"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

// census counts the objects that are available after every event of a watch, which holds what a poll would miss.
type census struct {
	mu        sync.Mutex
	available map[string]bool
	fewest    int
}

func (c *census) see(name string, available bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if available {
		c.available[name] = true
	} else {
		delete(c.available, name)
	}
	c.fewest = min(c.fewest, len(c.available))
}

func (c *census) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.available))
}

// lowest returns the fewest that were available since it was last called.
func (c *census) lowest() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	fewest := c.fewest
	c.fewest = len(c.available)
	return fewest
}

// watchNodes counts the Nodes of a group that are Ready and not cordoned.
func (s *story) watchNodes(ctx context.Context, group string) *census {
	c := &census{available: map[string]bool{}}
	see := func(object any) { node := object.(*corev1.Node); c.see(node.Name, inService(node)) }
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(s.Clientset.CoreV1().RESTClient(), "nodes", "",
			func(options *metav1.ListOptions) { options.LabelSelector = v1alpha1.LabelInstanceGroup + "=" + group }),
		ObjectType: &corev1.Node{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    see,
			UpdateFunc: func(_, node any) { see(node) },
			DeleteFunc: func(node any) {
				name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(node) // A Node has a name.
				c.see(name, false)
			},
		},
	})
	go informer.RunWithContext(ctx)
	s.Eventually(informer.HasSynced).Should(BeTrue())
	return c
}

func inService(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// watchServers counts the server's Pods that are Ready and not being deleted, and notes which were evicted.
func (s *story) watchServers(ctx context.Context) *census {
	c := &census{available: map[string]bool{}}
	s.Expect(s.WatchPods(ctx, namespace, func(pod *corev1.Pod, gone bool) {
		if pod.Labels["app"] == "server" {
			if cluster.Condition(pod, corev1.DisruptionTarget).Reason == "EvictionByEvictionAPI" {
				s.evicted.Store(pod.Name, true)
			}
			c.see(pod.Name, !gone && pod.DeletionTimestamp == nil && cluster.Ready(pod))
		}
	})).To(Succeed())
	return c
}

// requireEvicted fails for a Pod that was lost with its node instead.
func (s *story) requireEvicted(pods []string) {
	s.t.Helper()
	for _, pod := range pods {
		_, evicted := s.evicted.Load(pod)
		s.Expect(evicted).To(BeTrue(), "Pod %s was not evicted", pod)
	}
}
