package providertest

import (
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/providers"
)

var workloadCases = []testCase{
	{"Launch runs nothing until Start, which is announced", func(r *Rig) {
		w := r.Hold(r.Pod(Serve))
		w.Await(idle)
		r.Consistently(w.Status).Should(Satisfy(idle))

		before := r.Events(providers.WorkloadChanged, w.Ref.Key)
		w.Start(providers.Inputs{})
		status := w.Await(Ready)
		r.Expect(status.Containers).To(ConsistOf(HaveField("Name", Container)))
		r.Expect(status.Containers[0].VolumeMounts).To(BeEmpty(), "the provider's own mounts must not show")
		r.Eventually(r.Events).WithArguments(providers.WorkloadChanged, w.Ref.Key).Should(BeNumerically(">", before))
	}},

	{"neither a second Start nor a restart of the manager changes a running Pod", func(r *Rig) {
		w := r.Start(r.Pod(Serve), providers.Inputs{})
		w.Start(providers.Inputs{})
		before := w.Await(Ready)
		w.Restart()
		w.Start(providers.Inputs{})
		w.Await(Ready)
		r.Consistently(w.Status).Should(BeComparableTo(before))
	}},

	{"a stopped Pod is interrupted, for good, until Terminate", func(r *Rig) {
		pod := r.Pod(Serve)
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		w := r.Start(pod, providers.Inputs{})
		w.Await(Ready)
		before := r.Events(providers.WorkloadChanged, w.Ref.Key)
		w.Stop(Grace)
		final := w.Await(providers.Status.Finished)
		r.Expect(final.Interrupted).To(BeTrue())
		r.Expect(ExitCode(final)).NotTo(BeEquivalentTo(-1), "%v", final.Containers)
		r.Eventually(r.Events).WithArguments(providers.WorkloadChanged, w.Ref.Key).Should(BeNumerically(">", before))

		w.Restart()
		w.Start(providers.Inputs{})
		w.Stop(0)
		w.Await(providers.Status.Finished)
		r.Consistently(w.Status).Should(And(HaveField("Interrupted", true), WithTransform(ExitCode, Equal(ExitCode(final)))))
		r.Expect(r.Provider.Find(r.T.Context(), w.Ref)).To(HaveField("State", providers.Held))
	}},

	{"Start runs nothing after Stop", func(r *Rig) {
		w := r.Hold(r.Pod(Serve))
		w.Stop(Grace)
		w.Start(providers.Inputs{})
		r.Expect(w.Await(providers.Status.Finished).Interrupted).To(BeTrue())
		r.Consistently(w.Status).Should(Satisfy(neverRan))
	}},
}

// idle reports whether a Pod is still waiting for Start.
func idle(status providers.Status) bool {
	return !status.Started && status.Phase == corev1.PodPending && neverRan(status)
}

func neverRan(status providers.Status) bool {
	return !slices.ContainsFunc(status.Containers, func(c corev1.ContainerStatus) bool {
		return c.ContainerID != "" || c.State.Running != nil
	})
}
