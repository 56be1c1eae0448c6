package integration

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/doctor"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func found(check string, verdict v1alpha1.Verdict, message, fix string) types.GomegaMatcher {
	return And(HaveField("Check", check), HaveField("Verdict", verdict), HaveField("Message", ContainSubstring(message)), HaveField("Fix", ContainSubstring(fix)))
}

func TestDoctorFindsWhatIsWrongAndSaysHowToMendIt(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, failing("Launch", fmt.Errorf("%w: 0 vCPUs", providers.ErrQuota)))
	w.running()
	cloud.Set(w.first, failing("Terminate", errors.New("not allowed")))
	orphan := w.addOrphan(w.first)
	w.edit(w.pool, func() { w.pool.Spec.Budget = monthly("0", v1alpha1.BudgetHold) })
	w.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "hf-token"}})
	w.await(w.pod(needing("hf-tokn")), beWaiting(v1alpha1.ReasonMissingReference, ""))
	for _, secret := range []*corev1.Secret{
		{ObjectMeta: metav1.ObjectMeta{Name: "nebula-modal-credential"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "my-aws"}, StringData: map[string]string{"AWS_ACCESS_KEY_ID": "key"}},
		{
			ObjectMeta: metav1.ObjectMeta{Name: "nebula-aws-settings", Labels: map[string]string{v1alpha1.LabelProvider: "aws"}},
			StringData: map[string]string{providers.SettingExistingSecret: "my-asw"},
		},
	} {
		secret.Namespace = systemNamespace
		w.create(secret)
		defer w.delete(secret)
	}
	defer w.delete(w.pool)

	// Earlier tests' pools and Pods have findings too, which may crowd these out; a tenant's view has only its own Pods.
	root := w.administrator()
	w.Expect(root.answer("", "doctor").Findings).To(ContainElements(
		found("manager", v1alpha1.VerdictOK, "", ""), found("certificate", v1alpha1.VerdictOK, "until", ""), found("webhook", v1alpha1.VerdictOK, "", ""),
		found("secrets", v1alpha1.VerdictFailed, "nebula-modal-credential is not read", "name it nebula-modal-credentials"),
		found("secrets", v1alpha1.VerdictFailed, "names Secret my-asw", "providers.aws.existingSecret=my-aws"),
		found("orphans", v1alpha1.VerdictFailed, orphan, "sweep"),
	))
	tenant := w.tenant("edit")
	w.Expect(tenant.answer("", "doctor").Findings).To(And(ContainElements(
		found("certificate", v1alpha1.VerdictSkipped, "", "administrator"), found("secrets", v1alpha1.VerdictSkipped, "", "administrator"),
		found("webhook", v1alpha1.VerdictOK, "", ""), found("orphans", v1alpha1.VerdictSkipped, "", "administrator"),
		found("quotas", v1alpha1.VerdictFailed, "0 vCPUs", "ask the provider"),
		found("quotas", v1alpha1.VerdictFailed, "NodePool "+w.name+" has spent its budget", "raise"),
		found("pods", v1alpha1.VerdictFailed, `"hf-tokn" does not exist`, "did you mean Secret hf-token?"),
	), Not(ContainElement(HaveField("Message", ContainSubstring(orphan))))))
	w.Expect(tenant.nebula("doctor")).To(And(HaveField("Status", 1), HaveField("Out", ContainSubstring("Fix: did you mean"))))
}

func TestDoctorTakesAMemberThatIsTurnedOffForNoFault(t *testing.T) {
	w := onSpare(t)
	member := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "east", Labels: map[string]string{v1alpha1.LabelProvider: spare, v1alpha1.LabelRegion: "east"}},
		StringData: map[string]string{providers.SettingEnabled: "false"},
	}
	w.create(member)
	defer w.delete(member)
	w.await(w.pool, poolReads(v1alpha1.ReasonUnknownProvider, "east: not configured"))
	root, unregistered := w.administrator(), HaveField("Message", HavePrefix("provider "+spare+" is not registered"))
	w.delete(w.pool)
	w.awaitGone(w.pool)
	w.Expect(root.answer("", "doctor").Findings).NotTo(ContainElement(unregistered))

	w.edit(member, func() { member.Data = credentials(spare, memory.Refused).Data })
	w.Eventually(func() []v1alpha1.Finding { return root.answer("", "doctor").Findings }).Should(ContainElement(unregistered))
}

func TestDoctorNeedsNoManagerToFindADeadInstall(t *testing.T) {
	w := alone(t)
	for name, ready := range map[string]int32{"nebula-controller-manager": 0, "nebula-gateway": 1} {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: name}}
		w.editStatus(deployment, func() {
			deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 2, ReadyReplicas: ready}
		})
		defer w.editStatus(deployment, func() { deployment.Status = appsv1.DeploymentStatus{} })
	}
	// With nothing to Ask, it would panic if it tried.
	w.Expect((&doctor.Doctor{Client: admin, Namespace: w.name, Now: time.Now().AddDate(2, 0, 0)}).Examine(t.Context())).To(ContainElements(
		found("manager", v1alpha1.VerdictFailed, "no replica of nebula-controller-manager is Ready", "--namespace nebula-system describe pods"),
		found("gateway", v1alpha1.VerdictWarning, "only 1 of the 2 replicas", "control-plane=gateway"),
		found("certificate", v1alpha1.VerdictFailed, "has expired", "delete Secret"),
		found("orphans", v1alpha1.VerdictSkipped, "only the manager", ""),
	))
}

func TestWhySaysWhatAPodWaitsFor(t *testing.T) {
	w := parallel(t)
	tenant := w.tenant("view")
	why := func(name string) func() string { return func() string { return tenant.nebula("why", name).Out } }

	whole, stuck := w.pod(member("g", 0, 2)), w.pod(member("g", 1, 2), needing("absent"))
	w.Eventually(why(whole.Name)).Should(And(
		MatchRegexp(`Reason: +WaitingForGang`), MatchRegexp(`Gang: +`+stuck.Name+`: MissingReference: .*"absent"`), MatchRegexp(`Event: +WaitingForGang`)))
	w.Eventually(why("pod/" + stuck.Name)).Should(MatchRegexp(`Fix: +create what is missing`))

	running, _ := w.running()
	w.Expect(tenant.nebula("why", running.Name, "-o", "yaml").Out).To(And(
		ContainSubstring("state: Running"), ContainSubstring("placement: fake "+w.first+" H100:8 OnDemand")))
	cloud.Set(w.first, memory.Faults{FailPulls: true})
	pulling := w.pod()
	w.Eventually(why(pulling.Name)).Should(ContainSubstring("check the image's name"))

	w.create(&v1alpha1.Sandbox{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "asleep"}, Spec: v1alpha1.SandboxSpec{NodePoolRef: w.name, Suspend: true}})
	w.Eventually(why("asleep")).Should(ContainSubstring("resumes it"))
	w.Expect(tenant.nebula("why", "nothing")).To(failWith(`pods "nothing" not found`))
	w.Expect(tenant.nebula("why", "deploy/server")).To(failWith("name one of its Pods"))
}
