package providers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Method names a call that an Account reports to its Observer.
type Method string

// Methods are the calls that decide an instance's life and its Pod's.
var Methods = []Method{"Launch", "Find", "List", "Terminate", "Start", "Status", "Stop"}

// Observer hears of each call when it ends, and must not block. The Account tells it, rather than a
// wrapper around the Provider, which would hide that provider's optional interfaces.
type Observer func(method Method, took time.Duration, err error)

func (a Account) observe(method Method, began time.Time, err error) error {
	if a.Observer != nil {
		a.Observer(method, time.Since(began), err)
	}
	return err
}

// Launch is the Provider's, observed.
func (a Account) Launch(ctx context.Context, req LaunchRequest) (Instance, error) {
	began := time.Now()
	instance, err := a.Provider.Launch(ctx, req)
	return instance, a.observe("Launch", began, err)
}

// Find is the Provider's, observed.
func (a Account) Find(ctx context.Context, ref Ref) (Instance, error) {
	began := time.Now()
	instance, err := a.Provider.Find(ctx, ref)
	return instance, a.observe("Find", began, err)
}

// ListReachable is the function of that name, observed.
func (a Account) ListReachable(ctx context.Context) ([]Instance, error) {
	began := time.Now()
	instances, err := ListReachable(ctx, a.Provider)
	return instances, a.observe("List", began, err)
}

// Terminate is the Provider's, observed.
func (a Account) Terminate(ctx context.Context, ref Ref) error {
	began := time.Now()
	return a.observe("Terminate", began, a.Provider.Terminate(ctx, ref))
}

// Start is the Provider's, observed.
func (a Account) Start(ctx context.Context, ref Ref, pod *corev1.Pod, in Inputs) error {
	began := time.Now()
	return a.observe("Start", began, a.Provider.Start(ctx, ref, pod, in))
}

// Status is the Provider's, observed.
func (a Account) Status(ctx context.Context, ref Ref) (Status, error) {
	began := time.Now()
	status, err := a.Provider.Status(ctx, ref)
	return status, a.observe("Status", began, err)
}

// Stop is the Provider's, observed.
func (a Account) Stop(ctx context.Context, ref Ref, grace time.Duration) error {
	began := time.Now()
	return a.observe("Stop", began, a.Provider.Stop(ctx, ref, grace))
}
