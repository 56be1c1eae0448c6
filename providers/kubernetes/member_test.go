//go:build !e2e

package kubernetes

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
)

func bareMember(t *testing.T) (*cluster, *providertest.Rig, *member) {
	t.Helper()
	t.Parallel()
	c, err := apiServer()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	r := c.suite().NewRig(t)
	return c, r, r.Provider.(*member)
}

func mustLaunch(r *providertest.Rig, req providers.LaunchRequest) providers.Ref {
	r.T.Helper()
	inst, err := r.Launch(req)
	r.Expect(err).NotTo(HaveOccurred())
	return inst.Ref
}

func (c *cluster) namespace(r *providertest.Rig, name string) *corev1.Namespace {
	r.T.Helper()
	ns := &corev1.Namespace{}
	r.Expect(c.admin.Get(r.T.Context(), client.ObjectKey{Name: name}, ns)).To(Succeed())
	return ns
}

func TestEachTenantGetsAFencedNamespace(t *testing.T) {
	c, r, m := bareMember(t)
	r.Expect(m.Identify(t.Context())).To(BeEquivalentTo(c.namespace(r, metav1.NamespaceSystem).UID))
	var names []string
	for _, last := range []string{"a", "b"} {
		pod := r.Pod("")
		pod.Namespace, pod.Name = strings.Repeat("t", 38)+strings.Repeat("-", 24)+last, strings.Repeat("p.", 100)+last
		remote := c.pod(r, mustLaunch(r, r.Request(pod)))
		r.Expect(remote.Spec.Hostname).To(Equal(strings.Repeat("p-", 31) + "p"))
		r.Expect(c.namespace(r, remote.Namespace).Labels).
			To(And(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "baseline"), HaveKeyWithValue(labelTenant, pod.Namespace)))
		var policies networkingv1.NetworkPolicyList
		r.Expect(c.admin.List(t.Context(), &policies, client.InNamespace(remote.Namespace))).To(Succeed())
		r.Expect(policies.Items).To(ConsistOf(HaveField("Spec", isolationPolicy().Spec)))
		names = append(names, remote.Namespace)
	}
	r.Expect(names[0]).NotTo(Equal(names[1]))
}

func TestSomeoneElsesNamespaceIsNeitherAdoptedNorRemoved(t *testing.T) {
	c, r, m := bareMember(t)
	req := r.Request(r.Pod(""))
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.namespaceFor(req.Pod.Namespace)}}
	r.Expect(c.admin.Create(t.Context(), ns)).To(Succeed())
	_, err := r.Launch(req)
	r.Expect(err).To(And(MatchError(providers.ErrInvalidRequest), MatchError(ContainSubstring("is not Nebula's"))))
	r.Expect(m.CleanUp(t.Context())).To(Succeed())
	r.Expect(c.namespace(r, ns.Name).ResourceVersion).To(Equal(ns.ResourceVersion))
}

func TestOnlyIdleNamespacesAreSwept(t *testing.T) {
	c, r, m := bareMember(t)
	r.Close()
	ctx := t.Context()
	for _, tenant := range []string{"idle", "kept"} {
		r.Expect(m.reserveNamespace(ctx, tenant)).To(Succeed())
	}
	keep := c.namespace(r, m.namespaceFor("kept"))
	keep.Labels[labelKeep] = "true"
	r.Expect(c.admin.Update(ctx, keep)).To(Succeed())
	busy := r.Pod("")
	busy.Namespace = "busy"
	mustLaunch(r, r.Request(busy))
	removed := func() (tenants []string) {
		for _, tenant := range []string{"idle", "kept", "busy"} {
			if c.namespace(r, m.namespaceFor(tenant)).DeletionTimestamp != nil {
				tenants = append(tenants, tenant)
			}
		}
		return tenants
	}

	r.Expect(m.sweepOnce(ctx, nil, time.Now())).To(BeEmpty(), "a reserved namespace is not idle")
	later := time.Now().Add(reservation)
	idle, err := m.sweepOnce(ctx, nil, later)
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(removed()).To(BeEmpty())
	r.Expect(m.sweepOnce(ctx, idle, later)).Error().NotTo(HaveOccurred())
	r.Expect(removed()).To(ConsistOf("idle"))
	r.Expect(m.reserveNamespace(ctx, "idle")).To(MatchError(providers.ErrThrottled))
}

func TestASweepLosesTheRaceWithALaunch(t *testing.T) {
	c, r, m := bareMember(t)
	seenBySweep, err := m.getOrCreateNamespace(t.Context(), "tenant")
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(m.reserveNamespace(t.Context(), "tenant")).To(Succeed())
	r.Expect(m.removeIfEmpty(t.Context(), seenBySweep)).To(Succeed())
	r.Expect(c.namespace(r, seenBySweep.Name).DeletionTimestamp).To(BeNil())
}

func TestAQuotaRefusesOnlyItsOwnClaimAndNeverARepeat(t *testing.T) {
	c, r, _ := bareMember(t)
	first := r.Request(r.Pod(""))
	ref := mustLaunch(r, first)
	one := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.pod(r, ref).Namespace, Name: "tenant"},
		Spec:       corev1.ResourceQuotaSpec{Hard: one},
	}
	r.Expect(c.admin.Create(t.Context(), quota)).To(Succeed())
	quota.Status = corev1.ResourceQuotaStatus{Hard: one, Used: one}
	r.Expect(c.admin.Status().Update(t.Context(), quota)).To(Succeed())

	var err error
	r.Eventually(func() error { _, err = r.Launch(r.Request(r.Pod(""))); return err }).Should(MatchError(providers.ErrQuota))
	_, scope, _ := providers.Refusal(err)
	r.Expect(scope).To(Equal(v1alpha1.ScopeClaim))
	r.Expect(mustLaunch(r, first)).To(Equal(ref))
}

func TestGPUsAreOfferedAndUsedWhereTheyReallyAre(t *testing.T) {
	c, r, m := bareMember(t)
	needs := providers.Needs{Accelerator: "H100", GPUs: 2}
	var nodes []*corev1.Node
	for _, n := range []struct {
		name, gpus string
		labels     map[string]string
	}{
		{"labelled", "2", map[string]string{v1alpha1.LabelAcceleratorType: "h100"}},
		{"discovered", "4", map[string]string{room.LabelGPUProduct: "NVIDIA-H100-PCIe"}},
		{"overruled", "8", map[string]string{room.LabelGPUProduct: "NVIDIA-H100-PCIe", v1alpha1.LabelAcceleratorType: "reserved"}},
		{"virtual", "8", map[string]string{v1alpha1.LabelAcceleratorType: "h100", v1alpha1.LabelProvider: "aws"}},
		{"no-driver", "0", map[string]string{room.LabelGPUProduct: "Tesla-T4"}},
	} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{GenerateName: n.name, Labels: n.labels},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse(n.gpus)}},
		}
		r.Expect(c.admin.Create(t.Context(), node)).To(Succeed())
		nodes = append(nodes, node)
	}
	r.Eventually(m.Offers).WithArguments(providers.Needs{Accelerator: "RESERVED", GPUs: 1}).ShouldNot(BeEmpty())
	r.Eventually(r.Events).WithArguments(providers.OffersChanged, providers.Key{}).ShouldNot(BeZero())
	r.Expect(m.Offers(needs)).To(ConsistOf(providers.Offer{
		Region: "member", CapacityType: v1alpha1.CapacityOnDemand, InstanceType: "pod-h100x2", Price: providers.PriceUnknown,
	}))
	r.Expect(m.Offers(providers.Needs{Accelerator: "H100", GPUs: 8})).To(BeEmpty())
	r.Expect(m.Offers(providers.Needs{Accelerator: "T4", GPUs: 1})).To(BeEmpty())

	launch := func(needs providers.Needs) (pod *corev1.Pod, fits []string) {
		req := r.Request(r.Pod(""))
		req.Needs = needs
		pod = c.pod(r, mustLaunch(r, req))
		for _, node := range nodes {
			if ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); ok {
				fits = append(fits, node.GenerateName)
			}
		}
		return pod, fits
	}
	toleratesGPUs := ContainElement(HaveField("Key", "nvidia.com/gpu"))
	pod, fits := launch(needs)
	r.Expect(fits).To(ConsistOf("labelled", "discovered"))
	r.Expect(pod.Spec.Tolerations).To(toleratesGPUs)
	r.Expect(pod.Spec.Containers[0].Resources.Limits).To(HaveKeyWithValue(v1alpha1.ResourceGPU, resource.MustParse("2")))
	pod, fits = launch(providers.Needs{})
	r.Expect(fits).To(ConsistOf("labelled", "discovered", "overruled", "no-driver"))
	r.Expect(pod.Spec.Tolerations).NotTo(toleratesGPUs)
}

func TestAnInstanceFollowsItsPodUntilTheKubeletRemovesIt(t *testing.T) {
	c, r, m := bareMember(t)
	ctx, req := t.Context(), r.Request(r.Pod(""))
	ref := mustLaunch(r, req)
	r.Expect(m.Find(ctx, ref)).To(And(HaveField("State", providers.Queued), HaveField("Full", false)))

	pod := c.pod(r, ref)
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/3 nodes",
	}}
	r.Expect(c.admin.Status().Update(ctx, pod)).To(Succeed())
	r.Expect(m.Find(ctx, ref)).To(Equal(providers.Instance{Ref: ref, State: providers.Queued, Full: true, Message: "0/3 nodes"}))

	r.Expect(c.admin.SubResource("binding").Create(ctx, pod, &corev1.Binding{Target: corev1.ObjectReference{Name: "node"}})).To(Succeed())
	r.Expect(m.Find(ctx, ref)).To(HaveField("State", providers.Held))
	var secrets corev1.SecretList
	r.Expect(c.admin.List(ctx, &secrets, client.InNamespace(pod.Namespace))).To(Succeed())
	r.Expect(secrets.Items).To(BeEmpty())
	r.Expect(m.Start(ctx, ref, req.Pod, providers.Inputs{})).To(Succeed())
	r.Expect(c.admin.List(ctx, &secrets, client.InNamespace(pod.Namespace))).To(Succeed())
	r.Expect(secrets.Items).To(And(HaveLen(2), HaveEach(HaveField("OwnerReferences", ConsistOf(HaveField("UID", pod.UID))))))

	r.Expect(m.Terminate(ctx, ref)).To(Succeed())
	r.Expect(m.Terminate(ctx, ref)).To(Succeed())
	r.Expect(m.List(ctx)).To(ConsistOf(HaveField("State", providers.Ending)))
	r.Expect(c.admin.Delete(ctx, pod, client.GracePeriodSeconds(0))).To(Succeed())
	r.Expect(m.Find(ctx, ref)).Error().To(MatchError(providers.ErrNotFound))

	again := c.pod(r, mustLaunch(r, req))
	r.Expect(secrets.Items).NotTo(ContainElement(HaveField("Name", again.Annotations[annotationGate])), "an old gate must not open a new Pod")
}

func TestAStopThatWasCutShortIsCompletedWithItsFirstGrace(t *testing.T) {
	c, r, m := bareMember(t)
	ctx, req := t.Context(), r.Request(r.Pod(""))
	ref := mustLaunch(r, req)
	stopBy := time.Now().UTC().Format(time.RFC3339)
	_, err := m.patchPod(ctx, c.pod(r, ref), patch{Metadata: metadataPatch{
		AddFinalizers: []string{finalizer}, Annotations: map[string]string{annotationStopBy: stopBy},
	}})
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(m.Stop(ctx, ref, time.Hour)).To(Succeed())
	r.Expect(c.pod(r, ref).Annotations).To(HaveKeyWithValue(annotationStopBy, stopBy))
	r.Eventually(m.Status).WithArguments(ctx, ref).Should(HaveField("Interrupted", true))
}

func TestAPodWithCopiedLabelsIsNotAnInstance(t *testing.T) {
	c, r, m := bareMember(t)
	ref := mustLaunch(r, r.Request(r.Pod("")))
	ours := c.pod(r, ref)
	copied := &corev1.Pod{Spec: ours.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: metav1.NamespaceDefault, Name: ours.Name, Labels: ours.Labels, Annotations: ours.Annotations,
	}}
	r.Expect(c.admin.Create(t.Context(), copied)).To(Succeed())
	r.Expect(m.List(t.Context())).To(ConsistOf(HaveField("Ref", ref)))
	r.Expect(m.Find(t.Context(), providers.Ref{Key: ref.Key})).To(HaveField("Ref", ref))
}

func TestAFieldThatTheMemberWouldDropIsRefused(t *testing.T) {
	c, r, _ := bareMember(t)
	pod := r.Pod("")
	pod.Spec.Containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// Which of the two happens depends on the API server's version. Losing the field never may.
	inst, err := r.Launch(r.Request(pod))
	if err != nil {
		r.Expect(err).To(And(MatchError(providers.ErrInvalidRequest), MatchError(ContainSubstring("own restartPolicy"))))
		return
	}
	r.Expect(versionedFields(c.pod(r, inst.Ref))).To(Equal(versionedFields(pod)))
}

func TestTheExampleRoleStopsAtNebulasOwnNamespaces(t *testing.T) {
	c, r, m := bareMember(t)
	ctx := t.Context()
	r.Expect(m.reserveNamespace(ctx, "tenant")).To(Succeed())
	elsewhere := MatchError(ContainSubstring("only in its own namespaces"))
	pod := r.Pod("")
	pod.Namespace = metav1.NamespaceDefault
	r.Eventually(c.nebula.Create).WithArguments(ctx, pod, client.DryRunAll).Should(elsewhere)
	r.Expect(c.nebula.Delete(ctx, c.namespace(r, "nebula-member"), client.DryRunAll)).To(elsewhere)
	r.Expect(c.nebula.List(ctx, &corev1.SecretList{})).To(MatchError(ContainSubstring("cannot list")))

	for namespace, labels := range map[string]string{
		metav1.NamespaceDefault:  `{"nebula.inftyai.com/install":"mine"}`,
		m.namespaceFor("tenant"): `{"pod-security.kubernetes.io/enforce":"privileged"}`,
	} {
		relabel := client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"labels":`+labels+`}}`))
		r.Expect(c.nebula.Patch(ctx, c.namespace(r, namespace), relabel, client.DryRunAll)).To(MatchError(ContainSubstring("may relabel none")))
	}
}
