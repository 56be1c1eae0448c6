// Package chaos churns workloads through the manager while its clouds, its API server, its users and the manager
// itself misbehave. The ledgers of the stand-ins and of their guests then decide. See docs/reliability.md.
package chaos

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// plan is the size of a run. It ends when it has had enough Pods and faults, and each kind of fault has fired.
type plan struct {
	pods, faults int
	// users is how many workloads there are at a time.
	users int
	// thorough kills the manager at every point that it reaches, draws the longest faults too, and lets the last workloads finish.
	thorough bool
	// limit is when to give up.
	limit time.Duration
}

var plans = map[string]plan{
	"short": {pods: 60, users: 16, limit: 5 * time.Minute},
	// A broken manager may never fulfil its plan, and is judged on what it has done by the limit.
	"mutant": {pods: 120, users: 24, limit: 75 * time.Second},
	"long":   {pods: 10_000, faults: 1_000, users: 64, thorough: true, limit: 90 * time.Minute},
}

const (
	planVariable = "NEBULA_CHAOS_PLAN"
	seedVariable = "NEBULA_CHAOS_SEED"

	// The clouds' clocks are scaled down. EC2 may hide an instance for five minutes; here the manager is told two seconds.
	visibilityDelay = 2 * time.Second
	lag             = visibilityDelay / 2
	// settleTime is how long anything may take once the faults have stopped. The longest back-off is a minute.
	settleTime = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if settings := os.Getenv(managerVariable); settings != "" {
		fmt.Fprintln(os.Stderr, "the manager stopped:", runManager(settings))
		os.Exit(1)
	}
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	// The control plane and the managers trade memory for time.
	_ = os.Setenv("GOGC", "400")
	m.Run()
}

func TestChaos(t *testing.T) {
	g := NewWithT(t)
	name := cmp.Or(os.Getenv(planVariable), "short")
	g.Expect(plans).To(HaveKey(name), planVariable)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv(seedVariable), "1"), 10, 64)
	g.Expect(err).NotTo(HaveOccurred(), seedVariable)
	t.Logf("plan %s, seed %d", name, seed)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d failed. To repeat it: %s=%s %s=%d make chaos", seed, planVariable, name, seedVariable, seed)
		}
	})

	w := newWorld(t, plans[name], seed)
	began := time.Now()
	w.churn()
	w.drain()
	verdict := w.judge()
	t.Log("\n" + w.figures(verdict, time.Since(began)))
	for _, line := range verdict.breaches() {
		t.Error(line)
	}
	if w.plan.thorough {
		g.Expect(w.managers.coverage()[sides{}]).To(BeEmpty(), "the manager was never killed at these calls")
		g.Expect(w.managers.spared()).To(BeEmpty(), "the manager was not killed on both sides of these decisive calls")
		g.Expect(verdict.peaks).To(And(HaveLen(2), HaveEach(ceiling)), "a limit that was never reached proves nothing")
	}
}

// churn runs workloads and faults until the plan is fulfilled, and deletes the workloads.
func (w *world) churn() {
	storm, calm := context.WithTimeout(w.t.Context(), w.plan.limit)
	defer calm()
	patience, giveUp := context.WithCancel(w.t.Context())
	defer giveUp()

	var users, faults sync.WaitGroup
	for n := range w.plan.users {
		users.Go(func() { (&user{world: w, number: n, dice: w.dice("user " + strconv.Itoa(n))}).work(storm, patience) })
	}
	for n, doom := range dooms {
		users.Go(func() { w.linger(storm, n, doom) })
	}
	kinds := w.faults()
	for _, kind := range kinds {
		faults.Go(func() { w.repeat(storm, kind) })
	}
	reported := time.Now()
	enough := await(storm, func() bool {
		if time.Since(reported) > time.Minute {
			reported = time.Now()
			w.t.Logf("%d Pods have run, through %d faults. Decisive calls still to be killed at: %q", w.fleet.Started(), w.fired.total(), w.managers.spared())
		}
		return w.fleet.Started() >= w.plan.pods && w.fired.total() >= w.plan.faults && len(w.unfired(kinds)) == 0 && len(w.ranByKind()) == runnableKinds
	})
	if !enough {
		w.t.Errorf("after %s these Pods have run: %v, and these faults never fired: %q", w.plan.limit, w.ranByKind(), w.unfired(kinds))
	}
	calm()
	faults.Wait()
	if w.plan.thorough {
		defer time.AfterFunc(2*settleTime, giveUp).Stop()
	} else {
		giveUp()
	}
	users.Wait()
}

// dice returns the random numbers of one actor, which no other's draws disturb.
func (w *world) dice(actor string) *rand.Rand {
	stream := fnv.New64a()
	stream.Write([]byte(actor))
	return rand.New(rand.NewPCG(w.seed, stream.Sum64()))
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

// upTo draws a time from a quarter of the most to all of it.
func upTo(dice *rand.Rand, most time.Duration) time.Duration {
	return most/4 + time.Duration(dice.Int64N(int64(most-most/4)))
}

// await reports whether a condition came true before ctx ended.
func await(ctx context.Context, condition func() bool) bool {
	for !condition() {
		if !last(ctx, 100*time.Millisecond) {
			return false
		}
	}
	return true
}

func awaitFor(ctx context.Context, limit time.Duration, condition func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return await(ctx, condition)
}

// last lets a fault or a workload go on for a time, and reports whether ctx outlived that. No check depends on it.
func last(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err() == nil
}
