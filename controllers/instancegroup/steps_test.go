package instancegroup

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

// scripted is a cloud for the timings that tests/groups cannot arrange.
type scripted struct {
	nodegroup.Group
	admitted, updates int
}

func (*scripted) Cluster(context.Context) (nodegroup.Cluster, error) {
	return nodegroup.Cluster{AccessEntries: true}, nil
}

func (*scripted) Resolve(context.Context, nodegroup.Cluster) (nodegroup.Resolved, error) {
	return nodegroup.Resolved{}, nil
}

func (*scripted) EnsureRole(context.Context) (nodegroup.Role, error) {
	return nodegroup.Role{ARN: "role"}, nil
}

func (s *scripted) Admit(context.Context, nodegroup.Role) error {
	s.admitted++
	return nil
}

func (s *scripted) StartUpdate(_ context.Context, token string) (string, error) {
	s.updates++
	return token, nil
}

func (*scripted) UpdateFailure(context.Context, string) (string, error) { return "no room", nil }

func newPass(g Gomega) (*pass, *scripted, *clocktesting.FakeClock) {
	group := &v1alpha1.InstanceGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: "infra", Name: "workers", Finalizers: []string{v1alpha1.InstanceGroupFinalizer}},
		Spec:       v1alpha1.InstanceGroupSpec{EKS: &v1alpha1.EKSGroup{}}, Status: v1alpha1.InstanceGroupStatus{Account: "ours"},
	}
	scheme, cloud, clock := runtime.NewScheme(), &scripted{}, clocktesting.NewFakeClock(time.Now())
	g.Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	r := &Reconciler{
		Config: Config{Resync: time.Minute, UpdateRetry: 30 * time.Minute}, Recorder: &events.FakeRecorder{}, Clock: clock,
		Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(group).WithStatusSubresource(group).Build(),
	}
	return &pass{Reconciler: r, group: group, saved: group.Status.DeepCopy(), memo: &memo{}, cloud: cloud}, cloud, clock
}

func TestAConflictDoesNotSkipAdmission(t *testing.T) {
	g := NewWithT(t)
	p, cloud, _ := newPass(g)
	edited := p.group.DeepCopy()
	edited.Labels = map[string]string{"a": "b"}
	g.Expect(p.Client.Update(t.Context(), edited)).To(Succeed())
	g.Expect(p.survey(t.Context())).To(MatchError(apierrors.IsConflict, "a conflict"))

	p.group = &v1alpha1.InstanceGroup{}
	g.Expect(p.Client.Get(t.Context(), client.ObjectKeyFromObject(edited), p.group)).To(Succeed())
	g.Expect(p.survey(t.Context())).To(Succeed())
	g.Expect(cloud.admitted).To(Equal(1))
}

func TestAManagedUpdateThatFailsLateIsReportedAndNotRepeatedAtOnce(t *testing.T) {
	g := NewWithT(t)
	p, cloud, clock := newPass(g)
	p.trackUpgrade("1.34/", true)
	for _, step := range []struct {
		after   time.Duration
		updates int
		reason  string
	}{
		{0, 1, v1alpha1.ReasonUpgrading},
		{time.Hour, 1, v1alpha1.ReasonUpgradeFailed},
		{29 * time.Minute, 1, v1alpha1.ReasonUpgradeFailed},
		{time.Minute, 2, v1alpha1.ReasonUpgrading},
	} {
		clock.Step(step.after)
		g.Expect(p.updateManaged(t.Context())).To(Succeed())
		g.Expect(cloud.updates).To(Equal(step.updates))
		g.Expect(p.firstCondition(step.reason)).NotTo(BeNil(), step.reason)
	}
}
