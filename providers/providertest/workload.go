package providertest

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/providers"
)

// Workload is a held instance and its Pod.
type Workload struct {
	Request providers.LaunchRequest
	Ref     providers.Ref
	rig     *Rig
}

// Start starts the Pod.
func (w *Workload) Start(in providers.Inputs) {
	w.rig.T.Helper()
	w.rig.Expect(w.rig.Unthrottled(func() error { return w.rig.Provider.Start(w.rig.T.Context(), w.Ref, w.Request.Pod, in) })).To(gomega.Succeed())
}

// Address waits for the Pod's address. The provider must be an Addresser.
func (w *Workload) Address(in providers.Inputs) (address string) {
	w.rig.T.Helper()
	w.rig.Expect(w.rig.Unthrottled(func() (err error) {
		address, err = w.rig.Provider.(providers.Addresser).Address(w.rig.T.Context(), w.Ref, w.Request.Pod, in)
		return err
	})).To(gomega.Succeed())
	return address
}

// Stop stops the Pod.
func (w *Workload) Stop(grace time.Duration) {
	w.rig.T.Helper()
	w.rig.Expect(w.rig.Unthrottled(func() error { return w.rig.Provider.Stop(w.rig.T.Context(), w.Ref, grace) })).To(gomega.Succeed())
}

// Status asks for the Pod's status once.
func (w *Workload) Status() (providers.Status, error) {
	return w.rig.Provider.Status(w.rig.T.Context(), w.Ref)
}

// Await returns the first status that satisfies a condition.
func (w *Workload) Await(condition func(providers.Status) bool) (status providers.Status) {
	w.rig.T.Helper()
	w.rig.Eventually(func() (_ providers.Status, err error) {
		status, err = w.Status()
		return status, err
	}).Should(gomega.Satisfy(condition))
	return status
}

// Logs reads a log to its end. The container defaults to that of Rig.Pod.
func (w *Workload) Logs(opts corev1.PodLogOptions) (string, error) {
	if opts.Container == "" {
		opts.Container = Container
	}
	stream, err := w.rig.Provider.Logs(w.rig.T.Context(), w.Ref, opts)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(stream)
	return string(text), errors.Join(err, stream.Close())
}

// AwaitLog waits until the whole log is text.
func (w *Workload) AwaitLog(text string) {
	w.rig.T.Helper()
	w.rig.Eventually(w.Logs).WithArguments(corev1.PodLogOptions{}).Should(gomega.Equal(text))
}

// Shell runs a script in the container and returns its standard output.
func (w *Workload) Shell(script string) (string, error) {
	var out bytes.Buffer
	err := w.rig.Provider.Exec(w.rig.T.Context(), w.Ref, Container, []string{"sh", "-c", script}, providers.Streams{Stdout: &out})
	return out.String(), err
}

// Terminate ends the instance and waits until it is gone.
func (w *Workload) Terminate() {
	w.rig.T.Helper()
	w.rig.Expect(w.rig.Provider.Terminate(w.rig.T.Context(), w.Ref)).To(gomega.Succeed())
	w.AwaitGone()
}

// Release is Terminate, but repeats the call for as long as it is throttled.
func (w *Workload) Release() {
	w.rig.T.Helper()
	w.rig.Expect(w.rig.Unthrottled(func() error { return w.rig.Provider.Terminate(w.rig.T.Context(), w.Ref) })).To(gomega.Succeed())
	w.AwaitGone()
}

// AwaitGone waits until the provider confirms that the instance has ended.
func (w *Workload) AwaitGone() {
	w.rig.T.Helper()
	w.rig.Eventually(func() (providers.State, error) {
		inst, err := w.rig.Provider.Find(w.rig.T.Context(), w.Ref)
		if errors.Is(err, providers.ErrNotFound) {
			return providers.Gone, nil
		}
		return inst.State, err
	}).Should(gomega.Equal(providers.Gone))
}

// Restart replaces the provider with a fresh one, as a restart of the manager does.
func (w *Workload) Restart() {
	w.rig.T.Helper()
	if record := w.rig.suite.Record; record != nil {
		record(w.rig.T, w, w.Await(func(providers.Status) bool { return true }))
	}
	w.rig.Open()
}
