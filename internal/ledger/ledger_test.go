package ledger

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/planner"
)

var pool = Key{Pool, "gpus"}

// leader is a ledger, with what outlives it: the claims and the pool's status.
type leader struct {
	*Ledger
	clock   *clocktesting.FakePassiveClock
	budget  *v1alpha1.Budget
	stored  *v1alpha1.Cost
	claims  map[types.UID]*v1alpha1.NodeClaim
	version int
}

func newLeader(at string) *leader {
	now, _ := time.Parse(time.RFC3339, at)
	l := &leader{clock: clocktesting.NewFakePassiveClock(now), claims: map[types.UID]*v1alpha1.NodeClaim{}}
	l.restart()
	return l
}

func (l *leader) restart() {
	l.Ledger = New(Options{Clock: l.clock, SaveInterval: time.Minute})
	l.load(pool, "uid", l.stored)
	for _, claim := range l.claims {
		l.watched(claim)
	}
}

func (l *leader) pass(d time.Duration) { l.clock.SetTime(l.clock.Now().Add(d)) }

func (l *leader) launch(price string) *v1alpha1.NodeClaim {
	l.version++
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(strconv.Itoa(l.version)), ResourceVersion: strconv.Itoa(l.version)},
		Spec:       v1alpha1.NodeClaimSpec{PoolRef: pool.Name, Attempt: 1, HourlyPrice: price, Accelerator: "H100:8"},
	}
	claims.Answer(claim, v1alpha1.Attempt{Result: v1alpha1.AttemptHeld}, l.clock.Now())
	l.claims[claim.UID] = claim
	l.watched(claim)
	return claim
}

// lose ends a claim's instance as the NodeClaim controller does when it finds it gone.
func (l *leader) lose(claim *v1alpha1.NodeClaim) {
	l.version++
	claims.SetSpent(claim, l.clock.Now())
	claim.ResourceVersion, claim.Status.Phase = strconv.Itoa(l.version), v1alpha1.ClaimTerminated
	claim.Status.Billing.Until = new(metav1.NewMicroTime(l.clock.Now()))
	l.watched(claim)
}

// save writes the pool's status, and removes the claims that may then go.
func (l *leader) save() Statement {
	s := l.Statement(pool, "uid", l.budget, l.stored)
	l.stored = s.Cost
	l.Saved(s)
	for uid, claim := range l.claims {
		if claim.Status.Phase == v1alpha1.ClaimTerminated && l.Settled(claim) {
			l.removed(claim)
			delete(l.claims, uid)
		}
	}
	return s
}

func (l *leader) totals() []string {
	cost := l.save().Cost
	return []string{cost.Day, cost.Week, cost.Month}
}

func TestEachPeriodStartsAfreshAtItsOwnMidnight(t *testing.T) {
	// A Saturday, the last of its month.
	g, l := NewWithT(t), newLeader("2026-01-31T22:00:00Z")
	l.launch("2")
	l.pass(time.Hour)
	g.Expect(l.totals()).To(Equal([]string{"2.000000", "2.000000", "2.000000"}))
	l.pass(2 * time.Hour)
	g.Expect(l.totals()).To(Equal([]string{"2.000000", "6.000000", "2.000000"}))
	l.pass(26 * time.Hour)
	l.restart()
	g.Expect(l.totals()).To(Equal([]string{"6.000000", "6.000000", "54.000000"}))
}

func TestBudgetIsSpentOnTimeAndReturnsWithThePeriod(t *testing.T) {
	g, l := NewWithT(t), newLeader("2026-03-10T12:00:00+02:00")
	l.budget = &v1alpha1.Budget{Period: v1alpha1.PeriodDay}
	l.budget.Amount.IntVal = 10
	claim := l.launch("4")
	until, again := l.Outlook(pool, "uid", l.budget)
	g.Expect(until).To(BeZero())
	g.Expect(again).To(BeTemporally("==", l.clock.Now().Add(150*time.Minute)))

	l.clock.SetTime(again)
	l.lose(claim)
	s := l.save()
	g.Expect(s.exhausted).To(Equal("NodePool gpus has spent its budget of $10.00 for the day, which ends at 2026-03-11T00:00:00Z"))
	l.restart()
	g.Expect(l.save().exhausted).To(Equal(s.exhausted))

	l.pass(s.Next)
	g.Expect(l.save()).To(And(HaveField("Cost.Spent", "0.00"), Satisfy(func(s Statement) bool { return s.exhausted == "" })))
	l.budget.Period = v1alpha1.PeriodWeek
	g.Expect(l.save()).To(And(HaveField("Cost.Spent", "10.00"), Satisfy(func(s Statement) bool { return s.exhausted != "" })))
}

func TestTotalsAreWrittenOnlyWhenThatIsWorthIt(t *testing.T) {
	g, l := NewWithT(t), newLeader("2026-03-10T12:00:00Z")
	claim := l.launch("4")
	saved := l.save().Cost
	l.pass(59 * time.Second)
	l.restart()
	g.Expect(l.save().Cost).To(BeIdenticalTo(saved))
	l.pass(time.Second)
	g.Expect(l.save().Cost).NotTo(BeIdenticalTo(saved))

	l.budget = &v1alpha1.Budget{Period: v1alpha1.PeriodMonth, Amount: v1alpha1.Dollars{IntOrString: intstr.FromString("0.08")}}
	l.pass(30 * time.Second)
	g.Expect(l.save().Cost.Spent).To(Equal("0.10"), "the budget is spent, so the total must show it")

	l.lose(claim)
	g.Expect(l.Settled(claim)).To(BeFalse())
	saved = l.save().Cost
	l.pass(time.Hour)
	g.Expect(l.save().Cost).To(BeIdenticalTo(saved))
}

func TestNewPoolOfTheSameNameHasSpentNothing(t *testing.T) {
	l := newLeader("2026-03-10T12:00:00Z")
	l.launch("4")
	l.pass(time.Hour)
	NewWithT(t).Expect(l.Statement(pool, "another", nil, nil).Cost).To(And(HaveField("Spent", "0.00"), HaveField("Hourly", "4.00")))
}

func TestSpendIsExactWhereverTheLeaderDies(t *testing.T) {
	for seed := range uint64(200) {
		g, l, random := NewWithT(t), newLeader("2026-03-01T00:00:00Z"), rand.New(rand.NewPCG(seed, 0))
		var (
			running []*v1alpha1.NodeClaim
			want    float64
		)
		for range 60 {
			d := time.Duration(random.IntN(3600)) * time.Second
			for _, claim := range running {
				want += claims.Price(claim).For(d)
			}
			switch l.pass(d); random.IntN(4) {
			case 0:
				running = append(running, l.launch(strconv.Itoa(random.IntN(50))+".25"))
			case 1:
				if len(running) > 0 {
					l.lose(running[0])
					running = running[1:]
				}
			case 2:
				l.save()
			case 3:
				l.restart()
			}
		}
		s := l.Statement(pool, "uid", nil, nil)
		g.Expect(strconv.ParseFloat(s.Cost.Month, 64)).To(BeNumerically("~", want, 1e-4), "seed %d", seed)
		g.Expect(s.Used[planner.RentedGPUs]).To(BeEquivalentTo(8*len(running)), "seed %d", seed)
	}
}
