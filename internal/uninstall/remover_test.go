package uninstall

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/tests/testenv"
)

const (
	argoCDController = "argocd-application-controller"
	helmHook         = "helm.sh/hook"
	argoCDHook       = "argocd.argoproj.io/hook"
)

// release is a namespace with the hook's Job, and one Secret that an uninstall removes.
type release struct {
	*WithT
	Hook
	t   *testing.T
	job *batchv1.Job
}

func newRelease(t *testing.T, c client.Client, jobCreator string, jobAnnotations map[string]string) *release {
	g := NewWithT(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "release-"}}
	g.Expect(c.Create(t.Context(), namespace)).To(Succeed())
	r := &release{
		WithT: g, t: t,
		Hook: Hook{Client: c, Log: logr.Discard(), Namespace: namespace.Name, ReleaseName: "nebula", Timeout: time.Hour},
		job: &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: JobName, Annotations: jobAnnotations},
			Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "uninstall", Image: "nebula"}},
			}}},
		},
	}
	g.Expect(c.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: accountstore.InstallKeyName}})).To(Succeed())
	g.Expect(c.Create(t.Context(), r.job, client.FieldOwner(jobCreator))).To(Succeed())
	return r
}

// record stores a revision as Helm does.
func (r *release) record(version int, status string) {
	r.Expect(r.Client.Create(r.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: r.Namespace, Name: "sh.helm.release.v1.nebula.v" + strconv.Itoa(version),
		Labels: map[string]string{"owner": "helm", "name": "nebula", "version": strconv.Itoa(version), "status": status},
	}})).To(Succeed())
}

// addManager gives the fence an owner, without which the hook makes none.
func (r *release) addManager() {
	labels := map[string]string{"app": "manager"}
	r.Expect(r.Client.Create(r.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: deploymentName},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: "nebula"}}},
		}},
	})).To(Succeed())
}

func (r *release) removed() bool { return r.lacks(accountstore.InstallKeyName) }

func (r *release) lacks(secret string) bool {
	err := r.Client.Get(r.t.Context(), client.ObjectKey{Namespace: r.Namespace, Name: secret}, &corev1.Secret{})
	r.Expect(client.IgnoreNotFound(err)).To(Succeed())
	return apierrors.IsNotFound(err)
}

// startBusy runs the hook while an instance exists, and returns once it has said so.
func (r *release) startBusy(finalizers ...string) (*v1alpha1.NodeClaim, <-chan error) {
	claim := &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: r.Namespace, Finalizers: finalizers},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef: v1alpha1.PodReference{Namespace: "team", Name: "train", UID: "1"}, Attempt: 1, AttemptTime: metav1.NowMicro(),
			Target: v1alpha1.Target{Provider: "modal", Account: "lab", CapacityType: "OnDemand"},
		},
	}
	r.Expect(r.Client.Create(r.t.Context(), claim)).To(Succeed())
	r.t.Cleanup(func() {
		letGo := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
		r.Expect(client.IgnoreNotFound(r.Client.Patch(context.Background(), claim, letGo))).To(Succeed())
		r.Expect(client.IgnoreNotFound(r.Client.Delete(context.Background(), claim))).To(Succeed())
	})

	lines, done := make(chan string, 16), make(chan error, 1)
	r.Log = funcr.New(func(_, line string) { lines <- line }, funcr.Options{Verbosity: 1})
	go func() { done <- r.Run(r.t.Context()) }()
	r.Eventually(lines, time.Minute).Should(Receive(ContainSubstring("team/train")))
	return claim, done
}

func TestTheHookActsOnlyForAToolThatIsRemovingTheRelease(t *testing.T) {
	g := NewWithT(t)
	env := testenv.New()
	env.ControlPlaneStartTimeout = 2 * time.Minute
	config, err := env.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(env.Stop()).To(Succeed()) })
	c, err := client.New(config, client.Options{Scheme: env.Scheme})
	g.Expect(err).NotTo(HaveOccurred())

	t.Run("not even a drain leaves or deletes a Disk", func(t *testing.T) { notEvenADrainLeavesOrDeletesADisk(t, c) })
	t.Run("nor an InstanceGroup", func(t *testing.T) { notEvenADrainLeavesOrDeletesAGroup(t, c) })

	rolledBack := map[int]string{9: "uninstalling", 10: "deployed"}
	asRendered := map[string]string{helmHook: "pre-delete"}
	for name, tc := range map[string]struct {
		creator     string
		annotations map[string]string
		revisions   map[int]string
		acts        bool
	}{
		"helm uninstall":                     {"helm", asRendered, map[int]string{9: "superseded", 10: "uninstalling"}, true},
		"Helm with another driver":           {"helm", asRendered, nil, true},
		"Flux with its records elsewhere":    {"helm-controller", asRendered, nil, true},
		"Helm, with the hook unmarked":       {"helm", nil, nil, false},
		"Helm's Job after a rollback":        {"helm", asRendered, rolledBack, false},
		"kubectl after a rollback":           {"kubectl-client-side-apply", asRendered, rolledBack, false},
		"Argo CD, which took over from Helm": {argoCDController, asRendered, map[int]string{1: "deployed"}, true},
		"Argo CD's PreDelete":                {argoCDController, asRendered, nil, true},
		"PreDelete by its own name":          {argoCDController, map[string]string{argoCDHook: "PreDelete"}, nil, true},
		"kubectl beside a Helm release":      {"kubectl-client-side-apply", asRendered, map[int]string{1: "deployed"}, false},
		"Pulumi's Chart":                     {"pulumi-kubernetes-1a2b3c4d", asRendered, nil, false},
		"Flux's Kustomization":               {"kustomize-controller", asRendered, nil, false},
		"Argo CD's manifests, by hand":       {"kubectl", map[string]string{helmHook: "pre-delete", "argocd.argoproj.io/tracking-id": "nebula:batch/Job:a/b"}, nil, false},
		"a sync, with the hook unmarked":     {"argocd-controller", nil, nil, false},
		"a sync, with every Job a hook":      {"argocd-controller", map[string]string{helmHook: "pre-delete", argoCDHook: "Sync"}, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelease(t, c, tc.creator, tc.annotations)
			r.Drain = true
			for version, status := range tc.revisions {
				r.record(version, status)
			}
			r.Expect(r.Run(t.Context())).To(Succeed())
			r.Expect(r.removed()).To(Equal(tc.acts))
		})
	}

	t.Run("a Pod on a real node is neither in the way nor drained", func(t *testing.T) {
		claim := &v1alpha1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "native"}, Spec: v1alpha1.NodeClaimSpec{
			Attempt: 1, AttemptTime: metav1.NowMicro(), Target: v1alpha1.Target{Provider: v1alpha1.ProviderLocal, Account: "local", CapacityType: "OnDemand"},
		}}
		NewWithT(t).Expect(c.Create(t.Context(), claim)).To(Succeed())
		for _, drain := range []bool{false, true} {
			r := newRelease(t, c, "helm", asRendered)
			r.Drain = drain
			r.Expect(r.Run(t.Context())).To(Succeed())
			r.Expect(r.removed()).To(BeTrue())
			r.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(claim), claim)).To(Succeed())
		}
	})
	for _, creator := range []string{"helm", argoCDController} {
		t.Run(creator+" goes on when the last claim goes", func(t *testing.T) {
			r := newRelease(t, c, creator, asRendered)
			claim, done := r.startBusy()
			r.Expect(r.removed()).To(BeFalse())
			r.Expect(c.Delete(t.Context(), claim)).To(Succeed())
			r.Eventually(done, time.Minute).Should(Receive(Succeed()))
			r.Expect(r.removed()).To(BeTrue())
		})
	}
	t.Run("Argo CD's deletion is refused in the end", func(t *testing.T) {
		r := newRelease(t, c, argoCDController, asRendered)
		r.Timeout = time.Millisecond
		_, done := r.startBusy()
		r.Eventually(done, time.Minute).Should(Receive(MatchError(ContainSubstring("team/train (modal)"))))
		r.Expect(r.removed()).To(BeFalse())
	})
	deleteJob := func(r *release) { r.Expect(c.Delete(t.Context(), r.job)).To(Succeed()) }
	for name, tc := range map[string]struct {
		creator  string
		recorded bool
		callOff  func(*release)
	}{
		"a rollback": {"helm", true, func(r *release) { r.record(2, "pending-rollback") }},
		"deleting the Job of an unrecorded release": {"helm", false, deleteJob},
		"deleting Argo CD's Job":                    {argoCDController, false, deleteJob},
	} {
		t.Run(name+" stops a drain", func(t *testing.T) {
			r := newRelease(t, c, tc.creator, asRendered)
			r.Drain = true
			r.addManager()
			if tc.recorded {
				r.record(1, "uninstalling")
			}
			_, done := r.startBusy(v1alpha1.TerminationFinalizer)
			r.Expect(r.lacks(accountstore.FenceName)).To(BeFalse())
			tc.callOff(r)
			r.Eventually(done, time.Minute).Should(Receive(MatchError(errCalledOff)))
			r.Expect(r.lacks(accountstore.FenceName)).To(BeTrue())
			r.Expect(r.removed()).To(BeFalse())
		})
	}
	t.Run("a Pod whose Job was deleted gives up", func(t *testing.T) {
		r := newRelease(t, c, argoCDController, asRendered)
		claim, done := r.startBusy()
		r.Expect(c.Delete(t.Context(), r.job, client.PropagationPolicy(metav1.DeletePropagationOrphan))).To(Succeed())
		r.Eventually(done, time.Minute).Should(Receive(MatchError(ContainSubstring("was deleted"))))
		r.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(claim), claim)).To(Succeed())
		r.Expect(r.removed()).To(BeFalse())
	})
}
