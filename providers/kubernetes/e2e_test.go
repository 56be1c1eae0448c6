//go:build e2e

package kubernetes

import (
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
)

var labCluster = sync.OnceValues(func() (*cluster, error) {
	path := os.Getenv("NEBULA_E2E_KUBECONFIG")
	if path == "" || os.Getenv("NEBULA_E2E_WORKLOAD_IMAGE") == "" {
		return nil, errors.New("set NEBULA_E2E_KUBECONFIG and NEBULA_E2E_WORKLOAD_IMAGE, or run the tests through scripts/lab run")
	}
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, err
	}
	return newCluster(config)
})

func lab(t *testing.T) (*cluster, providertest.Suite) {
	t.Parallel()
	c, err := labCluster()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	suite := c.suite()
	suite.Image, suite.RunsContainers, suite.Quiet = os.Getenv("NEBULA_E2E_WORKLOAD_IMAGE"), true, 3*time.Second
	return c, suite
}

func TestE2EContract(t *testing.T) {
	c, suite := lab(t)
	suite.Refusals = []providertest.Refusal{
		{Name: "wrong token", Settings: kubeconfig(c.server, c.ca, "wrong"), Want: providers.ErrCredentials},
		{Name: "member down", Settings: kubeconfig("https://"+closedAddress(t), c.ca, c.token), Want: providers.ErrUnreachable},
		{Name: "host network", Change: func(req *providers.LaunchRequest) { req.Pod.Spec.HostNetwork = true }, Want: providers.ErrInvalidRequest},
		{
			Name:   "no such GPU",
			Change: func(req *providers.LaunchRequest) { req.Needs = providers.Needs{Accelerator: "NO-SUCH-GPU", GPUs: 1} },
			Want:   providers.ErrNoCapacity,
		},
	}
	suite.Run(t)
}

func TestE2EAPodRemovedWhileTheManagerIsDownKeepsItsTrueResult(t *testing.T) {
	c, suite := lab(t)
	remove := func(r *providertest.Rig, pod *corev1.Pod) error { return c.admin.Delete(r.T.Context(), pod) }
	evict := func(r *providertest.Rig, pod *corev1.Pod) error {
		return c.admin.SubResource("eviction").Create(r.T.Context(), pod, &policyv1.Eviction{})
	}
	for name, tc := range map[string]struct {
		remove   func(*providertest.Rig, *corev1.Pod) error
		finished bool
		phase    corev1.PodPhase
		reason   string
	}{
		"deleted while running": {remove, false, corev1.PodFailed, "Deleted"},
		"drained while running": {evict, false, corev1.PodFailed, "Evicted"},
		"deleted after success": {remove, true, corev1.PodSucceeded, ""},
		"drained after success": {evict, true, corev1.PodSucceeded, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := suite.NewRig(t)
			script, until := providertest.Serve, providertest.Ready
			if tc.finished {
				script, until = "echo up", providers.Status.Finished
			}
			w := r.Start(r.Pod(script), providers.Inputs{})
			w.Await(until)
			w.AwaitLog("up\n")

			r.Close()
			r.Expect(tc.remove(r, c.pod(r, w.Ref))).To(Succeed())
			r.Eventually(func() *corev1.Pod { return c.pod(r, w.Ref) }).
				Should(And(Satisfy(podspec.Finished), HaveField("DeletionGracePeriodSeconds", HaveValue(BeZero()))))
			r.Open()

			w.Await(providers.Status.Finished)
			r.Consistently(w.Status).Should(And(
				HaveField("Phase", tc.phase), HaveField("Reason", tc.reason), HaveField("Interrupted", !tc.finished),
				WithTransform(providertest.ExitCode, BeZero())))
			w.Terminate()
		})
	}
}

func TestE2EAPodThatFitsNowhereIsFull(t *testing.T) {
	_, suite := lab(t)
	r := suite.NewRig(t)
	pod := r.Pod(providertest.Serve)
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10000")}
	inst, err := r.Launch(r.Request(pod))
	r.Expect(err).NotTo(HaveOccurred())
	r.Eventually(func() (providers.Instance, error) { return r.Provider.Find(t.Context(), inst.Ref) }).Should(And(
		HaveField("State", providers.Queued), HaveField("Full", true), HaveField("Message", ContainSubstring("Insufficient cpu"))))
}

func TestE2EAContainerGetsNoCredentialsAndLeavesNothing(t *testing.T) {
	c, suite := lab(t)
	r := suite.NewRig(t)
	w := r.Start(r.Pod(providertest.Serve), providers.Inputs{RegistryAuth: []byte(`{"auths":{"example.com":{"auth":"dTpw"}}}`)})
	w.Await(providertest.Ready)
	r.Expect(w.Shell("test ! -e /var/run/secrets && ls -L " + gatePath + "/..data/")).To(Equal(gateKey + "\n"))

	namespace := client.ObjectKey{Name: c.pod(r, w.Ref).Namespace}
	w.Terminate()
	r.Eventually(func() ([]corev1.Secret, error) {
		var secrets corev1.SecretList
		err := c.admin.List(t.Context(), &secrets, client.InNamespace(namespace.Name))
		return secrets.Items, err
	}).Should(BeEmpty())
	r.Expect(r.Provider.(providers.Cleaner).CleanUp(t.Context())).To(Succeed())

	// The tenant comes back while the namespace is on its way out.
	again := r.Start(r.Pod("true"), providers.Inputs{})
	r.Expect(again.Await(providers.Status.Finished).Phase).To(Equal(corev1.PodSucceeded))
	again.Terminate()
	r.Expect(r.Provider.(providers.Cleaner).CleanUp(t.Context())).To(Succeed())
	r.Eventually(func() error { return c.admin.Get(t.Context(), namespace, &corev1.Namespace{}) }).Should(Satisfy(apierrors.IsNotFound))
}
