package sandboxset

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
)

const (
	// The first failure is replaced at once. The second waits firstDelay, and each further one longer. The
	// longest wait is well above the time for which a member that cannot start holds its instance.
	firstDelay, growth, maxDelay = 10 * time.Second, 3, time.Hour
	// forgetAfter is how long replacements must last, so that those that fail just after they are Ready back off too.
	forgetAfter = 10 * time.Minute
)

// failureID marks the members that are made after a failure. Only their failure is the next in a row: many
// members that fail together count once, and so does one that is seen again after a restart.
func failureID(b *v1alpha1.SandboxSetBackOff) string {
	return fmt.Sprintf("%d@%d", b.Failures, b.LastFailureTime.Unix())
}

// isReplacement reports whether a member was made from the present template, and since the last failure if there was one.
func (p *plan) isReplacement(member *v1alpha1.Sandbox) bool {
	return !p.outdated(member) && (p.backOff == nil || member.Annotations[v1alpha1.AnnotationAfterFailure] == failureID(p.backOff))
}

// countFailures brings the back-off up to date. A member that expires has not failed.
func (p *plan) countFailures(members []v1alpha1.Sandbox, now time.Time) {
	if saved := p.set.Status.BackOff; saved != nil && saved.TemplateHash == p.hash {
		p.backOff = saved.DeepCopy()
	}
	stamp := metav1.NewTime(now.Truncate(time.Second))
	failed := slices.IndexFunc(members, func(m v1alpha1.Sandbox) bool { return p.isReplacement(&m) && m.Status.Phase == v1alpha1.SandboxFailed })
	switch {
	case failed >= 0:
		next := &v1alpha1.SandboxSetBackOff{
			Failures: 1, LastFailureTime: stamp, TemplateHash: p.hash,
			Message: text.Message(members[failed].Name + " failed: " + whyNotReady(&members[failed])),
		}
		if p.backOff != nil {
			next.Failures += p.backOff.Failures
		}
		p.backOff, p.failed = next, true
	case p.backOff == nil:
	case p.backOff.RecoveryTime != nil:
		if p.wait = p.backOff.RecoveryTime.Add(forgetAfter).Sub(now); p.wait <= 0 {
			p.backOff, p.wait = nil, 0
		}
	case slices.ContainsFunc(members, func(m v1alpha1.Sandbox) bool { return p.isReplacement(&m) && m.Status.ReadyTime != nil }):
		p.backOff.RecoveryTime, p.wait = &stamp, forgetAfter
	}
}

// slowDown lets a set whose members keep failing try one, after a wait, and no more until that one is Ready.
func (p *plan) slowDown(now time.Time) {
	if p.backOff == nil || p.backOff.Failures < 2 || p.backOff.RecoveryTime != nil {
		return
	}
	p.slowed, p.create = true, min(p.create, 1)
	if left := retryTime(p.backOff).Sub(now); left > 0 {
		p.create, p.wait = 0, left
	} else if slices.ContainsFunc(p.keep, func(m v1alpha1.Sandbox) bool { return p.isReplacement(&m) }) {
		p.create = 0
	}
}

func retryTime(b *v1alpha1.SandboxSetBackOff) time.Time {
	delay := firstDelay
	for n := int32(2); n < b.Failures && delay < maxDelay; n++ {
		delay *= growth
	}
	return b.LastFailureTime.Add(min(delay, maxDelay))
}
