package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/lanes"
)

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=nodepools;queues;nodeclaims,verbs=get;list;watch

// Start implements manager.Runnable. It reads past the cache, which may be behind what the last leader wrote.
func (l *Ledger) Start(ctx context.Context) error {
	if !retry(ctx, l.loadTotals) || !retry(ctx, l.loadShares) {
		return nil
	}
	informer, err := l.Cache.GetInformer(ctx, &v1alpha1.NodeClaim{})
	if err != nil {
		return err
	}
	watch, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { l.watched(obj.(*v1alpha1.NodeClaim)) },
		UpdateFunc: l.replaced,
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			l.removed(obj.(*v1alpha1.NodeClaim))
		},
	})
	if err != nil {
		return err
	}
	if !retry(ctx, func(ctx context.Context) error { return l.catchUp(ctx, watch.HasSynced) }) {
		return nil
	}

	l.mu.Lock()
	close(l.ready)
	l.announceAll()
	l.mu.Unlock()
	l.keepShares(ctx)
	return nil
}

// replaced handles an update, which after a gap in the watch may be another claim of the same name.
func (l *Ledger) replaced(before, after any) {
	old, claim := before.(*v1alpha1.NodeClaim), after.(*v1alpha1.NodeClaim)
	if old.UID != claim.UID {
		l.removed(old)
	}
	l.watched(claim)
}

// retry repeats a step until it succeeds, and reports false if the context ends first.
func retry(ctx context.Context, step func(context.Context) error) bool {
	return nil == wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := step(ctx)
		if err != nil {
			lanes.Report(ctx, fmt.Errorf("opening the ledger: %w", err))
		}
		return err == nil, nil
	})
}

func (l *Ledger) loadTotals(ctx context.Context) error {
	var (
		pools  v1alpha1.NodePoolList
		queues v1alpha1.QueueList
	)
	if err := errors.Join(l.Live.List(ctx, &pools), l.Live.List(ctx, &queues)); err != nil {
		return err
	}
	for _, pool := range pools.Items {
		l.load(Key{Pool, pool.Name}, pool.UID, pool.Status.Cost)
	}
	for _, queue := range queues.Items {
		l.load(Key{Queue, queue.Name}, queue.UID, queue.Status.Cost)
	}
	return nil
}

func (l *Ledger) load(key Key, uid types.UID, cost *v1alpha1.Cost) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.book(key)
	if b.uid = uid; cost != nil {
		b.load(cost)
		b.inherited = cost.Through.Time
	}
}

// catchUp waits until the watch has passed the newest claim that exists. If that one is deleted before
// the watch begins it never will, hence the limit.
func (l *Ledger) catchUp(ctx context.Context, synced func() bool) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeClaimList"))
	if err := l.Live.List(ctx, list); err != nil {
		return err
	}
	var newest string
	for i := range list.Items {
		if version := list.Items[i].ResourceVersion; newer(version, newest) {
			newest = version
		}
	}
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 5*time.Second, true, func(context.Context) (bool, error) {
		l.mu.Lock()
		seen := l.version
		l.mu.Unlock()
		return synced() && (newest == "" || !newer(newest, seen)), nil
	})
}
