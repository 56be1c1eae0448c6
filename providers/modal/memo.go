package modal

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

// failureMemory keeps replicas from each repeating what has just failed.
const failureMemory = 15 * time.Second

// memo does a piece of work once for all who ask, and remembers the result for a while. The work
// goes on when its callers give up.
type memo[Key comparable, Value any] struct {
	// keep is how long a success is remembered, and timeout how long the work may take.
	keep, timeout time.Duration

	mu      sync.Mutex
	entries map[Key]*memoEntry[Value]
}

type memoEntry[Value any] struct {
	began time.Time
	done  chan struct{}
	value Value
	err   error
}

// start returns the key's entry, and begins the work unless that has been done.
func (m *memo[Key, Value]) start(life context.Context, key Key, work func(context.Context) (Value, error)) *memoEntry[Value] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry, ok := m.entries[key]; ok {
		return entry
	}
	if m.entries == nil {
		m.entries = map[Key]*memoEntry[Value]{}
	}
	entry := &memoEntry[Value]{began: time.Now(), done: make(chan struct{})}
	m.entries[key] = entry
	go func() {
		ctx, cancel := context.WithTimeout(life, m.timeout)
		entry.value, entry.err = work(ctx)
		cancel()
		close(entry.done)

		keep := m.keep
		if entry.err != nil {
			keep = cmp.Or(providers.RetryDelay(entry.err), failureMemory)
		}
		pause.For(life, keep)
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.entries, key)
	}()
	return entry
}

// await reports whether the work is done, or was done before ctx ended.
func (e *memoEntry[Value]) await(ctx context.Context) bool {
	select {
	case <-e.done:
	case <-ctx.Done():
	}
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// get waits for the key's result.
func (m *memo[Key, Value]) get(ctx, life context.Context, key Key, work func(context.Context) (Value, error)) (value Value, err error) {
	entry := m.start(life, key, work)
	if !entry.await(ctx) {
		return value, ctx.Err()
	}
	return entry.value, entry.err
}
