package sandboxset

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// pool carries plans out in memory. All that it keeps between two is what the API server would.
type pool struct {
	*WithT
	set     v1alpha1.SandboxSet
	members []v1alpha1.Sandbox
	now     time.Time
}

func newPool(t *testing.T, replicas int32) *pool {
	p := &pool{WithT: NewWithT(t), now: time.Unix(1e9, 0)}
	p.set.Name, p.set.Spec.Replicas = "warm", &replicas
	p.look()
	return p
}

func (p *pool) plan() *plan {
	return newPlan(&p.set, p.members, func(pod types.UID) bool { return pod == "in use" }, p.now)
}

func (p *pool) look() *plan {
	plan := p.plan()
	for range plan.create {
		plan.keep = append(plan.keep, *newMember(plan))
	}
	p.members, p.set.Status = plan.keep, plan.status(p.now)
	return plan
}

// enter takes a member through some phases.
func (p *pool) enter(member int, phases ...v1alpha1.SandboxPhase) {
	for _, phase := range phases {
		if p.members[member].Status.Phase = phase; phase == v1alpha1.SandboxReady {
			p.members[member].Status.ReadyTime = &metav1.Time{Time: p.now}
		}
	}
}

func (p *pool) enterAll(phases ...v1alpha1.SandboxPhase) {
	for i := range p.members {
		p.enter(i, phases...)
	}
}

func TestAScaleDownTakesTheDeadThenTheStartingThenTheIdle(t *testing.T) {
	p := newPool(t, 8)
	p.enter(0, v1alpha1.SandboxReady, v1alpha1.SandboxExpired)
	p.enter(1, v1alpha1.SandboxPending)
	p.enter(2, v1alpha1.SandboxProvisioning)
	p.enter(3, v1alpha1.SandboxInitializing)
	p.enter(4, v1alpha1.SandboxReady, v1alpha1.SandboxInitializing)
	for i := 5; i < 8; i++ {
		p.enter(i, v1alpha1.SandboxReady)
	}
	p.members[5].Annotations[v1alpha1.AnnotationTemplateHash] = "older"
	p.members[7].Status.PodUID = "in use"
	order := slices.Clone(p.members)
	slices.Reverse(p.members)
	for i, next := range order {
		*p.set.Spec.Replicas = int32(7 - i)
		p.Expect(p.look().remove).To(ConsistOf(HaveField("Name", next.Name)), "step %d", i)
		p.Expect(p.members).To(HaveLen(7 - i))
	}
}

func TestANewTemplateReplacesOnlyMembersThatWereNeverReady(t *testing.T) {
	p := newPool(t, 2)
	p.enter(0, v1alpha1.SandboxReady)
	p.set.Spec.Template.Spec.Image = "mended"
	p.look()
	p.Expect(p.members).To(ConsistOf(HaveField("Status.Phase", v1alpha1.SandboxReady), HaveField("Spec.Image", "mended")))
}

func TestMembersThatKeepFailingAreTriedOneAtATimeAndEverMoreRarely(t *testing.T) {
	p := newPool(t, 5)
	p.enterAll(v1alpha1.SandboxFailed)
	p.set.Status = p.plan().status(p.now) // The manager dies before it deletes them.
	p.look()
	p.Expect(p.set.Status.BackOff.Failures).To(BeEquivalentTo(1), "members that fail together, and are seen twice, count once")
	p.Expect(p.members).To(HaveLen(5))

	for _, seconds := range []int{10, 30, 90, 270, 810, 2430, 3600, 3600} {
		wait := time.Duration(seconds) * time.Second
		p.enterAll(v1alpha1.SandboxFailed)
		p.Expect(p.look().wait).To(Equal(wait))
		p.now = p.now.Add(wait - time.Second)
		p.look()
		p.Expect(p.members).To(BeEmpty())
		for range 2 {
			p.now = p.now.Add(time.Hour)
			p.look()
			p.Expect(p.members).To(HaveLen(1))
		}
		p.Expect(p.set.Status.Conditions).To(ConsistOf(HaveField("Reason", v1alpha1.ReasonBackOff)))
	}

	p.enterAll(v1alpha1.SandboxReady)
	p.Expect(p.look().wait).To(Equal(forgetAfter))
	p.Expect(p.members).To(HaveLen(5))
	p.now = p.now.Add(forgetAfter)
	p.look()
	p.Expect(p.set.Status.BackOff).To(BeNil())
}

func TestMembersThatFailJustAfterTheyAreReadyBackOffToo(t *testing.T) {
	p := newPool(t, 1)
	for _, wait := range []time.Duration{0, firstDelay, growth * firstDelay} {
		p.enterAll(v1alpha1.SandboxReady)
		p.look()
		p.now = p.now.Add(time.Minute)
		p.enterAll(v1alpha1.SandboxFailed)
		p.Expect(p.look().wait).To(Equal(wait))
		p.now = p.now.Add(wait)
		p.look()
	}
}

func TestExpiryIsNoFailure(t *testing.T) {
	p := newPool(t, 1)
	for range 3 {
		p.enterAll(v1alpha1.SandboxReady, v1alpha1.SandboxExpired)
		p.Expect(p.look().create).To(Equal(1))
	}
	p.Expect(p.set.Status.BackOff).To(BeNil())
}
