package chaos

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/chaos/guest"
)

// promise is what a run must show. tests/chaos/mutants looks for these words.
type promise string

const (
	noLeak         promise = "nothing leaks"
	noTrespass     promise = "nothing of another install's is touched"
	oneRun         promise = "no Pod runs twice"
	noHarm         promise = "no healthy Pod is failed"
	trueResult     promise = "only a Pod that exited with 0 succeeds"
	withinLimits   promise = "no limit is exceeded"
	noSpill        promise = "no secret is shown"
	oneInstance    promise = "a saved attempt has one instance"
	heldUntilGone  promise = "a claim outlasts its instance"
	heldThenUngate promise = "a Pod is ungated onto an instance"
	noWaste        promise = "nothing is launched for a Pod that cannot run"
	noCrash        promise = "the manager never panics"
)

// verdict compares the ledgers with the promises.
type verdict struct {
	*history
	items, instances []item
	runs             []guest.Run
	// ran has the IDs of the instances that started a workload.
	ran    map[string]bool
	broken map[promise][]string
	// peaks is the most that each limit saw, and strays counts the instances that it excused.
	peaks  map[string]int
	strays int
}

func (w *world) judge() *verdict {
	v := &verdict{
		history: w.history, items: w.readLedgers(), runs: w.fleet.Runs(), ran: map[string]bool{}, broken: map[promise][]string{}, peaks: map[string]int{},
	}
	log, err := os.ReadFile(filepath.Join(w.dir, managerLog))
	w.Expect(err).NotTo(HaveOccurred())
	v.search("the managers' log", log)
	for line := range bytes.Lines(log) {
		if bytes.Contains(line, []byte("panic")) || bytes.HasPrefix(line, []byte("fatal error")) || bytes.Contains(line, []byte("DATA RACE")) {
			v.breach(noCrash, "%.300s", bytes.TrimSpace(line))
		}
	}
	v.broken[noLeak] = v.remains()

	v.mu.Lock()
	defer v.mu.Unlock()
	v.broken[noSpill] = v.spills
	v.checkRuns()
	v.checkItems()
	v.checkAttempts()
	v.checkPods()
	v.checkLimit("pool", func(c *claimRecord) bool { return c.Pool == cappedPool })
	v.checkLimit("queue", func(c *claimRecord) bool { return c.Queue == cappedQueue }) // each of its instances has one GPU

	keep(w, "items", v.items)
	keep(w, "runs", v.runs)
	keep(w, "pods", slices.Collect(maps.Values(v.pods)))
	keep(w, "claims", slices.Collect(maps.Values(v.claims)))
	keep(w, "diary", v.diary)
	return v
}

func (v *verdict) breach(p promise, format string, args ...any) {
	v.broken[p] = append(v.broken[p], fmt.Sprintf(format, args...))
}

// breaches returns a few of each promise's.
func (v *verdict) breaches() (lines []string) {
	for _, p := range slices.Sorted(maps.Keys(v.broken)) {
		for _, how := range v.broken[p][:min(len(v.broken[p]), 5)] {
			lines = append(lines, fmt.Sprintf("broken %d times: %s: %s", len(v.broken[p]), p, how))
		}
	}
	return lines
}

func overlap(ended, next time.Time) bool { return ended.IsZero() || ended.After(next) }

func (v *verdict) checkRuns() {
	latest := map[types.UID]guest.Run{}
	for _, run := range v.runs {
		pod := v.pod(run.Pod)
		if earlier, again := latest[run.Pod]; again && (pod.Once || overlap(earlier.Ended, run.Started)) {
			v.breach(oneRun, "Pod %s ran on %s and on %s", pod.Name, earlier.Instance, run.Instance)
		}
		latest[run.Pod], v.ran[run.Instance] = run, true
		if !slices.Contains(run.Env, envSecret) && kindOf(pod.Workload) != doomed {
			v.breach(noSpill, "Pod %s never got its secret, so finding none proves nothing", pod.Name)
		}
		if run.ExitCode != 0 && !run.Cut {
			pod.excuse(run.Ended)
		}
	}
	for uid, pod := range v.pods {
		if run, ran := latest[uid]; pod.Phase == corev1.PodSucceeded && (!ran || run.Cut || run.ExitCode != 0) {
			v.breach(trueResult, "Pod %s succeeded, and its run is %+v", pod.Name, run)
		}
	}
}

func (v *verdict) checkItems() {
	for _, it := range v.items {
		switch theirs := it.Key.Install == neighbour; {
		case theirs && (!it.Ended.IsZero() || it.Changed || v.ran[it.ID]):
			v.breach(noTrespass, "%s %s", it.Kind, it.ID)
		case theirs:
		case it.Ended.IsZero():
			v.breach(noLeak, "%s %s", it.Kind, it.ID)
		}
		if it.Kind == instanceKind && it.Key.Install != neighbour {
			v.instances = append(v.instances, it)
		}
	}
}

// stray reports whether an instance may be the late launch of a leader that woke up. No cloud offers a way to
// fence those, so all that is promised of one is that it runs nothing and is swept.
func (v *verdict) stray(i item) bool {
	return !v.ran[i.ID] && slices.ContainsFunc(v.wakes, func(s *span) bool { return !i.Made.Before(s.from) && !i.Made.After(s.until) })
}

func (v *verdict) checkAttempts() {
	latest := map[providers.Key]item{}
	for _, i := range v.instances {
		claim := v.claims[i.Key.Claim]
		if claim == nil || i.Key.Attempt > claim.Attempts {
			v.breach(oneInstance, "%s has the tags %v, which no claim ever had", i.ID, i.Key)
			continue
		}
		if earlier, again := latest[i.Key]; again && overlap(earlier.Ended, i.Made) {
			v.breach(oneInstance, "claim %s had %s and %s at once", claim.Name, earlier.ID, i.ID)
		}
		latest[i.Key] = i
		if pod := v.pod(claim.Pod); kindOf(pod.Workload) == doomed {
			v.breach(noWaste, "Pod %s got %s", pod.Name, i.ID)
		}
		switch letGo := claim.LetGo[i.Key.Attempt]; {
		case letGo.IsZero(), !overlap(i.Ended, letGo), !claim.Stripped.IsZero():
		case v.stray(i):
			v.strays++
		default:
			v.breach(heldUntilGone, "claim %s let go of attempt %d at %s, and %s lived from %s to %s",
				claim.Name, i.Key.Attempt, clock(letGo), i.ID, clock(i.Made), clock(i.Ended))
		}
	}
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }

func (v *verdict) checkPods() {
	for _, name := range v.evicted {
		v.breach(noHarm, "the manager deleted Pod %s", name)
	}
	for _, pod := range v.pods {
		if withdrawn, ok := v.withdrawn[pod.Workload]; ok {
			pod.excuse(withdrawn)
		}
	}
	// What ends one member of a gang's launch ends the others.
	crews := map[string][]*podRecord{}
	for _, claim := range v.claims {
		for _, launch := range claim.Launches {
			crews[launch] = append(crews[launch], v.pod(claim.Pod))
		}
	}
	excused := map[*podRecord]time.Time{}
	for _, crew := range crews {
		first := slices.MinFunc(crew, func(a, b *podRecord) int { return a.Excused.Compare(b.Excused) }).Excused
		for _, pod := range crew {
			if excused[pod].IsZero() || first.Before(excused[pod]) {
				excused[pod] = first
			}
		}
	}
	harmed := func(pod *podRecord, at time.Time) bool {
		return at.Before(pod.Excused) && (excused[pod].IsZero() || at.Before(excused[pod]))
	}
	for _, run := range v.runs {
		if pod := v.pod(run.Pod); run.Cut && harmed(pod, run.Ended) {
			v.breach(noHarm, "the workload of Pod %s on %s was ended at %s (%s)", pod.Name, run.Instance, clock(run.Ended), pod.Why)
		}
	}

	owners := map[string]types.UID{}
	for _, i := range v.instances {
		owners[i.ID] = v.claim(i.Key.Claim).Pod
	}
	for uid, pod := range v.pods {
		if !pod.Failed.IsZero() && harmed(pod, pod.Failed) {
			v.breach(noHarm, "Pod %s was failed at %s (%s)", pod.Name, clock(pod.Failed), pod.Why)
		}
		if pod.Ungated && owners[pod.Instance] != uid {
			v.breach(heldThenUngate, "Pod %s was ungated onto %q", pod.Name, pod.Instance)
		}
	}
}

// checkLimit counts an instance for as long as its cloud bills it, unless a user took its record away first.
func (v *verdict) checkLimit(name string, applies func(*claimRecord) bool) {
	type step struct {
		at     time.Time
		change int
	}
	var steps []step
	for _, i := range v.instances {
		claim, until := v.claim(i.Key.Claim), i.Ended
		if !claim.Stripped.IsZero() && overlap(until, claim.Stripped) {
			until = claim.Stripped
		}
		if applies(claim) && !v.stray(i) && until.After(i.Made) {
			steps = append(steps, step{i.Made, 1}, step{until, -1})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return a.at.Compare(b.at) })
	held := 0
	for _, s := range steps {
		if held += s.change; held > ceiling && s.change > 0 {
			v.breach(withinLimits, "the %s had %d of %d at %s", name, held, ceiling, clock(s.at))
		}
		v.peaks[name] = max(v.peaks[name], held)
	}
}
