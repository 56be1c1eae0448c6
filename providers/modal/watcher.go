package modal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

const (
	// resumeRate is how many sessions are opened each second when no one waits for them, as after a restart
	// or an outage. A thousand are back within the minute that a Pod stays Ready without a status.
	resumeRate = 20
	// Each queued sandbox is asked about at queueInterval, and all of them together at most queueRate times a second.
	queueInterval = 500 * time.Millisecond
	queueRate     = 15
	// endMemory is how long Status remembers why a sandbox ended.
	endMemory = 5 * time.Minute
)

// errUnseen ends a watcher whose sandbox was never seen to end, and so may yet turn up.
var errUnseen = fmt.Errorf("%w: Modal does not know the sandbox", providers.ErrNotFound)

// watcher follows one sandbox until it ends. Its session with the agent brings each change of status,
// and a long poll brings the end.
type watcher struct {
	p     *provider
	ref   providers.Ref
	agent *agentclient.Client
	began time.Time
	// config is the image's, if this process launched the sandbox.
	config imageConfig
	// life ends with ErrNotFound, and the reason, when the sandbox does.
	life context.Context
	end  context.CancelCauseFunc
	// wanted lets the next look at the sandbox skip resumeRate.
	wanted chan struct{}

	mu  sync.Mutex
	box sandbox
	// final is the status of a Pod that finished before its sandbox did.
	final *providers.Status
}

// watch returns the sandbox's watcher, which it starts if there is none.
func (p *provider) watch(ref providers.Ref) *watcher {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watchers[ref.Key]; w != nil {
		return w
	}
	return p.startWatcher(sandbox{Instance: providers.Instance{Ref: ref}})
}

// watchLaunched gets the agent ready while the controllers record the launch.
func (p *provider) watchLaunched(box sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watchers[box.Key]; w == nil || w.life.Err() != nil {
		p.startWatcher(box)
	}
}

// rewatch replaces a watcher that gave up on a sandbox which has now been found.
func (p *provider) rewatch(box sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watchers[box.Key]; w != nil && errors.Is(context.Cause(w.life), errUnseen) {
		p.startWatcher(box)
	}
}

func (p *provider) unwatch(key providers.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.watchers[key]; w != nil {
		w.end(fmt.Errorf("%w: the sandbox was terminated", providers.ErrNotFound))
	}
}

// startWatcher needs p.mu. The sandbox has no State if Modal has yet to be asked.
func (p *provider) startWatcher(box sandbox) *watcher {
	w := &watcher{p: p, ref: box.Ref, box: box, began: time.Now(), config: box.config, wanted: make(chan struct{}, 1)}
	w.life, w.end = context.WithCancelCause(p.life)
	connected := false
	w.agent = agentclient.New(func(ctx context.Context) (io.ReadWriteCloser, error) {
		again := connected
		connected = true
		return w.dial(ctx, again)
	}, w.statusChanged)
	p.watchers[box.Key] = w
	go w.run()
	return w
}

func (w *watcher) run() {
	w.awaitHeld()
	go w.awaitEnd()
	w.agent.Run(w.life)
	if w.p.life.Err() != nil {
		return
	}
	w.p.announce(providers.InstanceChanged, w.ref.Key)
	w.p.announce(providers.WorkloadChanged, w.ref.Key)
	pause.For(w.p.life, endMemory)
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	if w.p.watchers[w.ref.Key] == w {
		delete(w.p.watchers, w.ref.Key)
	}
}

func (w *watcher) awaitHeld() {
	for delay := time.Second; w.sandbox().State == "" && w.life.Err() == nil; delay = min(2*delay, time.Minute) {
		if err := w.refresh(w.life); err != nil && w.life.Err() == nil {
			w.p.log.V(1).Info("could not look up a sandbox", "sandbox", w.ref.ID, "reason", err.Error())
			pause.For(w.life, delay)
		}
	}
	if w.sandbox().State != providers.Queued {
		return
	}
	// A GPU that is free comes within moments.
	for delay := queueInterval / 8; w.sandbox().State == providers.Queued; delay = min(2*delay, queueInterval) {
		if !pause.For(w.life, delay) || w.p.queuePace.Wait(w.life) != nil {
			return
		}
		box := w.sandbox()
		_ = w.note(call(w.life, w.p, callTimeout, func(ctx context.Context, c *client) (sandbox, error) {
			err := c.readTask(ctx, &box)
			return box, err
		}))
	}
	w.p.announce(providers.InstanceChanged, w.ref.Key)
}

// awaitEnd learns of a preemption at once. A session with a machine that has vanished can take a minute to break.
func (w *watcher) awaitEnd() {
	for delay := time.Second; w.life.Err() == nil; {
		next := time.Now().Add(longPoll)
		if err := w.pollEnd(); err != nil {
			next, delay = time.Now().Add(wait.Jitter(delay, 1)), min(2*delay, longPoll)
		} else {
			delay = time.Second
		}
		pause.For(w.life, time.Until(next))
	}
}

func (w *watcher) pollEnd() error {
	ctx, cancel := context.WithTimeout(w.life, longPoll+callTimeout)
	defer cancel()
	c, err := w.p.connect(ctx, &w.p.polls)
	if err != nil {
		return err
	}
	box := w.sandbox()
	err = c.readEnd(ctx, &box, longPoll)
	return w.note(box, err)
}

// dial asks Modal first when it is not the first try, since a session that broke may mean a sandbox that ended.
func (w *watcher) dial(ctx context.Context, again bool) (io.ReadWriteCloser, error) {
	if again {
		if err := w.refresh(ctx); err != nil {
			return nil, err
		}
	}
	c, err := w.p.connect(ctx, &w.p.calls)
	if err != nil {
		return nil, err
	}
	return w.p.dialAgent(ctx, c, w.sandbox().ID)
}

func (w *watcher) refresh(ctx context.Context) error {
	turn := w.p.resumePace.Reserve()
	select {
	case <-time.After(turn.Delay()):
	case <-w.wanted:
		turn.Cancel()
	case <-ctx.Done():
		turn.Cancel()
		return ctx.Err()
	}
	return w.note(w.p.lookUp(ctx, w.sandbox().Ref))
}

// note records Modal's answer about the sandbox, and ends the watcher if it is gone.
func (w *watcher) note(box sandbox, err error) error {
	switch {
	case errors.Is(err, providers.ErrNotFound), isNotFound(err):
		if time.Since(w.began) < visibilityDelay {
			return later(time.Second, "Modal does not show the sandbox yet")
		}
		err = errUnseen
	case errors.Is(err, providers.ErrNotOwned):
		err = fmt.Errorf("%w: %w", providers.ErrNotFound, err)
	case err != nil:
		return err
	case box.State == providers.Gone:
		err = fmt.Errorf("%w: the sandbox ended: %s", providers.ErrNotFound, box.Message)
	default:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.box = box
		return nil
	}
	w.end(err)
	return err
}

func (w *watcher) sandbox() sandbox {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.box
}

func (w *watcher) statusChanged() {
	if status, err := w.agent.Status(); err == nil && status.Finished() {
		w.mu.Lock()
		w.final = &status
		w.mu.Unlock()
	}
	w.p.announce(providers.WorkloadChanged, w.ref.Key)
}

// status takes only the agent's word for how a Pod ended. A sandbox that ends first has no status.
func (w *watcher) status() (providers.Status, error) {
	status, err := w.agent.Status()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && w.final != nil {
		status = *w.final
		status.Containers = (&corev1.PodStatus{ContainerStatuses: status.Containers}).DeepCopy().ContainerStatuses
		return status, nil
	}
	return status, w.explain(err)
}

// explain prefers the end of the sandbox to the broken session that it causes.
func (w *watcher) explain(err error) error {
	if cause := context.Cause(w.life); err != nil && errors.Is(cause, providers.ErrNotFound) {
		return cause
	}
	return err
}
