package providertest

import (
	"net/netip"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/providers"
)

// HoldGang holds an instance for each Pod, as one launch of a gang.
func (r *Rig) HoldGang(pods ...*corev1.Pod) []*Workload {
	r.T.Helper()
	gang := r.Key().Token()
	var members []*Workload
	for _, pod := range pods {
		req := r.Request(pod)
		req.Gang = gang
		members = append(members, r.HoldRequest(req))
	}
	return members
}

var gangCases = []testCase{
	{"Address runs nothing, and gives each member of a gang a lasting address of its own", func(r *Rig) {
		gang := r.HoldGang(r.Pod(Serve), r.Pod(Serve))
		first, second := gang[0], gang[1]
		peers := []string{first.Address(providers.Inputs{}), second.Address(providers.Inputs{})}
		r.Expect(peers[0]).NotTo(Equal(peers[1]))
		r.Expect(netip.ParseAddr(peers[0])).Error().NotTo(HaveOccurred())
		idle := func(s providers.Status) bool { return !s.Started && s.Phase == corev1.PodPending && neverRan(s) }
		first.Await(idle)
		r.Consistently(first.Status).Should(Satisfy(idle))

		second.Stop(Grace)
		second.Start(providers.Inputs{Peers: peers})
		r.Expect(second.Await(providers.Status.Finished)).To(And(HaveField("Interrupted", true), Satisfy(neverRan)))
		second.Terminate()

		first.Restart()
		r.Expect(first.Address(providers.Inputs{})).To(Equal(peers[0]))
		first.Start(providers.Inputs{Peers: peers})
		first.Await(Ready)
		r.Expect(first.Address(providers.Inputs{})).To(Equal(peers[0]))

		_, err := r.Provider.(providers.Addresser).Address(r.T.Context(), providers.Ref{Key: r.Key(), Region: first.Ref.Region}, first.Request.Pod, providers.Inputs{})
		r.Expect(err).To(MatchError(providers.ErrNotFound))
	}},
}
