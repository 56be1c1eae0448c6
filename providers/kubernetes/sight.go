package kubernetes

import (
	"errors"
	"net/http"
	"sync"
)

// sight follows a client's watches at the transport, because client-go retries most failures in silence.
type sight struct {
	// changed is signalled when the first watch fails, and when the last is back.
	changed chan struct{}

	mu sync.Mutex
	// failures is keyed by path, so that one watch's return does not vouch for another.
	failures map[string]error
}

func newSight() *sight { return &sight{changed: make(chan struct{}, 1), failures: map[string]error{}} }

func (s *sight) observe(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		s.mu.Lock()
		defer s.mu.Unlock()
		wasFailing, query := len(s.failures) > 0, req.URL.Query()
		switch {
		case err != nil:
			s.failures[req.URL.Path] = err
		case resp.StatusCode == http.StatusUnprocessableEntity && query.Has("sendInitialEvents"):
			// The member cannot stream a list, and is about to be asked for a plain one.
		case resp.StatusCode != http.StatusOK:
			s.failures[req.URL.Path] = errors.New(resp.Status)
		case query.Has("watch"):
			delete(s.failures, req.URL.Path)
		}
		if failing := len(s.failures) > 0; failing != wasFailing {
			select {
			case s.changed <- struct{}{}:
			default:
			}
		}
		return resp, err
	})
}

// failure returns why one of the watches is down, or nil.
func (s *sight) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, err := range s.failures {
		return err
	}
	return nil
}
