package providertest

import (
	"net"
	"net/netip"
	"strconv"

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

func gangMembersTalk(r *Rig) {
	const serve = `mkdir /tmp/www && echo "$RANK" >/tmp/www/rank && httpd -p 29500 -h /tmp/www && ` + Serve
	gang := r.HoldGang(r.Pod(serve), r.Pod(serve))
	peers := []string{gang[0].Address(providers.Inputs{}), gang[1].Address(providers.Inputs{})}
	for rank, w := range gang {
		w.Start(providers.Inputs{Peers: peers, Env: map[string][]providers.EnvVar{Container: {{Name: "RANK", Value: strconv.Itoa(rank)}}}})
	}
	for rank, w := range gang {
		w.Await(Ready)
		r.Eventually(w.Shell).WithArguments("wget -qO- http://" + net.JoinHostPort(peers[1-rank], "29500") + "/rank").
			Should(Equal(strconv.Itoa(1-rank) + "\n"))
	}
}
