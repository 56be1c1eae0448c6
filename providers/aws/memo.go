package aws

import (
	"context"
	"sync"
	"time"
)

// memoTimeout covers the longest piece of work, which is reading a region's catalogue.
const memoTimeout = 2 * time.Minute

// memo does a piece of work once for all who ask, and remembers a success for a while. The work
// goes on when its callers give up.
type memo[Key comparable, Value any] struct {
	keep time.Duration

	mu      sync.Mutex
	entries map[Key]*outcome[Value]
}

// outcome may be read once done is closed.
type outcome[Value any] struct {
	began time.Time
	done  chan struct{}
	value Value
	err   error
}

func newOutcome[Value any]() *outcome[Value] {
	return &outcome[Value]{began: time.Now(), done: make(chan struct{})}
}

func (o *outcome[Value]) await(ctx context.Context) (value Value, err error) {
	select {
	case <-o.done:
		return o.value, o.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func (m *memo[Key, Value]) get(ctx context.Context, key Key, work func(context.Context) (Value, error)) (Value, error) {
	m.mu.Lock()
	entry := m.entries[key]
	if entry == nil || closed(entry.done) && (entry.err != nil || time.Since(entry.began) >= m.keep) {
		if m.entries == nil {
			m.entries = map[Key]*outcome[Value]{}
		}
		entry = newOutcome[Value]()
		m.entries[key] = entry
		go func() {
			defer close(entry.done)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), memoTimeout)
			defer cancel()
			entry.value, entry.err = work(ctx)
		}()
	}
	m.mu.Unlock()
	return entry.await(ctx)
}

func (m *memo[Key, Value]) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.entries)
}

func (m *memo[Key, Value]) drop(key Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
