package kubernetes

import (
	"errors"
	"net/http"
	"sync"
)

// watchHealth follows a client's watches at the transport, because client-go retries most failures in silence.
type watchHealth struct {
	// changed is signalled when the first watch fails, and when the last is back.
	changed chan struct{}

	mu sync.Mutex
	// failures is keyed by path, so that one watch's return does not vouch for another.
	failures map[string]error
}

func newWatchHealth() *watchHealth {
	return &watchHealth{changed: make(chan struct{}, 1), failures: map[string]error{}}
}

func (h *watchHealth) observe(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		h.mu.Lock()
		defer h.mu.Unlock()
		wasFailing, query := len(h.failures) > 0, req.URL.Query()
		switch {
		case err != nil:
			h.failures[req.URL.Path] = err
		case resp.StatusCode == http.StatusUnprocessableEntity && query.Has("sendInitialEvents"):
			// The member cannot stream a list, and is about to be asked for a plain one.
		case resp.StatusCode != http.StatusOK:
			h.failures[req.URL.Path] = errors.New(resp.Status)
		case query.Has("watch"):
			delete(h.failures, req.URL.Path)
		}
		if failing := len(h.failures) > 0; failing != wasFailing {
			select {
			case h.changed <- struct{}{}:
			default:
			}
		}
		return resp, err
	})
}

// failure returns why one of the watches is down, or nil.
func (h *watchHealth) failure() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, err := range h.failures {
		return err
	}
	return nil
}
