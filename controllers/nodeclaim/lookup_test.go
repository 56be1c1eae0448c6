package nodeclaim

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// hung never ends an instance, and finds one only if it is told to.
type hung struct {
	providers.Provider
	finds bool
}

func (h hung) Find(ctx context.Context, ref providers.Ref) (providers.Instance, error) {
	if h.finds {
		return providers.Instance{Ref: ref, State: providers.Held}, nil
	}
	return providers.Instance{}, h.Terminate(ctx, ref)
}

func (hung) Terminate(ctx context.Context, _ providers.Ref) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestACloudThatNeverAnswersLeavesAStepTheTimeToSaySo(t *testing.T) {
	for name, tc := range map[string]struct {
		cloud hung
		ask   func(*call, context.Context) (providers.Instance, error)
	}{
		"a look-up":                      {hung{}, (*call).lookUp},
		"the look-up before terminating": {hung{}, (*call).terminate},
		"terminating":                    {hung{finds: true}, (*call).terminate},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := NewWithT(t)
				c := &call{Reconciler: &Reconciler{Clock: clock.RealClock{}}, claim: &v1alpha1.NodeClaim{}, account: providers.Account{Provider: tc.cloud}}
				step, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				_, err := tc.ask(c, step)
				g.Expect(err).To(MatchError(context.DeadlineExceeded))
				g.Expect(step.Err()).NotTo(HaveOccurred())
			})
		})
	}
}
