package groups

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
)

const upgradeManifest = `
apiVersion: example.com/v1
kind: Upgrade
metadata:
  generateName: rotate-
spec:
  asgName: {{ .InstanceGroup.Status.ActiveScalingGroupName }}
`

func delegating(t *testing.T) *world {
	w := parallel(t, 1)
	w.group.Spec.Strategy = v1alpha1.UpgradeStrategy{Type: v1alpha1.UpgradeCRD, CRD: &v1alpha1.CRDStrategy{
		CRDName: "upgrades", Spec: upgradeManifest, StatusJSONPath: ".status.phase", StatusSuccessString: "completed", StatusFailureString: "error", MaxRetries: new(int32(1)),
	}}
	w.create(ready(), HaveField("Strategy", v1alpha1.UpgradeCRD))
	return w
}

func (w *world) upgrades() []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("example.com/v1")
	list.SetKind("UpgradeList")
	w.Expect(admin.List(w.ctx, list, client.MatchingLabels{v1alpha1.LabelInstanceGroup: w.group.Name})).To(Succeed())
	return list.Items
}

// end gives the group's one resource a phase, and returns its name.
func (w *world) end(phase string) string {
	w.t.Helper()
	all := w.upgrades()
	w.Expect(all).To(HaveLen(1))
	w.Expect(admin.Patch(w.ctx, &all[0], client.RawPatch(client.Merge.Type(), []byte(`{"status":{"phase":"`+phase+`"}}`)))).To(Succeed())
	return all[0].GetName()
}

func TestStrategyCRDFollowsItsResourceToFailureAndToSuccess(t *testing.T) {
	w := delegating(t)
	w.Expect(w.upgrades()).To(BeEmpty())
	old := w.instances()[0]
	w.setImage(aws.Images.AL2)
	w.await(be(v1alpha1.GroupModifying, "Upgrade rotate-"))
	made := w.upgrades()[0]
	w.Expect(made.Object["spec"]).To(HaveKeyWithValue("asgName", *w.name()))
	w.Expect(metav1.IsControlledBy(&made, w.group)).To(BeTrue())

	first := w.end("Error")
	w.await(HaveField("StrategyResourceName", Not(Equal(first))))
	w.end("error")
	w.await(be(v1alpha1.GroupError, v1alpha1.ReasonUpgradeFailed, "no retry is left"))
	w.Expect(admin.Delete(w.ctx, &w.upgrades()[0])).To(Succeed())
	w.await(be(v1alpha1.GroupModifying, `has the state ""`))
	w.Expect(w.instances()).To(ConsistOf(old), "Nebula itself replaces nothing")

	must(w.scaling.TerminateInstanceInAutoScalingGroup(w.ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &old.ID, ShouldDecrementDesiredCapacity: new(false),
	}))
	w.await(be(v1alpha1.GroupModifying, "0 of 1 nodes are outdated"))
	w.end("Completed")
	w.await(ready(), HaveField("Upgrade", BeNil()))
}

func TestStrategyCRDRunsOneResourceAtATimeAndSaysWhatItLeft(t *testing.T) {
	w := delegating(t)
	w.setImage(aws.Images.AL2)
	w.await(be(v1alpha1.GroupModifying, "Upgrade rotate-"))
	first := w.group.Status.StrategyResourceName
	w.setImage(aws.Images.AL2023Next)
	w.await(be(v1alpha1.GroupModifying, "waiting for the earlier Upgrade "+first))
	w.edit(func() { w.group.Spec.Strategy.CRD.ConcurrencyPolicy = "Replace" })
	w.await(HaveField("StrategyResourceName", Not(Equal(first))))
	w.end("completed")
	w.await(be(v1alpha1.GroupReady, v1alpha1.ReasonNodesLeftBehind, "1 of 1 nodes are outdated"))
}

func TestStrategyCRDCreatesOnlyWhatTheAdministratorAllows(t *testing.T) {
	w := delegating(t)
	for message, spoil := range map[string]func(*v1alpha1.CRDStrategy){
		"pods is not allowed":         func(s *v1alpha1.CRDStrategy) { s.CRDName, s.Spec = "pods", "{apiVersion: v1, kind: Pod}" },
		"the manifest is one of pods": func(s *v1alpha1.CRDStrategy) { s.Spec = "{apiVersion: v1, kind: Pod}" },
		"in the group's namespace": func(s *v1alpha1.CRDStrategy) {
			s.Spec = "{apiVersion: example.com/v1, kind: Upgrade, metadata: {namespace: tenant}}"
		},
		"install its CRD":               func(s *v1alpha1.CRDStrategy) { s.Spec = "{apiVersion: example.com/v1, kind: Other}" },
		"a whole manifest":              func(s *v1alpha1.CRDStrategy) { s.Spec = "asgName: a" },
		"can't evaluate field Typo":     func(s *v1alpha1.CRDStrategy) { s.Spec = "{{ .Typo }}" },
		"expands to more than 256 KiB":  func(s *v1alpha1.CRDStrategy) { s.Spec = "{{ range 99999 }}word{{ end }}" },
		"strategy.crd.statusJSONPath: ": func(s *v1alpha1.CRDStrategy) { s.StatusJSONPath = ".status[" },
	} {
		w.edit(func() {
			strategy := w.group.Spec.Strategy.CRD
			w.config().Image, strategy.CRDName, strategy.Spec, strategy.StatusJSONPath = aws.Images.AL2, upgrades, upgradeManifest, "{.status.phase}"
			spoil(strategy)
		})
		w.await(be(v1alpha1.GroupError, v1alpha1.ReasonUpgradeFailed, message))
	}
	w.Expect(w.upgrades()).To(BeEmpty())
}

func TestAManagedGroupsSizesLabelsAndVersionUpdate(t *testing.T) {
	w := parallel(t, 0)
	w.group.Spec = v1alpha1.InstanceGroupSpec{Provisioner: v1alpha1.ProvisionerEKSManaged, EKSManaged: &v1alpha1.ManagedGroup{
		GroupSize: v1alpha1.GroupSize{MinSize: 1, MaxSize: 3},
		Configuration: v1alpha1.ManagedConfiguration{
			ClusterName: eks.ClusterName, InstanceType: "g5.xlarge", Subnets: []v1alpha1.AWSName{"lab-a"}, Version: "1.33", CapacityType: "SPOT",
			NodeLabels: v1alpha1.NodeLabels{"old": "1", "kept": "1"}, Tags: v1alpha1.Tags{{Key: "old"}},
			Taints: []v1alpha1.NodeTaint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, {Key: "old", Effect: corev1.TaintEffectNoExecute}},
		},
	}}
	w.create(be(v1alpha1.GroupReady, "0 of 1 nodes are Ready"), HaveField("Strategy", v1alpha1.UpgradeManaged), HaveField("Lifecycle", v1alpha1.LifecycleSpot))
	nodegroup := func() *ekstypes.Nodegroup {
		return must(w.eks.DescribeNodegroup(w.ctx, &awseks.DescribeNodegroupInput{ClusterName: new(eks.ClusterName), NodegroupName: w.name()})).Nodegroup
	}
	w.Expect(nodegroup()).To(And(HaveField("AmiType", ekstypes.AMITypesAl2023X8664Nvidia), HaveField("NodeRole", &w.group.Status.NodesInstanceRoleARN)))

	aws.FailUpdates(*w.name(), "Reached max retries while trying to evict pods")
	w.edit(func() {
		spec := w.group.Spec.EKSManaged
		spec.GroupSize, w.group.Spec.Strategy.RollingUpdate.MaxUnavailable = v1alpha1.GroupSize{MinSize: 2, MaxSize: 5}, new(intstr.FromString("25%"))
		c := &spec.Configuration
		c.Version, c.NodeLabels, c.Tags = "1.34", v1alpha1.NodeLabels{"kept": "2"}, v1alpha1.Tags{{Key: "new", Value: "1"}}
		c.Taints = []v1alpha1.NodeTaint{{Key: "gpu", Value: "a10", Effect: corev1.TaintEffectNoSchedule}}
	})
	w.await(be(v1alpha1.GroupError, v1alpha1.ReasonUpgradeFailed, "trying to evict pods"))
	aws.FailUpdates(*w.name(), "")
	w.await(ready(), HaveField("CurrentMin", int32(2)), HaveField("CurrentMax", int32(5)))
	w.Expect(nodegroup()).To(And(
		HaveField("Version", new("1.34")), HaveField("ScalingConfig.DesiredSize", new(int32(2))), HaveField("UpdateConfig.MaxUnavailablePercentage", new(int32(25))),
		HaveField("Labels", Equal(map[string]string{"kept": "2", v1alpha1.LabelInstanceGroup: w.group.Name})),
		HaveField("Taints", ConsistOf(HaveField("Value", new("a10")))), HaveField("Tags", And(HaveKey("new"), Not(HaveKey("old")))),
	))
	w.awaitQuiet()

	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: w.group.Name, Labels: map[string]string{
		"eks.amazonaws.com/nodegroup": *w.name(), v1alpha1.LabelInstanceGroup: w.group.Name,
	}}}
	w.Expect(admin.Create(w.ctx, node)).To(Succeed())
	w.guard()
	w.awaitPasses()
	w.delete()
	w.await(be(v1alpha1.GroupDeleting, "cannot be evicted"))
	w.Expect(w.calls("DeleteNodegroup")).To(BeZero())
}
