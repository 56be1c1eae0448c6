package aws

import (
	"context"
	"time"

	"github.com/go-logr/logr"

	"github.com/nebula/nebula/internal/pause"
)

const (
	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
)

// repeat does some work now and then at intervals, or sooner after a failure, until ctx ends.
func repeat(ctx context.Context, log logr.Logger, interval time.Duration, work func(context.Context) error) {
	for retry := firstRetry; ; {
		delay := interval
		if err := work(ctx); err == nil {
			retry = firstRetry
		} else if ctx.Err() == nil {
			if retry == firstRetry {
				log.Error(err, "will keep trying")
			}
			delay, retry = retry, min(2*retry, lastRetry)
		}
		if !pause.For(ctx, delay) {
			return
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
