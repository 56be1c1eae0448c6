// Package pause waits in a way that a context can cut short.
package pause

import (
	"context"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
