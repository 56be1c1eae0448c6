package aws

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

// maxBatch is the most values that EC2 takes in a request's filters, less room for a second filter.
const maxBatch = 190

// batcher makes one call for all who ask while it waits for its turn. Nobody joins a call that has
// left, so an answer is never older than its question.
type batcher[Answer any] struct {
	pace *rate.Limiter
	call func(ctx context.Context, ids []string) (Answer, error)

	mu   sync.Mutex
	open *batch[Answer]
}

type batch[Answer any] struct {
	*outcome[Answer]
	ids []string
}

func (b *batcher[Answer]) ask(ctx context.Context, id string) (Answer, error) {
	b.mu.Lock()
	if b.open == nil || len(b.open.ids) == maxBatch {
		next := &batch[Answer]{outcome: newOutcome[Answer]()}
		b.open = next
		time.AfterFunc(b.pace.Reserve().Delay(), func() { b.send(context.WithoutCancel(ctx), next) })
	}
	joined := b.open
	joined.ids = append(joined.ids, id)
	b.mu.Unlock()
	return joined.await(ctx)
}

func (b *batcher[Answer]) send(ctx context.Context, full *batch[Answer]) {
	b.mu.Lock()
	if b.open == full {
		b.open = nil
	}
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	full.value, full.err = b.call(ctx, distinct(full.ids))
	close(full.done)
}

// mutation is a batched change to instances, in which one bad ID fails only itself.
type mutation struct {
	batcher[map[string]error]
	change func(ctx context.Context, ids []string) error
}

func newMutation(change func(context.Context, []string) error) *mutation {
	m := &mutation{change: change}
	m.pace = rate.NewLimiter(3, 20)
	m.call = func(ctx context.Context, ids []string) (map[string]error, error) {
		failures := map[string]error{}
		m.isolate(ctx, ids, failures)
		return failures, nil
	}
	return m
}

func (m *mutation) do(ctx context.Context, id string) error {
	failures, err := m.ask(ctx, id)
	return cmp.Or(err, failures[id])
}

// isolate halves a batch that EC2 refused as a whole, until the good IDs are through.
func (m *mutation) isolate(ctx context.Context, ids []string, failures map[string]error) {
	err := m.change(ctx, ids)
	if len(ids) == 1 || codeOf(err) == "" || errors.Is(err, providers.ErrThrottled) {
		for _, id := range ids {
			failures[id] = err
		}
		return
	}
	for half := range slices.Chunk(ids, (len(ids)+1)/2) {
		pause.For(ctx, m.pace.Reserve().Delay())
		m.isolate(ctx, half, failures)
	}
}
