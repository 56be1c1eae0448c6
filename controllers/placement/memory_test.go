package placement

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestOnlyALaterLaunchClearsTheFailuresOfAGang(t *testing.T) {
	g, clock := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	m, gang := newMemory(clock), types.NamespacedName{Name: "nightly"}
	launch := func(status v1alpha1.NodeClaimStatus) *v1alpha1.NodeClaim {
		clock.Step(time.Minute)
		return &v1alpha1.NodeClaim{Status: status, Spec: v1alpha1.NodeClaimSpec{
			Attempt: 1, AttemptTime: metav1.NewMicroTime(clock.Now()), Gang: &v1alpha1.GangSeat{Name: gang.Name},
			Failover: v1alpha1.Failover{BlocklistTTL: &metav1.Duration{Duration: time.Second}},
		}}
	}
	var started v1alpha1.NodeClaimStatus
	started.Gang.Peers = []string{"10.0.0.1"}

	monday := launch(started)
	m.learn(launch(v1alpha1.NodeClaimStatus{Revocation: &v1alpha1.Revocation{Reason: v1alpha1.RevokedGangTimeout}}))
	m.learn(monday)
	g.Expect(m.historyOf(gang)).To(HaveLen(1))
	m.learn(launch(started))
	g.Expect(m.historyOf(gang)).To(BeEmpty())
}
