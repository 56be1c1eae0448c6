package lanes

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func numbered(i int) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: strconv.Itoa(i)}}
}

func TestAFullLaneKeepsItsOrderAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const steps = 3 * Width
		g, r, answer := NewWithT(t), New(), make(chan struct{})
		var begun [steps + 1]atomic.Bool
		step := func(i int) Step {
			return func(context.Context) (time.Duration, error) {
				begun[i].Store(true)
				<-answer
				return 0, nil
			}
		}
		for i := range steps {
			r.Go(t.Context(), numbered(i), "slow", step(i))
		}
		for limit := Width; limit <= steps; limit++ {
			synctest.Wait()
			for i := range steps {
				g.Expect(begun[i].Load()).To(Equal(i < limit), "step %d of the first %d", i, limit)
			}
			if limit == Width {
				r.Go(t.Context(), numbered(steps), "other", func(context.Context) (time.Duration, error) {
					begun[steps].Store(true)
					return 0, nil
				})
				synctest.Wait()
				g.Expect(begun[steps].Load()).To(BeTrue())
			}
			answer <- struct{}{}
		}
		close(answer)
		synctest.Wait()
		for i := range steps {
			g.Expect(r.Busy(numbered(i))).To(BeFalse())
		}
	})
}
