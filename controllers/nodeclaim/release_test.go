package nodeclaim

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/testenv"
)

var cluster client.Client

func TestMain(m *testing.M) { testenv.Run(m, testenv.New(), &cluster) }

var errDeposed = errors.New("another manager leads")

// oneInstance holds an instance for any key, until it is told to end it.
type oneInstance struct {
	providers.Provider
	ended bool
}

func (o *oneInstance) Find(_ context.Context, ref providers.Ref) (providers.Instance, error) {
	if ref.ID = "i-1"; o.ended {
		return providers.Instance{Ref: ref, State: providers.Gone}, nil
	}
	return providers.Instance{Ref: ref, State: providers.Held}, nil
}

func (o *oneInstance) Terminate(context.Context, providers.Ref) error {
	o.ended = true
	return nil
}

// unanswered returns a step for a saved claim that has no answer yet, taken by a manager that gets leading for an answer.
func unanswered(t *testing.T, cloud providers.Provider, leading error) *call {
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "claim-"},
		Spec: v1alpha1.NodeClaimSpec{
			Attempt: 1, AttemptTime: metav1.NowMicro(),
			Target: v1alpha1.Target{Provider: "cloud", Account: "account", CapacityType: v1alpha1.CapacityOnDemand},
		},
	}
	NewWithT(t).Expect(cluster.Create(t.Context(), claim)).To(Succeed())
	books := ledger.New(ledger.Options{Clock: clock.RealClock{}, Leading: func(context.Context) error { return leading }})
	r := &Reconciler{Client: cluster, Live: cluster, Ledger: books, Recorder: &events.FakeRecorder{}, Clock: clock.RealClock{}, memos: map[string]*memo{}}
	return &call{Reconciler: r, claim: claim, account: providers.Account{Provider: cloud}}
}

func TestAWokenLeaderDoesNotEndWhatItsSuccessorLaunched(t *testing.T) {
	for name, tc := range map[string]struct {
		leading      error
		held, expect bool
	}{
		"the successor has not saved its answer":  {leading: errDeposed},
		"the cache has not seen the saved answer": {held: true},
		"the leader's own claim is current":       {expect: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, cloud := NewWithT(t), &oneInstance{}
			c := unanswered(t, cloud, tc.leading)
			if tc.held {
				g.Expect(claims.Edit(t.Context(), cluster, c.claim, func(claim *v1alpha1.NodeClaim) {
					claims.Answer(claim, v1alpha1.Attempt{Result: v1alpha1.AttemptHeld}, time.Now())
				})).To(Succeed())
			}
			_, err := c.release(t.Context())
			g.Expect(errors.Is(err, tc.leading)).To(BeTrue(), "the error is %v", err)
			g.Expect(cloud.ended).To(Equal(tc.expect))
		})
	}
}

func TestAWokenLeaderRecordsNoRefusal(t *testing.T) {
	for _, leading := range []error{errDeposed, nil} {
		g, c := NewWithT(t), unanswered(t, nil, leading)
		err := c.refuse(t.Context(), providers.ErrNoCapacity)
		g.Expect(errors.Is(err, leading)).To(BeTrue(), "the error is %v", err)
		g.Expect(cluster.Get(t.Context(), claims.Key(c.claim), c.claim)).To(Succeed())
		g.Expect(c.claim.Refused()).To(Equal(leading == nil))
	}
}
