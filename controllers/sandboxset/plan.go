package sandboxset

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/internal/warm"
)

// plan is what one look at a set has decided.
type plan struct {
	set  *v1alpha1.SandboxSet
	hash string

	keep, remove []v1alpha1.Sandbox
	create       int
	// wait is how long the set can be left to the watches, or zero for ever.
	wait time.Duration

	backOff *v1alpha1.SandboxSetBackOff
	// failed means that backOff has a failure that is not saved yet. slowed means that it holds members back.
	failed, slowed bool
	// refusal is why the API server would not create a member.
	refusal string
}

func newPlan(set *v1alpha1.SandboxSet, members []v1alpha1.Sandbox, hasSession func(types.UID) bool, now time.Time) *plan {
	template, _ := json.Marshal(set.Spec.Template) // API types always marshal
	sum := sha256.Sum256(template)
	p := &plan{set: set, hash: hex.EncodeToString(sum[:8])}
	p.countFailures(members, now)

	// A session may open or close while we sort.
	worth := map[string]int{}
	for _, member := range members {
		// One that is outdated and has never been Ready holds nothing, and may be stuck on the mistake that was mended.
		if member.Ended() || p.outdated(&member) && member.Status.ReadyTime == nil {
			p.remove = append(p.remove, member)
		} else {
			p.keep, worth[member.Name] = append(p.keep, member), p.worth(&member, hasSession)
		}
	}
	slices.SortFunc(p.keep, func(a, b v1alpha1.Sandbox) int {
		return cmp.Or(worth[a.Name]-worth[b.Name], b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	surplus := max(len(p.keep)-p.replicas(), 0)
	p.remove, p.keep = append(p.remove, p.keep[:surplus]...), p.keep[surplus:]
	p.create = p.replicas() - len(p.keep)
	p.slowDown(now)
	return p
}

func (p *plan) replicas() int { return int(ptr.Deref(p.set.Spec.Replicas, 1)) }

func (p *plan) outdated(member *v1alpha1.Sandbox) bool {
	return member.Annotations[v1alpha1.AnnotationTemplateHash] != p.hash
}

// worth orders members for a scale-down, which takes the lowest.
func (p *plan) worth(member *v1alpha1.Sandbox, hasSession func(types.UID) bool) int {
	const pending, provisioning, starting, unready, idleOutdated, idle, inUse = 0, 1, 2, 3, 4, 5, 6
	switch status := member.Status; {
	case status.ReadyTime == nil && status.Phase == v1alpha1.SandboxInitializing:
		return starting
	case status.ReadyTime == nil && status.Phase == v1alpha1.SandboxProvisioning:
		return provisioning
	case status.ReadyTime == nil:
		return pending
	case hasSession(status.PodUID):
		return inUse
	case !warm.Takeable(member):
		return unready
	case p.outdated(member):
		return idleOutdated
	}
	return idle
}

func (p *plan) status(now time.Time) v1alpha1.SandboxSetStatus {
	status := v1alpha1.SandboxSetStatus{
		Selector:   labels.Set{v1alpha1.LabelSandboxSet: p.set.Name}.String(),
		BackOff:    p.backOff.DeepCopy(),
		Conditions: slices.Clone(p.set.Status.Conditions),
	}
	var laggard string
	for _, member := range p.keep {
		status.Replicas++
		status.Sandboxes = append(status.Sandboxes, member.Name)
		if warm.Takeable(&member) {
			status.ReadyReplicas++
		} else if why := whyNotReady(&member); laggard == "" && why != "" {
			laggard = "; " + member.Name + ": " + why
		}
	}
	slices.Sort(status.Sandboxes)

	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: p.set.Generation, LastTransitionTime: metav1.NewTime(now),
		Message: fmt.Sprintf("%d of %d members are Ready", status.ReadyReplicas, p.replicas()),
	}
	switch {
	case int(status.ReadyReplicas) == p.replicas():
		ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.ReasonMembersReady
	case p.refusal != "":
		ready.Reason, ready.Message = v1alpha1.ReasonRefused, p.refusal
	case p.slowed:
		ready.Reason = v1alpha1.ReasonBackOff
		ready.Message = fmt.Sprintf("Members have failed %d times in a row, so one is tried at a time, from %s; a new template is tried at once. %s",
			p.backOff.Failures, retryTime(p.backOff).UTC().Format(time.RFC3339), p.backOff.Message)
	default:
		ready.Reason, ready.Message = v1alpha1.ReasonMembersStarting, ready.Message+laggard
	}
	ready.Message = text.Message(ready.Message)
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}

func whyNotReady(member *v1alpha1.Sandbox) string {
	if ready := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return ready.Message
	}
	return ""
}
