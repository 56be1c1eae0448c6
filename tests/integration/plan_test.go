package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/controllers/review"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// podYAML is a Pod template in flow style, with more of its metadata's labels, its metadata and its container.
func podYAML(pool, labels, metadata, container string) string {
	return fmt.Sprintf(`{metadata: {labels: {app: a, nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: %s, `+
		`nebula.inftyai.com/accelerator-type: h100, %s}, %s}, spec: {containers: [{name: main, image: train, %s}]}}`, pool, labels, metadata, container)
}

func deploymentYAML(name string, replicas int, template string) string {
	return fmt.Sprintf("---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: %s}\nspec: {replicas: %d, template: %s}\n", name, replicas, template)
}

func (u *pluginUser) plan(documents ...string) []v1alpha1.WorkloadPlan {
	u.t.Helper()
	return u.answer(strings.Join(documents, ""), "plan", "-f", "-").Workloads
}

func placing(pods int32, region string) types.GomegaMatcher {
	return HaveField("Placements", ConsistOf(And(HaveField("Pods", pods), HaveField("Region", region))))
}

func holding(pods int32, reason, words string) types.GomegaMatcher {
	return HaveField("Waits", ConsistOf(And(HaveField("Pods", pods), HaveField("Reason", reason), HaveField("Message", ContainSubstring(words)))))
}

func losing(region, why string) types.GomegaMatcher {
	return HaveField("Losers", ContainElement(And(HaveField("Region", region), HaveField("Why", ContainSubstring(why)))))
}

func TestPlanSaysWhatThenHappensAndBooksNothing(t *testing.T) {
	w := parallel(t)
	cloud.Set(w.second, memory.Faults{Price: 2 * providers.Dollar})
	w.editPool(func(spec *v1alpha1.NodePoolSpec) {
		spec.Strategy, spec.Limits = v1alpha1.StrategyLowestPrice, &v1alpha1.Limits{Instances: new(int32(3))}
		spec.Providers = append(spec.Providers, v1alpha1.PoolProvider{Name: "modl"})
	})
	w.running()
	tenant, server := w.tenant("view"), deploymentYAML("server", 3, podYAML(w.name, "", "", ""))

	w.Expect(tenant.plan(server)).To(ConsistOf(And(
		placing(2, w.second), HaveField("HourlyCost", "4.00"), holding(1, v1alpha1.ReasonLimitReached, "limits.instances of 3"),
		losing(w.first, "costs $1.95 an hour more"), losing("", "no such provider"))))
	w.Expect(tenant.pipe(server, "plan", "-f", "-")).To(And(HaveField("Status", 1), HaveField("Out", And(
		MatchRegexp(`2 +H100:1 +fake +`+w.second+` .*\$2\.00 +chosen`), ContainSubstring("Total: 2 of 3 Pods would start, for $4.00 an hour.")))))
	w.Expect(w.ledger()).To(HaveLen(1))
	w.Expect(w.claims()).To(HaveLen(1))

	w.pods(3)
	w.Eventually(w.having(beWaiting(v1alpha1.ReasonLimitReached, "limits.instances of 3"))).Should(HaveLen(1))
	w.Eventually(w.billing).Should(And(HaveLen(3), HaveEach(HaveField("Region", w.second))))
}

func TestPlanKnowsEveryKindOfWorkload(t *testing.T) {
	w := parallel(t)
	tenant, pod := w.tenant("edit"), podYAML(w.name, "", "", "")
	job := "{parallelism: 8, completions: 4, template: " + strings.Replace(pod, "spec: {", "spec: {restartPolicy: Never, ", 1) + "}"
	box := "{nodePoolRef: " + w.name + ", acceleratorType: L4, disks: [{name: home, size: 1Gi, mountPath: /home}]}"
	file := "\ufeff# A comment.\n---\n" + strings.Join([]string{
		"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Service, metadata: {name: s}}\n- " + strings.Replace(pod, "{metadata: {", "{apiVersion: v1, kind: Pod, metadata: {name: a, ", 1),
		"{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: b}, spec: {replicas: 2, template: " + pod + "}}",
		"{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: c}, spec: {replica: 9, template: " + pod + "}}",
		"{apiVersion: batch/v1, kind: Job, metadata: {generateName: d-}, spec: " + job + "}",
		"{apiVersion: batch/v1, kind: CronJob, metadata: {name: e}, spec: {jobTemplate: {spec: " + job + "}}}",
		`{"apiVersion": "nebula.inftyai.com/v1alpha1", "kind": "Sandbox", "metadata": {"name": "f"}, "spec": {"nodePoolRef": "` + w.name + `"}}`,
		"{apiVersion: nebula.inftyai.com/v1alpha1, kind: SandboxSet, metadata: {name: g}, spec: {replicas: 5, template: {spec: " + box + "}}}",
		"{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: h}, spec: {template: " + pod + "}}",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: i}}",
	}, "\n---\n")
	file = strings.ReplaceAll(file, "\n", "\r\n")

	w.Expect(tenant.plan(file)).To(HaveExactElements(
		placing(1, w.first), placing(2, w.first), And(placing(1, w.first), HaveField("Warnings", ConsistOf(`unknown field "spec.replica"`))),
		placing(4, w.first), placing(4, w.first), placing(1, w.first), And(placing(5, w.first), losing(w.second, "lists region "+w.first+" first"))))
	w.Expect(tenant.pipe(file, "plan", "-f", "-")).To(And(HaveField("Status", 0), HaveField("Err", And(
		ContainSubstring("DaemonSet h is left out"), ContainSubstring("Deployment i is left out")))))
	w.Expect(tenant.pipe(deploymentYAML("big", 5001, pod), "plan", "-f", "-")).To(failWith("a plan takes at most 5000"))
}

func TestPlanHeedsGangsQueuesBudgetsAndAdmission(t *testing.T) {
	w := parallel(t)
	queue, spent := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(6)}), w.queue("spent", v1alpha1.QueueSpec{Budget: monthly("0", v1alpha1.BudgetHold)})
	w.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "small"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Max: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}},
	}}})
	gang := func(name string) string {
		return podYAML(w.name, "nebula.inftyai.com/gang: "+name+", nebula.inftyai.com/queue: "+queue.Name, `annotations: {nebula.inftyai.com/gang-size: "4"}`, "")
	}
	secret := func(name string) string { return podYAML(w.name, "", "", "envFrom: [{secretRef: {name: "+name+"}}]") }
	tenant := w.tenant("edit")

	w.Eventually(tenant.plan).WithArguments(
		deploymentYAML("master", 1, gang("a")), deploymentYAML("workers", 3, gang("a")), deploymentYAML("second", 4, gang("b")), deploymentYAML("few", 2, gang("c")),
		deploymentYAML("broke", 1, podYAML(w.name, "nebula.inftyai.com/queue: "+spent.Name, "", "")),
		deploymentYAML("thrifty", 1, podYAML(w.name, "", `annotations: {nebula.inftyai.com/max-price: "1"}`, "")),
		deploymentYAML("large", 1, podYAML(w.name, "", "", "resources: {limits: {cpu: 8}}")),
		deploymentYAML("lost", 1, podYAML("nowhere", "", "", "")),
		deploymentYAML("missing", 1, secret("absent")), deploymentYAML("provided", 1, secret("token")),
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {A: b}}",
	).Should(HaveExactElements(
		placing(1, w.first), placing(3, w.first), holding(4, v1alpha1.ReasonQueued, "capability of 6"), holding(2, v1alpha1.ReasonWaitingForGang, "when 4 of its Pods"),
		holding(1, v1alpha1.BudgetExhausted, "has spent its budget"),
		And(holding(1, v1alpha1.ReasonNoOffer, "max-price"), losing(w.first, "costs more than the Pod's annotation")),
		holding(1, v1alpha1.ReasonPodRefused, "maximum cpu usage per Container is 4"),
		holding(1, v1alpha1.ReasonPoolNotFound, "nowhere"),
		HaveField("Warnings", ConsistOf(ContainSubstring(`Secret "absent" does not exist`))), HaveField("Warnings", BeEmpty()),
	))
}

func TestOnlyAnAdministratorPlansWithThePoolsAndNamespacesInTheFile(t *testing.T) {
	w, other := parallel(t), alone(t)
	other.reserve()
	pool := fmt.Sprintf("{apiVersion: nebula.inftyai.com/v1alpha1, kind: NodePool, metadata: {name: %s}, spec: {providers: [{name: fake, regions: [%s]}]}}\n", w.name, other.first)
	server := deploymentYAML("server", 1, podYAML(w.name, "", "", ""))
	elsewhere := func(namespace string) string {
		return strings.Replace(server, "{name: server}", "{name: server, namespace: "+namespace+"}", 1)
	}
	tenant, root := w.tenant("edit"), w.administrator()

	w.Expect(root.plan(pool, server, elsewhere("new"), elsewhere("never"), "---\n{apiVersion: v1, kind: Namespace, metadata: {name: new}}")).To(HaveExactElements(
		placing(1, other.first), placing(1, other.first), holding(1, v1alpha1.ReasonPodRefused, "namespace never does not exist")))
	w.Expect(w.now(w.pool)).To(HaveField("Spec.Providers", ConsistOf(HaveField("Regions", HaveLen(2)))))

	w.Expect(tenant.pipe(pool+server, "plan", "-f", "-")).To(And(
		HaveField("Out", Not(ContainSubstring(other.name))), HaveField("Err", ContainSubstring("is taken from the cluster"))))
	w.Expect(tenant.pipe(server+elsewhere(other.name), "plan", "-f", "-")).To(failWith("forbidden"))
	w.Expect(tenant.plan(deploymentYAML("server", 1, podYAML(other.name, "", "", "")))).To(ConsistOf(And(
		holding(1, v1alpha1.ReasonPodRefused, "does not match the namespaceSelector"), HaveField("Losers", BeEmpty()))))

	// The manager holds to this whatever the client does, and deletes what a client leaves.
	later := &review.Reconciler{Live: admin, Clock: clocktesting.NewFakePassiveClock(time.Now().Add(time.Hour))}
	for _, object := range []string{
		`{"apiVersion": "nebula.inftyai.com/v1alpha1", "kind": "NodePool", "metadata": {"name": "mine", "namespace": "` + w.name + `"}}`,
		`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "theirs", "namespace": "` + other.name + `"}}`,
	} {
		asked := &v1alpha1.Review{
			ObjectMeta: metav1.ObjectMeta{Namespace: w.name, GenerateName: "by-hand-"},
			Spec:       v1alpha1.ReviewSpec{Topic: v1alpha1.TopicPlan, Objects: []runtime.RawExtension{{Raw: []byte(object)}}},
		}
		w.create(asked)
		w.await(asked, HaveField("Status.Error", ContainSubstring("only a ClusterReview")))
		w.Expect(later.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(asked)})).To(BeZero())
		w.awaitGone(asked)
	}
}

func TestPlanStandsBehindThoseWhoWaitAndFillsRealNodesFirst(t *testing.T) {
	w := parallel(t)
	queue := w.queue("q", v1alpha1.QueueSpec{Capability: gpuList(8)})
	w.running(in(queue), gpus(4))
	w.await(w.pod(in(queue), gpus(8)), beWaiting(v1alpha1.ReasonQueued, ""))
	tenant := w.tenant("view")
	w.Expect(tenant.plan(deploymentYAML("late", 1, podYAML(w.name, "nebula.inftyai.com/queue: "+queue.Name, "", "")))).To(
		ConsistOf(holding(1, v1alpha1.ReasonQueued, "kept for work that is ahead")))

	w.withNode(2)
	template := strings.Replace(podYAML(w.name, "", "", ""), "spec: {", "spec: {tolerations: [{operator: Exists, key: "+w.name+"}], ", 1)
	w.Eventually(tenant.plan).WithArguments(deploymentYAML("server", 3, template)).Should(ConsistOf(HaveField("Placements", HaveExactElements(
		And(HaveField("Pods", int32(2)), HaveField("Provider", v1alpha1.ProviderLocal), HaveField("HourlyPrice", "0.00")),
		And(HaveField("Pods", int32(1)), HaveField("Region", w.first))))))
}

func TestPlanHeedsWhereADiskLivesAndWhoHasIt(t *testing.T) {
	w := storing(parallel(t))
	cloud.Set(w.first, memory.Faults{Capacity: 1})
	blocker, _ := w.running()
	w.usedDisk("old")
	w.delete(blocker)
	w.await(w.sandboxWithDisk("owner", "10Gi", ""), HaveField("Status.Phase", v1alpha1.SandboxReady))
	box := func(name, disk, size string) string {
		return fmt.Sprintf("---\n{apiVersion: nebula.inftyai.com/v1alpha1, kind: Sandbox, metadata: {name: %s}, "+
			"spec: {nodePoolRef: %s, disks: [{name: %s, size: %s, mountPath: /work}]}}\n", name, w.name, disk, size)
	}
	w.disk("one")
	sharing := strings.Replace(podYAML(w.name, "", "", ""), "spec: {",
		"spec: {volumes: [{name: d, csi: {driver: "+v1alpha1.DiskDriver+", volumeAttributes: {name: one}}}], ", 1)

	w.Expect(w.tenant("view").plan(
		box("large", "old", "11Gi"), box("pinned", "old", "10Gi"), box("late", "old", "10Gi"), box("rival", "data", "10Gi"), deploymentYAML("server", 3, sharing),
	)).To(HaveExactElements(
		holding(1, v1alpha1.ReasonDiskUnavailable, "cannot grow to 11Gi"), placing(1, w.second),
		holding(1, v1alpha1.ReasonDiskInUse, "Sandbox pinned"), holding(1, v1alpha1.ReasonDiskInUse, "belongs to Sandbox owner"),
		And(HaveField("Pods", int32(3)), HaveField("Placements", ConsistOf(HaveField("Pods", int32(1)))), holding(2, v1alpha1.ReasonDiskInUse, "Deployment server")),
	))
}
