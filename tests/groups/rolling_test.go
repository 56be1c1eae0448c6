package groups

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
)

func (w *world) setImage(image string) { w.edit(func() { w.config().Image = image }) }

func running(counts map[string]int) types.GomegaMatcher {
	return WithTransform(func(instances []eks.Instance) map[string]int {
		images := map[string]int{}
		for _, instance := range instances {
			images[instance.Image]++
		}
		return images
	}, Equal(counts))
}

func TestAnUpgradeKeepsToMaxUnavailableAndToBudgetsAcrossARestart(t *testing.T) {
	w := newWorld(t, 5)
	w.group.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("50%"))
	w.create(ready())
	daemon := w.pod(w.nodes()[0].Name, func(pod *corev1.Pod) {
		pod.Labels, pod.OwnerReferences = nil, []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "cni", UID: "1", Controller: new(true)}}
	})
	lift, least := w.guard(), w.watchAvailable()

	w.setImage(aws.Images.AL2023Next)
	w.await(be(v1alpha1.GroupModifying, "5 of 5 nodes are outdated", "cannot be evicted: The disruption budget "+w.group.Name))
	batch := w.cordoned()
	w.Expect(batch).To(And(HaveLen(2), ConsistOf(w.group.Status.Upgrade.Draining)))
	controller.restart(w, allowed)
	w.awaitPasses()
	w.Expect(w.cordoned()).To(Equal(batch))
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023: 5}))

	lift()
	w.await(ready(), HaveField("Upgrade", BeNil()))
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023Next: 5}))
	w.Expect(least()).To(Equal(3))
	w.Expect(admin.Get(w.ctx, client.ObjectKeyFromObject(daemon), daemon)).To(Succeed())
}

func TestABrokenImageStopsAfterOneBatchEvenIfAnAutoscalerGivesUpOnIt(t *testing.T) {
	w := parallel(t, 3)
	w.group.Spec.Strategy.RollingUpdate.JoinTimeout = &metav1.Duration{Duration: 2 * time.Second}
	w.create(ready())
	w.edit(func() { w.config().Image, w.group.Spec.EKS.MinSize = aws.Images.Broken, 0 })
	w.await(be(v1alpha1.GroupError, v1alpha1.ReasonNodesNotJoining, "has not joined the cluster"))
	w.awaitPasses()
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023: 2, aws.Images.Broken: 1}))

	for _, instance := range w.instances() {
		if instance.Image == aws.Images.Broken {
			must(w.scaling.TerminateInstanceInAutoScalingGroup(w.ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
				InstanceId: &instance.ID, ShouldDecrementDesiredCapacity: new(true),
			}))
		}
	}
	w.await(be(v1alpha1.GroupError, "no new node has been Ready"))
	w.awaitPasses()
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023: 2}))
	w.Expect(w.cordoned()).To(BeEmpty())

	w.setImage(aws.Images.AL2023Next)
	w.await(ready())
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023Next: 2}))
}

func TestGoingBackReplacesOnlyTheBrokenNodes(t *testing.T) {
	w := parallel(t, 3)
	w.group.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("100%"))
	w.create(ready())
	w.setImage(aws.Images.Broken)
	w.Eventually(w.instances).Should(running(map[string]int{aws.Images.AL2023: 1, aws.Images.Broken: 2}))
	w.awaitPasses()
	survivor := w.nodes()
	w.Expect(survivor).To(ConsistOf(HaveField("Spec.Unschedulable", false)), "not even 100% empties the group")

	w.setImage(aws.Images.AL2023)
	w.await(ready(), HaveField("LatestTemplateVersion", "1"))
	w.Expect(w.instances()).To(And(running(map[string]int{aws.Images.AL2023: 3}), ContainElement(HaveField("ID", survivor[0].Name))))
}

func TestALaunchThatFailsIsQuotedAndTheUpgradeGoesOnWithoutHelp(t *testing.T) {
	w := parallel(t, 2)
	w.group.Spec.Strategy.RollingUpdate.JoinTimeout = &metav1.Duration{Duration: time.Second}
	w.create(ready())
	least := w.watchAvailable()
	aws.FailLaunches(*w.name(), "We currently do not have sufficient capacity")
	w.edit(func() { w.config().Labels = v1alpha1.NodeLabels{"new": "label"} })
	w.await(be(v1alpha1.GroupError, "Auto Scaling cannot launch an instance: We currently do not have sufficient capacity"))
	aws.FailLaunches(*w.name(), "")
	w.await(ready())
	w.Expect(w.nodes()).To(And(HaveLen(2), HaveEach(HaveField("Labels", HaveKey("new")))))
	w.Expect(least()).To(Equal(1))
}

func TestAPauseGivesBackOurCordonAndNobodyElses(t *testing.T) {
	w := parallel(t, 3)
	w.group.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(2))
	w.create(ready())
	theirs := w.nodes()[2]
	w.Expect(admin.Patch(w.ctx, &theirs, client.RawPatch(client.Merge.Type(), []byte(`{"spec":{"unschedulable":true}}`)))).To(Succeed())
	w.awaitPasses()
	lift := w.guard()
	w.setImage(aws.Images.AL2)
	w.await(be(v1alpha1.GroupModifying, "cannot be evicted"), HaveField("Upgrade.Draining", ContainElement(theirs.Name)))
	w.Expect(w.cordoned()).To(HaveLen(2))

	w.edit(func() { w.group.Spec.Strategy.Paused = true })
	w.await(be(v1alpha1.GroupModifying, v1alpha1.ReasonUpgradePaused))
	w.Eventually(w.cordoned).Should(ConsistOf(theirs.Name))
	lift()
	w.edit(func() {
		w.group.Spec.Strategy.Paused, w.group.Annotations = false, map[string]string{v1alpha1.AnnotationLockUpgrades: "True"}
	})
	w.awaitPasses()
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023: 3}))

	w.edit(func() { w.group.Annotations, w.config().SuspendProcesses = nil, []string{"All"} })
	w.await(be(v1alpha1.GroupModifying, v1alpha1.ReasonUpgradePaused, "suspendProcesses"))
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2023: 3}))

	w.edit(func() { w.config().SuspendProcesses = nil })
	w.await(ready())
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2: 3}))
}

func TestANewAMIInTheParameterStartsAnUpgrade(t *testing.T) {
	w := parallel(t, 1)
	parameter := "/aws/golden/" + w.group.Name
	aws.SetParameter(parameter, aws.Images.AL2023)
	w.config().Image = "ssm://" + parameter
	w.create(ready())
	aws.SetParameter(parameter, aws.Images.AL2023Next)
	w.Eventually(w.instances).Should(running(map[string]int{aws.Images.AL2023Next: 1}))
}

func TestOldTemplateVersionsArePruned(t *testing.T) {
	w := parallel(t, 0)
	w.create(ready())
	for range 18 {
		must(w.ec2.CreateLaunchTemplateVersion(w.ctx, &ec2.CreateLaunchTemplateVersionInput{
			LaunchTemplateName: w.name(), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: &aws.Images.AL2},
		}))
	}
	w.setImage(aws.Images.AL2)
	w.await(ready(), HaveField("LatestTemplateVersion", "20"))
	w.Expect(w.ec2.DescribeLaunchTemplateVersions(w.ctx, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: w.name()})).
		To(HaveField("LaunchTemplateVersions", And(HaveLen(10), HaveEach(HaveField("VersionNumber", HaveValue(BeNumerically(">", 10)))))))
}
