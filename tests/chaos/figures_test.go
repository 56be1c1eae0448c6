package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ranByKind counts the Pods that were started on an instance, each once.
func (w *world) ranByKind() map[string]int {
	pods, ran := sets.New[types.UID](), map[string]int{}
	for _, run := range w.fleet.Runs() {
		pods.Insert(run.Pod)
	}
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	for uid := range pods {
		if pod := w.history.pods[uid]; pod != nil && pod.Workload != "" && kindOf(pod.Workload) != doomed {
			ran[kindOf(pod.Workload)]++
		}
	}
	return ran
}

// figures says what a run did, which is what its verdict is worth.
func (w *world) figures(v *verdict, took time.Duration) string {
	ran, made := w.ranByKind(), map[string]int{}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, it := range v.items {
		if it.Key.Install != neighbour {
			made[it.Kind+when(it.Kind == instanceKind, " "+strings.Split(it.ID, "-")[0]+"-*")]++
		}
	}
	var out strings.Builder
	list := func(title string, counts map[string]int) {
		fmt.Fprintln(&out, title)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&out, "%7d %s\n", counts[name], name)
		}
	}
	list(fmt.Sprintf("In %s, %d Pods were made and %d ran:", took.Round(time.Second), len(v.pods), w.fleet.Started()), ran)
	list("The clouds made:", made)
	list(fmt.Sprintf("%d faults fired:", w.fired.total()), w.fired.all())
	list(fmt.Sprintf("Under limits of %d, the most at once was:", ceiling), v.peaks)
	fmt.Fprintf(&out, "%d launches of a woken leader outlived their claims.\n", v.strays)
	calls := w.managers.coverage()
	for _, killed := range []struct {
		sides
		name string
	}{{sides{true, true}, "before and after"}, {sides{true, false}, "only before"}, {sides{false, true}, "only after"}} {
		fmt.Fprintf(&out, "The manager was killed %s %d kinds of call: %s\n", killed.name, len(calls[killed.sides]), strings.Join(calls[killed.sides], ", "))
	}
	fmt.Fprintf(&out, "It made %d other kinds.", len(calls[sides{}]))
	return out.String()
}
