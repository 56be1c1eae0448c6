package metrics

import (
	"errors"
	"time"

	"github.com/nebula/nebula/providers"
)

const (
	success = "Success"
	failure = "Error"
)

var (
	calls       = counter("nebula_provider_calls_total", "Calls of a provider, by how they ended.", "provider", "method", "result")
	callSeconds = histogram("nebula_provider_call_duration_seconds", "How long calls of a provider took.",
		[]float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120}, "provider", "method")
	sweeps  = counter("nebula_sweeps_total", "Searches of an account for orphans. One that missed a region is an error.", "provider", "result")
	orphans = counter("nebula_orphans_total", "Running instances that a sweep found with no claim.", "provider")

	callResults = []struct {
		err  error
		name string
	}{
		{nil, success},
		{providers.ErrNotFound, "NotFound"},
		{providers.ErrNotOwned, "NotFound"},
		{providers.ErrNoCapacity, "Refused"},
		{providers.ErrQuota, "Refused"},
		{providers.ErrInvalidRequest, "Refused"},
		{providers.ErrThrottled, "Throttled"},
		{providers.ErrCredentials, "Credentials"},
		{providers.ErrUnreachable, "Unreachable"},
	}
)

// Calls returns the observer for a provider's accounts.
func Calls(provider string) providers.Observer {
	for _, method := range providers.Methods {
		callSeconds.WithLabelValues(provider, string(method))
		calls.WithLabelValues(provider, string(method), failure)
		for _, result := range callResults {
			calls.WithLabelValues(provider, string(method), result.name)
		}
	}
	return func(method providers.Method, took time.Duration, err error) {
		callSeconds.WithLabelValues(provider, string(method)).Observe(took.Seconds())
		calls.WithLabelValues(provider, string(method), callResult(err)).Inc()
	}
}

func callResult(err error) string {
	for _, result := range callResults {
		if errors.Is(err, result.err) {
			return result.name
		}
	}
	return failure
}

// Swept counts one sweep of an account.
func Swept(provider string, err error) {
	result := success
	if err != nil {
		result = failure
	}
	sweeps.WithLabelValues(provider, result).Inc()
}

// Orphaned counts the orphans that a sweep found, less those that are ending already.
func Orphaned(provider string, found []providers.Instance) {
	for _, instance := range found {
		if instance.State != providers.Ending {
			orphans.WithLabelValues(provider).Inc()
		}
	}
}

func zeroSweeps(provider string) {
	sweeps.WithLabelValues(provider, success)
	sweeps.WithLabelValues(provider, failure)
	orphans.WithLabelValues(provider)
}
