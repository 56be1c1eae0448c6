// Package providertest is the contract that every provider must pass.
package providertest

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/providers"
)

// Suite describes a provider under test. What it declares decides which cases run.
type Suite struct {
	Driver providers.Driver
	// Config opens a working account. Each case replaces InstallID with one of its own.
	Config providers.Config
	// Image has a shell and the tools of BusyBox.
	Image string
	// RunsContainers is false for a provider that only simulates them.
	RunsContainers bool
	// Patience bounds each wait. The default is two minutes.
	Patience time.Duration
	// Quiet is how long something must not happen to count as never happening: longer than the
	// provider takes to start a container. The default is three seconds.
	Quiet time.Duration
	// Record saves what the controllers would know, before a restart. It is for a provider that
	// rebuilds its state from Config.Home.
	Record func(t *testing.T, w *Workload, status providers.Status)
	// Refusals are the ways in which a launch can be made to fail.
	Refusals []Refusal
}

// Refusal is a launch that must get a definite no.
type Refusal struct {
	Name string
	// Settings, if there are any, replace those of the Suite.
	Settings providers.Settings
	// Change, if there is one, spoils a request that would have worked.
	Change func(*providers.LaunchRequest)
	Want   error
}

type testCase struct {
	name string
	run  func(*Rig)
}

// Run checks every promise that applies to the provider. Cases run in parallel.
func (s Suite) Run(t *testing.T) {
	cases := slices.Concat(instanceCases, workloadCases)
	for _, refusal := range s.Refusals {
		cases = append(cases, testCase{"a refusal is typed and leaves nothing: " + refusal.Name, refusal.check})
	}
	if slices.Contains(s.Driver.Capabilities().Features, providers.FeatureGang) {
		cases = append(cases, gangCases...)
	}
	if slices.Contains(s.Driver.Capabilities().Features, providers.FeatureDisks) {
		cases = append(cases, diskCases...)
	}
	if s.RunsContainers {
		cases = slices.Concat(cases, containerCases, streamCases, s.optionalCases(t))
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(s.NewRig(t))
		})
	}
}

func (s Suite) optionalCases(t *testing.T) []testCase {
	provider := s.NewRig(t).Provider
	features := s.Driver.Capabilities().Features
	var cases []testCase
	if _, ok := provider.(providers.FileUpdater); ok {
		cases = append(cases, testCase{"UpdateFiles reaches a running container", filesAreUpdated})
	}
	if _, ok := provider.(providers.Attacher); ok && slices.Contains(features, providers.FeatureStdin) {
		cases = append(cases, testCase{"Attach joins the container's own streams", attachJoinsStreams})
	}
	if slices.Contains(features, providers.FeatureInitContainers) {
		cases = append(cases, testCase{"an init container runs first, with its own variables", initContainerRunsFirst})
	}
	if slices.Contains(features, providers.FeatureGang) {
		cases = append(cases, testCase{"a gang's members reach each other at their addresses", gangMembersTalk})
	}
	if slices.Contains(features, providers.FeatureDisks) {
		cases = append(cases, testCase{"files on disks outlive their instance", filesOutliveTheirInstance})
	}
	return cases
}

// ExitCode returns the first container's exit code, or -1 if it has none.
func ExitCode(status providers.Status) int32 {
	if len(status.Containers) == 0 || status.Containers[0].State.Terminated == nil {
		return -1
	}
	return status.Containers[0].State.Terminated.ExitCode
}

// Ready reports whether the Pod runs and all its containers are ready.
func Ready(status providers.Status) bool {
	unready := func(c corev1.ContainerStatus) bool { return !c.Ready || c.State.Running == nil }
	return status.Started && status.Phase == corev1.PodRunning &&
		len(status.Containers) > 0 && !slices.ContainsFunc(status.Containers, unready)
}
