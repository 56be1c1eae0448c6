package integration

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/cli"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// pluginUser runs kubectl nebula with a kubeconfig of its own.
type pluginUser struct {
	*world
	kubeconfig string
}

// printed is how a command ended.
type printed struct {
	Out, Err string
	Status   int
}

func (w *world) userWith(credentials *clientcmdapi.AuthInfo) *pluginUser {
	u := &pluginUser{world: w, kubeconfig: filepath.Join(w.t.TempDir(), "kubeconfig")}
	w.Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"c": {Server: adminConfig.Host, CertificateAuthorityData: adminConfig.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"c": credentials},
		Contexts:  map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c", Namespace: w.name}}, CurrentContext: "c",
	}, u.kubeconfig)).To(Succeed())
	return u
}

// administrator has a client certificate, and every right.
func (w *world) administrator() *pluginUser {
	return w.userWith(&clientcmdapi.AuthInfo{ClientCertificateData: adminConfig.CertData, ClientKeyData: adminConfig.KeyData})
}

// tenant has a token, and in its own namespace the chart's role view or edit. With no controller manager to
// aggregate roles, it is given the part of Kubernetes' own that the plugin uses.
func (w *world) tenant(role string) *pluginUser {
	account, token := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: role}}, &authenticationv1.TokenRequest{}
	w.create(account)
	w.Expect(admin.SubResource("token").Create(context.Background(), account, token)).To(Succeed())
	core := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods", "events", "resourcequotas", "configmaps"}, Verbs: []string{"get", "list"}}
	if role == "edit" {
		core.Resources, core.Verbs = append(core.Resources, "secrets"), append(core.Verbs, "create")
	}
	w.create(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: role}, Rules: []rbacv1.PolicyRule{core}})
	for _, ref := range []rbacv1.RoleRef{{Kind: "Role", Name: role}, {Kind: "ClusterRole", Name: "nebula-" + role}} {
		w.create(&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: ref.Name}, RoleRef: ref,
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: w.name, Name: role}},
		})
	}
	u := w.userWith(&clientcmdapi.AuthInfo{Token: token.Status.Token})
	w.Eventually(func() printed { return u.nebula("cost") }).Should(HaveField("Status", 0))
	return u
}

// reserve keeps the world's pool to its own namespace.
func (w *world) reserve() {
	w.editPool(func(spec *v1alpha1.NodePoolSpec) {
		spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.name}}
	})
}

func (u *pluginUser) nebula(args ...string) printed { return u.pipe("", args...) }

func (u *pluginUser) pipe(stdin string, args ...string) printed {
	return u.until(context.Background(), stdin, args...)
}

// until runs a command that is interrupted when ctx ends.
func (u *pluginUser) until(ctx context.Context, stdin string, args ...string) printed {
	var out, errOut strings.Builder
	// The plugin's own limits suit a person, not a busy machine under the race detector.
	args = append([]string{"kubectl-nebula", args[0], "--kubeconfig", u.kubeconfig, "--request-timeout=2m"}, args[1:]...)
	status := cli.Main(ctx, args, genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &errOut})
	return printed{out.String(), errOut.String(), status}
}

// answer runs a command with JSON output, whose keys are those of a review's status.
func (u *pluginUser) answer(stdin string, args ...string) (status v1alpha1.ReviewStatus) {
	u.t.Helper()
	result := u.pipe(stdin, append(args, "--output=json")...)
	u.Expect(json.Unmarshal([]byte(result.Out), &status)).To(Succeed(), "%+v", result)
	return status
}

func failWith(words string) types.GomegaMatcher {
	return And(HaveField("Status", 1), HaveField("Err", ContainSubstring(words)))
}

func spending(kind, name, hourly string) types.GomegaMatcher {
	return ContainElement(And(HaveField("Kind", kind), HaveField("Name", name), HaveField("Hourly", hourly)))
}

func TestTenantSeesOnlyItsOwnPoolsAndSpend(t *testing.T) {
	w, other := parallel(t), alone(t)
	other.reserve()
	shared := w.queue("shared", v1alpha1.QueueSpec{Budget: monthly("500", v1alpha1.BudgetHold)})
	w.running(in(shared))
	other.running()
	other.running(in(shared), func(pod *corev1.Pod) { pod.Labels[v1alpha1.LabelNodePool] = w.name })
	tenant, root := w.tenant("view"), w.administrator()

	w.Expect(tenant.answer("", "cost").Costs).To(And(
		spending("NodePool", w.name, "3.95"), spending("Queue", shared.Name, "3.95"), spending("Namespace", w.name, "3.95")))
	w.Expect(tenant.nebula("cost").Out).To(MatchRegexp(`Queue +` + shared.Name + ` +\$3\.95 .* \$500\.00/Month`))
	w.Expect(root.answer("", "cost", "-A").Costs).To(And(
		spending("NodePool", w.name, "7.90"), spending("Queue", shared.Name, "7.90"), spending("NodePool", other.name, "3.95"),
		spending("Namespace", w.name, "3.95"), spending("Namespace", other.name, "7.90")))
	w.Expect(root.nebula("offers", "-A", "h100").Out).To(ContainSubstring(other.first))

	for _, command := range [][]string{{"cost"}, {"offers"}, {"offers", "--all"}, {"doctor"}, {"cost", "-oyaml"}, {"run"}, {"__complete", "run", "--pool", ""}} {
		result := tenant.nebula(command...)
		w.Expect(result.Out+result.Err).To(And(Not(BeEmpty()), Not(ContainSubstring(other.name))), "%v", command)
	}
	w.Expect(tenant.nebula("__complete", "run", "--pool", w.name).Out).To(HavePrefix(w.name + "\n"))
	w.Expect(tenant.nebula("cost", "-A")).To(failWith("all namespaces need the ClusterRole nebula-view"))
	w.Expect(tenant.nebula("cost", "-n", other.name)).To(failWith("forbidden"))
	w.Expect(tenant.nebula("offers", "--pool", other.name)).To(failWith("does not exist, or is not for this namespace"))
	w.Expect(tenant.nebula("run", "--pool", w.name)).To(failWith("forbidden"), "a viewer starts nothing")

	var left v1alpha1.ReviewList
	w.Expect(admin.List(t.Context(), &left, client.InNamespace(w.name))).To(Succeed())
	w.Expect(left.Items).To(BeEmpty())
}

func TestOffersShowPricesAndWhatCannotBeTaken(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.second, memory.Faults{Price: 9_000_000})
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Limits = &v1alpha1.Limits{MaxInstancePrice: dollars("5")} })
	tenant := w.tenant("view")
	offer := func(region, price, unavailable string) types.GomegaMatcher {
		return And(HaveField("Accelerator", "H100:8"), HaveField("Region", region), HaveField("HourlyPrice", price),
			HaveField("NodePools", ConsistOf(w.name)), HaveField("Unavailable", unavailable))
	}
	w.Expect(tenant.answer("", "offers", "h100:8", "--pool", w.name).Offers).To(HaveExactElements(
		offer(w.first, "3.95", ""), offer(w.second, "9.00", "costs more than the pool's limits.maxInstancePrice")))
	w.Expect(tenant.nebula("offers", "--pool", w.name).Out).To(And(
		MatchRegexp(`CPU +fake +`+w.first), MatchRegexp(`L4:1 +fake +`+w.first+` .*\$3\.95`), Not(ContainSubstring(w.second))))
	w.Expect(tenant.nebula("__complete", "offers", "h").Out).To(HavePrefix("H100\nH200\n:4"))
	w.Expect(tenant.nebula("offers", "H100:0")).To(failWith("write TYPE or TYPE:COUNT"))
	w.Expect(tenant.nebula("offers", "-o", "wide")).To(failWith("use json or yaml"))
}

// awaitJournal returns once what the namespace has spent is saved.
func (w *world) awaitJournal() {
	w.t.Helper()
	w.await(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "nebula-spend"}},
		HaveField("Data", ContainElement(ContainSubstring(w.name))))
}

func TestSpendByNamespaceOutlivesItsPodsAndTheManager(t *testing.T) {
	w := alone(t)
	cloud.Set(w.first, dollarASecond)
	tenant := w.tenant("edit")
	pod, _ := w.running()
	w.delete(pod, client.GracePeriodSeconds(0))
	w.awaitGone(claimOf(pod))
	own := func() (row v1alpha1.Spend) {
		w.Expect(tenant.answer("", "cost").Costs).To(ContainElement(HaveField("Kind", "Namespace"), &row))
		return row
	}
	before := own()
	w.Expect(before).To(And(HaveField("Hourly", "0.00"), HaveField("Month", Not(Equal("0.000000")))))
	w.awaitJournal()

	w.restart(func() {
		w.Expect(tenant.answer("", "doctor", "--request-timeout=5s").Findings).To(ContainElements(
			found("manager", v1alpha1.VerdictFailed, "no manager answered", "log"),
			found("webhook", v1alpha1.VerdictFailed, "failed calling webhook", "replica"),
			found("providers", v1alpha1.VerdictSkipped, "only the manager", "manager")))
	})
	w.Expect(own().Month).To(Equal(before.Month))
}
