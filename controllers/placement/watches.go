package placement

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
)

const (
	workers = 16
	// indexWaiting finds the Pods that wait to be placed, so that waking them does not scan a running fleet.
	indexWaiting = "waiting"
	indexGang    = "gang"
	// Values of indexWaiting: every such Pod, and those that have a PodGroup. A prefix is followed by a name.
	anyPod, inPodGroup, queuePrefix, gangPrefix = "any", "podgroup", "queue/", "gang/"
)

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) (err error) {
	r.memory = newMemory(r.Clock)
	r.board = &board{
		cache: r.Client, ledger: r.Ledger, memory: r.memory, clock: r.Clock,
		stirred: make(chan struct{}, 1), applicants: map[types.NamespacedName]*applicant{}, launches: map[string]*launch{},
	}
	r.market, err = newMarket(mgr, r.Registry, func() { r.board.wakeAll(r.waitingPods(ctx, anyPod)) }, r.board.stir)
	if err := errors.Join(err, addIndexes(ctx, mgr.GetFieldIndexer())); err != nil {
		return err
	}
	r.board.market = r.market

	wake := func(find func(context.Context, client.Object) []types.NamespacedName) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, obj client.Object) []ctrl.Request {
			r.board.stir()
			return requestsFor(find(ctx, obj))
		})
	}
	inPool := func(ctx context.Context, pool client.Object) []types.NamespacedName {
		return r.waitingPods(ctx, anyPod, client.MatchingLabels{v1alpha1.LabelNodePool: pool.GetName()})
	}
	inQueue := func(ctx context.Context, queue client.Object) []types.NamespacedName {
		return append(r.waitingPods(ctx, queuePrefix+queue.GetName()), r.waitingPods(ctx, inPodGroup)...)
	}
	inNamespace := func(ctx context.Context, namespace client.Object) []types.NamespacedName {
		return r.waitingPods(ctx, anyPod, client.InNamespace(namespace.GetName()))
	}
	inGroup := func(ctx context.Context, group client.Object) []types.NamespacedName {
		return r.waitingPods(ctx, inPodGroup, client.InNamespace(group.GetNamespace()))
	}
	everywhere := func(ctx context.Context, _ client.Object) []types.NamespacedName { return r.waitingPods(ctx, anyPod) }
	specChanged := predicate.GenerationChangedPredicate{}
	schedulingChanged := predicate.Or[client.Object](predicate.LabelChangedPredicate{}, predicate.Funcs{
		UpdateFunc: func(e event.UpdateEvent) bool {
			return !equality.Semantic.DeepEqual(e.ObjectOld.(*corev1.Node).Spec, e.ObjectNew.(*corev1.Node).Spec)
		},
	})

	c, err := ctrl.NewControllerManagedBy(mgr).Named("placement").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, UsePriorityQueue: new(true)}).
		For(&corev1.Pod{}, builder.WithPredicates(waitsOrWaited)).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(r.gangChanged)).
		Watches(&v1alpha1.NodeClaim{}, handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, q lanes.Queue) { r.claimChanged(ctx, e.Object, q) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q lanes.Queue) { r.claimChanged(ctx, e.ObjectNew, q) },
			DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q lanes.Queue) { r.claimChanged(ctx, e.Object, q) },
		}).
		Watches(&v1alpha1.NodeClaim{}, claims.WatchCrews(r.Client, claims.Crew.Bound, claims.PodKey)).
		Watches(&v1alpha1.NodePool{}, wake(inPool), builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.Queue{}, wake(inQueue), builder.WithPredicates(specChanged)).
		Watches(&v1alpha1.Disk{}, wake(r.waitingForDisk)).
		Watches(namespaceMetadata(), wake(inNamespace), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&corev1.Node{}, wake(everywhere), builder.WithPredicates(schedulingChanged)).
		WatchesRawSource(source.Func(r.startBoard)).
		Build(r)
	r.watchPodGroups = sync.OnceValue(func() error {
		groups := &metav1.PartialObjectMetadata{}
		groups.SetGroupVersionKind(podGroupKind)
		return c.Watch(source.Kind[client.Object](mgr.GetCache(), groups, wake(inGroup), specChanged))
	})
	return err
}

// waitsOrWaited leaves out the life of a Pod that has been placed. Its deletion still clears what is remembered of it.
var waitsOrWaited = predicate.Funcs{
	CreateFunc: func(e event.CreateEvent) bool { return podstatus.Waiting(e.Object.(*corev1.Pod)) },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return podstatus.Waiting(e.ObjectOld.(*corev1.Pod)) || podstatus.Waiting(e.ObjectNew.(*corev1.Pod))
	},
}

// claimChanged learns from every claim, and wakes its Pod if that waits. It goes ahead of the Pods that have no
// claim yet, or in a large burst its instance would be paid for until every one of them had been given one.
func (r *Reconciler) claimChanged(ctx context.Context, obj client.Object, queue lanes.Queue) {
	claim, pod := obj.(*v1alpha1.NodeClaim), &corev1.Pod{}
	r.memory.learn(claim)
	if r.Client.Get(ctx, claims.PodKey(claim), pod, client.UnsafeDisableDeepCopy) == nil && podstatus.Waiting(pod) {
		queue.(priorityqueue.PriorityQueue[ctrl.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(1)}, ctrl.Request{NamespacedName: claims.PodKey(claim)})
	}
}

// gangChanged has the board count a gang again when one of its Pods starts or ends.
// After a success those that wait read their Job again, which remembers it longer than the Pod does.
func (r *Reconciler) gangChanged(ctx context.Context, obj client.Object) []ctrl.Request {
	pod := obj.(*corev1.Pod)
	gang := podspec.GangName(pod)
	if gang == "" || podspec.Gated(pod) {
		return nil
	}
	r.board.stir()
	if pod.Status.Phase != corev1.PodSucceeded {
		return nil
	}
	return requestsFor(r.waitingPods(ctx, gangPrefix+gang, client.InNamespace(pod.Namespace)))
}

func requestsFor(keys []types.NamespacedName) (requests []ctrl.Request) {
	for _, key := range keys {
		requests = append(requests, ctrl.Request{NamespacedName: key})
	}
	return requests
}

func (r *Reconciler) startBoard(ctx context.Context, queue lanes.Queue) error {
	r.board.open(r.waitingPods(ctx, anyPod), func(key types.NamespacedName) { queue.Add(ctrl.Request{NamespacedName: key}) })
	r.Ledger.Listen(ledger.Listener{
		Changed: func(ledger.Key) { r.board.stir() },
		Ended:   func(_ string, pod types.NamespacedName) { r.board.wake(pod) },
	})
	r.Registry.Listen(providers.Listener{
		Changed: func(string) {
			r.board.stir()
			r.board.wakeAll(r.waitingPods(ctx, anyPod))
		},
		Event: func(e providers.Event) {
			if e.Kind == providers.OffersChanged {
				r.board.stir()
			}
		},
	})
	r.board.stir() // the ledger may have become ready before anyone listened
	go r.board.run(ctx)
	return nil
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	return errors.Join(
		indexer.IndexField(ctx, &corev1.Pod{}, indexWaiting, func(obj client.Object) []string {
			pod := obj.(*corev1.Pod)
			if !podstatus.Waiting(pod) {
				return nil
			}
			values := []string{anyPod, queuePrefix + pod.Labels[v1alpha1.LabelQueue]}
			if gang := podspec.GangName(pod); gang != "" {
				values = append(values, gangPrefix+gang)
			}
			if podspec.PodGroup(pod) != "" {
				values = append(values, inPodGroup)
			}
			return values
		}),
		indexer.IndexField(ctx, &corev1.Pod{}, indexGang, func(obj client.Object) []string {
			if name := podspec.GangName(obj.(*corev1.Pod)); name != "" {
				return []string{name}
			}
			return nil
		}),
	)
}

func (r *Reconciler) waitingPods(ctx context.Context, which string, scope ...client.ListOption) []types.NamespacedName {
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, append(scope, client.MatchingFields{indexWaiting: which}, client.UnsafeDisableDeepCopy)...); err != nil {
		lanes.Report(ctx, err)
	}
	keys := make([]types.NamespacedName, len(pods.Items))
	for i := range pods.Items {
		keys[i] = client.ObjectKeyFromObject(&pods.Items[i])
	}
	return keys
}
