package room

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/pause"
)

const (
	// RealNodes is a label selector that leaves out Nebula's virtual nodes.
	RealNodes = "!" + v1alpha1.LabelProvider
	// residentPods is a field selector for the Pods that take room.
	residentPods = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	// announceInterval spaces the news of a busy cluster, each piece of which has every waiting Pod looked at.
	announceInterval = 250 * time.Millisecond
)

// Tracker watches all of a cluster's real nodes and running Pods, and keeps only what a Snapshot needs.
type Tracker struct {
	nodes, pods cache.SharedIndexInformer
	freed       chan struct{}

	mu sync.Mutex
	// snapshot is nil when it has to be made again.
	snapshot *Snapshot
}

// resident is what is kept of a Pod.
type resident struct {
	metav1.ObjectMeta
	Resident
}

// NewTracker returns a tracker for a client of the core API group. guest names a Pod for bookings: it
// returns the namespace/name of the user's Pod, or nothing for a Pod that is not Nebula's.
func NewTracker(core rest.Interface, guest func(*corev1.Pod) string) (*Tracker, error) {
	watch := func(resource string, filter func(*metav1.ListOptions)) *cache.ListWatch {
		return cache.NewFilteredListWatchFromClient(core, resource, metav1.NamespaceAll, filter)
	}
	t := &Tracker{
		nodes: cache.NewSharedIndexInformer(watch("nodes", func(o *metav1.ListOptions) { o.LabelSelector = RealNodes }), &corev1.Node{}, 0, nil),
		pods:  cache.NewSharedIndexInformer(watch("pods", func(o *metav1.ListOptions) { o.FieldSelector = residentPods }), &corev1.Pod{}, 0, nil),
		freed: make(chan struct{}, 1),
	}
	_, nodeErr := t.nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { t.changed(true) },
		DeleteFunc: func(any) { t.changed(true) },
		UpdateFunc: func(before, after any) {
			a, b := before.(*corev1.Node), after.(*corev1.Node)
			if !maps.Equal(a.Labels, b.Labels) || !equality.Semantic.DeepEqual(a.Spec, b.Spec) || !equality.Semantic.DeepEqual(a.Status, b.Status) {
				t.changed(true)
			}
		},
	})
	_, podErr := t.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { t.changed(false) },
		DeleteFunc: func(any) { t.changed(true) },
		UpdateFunc: func(before, after any) {
			if before.(*resident).Resident != after.(*resident).Resident {
				t.changed(true)
			}
		},
	})
	return t, errors.Join(nodeErr, podErr, t.nodes.SetTransform(trimNode), t.pods.SetTransform(trimPod(guest)))
}

func trimNode(obj any) (any, error) {
	if node, ok := obj.(*corev1.Node); ok {
		var conditions []corev1.NodeCondition
		if usable(node) {
			conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		}
		node.ManagedFields, node.Annotations = nil, nil
		node.Status = corev1.NodeStatus{Allocatable: node.Status.Allocatable, Conditions: conditions}
	}
	return obj, nil
}

func trimPod(guest func(*corev1.Pod) string) cache.TransformFunc {
	return func(obj any) (any, error) {
		pod, ok := obj.(*corev1.Pod)
		if !ok {
			return obj, nil
		}
		size := SizeOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
		size.Pods = 1
		return &resident{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion},
			Resident:   Resident{Guest: guest(pod), Node: pod.Spec.NodeName, Size: size},
		}, nil
	}
}

func (t *Tracker) changed(freed bool) {
	t.mu.Lock()
	t.snapshot = nil
	t.mu.Unlock()
	if freed {
		select {
		case t.freed <- struct{}{}:
		default:
		}
	}
}

// Run watches until ctx ends. It calls announce once the cluster has been listed, and then whenever room may have been freed.
func (t *Tracker) Run(ctx context.Context, announce func()) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.nodes.RunWithContext(ctx) })
	running.Go(func() { t.pods.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), t.nodes.HasSynced, t.pods.HasSynced) {
		return
	}
	for {
		announce()
		if !pause.For(ctx, announceInterval) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-t.freed:
		}
	}
}

// Nodes returns the real nodes, usable or not, with their labels, spec and allocatable resources.
// It reports false until they have been listed.
func (t *Tracker) Nodes() ([]*corev1.Node, bool) {
	synced := t.nodes.HasSynced()
	var nodes []*corev1.Node
	for _, obj := range t.nodes.GetStore().List() {
		nodes = append(nodes, obj.(*corev1.Node))
	}
	return nodes, synced
}

// Room implements Reporter.
func (t *Tracker) Room() *Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.snapshot == nil && t.pods.HasSynced() && t.nodes.HasSynced() {
		var all []Resident
		for _, obj := range t.pods.GetStore().List() {
			all = append(all, obj.(*resident).Resident)
		}
		nodes, _ := t.Nodes()
		t.snapshot = NewSnapshot(nodes, all)
	}
	return t.snapshot
}
