package modal

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nebula/nebula/internal/pause"
	"github.com/nebula/nebula/providers"
)

// maxPaceWait is the longest that a launch waits for its turn rather than be told to come back.
const maxPaceWait = 500 * time.Millisecond

// pacer spaces out creates.
type pacer struct {
	limiter  *rate.Limiter
	interval time.Duration

	mu sync.Mutex
	// turns gives each launch that was sent away a time of its own, so that they do not return as a crowd.
	turns    map[providers.Key]time.Time
	lastTurn time.Time
}

func newPacer(perSecond float64) *pacer {
	return &pacer{
		limiter:  rate.NewLimiter(rate.Limit(perSecond), 1),
		interval: time.Duration(float64(time.Second) / perSecond),
		turns:    map[providers.Key]time.Time{},
	}
}

// wait returns nil when it is the key's turn, or ErrThrottled if that is not soon.
func (p *pacer) wait(ctx context.Context, key providers.Key) error {
	delay, admitted := p.reserve(key, time.Now())
	if !admitted || !pause.For(ctx, delay) {
		return later(delay, "waiting for a turn under providers.modal.createsPerSecond")
	}
	return nil
}

func (p *pacer) reserve(key providers.Key, now time.Time) (delay time.Duration, admitted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	reservation := p.limiter.ReserveN(now, 1)
	if delay = reservation.DelayFrom(now); delay <= maxPaceWait {
		return delay, true
	}
	reservation.CancelAt(now)
	maps.DeleteFunc(p.turns, func(_ providers.Key, turn time.Time) bool { return !turn.After(now) })
	if _, has := p.turns[key]; !has {
		p.lastTurn = now.Add(max(delay, p.lastTurn.Sub(now)+p.interval))
		p.turns[key] = p.lastTurn
	}
	return p.turns[key].Sub(now), false
}

const (
	// billingCoolDown is how long launches are refused unasked after Modal reports a spending limit.
	billingCoolDown = 30 * time.Second
	// billingMemory is how long the limit is reported when no launch comes to test it.
	billingMemory = 15 * time.Minute
)

// billing remembers that the workspace has reached a spending limit.
type billing struct {
	mu      sync.Mutex
	refusal error
	seen    time.Time
}

// check returns the last refusal during the cool-down.
func (b *billing) check(now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now.Sub(b.seen) < billingCoolDown {
		return b.refusal
	}
	return nil
}

// record notes Modal's answer to a create, and reports whether the limit came or went.
func (b *billing) record(answer error, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	was := b.refusal != nil
	if answer == nil {
		b.refusal = nil
	} else if errors.Is(answer, errBilling) {
		b.refusal, b.seen = answer, now
	}
	return was != (b.refusal != nil)
}

// expire forgets an old limit, and reports whether there was one.
func (b *billing) expire(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	stale := b.refusal != nil && now.Sub(b.seen) >= billingMemory
	if stale {
		b.refusal = nil
	}
	return stale
}

// BillingLimit implements providers.BillingReporter.
func (p *provider) BillingLimit() string {
	p.billing.mu.Lock()
	defer p.billing.mu.Unlock()
	if p.billing.refusal == nil {
		return ""
	}
	return strings.TrimPrefix(p.billing.refusal.Error(), errBilling.Error()+": ")
}
