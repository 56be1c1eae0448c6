package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

const indexToken = "token"

var errNotSynced = errors.New("the member cluster's Pods have not been listed yet")

// watcher mirrors this install's remote Pods and the member's room, and knows when not to be believed.
type watcher struct {
	pods    cache.SharedIndexInformer
	tracker *room.Tracker
	// These are apart so that trouble with the room does not hide what the Pods are doing.
	podHealth, roomHealth *watchHealth
}

func newWatcher(config *rest.Config, selector string, guest func(*corev1.Pod) string) (*watcher, error) {
	w := &watcher{podHealth: newWatchHealth(), roomHealth: newWatchHealth()}
	connect := func(health *watchHealth) (*corev1client.CoreV1Client, error) {
		observed := rest.CopyConfig(config)
		observed.Wrap(health.observe)
		return corev1client.NewForConfig(observed)
	}
	podClient, err := connect(w.podHealth)
	if err != nil {
		return nil, err
	}
	roomClient, err := connect(w.roomHealth)
	if err != nil {
		return nil, err
	}
	ours := cache.NewFilteredListWatchFromClient(podClient.RESTClient(), "pods", metav1.NamespaceAll,
		func(opts *metav1.ListOptions) { opts.LabelSelector = selector })
	w.pods = cache.NewSharedIndexInformer(ours, &corev1.Pod{}, 0,
		cache.Indexers{indexToken: podToken, cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	w.tracker, err = room.NewTracker(roomClient.RESTClient(), guest)
	return w, errors.Join(err, w.pods.SetTransform(trim))
}

func (w *watcher) failing() bool {
	return w.podHealth.failure() != nil || w.roomHealth.failure() != nil
}

// stale returns why the mirror of the Pods may be out of date, or nil.
func (w *watcher) stale() error {
	failure := w.podHealth.failure()
	switch {
	case failure != nil:
		return fmt.Errorf("watching the member cluster's Pods: %w", failure)
	case w.pods.IsStopped() || !w.pods.HasSynced():
		return errNotSynced
	}
	return nil
}

// silent returns an error while the member is known not to answer at all.
func (w *watcher) silent() error {
	err := w.stale()
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return err
	}
	return nil
}

func (w *watcher) podsBy(index, value string) []*corev1.Pod {
	// The only error is an unknown index.
	objects, _ := w.pods.GetIndexer().ByIndex(index, value)
	pods := make([]*corev1.Pod, len(objects))
	for i, obj := range objects {
		pods[i] = obj.(*corev1.Pod)
	}
	return pods
}

func (m *member) Run(ctx context.Context, notify func(providers.Event)) {
	ctx = klog.NewContext(ctx, m.log)
	w := m.watch
	emit := func(obj any, kinds ...providers.EventKind) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		if key, ok := keyOf(obj); ok {
			for _, kind := range kinds {
				notify(providers.Event{Kind: kind, Key: key})
			}
		}
	}
	podChanged := func(obj any) { emit(obj, providers.InstanceChanged, providers.WorkloadChanged) }
	// When Status begins or ceases to answer, every Pod is worth another look.
	lookAgain := func() {
		for _, pod := range w.pods.GetStore().List() {
			podChanged(pod)
		}
	}

	_, err := w.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    podChanged,
		DeleteFunc: podChanged,
		UpdateFunc: func(before, after any) {
			if m.instance(before.(*corev1.Pod)) != m.instance(after.(*corev1.Pod)) {
				emit(after, providers.InstanceChanged)
			}
			emit(after, providers.WorkloadChanged)
		},
	})
	if err != nil {
		m.log.Error(err, "a member cluster can be run only once")
		return
	}

	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { w.pods.RunWithContext(ctx) })
	listed := func() bool {
		select {
		case <-w.pods.HasSyncedChecker().Done():
			return true
		case <-ctx.Done():
			return false
		}
	}
	running.Go(func() {
		w.tracker.Run(ctx, func() {
			if listed() {
				notify(providers.Event{Kind: providers.OffersChanged})
			}
		})
	})
	running.Go(func() {
		if listed() {
			lookAgain()
			m.sweepNamespaces(ctx)
		}
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.roomHealth.changed:
		case <-w.podHealth.changed:
			lookAgain()
		}
		// This does not wait for a list: that the member is down is all there is to know of its offers.
		notify(providers.Event{Kind: providers.OffersChanged})
	}
}

func keyOf(obj any) (providers.Key, bool) {
	pod, ok := obj.(*corev1.Pod)
	if !ok {
		return providers.Key{}, false
	}
	return providers.KeyFromTags(pod.Labels)
}

func podToken(obj any) ([]string, error) {
	if key, ok := keyOf(obj); ok {
		return []string{key.Token()}, nil
	}
	return nil, nil
}

// trim drops what is never read from the mirror, which is most of an object.
func trim(obj any) (any, error) {
	if pod, ok := obj.(*corev1.Pod); ok {
		pod.ManagedFields, pod.Spec = nil, corev1.PodSpec{NodeName: pod.Spec.NodeName, RestartPolicy: pod.Spec.RestartPolicy}
	}
	return obj, nil
}
