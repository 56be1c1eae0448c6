//go:build !e2e

package kubernetes

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

func TestRoomCountsEveryPodAndKnowsOnlyOursByName(t *testing.T) {
	c, r, m := bareMember(t)
	ctx, other := t.Context(), c.suite().NewRig(t)
	node := &corev1.Node{Status: corev1.NodeStatus{
		Capacity: room.Size{Pods: 5}.List(), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	node.Name = r.Install
	r.Expect(c.admin.Create(ctx, node)).To(Succeed())
	ours, theirs := r.Request(r.Pod("")), other.Request(other.Pod(""))
	pods := []*corev1.Pod{c.pod(r, mustLaunch(r, ours)), c.pod(r, mustLaunch(other, theirs))}
	for _, pod := range pods {
		r.Expect(c.admin.SubResource("binding").Create(ctx, pod.DeepCopy(), &corev1.Binding{Target: corev1.ObjectReference{Name: node.Name}})).To(Succeed())
	}
	free := func(leaving ...string) int64 {
		_, count := m.Room().Open(nil, leaving).Find(room.Request{Size: room.Size{Pods: 1}, Admits: func(n *corev1.Node) bool { return n.Name == node.Name }})
		return count
	}
	r.Eventually(func() int64 { return free() }).Should(BeEquivalentTo(3))
	r.Expect(free("tenant/" + ours.Pod.Name)).To(BeEquivalentTo(4))
	r.Expect(free("tenant/" + theirs.Pod.Name)).To(BeEquivalentTo(3))

	before := r.Events(providers.OffersChanged, providers.Key{})
	for _, pod := range pods {
		r.Expect(c.admin.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
	}
	r.Eventually(func() int64 { return free() }).Should(BeEquivalentTo(5))
	r.Eventually(r.Events).WithArguments(providers.OffersChanged, providers.Key{}).Should(BeNumerically(">", before))
}

func TestAMemberIsPassedOverOnlyWhileAWatchFails(t *testing.T) {
	for _, resource := range []string{"/pods", "/nodes"} {
		t.Run(resource[1:], func(t *testing.T) {
			r, inject := behindProxy(t)
			m, ref := r.Provider.(*member), mustLaunch(r, r.Request(r.Pod("")))
			r.Close()
			// What the offer says when it is announced is all that the planner ever sees.
			var announced atomic.Value
			announced.Store("nothing")
			r.Expect(m.connect()).To(Succeed())
			go m.Run(t.Context(), func(event providers.Event) {
				if event.Kind == providers.OffersChanged {
					announced.Store(m.Offers(providers.Needs{})[0].Unavailable)
				}
			})
			r.Eventually(announced.Load).Should(BeEmpty())

			inject(func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
				if strings.HasSuffix(req.URL.Path, resource) {
					http.Error(w, "no route", http.StatusServiceUnavailable)
					return
				}
				apiServer.ServeHTTP(w, req)
			})
			r.Eventually(announced.Load).Should(Equal(unavailableFailing))
			r.Expect(m.Room()).To(BeNil())
			status, err := m.Status(t.Context(), ref)
			r.Expect(errors.Is(err, providers.ErrNotFound)).To(BeFalse())
			r.Expect(status.Finished()).To(BeFalse())

			inject(nil)
			r.Eventually(announced.Load).Should(BeEmpty())
			r.Expect(m.Room()).NotTo(BeNil())
			r.Eventually(m.Status).WithArguments(t.Context(), ref).Should(HaveField("Phase", corev1.PodPending))
		})
	}
}

func TestAMemberThatIsDownFromTheStartSaysSo(t *testing.T) {
	c, _, _ := bareMember(t)
	p, err := Driver{}.Open(providers.Config{Settings: kubeconfig("https://"+closedAddress(t), c.ca, c.token)})
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	events := make(chan providers.Event, 8)
	go p.Run(t.Context(), func(event providers.Event) { events <- event })
	g.Expect((<-events).Kind).To(Equal(providers.OffersChanged))
	g.Expect(p.Offers(providers.Needs{})).To(ConsistOf(HaveField("Unavailable", unavailableFailing)))
}
