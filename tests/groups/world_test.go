package groups

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
)

// world is one test's group, and AWS's console.
type world struct {
	*WithT
	t     *testing.T
	ctx   context.Context
	group *v1alpha1.InstanceGroup

	scaling *autoscaling.Client
	ec2     *ec2.Client
	eks     *awseks.Client
	iam     *iam.Client
}

// newWorld describes a group, which create then makes.
func newWorld(t *testing.T, size int32) *world {
	console := aws.Config()
	return &world{
		WithT: NewWithT(t), t: t, ctx: context.Background(),
		scaling: autoscaling.NewFromConfig(console), ec2: ec2.NewFromConfig(console), eks: awseks.NewFromConfig(console), iam: iam.NewFromConfig(console),
		group: &v1alpha1.InstanceGroup{
			ObjectMeta: metav1.ObjectMeta{Namespace: allowed, Name: "g" + strings.ToLower(rand.Text()[:8])},
			Spec: v1alpha1.InstanceGroupSpec{Provisioner: v1alpha1.ProvisionerEKS, EKS: &v1alpha1.EKSGroup{
				GroupSize: v1alpha1.GroupSize{MinSize: size, MaxSize: 6},
				Configuration: v1alpha1.EKSConfiguration{
					ClusterName: eks.ClusterName, Image: aws.Images.AL2023, InstanceType: "m5.large",
					Subnets: []v1alpha1.AWSName{"lab-a", v1alpha1.AWSName(aws.Subnets[1])}, SecurityGroups: []v1alpha1.AWSName{"lab-nodes"},
				},
			}},
		},
	}
}

func parallel(t *testing.T, size int32) *world {
	t.Parallel()
	return newWorld(t, size)
}

// fromManifest puts an example's group in the test's cluster, under the test's name.
func (w *world) fromManifest(text []byte) {
	named := w.group.ObjectMeta
	local := strings.NewReplacer("my-cluster", eks.ClusterName, "private-", "lab-", "my-nodes", "lab-nodes").Replace(string(text))
	w.group = &v1alpha1.InstanceGroup{}
	w.Expect(yaml.UnmarshalStrict([]byte(local), w.group)).To(Succeed())
	w.group.Namespace, w.group.Name = named.Namespace, named.Name
}

func (w *world) config() *v1alpha1.EKSConfiguration { return &w.group.Spec.EKS.Configuration }

// name is that of the group's resources in AWS.
func (w *world) name() *string { return new(w.group.Status.ActiveScalingGroupName) }

// create has each test end by showing that its group leaves nothing behind.
func (w *world) create(matchers ...types.GomegaMatcher) {
	w.t.Helper()
	w.Expect(admin.Create(w.ctx, w.group)).To(Succeed())
	w.t.Cleanup(func() {
		w.remove()
		w.Expect(w.resources()).To(BeEmpty())
	})
	w.await(matchers...)
}

func (w *world) delete() { w.Expect(client.IgnoreNotFound(admin.Delete(w.ctx, w.group))).To(Succeed()) }

// remove deletes the group, and waits until it is gone.
func (w *world) remove() {
	w.t.Helper()
	w.delete()
	w.awaitGone()
}

func (w *world) now() (*v1alpha1.InstanceGroup, error) {
	latest := &v1alpha1.InstanceGroup{}
	err := admin.Get(w.ctx, client.ObjectKeyFromObject(w.group), latest)
	if err == nil {
		w.group = latest
	}
	return latest, err
}

func (w *world) awaitGone() {
	w.t.Helper()
	w.Eventually(func() bool { _, err := w.now(); return apierrors.IsNotFound(err) }).Should(BeTrue(), func() string { return describe(w.group) })
}

// await waits for a status that describes the present spec.
func (w *world) await(matchers ...types.GomegaMatcher) {
	w.t.Helper()
	w.Eventually(func(g Gomega) {
		group, err := w.now()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(group.Status.ObservedGeneration).To(Equal(group.Generation))
		g.Expect(group.Status).To(And(matchers...))
	}).Should(Succeed())
}

// history returns every status that has been written for a later spec, up to the one that was last awaited.
func (w *world) history() func() []v1alpha1.InstanceGroupStatus {
	generation := w.group.Generation
	events, err := admin.Watch(w.t.Context(), &v1alpha1.InstanceGroupList{}, client.InNamespace(w.group.Namespace),
		client.MatchingFields{"metadata.name": w.group.Name}, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: w.group.ResourceVersion}})
	w.Expect(err).NotTo(HaveOccurred())
	return sync.OnceValue(func() (all []v1alpha1.InstanceGroupStatus) {
		for event := range events.ResultChan() {
			group := event.Object.(*v1alpha1.InstanceGroup)
			if group.Status.ObservedGeneration > generation {
				all = append(all, group.Status)
			}
			if group.ResourceVersion == w.group.ResourceVersion {
				break
			}
		}
		return all
	})
}

func (w *world) edit(change func()) {
	patch := client.MergeFrom(w.group.DeepCopy())
	change()
	w.Expect(admin.Patch(w.ctx, w.group, patch)).To(Succeed())
}

func describe(group *v1alpha1.InstanceGroup) string {
	if ready := meta.FindStatusCondition(group.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return string(group.Status.CurrentState) + " " + ready.Reason + ": " + ready.Message
	}
	return "no status"
}

// be matches a status by its state, and by the reason and message of its Ready condition.
func be(state v1alpha1.InstanceGroupState, words ...string) types.GomegaMatcher {
	matchers := []types.GomegaMatcher{HavePrefix(string(state) + " ")}
	for _, word := range words {
		matchers = append(matchers, ContainSubstring(word))
	}
	return WithTransform(func(status v1alpha1.InstanceGroupStatus) string {
		return describe(&v1alpha1.InstanceGroup{Status: status})
	}, And(matchers...))
}

func ready() types.GomegaMatcher { return be(v1alpha1.GroupReady) }

func (w *world) useRole(name string) {
	w.config().RoleName, w.config().InstanceProfileName = name, name
}

// calls counts the controller's calls of an action for this group.
func (w *world) calls(action string) (n int) {
	for _, call := range aws.Calls() {
		if (call.Action == action || action == "" && call.Mutating) && strings.Contains(call.Subject, w.group.Name) {
			n++
		}
	}
	return n
}

// awaitPasses returns once the controller has looked at the group a few more times.
func (w *world) awaitPasses() {
	w.t.Helper()
	passes := func() int { return w.calls("DescribeAutoScalingGroups") + w.calls("DescribeNodegroup") }
	w.Eventually(passes).Should(BeNumerically(">=", passes()+3))
}

// awaitQuiet shows that what the controller wrote reads back as no drift.
func (w *world) awaitQuiet() {
	w.t.Helper()
	before := w.calls("")
	w.awaitPasses()
	w.Expect(w.calls("")).To(Equal(before))
}

func (w *world) inject(fault eks.Fault) (remove func()) {
	fault.Subject = w.group.Name
	remove = aws.Inject(fault)
	w.t.Cleanup(remove)
	return remove
}
