package groups

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
)

func TestDeletionDrainsWithinBudgets(t *testing.T) {
	w := parallel(t, 2)
	w.create(ready())
	must(w.iam.PutRolePolicy(w.ctx, &iam.PutRolePolicyInput{RoleName: w.name(), PolicyName: new("inline"), PolicyDocument: new(
		`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:GetObject","Resource":"*"}]}`)}))
	w.guard()
	w.delete()
	w.await(be(v1alpha1.GroupDeleting, "cannot be evicted"))
	w.Expect(w.cordoned()).To(HaveLen(2))
	w.Expect(w.group.Status).To(And(HaveField("ReadyNodes", int32(2)), HaveField("Conditions", ConsistOf(HaveField("Type", v1alpha1.ConditionReady)))))
	w.Expect(w.scalingGroup()).To(And(HaveField("Instances", HaveLen(2)), HaveField("SuspendedProcesses", ConsistOf(HaveField("ProcessName", new("Launch"))))))
}

// The IAM policy names the cluster, so AWS refuses every call about another, and clusterName cannot be changed.
func TestAGroupWithAMistypedClusterCanBeDeleted(t *testing.T) {
	w := parallel(t, 1)
	w.config().ClusterName = v1alpha1.ClusterName(w.group.Name)
	aws.Inject(eks.Fault{Subject: "/clusters/" + w.group.Name, Code: "AccessDeniedException"})
	w.create(be(v1alpha1.GroupError, "AccessDeniedException"))
}

// Creation gets as far as a step that is refused. The group is deleted there, and create's clean-up finds nothing left.
func TestDeletionWorksFromEveryHalfFinishedState(t *testing.T) {
	t.Parallel()
	for done, action := range []string{"CreateRole", "CreateInstanceProfile", "CreateAccessEntry", "CreateLaunchTemplate", "CreateAutoScalingGroup"} {
		t.Run(action, func(t *testing.T) {
			w := parallel(t, 1)
			aws.Inject(eks.Fault{Action: action, Subject: w.group.Name, Code: "AccessDenied"})
			w.create(be(v1alpha1.GroupError, action+": AccessDenied"))
			w.Expect(w.resources()).To(HaveLen(done))
		})
	}
}

func TestLostRepliesDoubleNothingAndARefusalHoldsTheFinalizer(t *testing.T) {
	w := parallel(t, 1)
	for _, action := range []string{
		"CreateRole", "AttachRolePolicy", "CreateInstanceProfile", "AddRoleToInstanceProfile", "CreateAccessEntry", "CreateLaunchTemplate",
		"CreateAutoScalingGroup", "CreateLaunchTemplateVersion", "UpdateAutoScalingGroup",
		"DeleteAutoScalingGroup", "DeleteAccessEntry", "DeleteInstanceProfile", "DetachRolePolicy",
	} {
		aws.Inject(eks.Fault{Action: action, Subject: w.group.Name, Code: "Lost", After: true})
	}
	w.create(ready())
	w.Expect(w.resources()).To(HaveLen(5))
	w.setImage(aws.Images.AL2)
	w.await(ready(), HaveField("Image", aws.Images.AL2))
	w.Expect(w.instances()).To(running(map[string]int{aws.Images.AL2: 1}))

	allow := w.inject(eks.Fault{Action: "DeleteRole", Code: "AccessDenied", Message: "not authorized"})
	w.delete()
	w.await(be(v1alpha1.GroupDeleting, v1alpha1.ReasonDeletionFailed, "DeleteRole: AccessDenied: not authorized"))
	allow()
}

func TestAGroupThatComesBackTakesOverItsNodesButNothingOfAnyoneElses(t *testing.T) {
	w := parallel(t, 1)
	w.create(ready())
	name, before := w.name(), w.instances()
	again := func() {
		w.group = &v1alpha1.InstanceGroup{ObjectMeta: metav1.ObjectMeta{Namespace: allowed, Name: w.group.Name}, Spec: w.group.Spec}
		w.Expect(admin.Create(w.ctx, w.group)).To(Succeed())
	}
	// As when a backup is restored. The fault keeps the deletion from starting.
	resume := w.inject(eks.Fault{Action: "DescribeAutoScalingGroups", Code: "Down"})
	w.delete()
	w.edit(func() { w.group.Finalizers = nil })
	w.awaitGone()
	again()
	w.await(be(v1alpha1.GroupError, "Down"))
	resume()
	w.await(ready())
	w.Expect(w.instances()).To(Equal(before))

	w.remove()
	must(w.iam.CreateRole(w.ctx, &iam.CreateRoleInput{RoleName: name, AssumeRolePolicyDocument: new("{}")}))
	again()
	w.await(be(v1alpha1.GroupError, "not ours: IAM role "+*name))
	w.remove()
	must(w.iam.DeleteRole(w.ctx, &iam.DeleteRoleInput{RoleName: name}))
}

func TestAGroupIsNeitherDoubledNorForgottenInAnotherRegion(t *testing.T) {
	w := newWorld(t, 1)
	setRegion := func(region string) {
		settings := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: release, Name: "nebula-instance-groups-settings"}}
		w.Expect(admin.Patch(w.ctx, settings, client.RawPatch(client.Merge.Type(), []byte(`{"stringData":{"regions":"`+region+`"}}`)))).To(Succeed())
	}
	setRegion("eu-west-1")
	w.create(Not(BeZero()))
	t.Cleanup(func() { setRegion(eks.Region) })
	w.await(be(v1alpha1.GroupError, "123456789012/eu-west-1 has none named lab"))
	setRegion(eks.Region)
	w.await(ready())

	setRegion("eu-west-1")
	const message = "the group is in 123456789012/us-east-1, and the credentials are now for 123456789012/eu-west-1"
	w.await(be(v1alpha1.GroupError, message))
	w.delete()
	w.await(be(v1alpha1.GroupDeleting, v1alpha1.ReasonDeletionFailed, message))
}
