// Package lanes runs the steps of a reconcile that call a cloud outside the controller's workers.
// Each lane has its own slots, so a slow provider or region delays nothing but itself.
package lanes

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// Width is how many steps of one lane run at once.
	Width = 16
	// stepTimeout frees the slot of a call that never answers.
	stepTimeout = 2 * time.Minute
	minBackoff  = 100 * time.Millisecond
	maxBackoff  = 30 * time.Second
)

// Queue is a controller's work queue.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Step is one piece of slow work. It returns when to reconcile again, or zero to wait for an event.
// After an error the request is retried with back-off, or at the returned time if that is sooner.
type Step func(ctx context.Context) (time.Duration, error)

// Runner runs at most one step for each request. It is a source: add it with WatchesRawSource.
type Runner struct {
	backoff workqueue.TypedRateLimiter[reconcile.Request]

	mu    sync.Mutex
	queue Queue
	lanes map[string]*lane
	// running is true for a request that was reconciled during its step and so needs another look.
	running map[reconcile.Request]bool
}

// lane runs its steps in the order that they came. One that waits has no goroutine, since a new leader has one for every Pod.
type lane struct {
	waiting []func()
	workers int
}

// New returns an idle Runner.
func New() *Runner {
	return &Runner{
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](minBackoff, maxBackoff),
		lanes:   map[string]*lane{},
		running: map[reconcile.Request]bool{},
	}
}

// Start implements source.Source.
func (r *Runner) Start(_ context.Context, queue Queue) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = queue
	return nil
}

func (r *Runner) String() string { return "finished steps" }

// Busy reports whether a step of the request is under way. If so, the request is reconciled again
// when it ends. Call it before reading any state that the step may change.
func (r *Runner) Busy(req reconcile.Request) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, busy := r.running[req]
	if busy {
		r.running[req] = true
	}
	return busy
}

// Forget drops the back-off of a request whose object is gone.
func (r *Runner) Forget(req reconcile.Request) { r.backoff.Forget(req) }

// Go starts a step for a request that is not Busy. ctx is the reconcile's, which lasts as long as the controller.
func (r *Runner) Go(ctx context.Context, req reconcile.Request, name string, step Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lanes[name] == nil {
		r.lanes[name] = &lane{}
	}
	r.running[req] = false
	l := r.lanes[name]
	l.waiting = append(l.waiting, func() {
		after, err := run(ctx, step)
		r.finish(ctx, req, after, err)
	})
	if l.workers < Width {
		l.workers++
		go func() {
			for job := r.next(l); job != nil; job = r.next(l) {
				job()
			}
		}()
	}
}

// next returns a lane's oldest job, or nil if the worker is to end.
func (r *Runner) next(l *lane) (job func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(l.waiting) == 0 {
		l.workers--
		return nil
	}
	job, l.waiting[0] = l.waiting[0], nil
	l.waiting = l.waiting[1:]
	return job
}

func run(ctx context.Context, step Step) (after time.Duration, err error) {
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	// One provider's bug must not take down the manager, and with it every other provider.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return step(ctx)
}

func (r *Runner) finish(ctx context.Context, req reconcile.Request, after time.Duration, err error) {
	if err == nil {
		r.backoff.Forget(req)
	} else {
		after = Sooner(after, r.backoff.When(req))
		Report(ctx, err)
	}

	r.mu.Lock()
	again, queue := r.running[req], r.queue
	delete(r.running, req)
	r.mu.Unlock()
	if again {
		queue.Add(req)
	} else if after > 0 {
		queue.AddAfter(req, after)
	}
}

// Sooner returns the shorter of two waits, where zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

// Retry ends a reconcile. A conflict only means that the cache was behind, so it is retried without a log line.
func Retry(err error) (reconcile.Result, error) {
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: minBackoff}, nil
	}
	return reconcile.Result{}, err
}

// Requeue ends a reconcile with the outcome of a step that ran inside it.
func Requeue(after time.Duration, err error) (reconcile.Result, error) {
	if err != nil {
		return Retry(err)
	}
	return reconcile.Result{RequeueAfter: after}, nil
}

// Report logs an error that will be retried, unless it is only a conflict or the manager stopping.
func Report(ctx context.Context, err error) {
	if ctx.Err() == nil && !apierrors.IsConflict(err) {
		log.FromContext(ctx).Error(err, "will retry")
	}
}
