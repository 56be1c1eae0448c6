package groups

import (
	"context"
	"sync"
	"testing"

	awseks "github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/awsauth"
	"github.com/nebula/nebula/tests/clouds/eks"
)

func TestAnAccessEntryGoesWithItsLastGroupAndOnlyIfItIsOurs(t *testing.T) {
	first, second, third := parallel(t, 0), newWorld(t, 0), newWorld(t, 0)
	shared, sharedARN := first.newRole()
	theirs, theirARN := first.newRole()
	must(first.eks.CreateAccessEntry(first.ctx, &awseks.CreateAccessEntryInput{ClusterName: new(eks.ClusterName), PrincipalArn: &theirARN, Type: new("EC2_LINUX")}))
	for w, role := range map[*world]string{first: shared, second: shared, third: theirs} {
		w.useRole(role)
		w.create(ready())
	}
	first.remove()
	first.Expect(aws.Calls()).NotTo(ContainElement(And(HaveField("Action", "DeleteAccessEntry"), HaveField("Subject", ContainSubstring(shared)))))
	second.remove()
	third.remove()
	first.Expect(first.accessEntries()).To(And(ContainElement(theirARN), Not(ContainElement(sharedARN))))
	must(first.iam.GetRole(first.ctx, &iam.GetRoleInput{RoleName: &shared}))
}

func TestARoleWithAnEntryForPeopleIsReported(t *testing.T) {
	w := parallel(t, 1)
	role, arn := w.newRole()
	must(w.eks.CreateAccessEntry(w.ctx, &awseks.CreateAccessEntryInput{ClusterName: new(eks.ClusterName), PrincipalArn: &arn, Type: new("STANDARD")}))
	w.useRole(role)
	w.create(be(v1alpha1.GroupError, v1alpha1.ReasonAccessFailed, "of type STANDARD"))
	w.Expect(w.instances()).To(BeEmpty())
}

func TestAnOldRoleStaysAdmittedUntilItsLastNodeIsGone(t *testing.T) {
	w := parallel(t, 1)
	w.create(ready())
	own, lift := w.group.Status.NodesInstanceRoleARN, w.guard()
	role, arn := w.newRole()
	history := w.history()
	w.edit(func() { w.useRole(role) })
	w.await(be(v1alpha1.GroupModifying, "cannot be evicted"))
	w.Expect(history()).To(HaveEach(be(v1alpha1.GroupModifying)), "the new spec is not Ready for a moment")
	w.Expect(history()).NotTo(ContainElement(And(HaveField("OutdatedNodes", int32(1)), HaveField("Conditions", ContainElement(HaveField("Reason", v1alpha1.ReasonUpToDate))))))
	w.Expect(w.accessEntries()).To(ContainElements(own, arn))
	lift()
	w.await(ready(), HaveField("Roles", ConsistOf(arn)))
	w.Expect(w.resources()).To(ConsistOf(HavePrefix("group "), HavePrefix("template ")))
}

// The console deletes a role together with its profile.
func TestARoleThatIsMadeAgainGetsANewEntryAndNewNodes(t *testing.T) {
	w := parallel(t, 1)
	w.create(ready())
	name, before := w.name(), w.instances()
	resume := w.inject(eks.Fault{Action: "GetRole", Code: "Down"})
	w.edit(func() { w.group.Spec.EKS.MaxSize++ })
	w.await(be(v1alpha1.GroupError, "Down"))
	for _, policy := range w.policies() {
		must(w.iam.DetachRolePolicy(w.ctx, &iam.DetachRolePolicyInput{RoleName: name, PolicyArn: new("arn:aws:iam::aws:policy/" + policy)}))
	}
	must(w.iam.RemoveRoleFromInstanceProfile(w.ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: name, RoleName: name}))
	must(w.iam.DeleteInstanceProfile(w.ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: name}))
	must(w.iam.DeleteRole(w.ctx, &iam.DeleteRoleInput{RoleName: name}))
	resume()
	w.await(ready())
	w.Expect(w.instances()).To(ConsistOf(HaveField("ID", Not(Equal(before[0].ID)))))
	w.Expect(w.calls("CreateAccessEntry")).To(Equal(2))
	w.Expect(w.policies()).To(HaveLen(3))
}

func TestARoleOfOursOutlastsTheGroupsThatBorrowIt(t *testing.T) {
	owner, borrower := parallel(t, 0), newWorld(t, 0)
	owner.create(ready())
	borrower.useRole(*owner.name())
	borrower.create(ready())
	owner.delete()
	owner.await(be(v1alpha1.GroupDeleting, "is used by InstanceGroup infra/"+borrower.group.Name))
	owner.Expect(owner.resources()).To(ConsistOf(HavePrefix("role "), HavePrefix("profile "), borrower.group.Status.NodesInstanceRoleARN))
}

// One test has aws-auth, since there is only one.
func TestAWSAuthIsSharedAndNeverOverwritten(t *testing.T) {
	w, sharer := parallel(t, 0), newWorld(t, 0)
	const original = "# Ask the platform team.\n  - groups: [system:masters]   # on call\n    rolearn: arn:aws:iam::123456789012:role/admin\n    username: admin\n"
	auth := func() *corev1.ConfigMap {
		auth := &corev1.ConfigMap{}
		w.Expect(admin.Get(w.ctx, awsauth.Key, auth)).To(Succeed())
		return auth
	}
	roles := func() string { return auth().Data["mapRoles"] }
	edit := func(change func(string) string) {
		w.Expect(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			latest := auth()
			latest.Data["mapRoles"] = change(latest.Data["mapRoles"])
			return admin.Update(w.ctx, latest)
		})).To(Succeed())
	}
	broken := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: awsauth.Key.Namespace, Name: awsauth.Key.Name},
		Data:       map[string]string{"mapRoles": "- rolearn: a\n username: b", "mapUsers": "[]"},
	}
	w.Expect(admin.Create(w.ctx, broken)).To(Succeed())
	role, _ := w.newRole()
	for _, each := range []*world{w, sharer} {
		each.config().ClusterName = oldCluster
		each.useRole(role)
		each.create(be(v1alpha1.GroupError, v1alpha1.ReasonAccessFailed, "mapRoles is malformed"))
	}
	w.Expect(auth()).To(Equal(broken))

	edit(func(string) string { return original })
	ours := "  - rolearn: arn:aws:iam::123456789012:role/" + role + "\n"
	w.await(ready())
	sharer.await(ready())
	w.Expect(roles()).To(HavePrefix(original + ours))
	edit(func(string) string { return original })
	w.Eventually(roles).Should(HavePrefix(original+ours), "as after a terraform apply")
	w.remove()
	w.Expect(roles()).To(ContainSubstring(ours))
	sharer.remove()
	w.Expect(auth()).To(And(HaveField("Data", Equal(map[string]string{"mapRoles": original, "mapUsers": "[]"})), HaveField("Annotations", BeEmpty())))

	overtake := func(line string) client.Client {
		return &overtaken{Client: admin, rival: sync.OnceFunc(func() { edit(func(text string) string { return text + line }) })}
	}
	const arn, first, second = "arn:aws:iam::1:role/nodes", "  - {rolearn: first}\n", "  - {rolearn: second}\n"
	w.Expect(awsauth.Add(w.ctx, overtake(first), arn)).To(BeTrue())
	w.Expect(awsauth.Remove(w.ctx, overtake(second), arn)).To(BeTrue())
	w.Expect(roles()).To(Equal(original + first + second))
}

// overtaken lets a rival write between a read and the write that follows from it.
type overtaken struct {
	client.Client
	rival func()
}

func (o *overtaken) Update(ctx context.Context, obj client.Object, options ...client.UpdateOption) error {
	o.rival()
	return o.Client.Update(ctx, obj, options...)
}
