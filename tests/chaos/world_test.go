package chaos

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers/aws"
	"github.com/nebula/nebula/providers/modal"
	"github.com/nebula/nebula/tests/chaos/guest"
	ec2cloud "github.com/nebula/nebula/tests/clouds/ec2"
	modalcloud "github.com/nebula/nebula/tests/clouds/modal"
	"github.com/nebula/nebula/tests/testenv"
	"github.com/nebula/nebula/tests/testenv/release"
)

const (
	tenant = "tenant"
	// cappedPool may have so many instances, and cappedQueue so many GPUs.
	cappedPool, cappedQueue = "capped", "team"
	ceiling                 = 6
)

var regions = []string{"us-east-1", "us-west-2", "eu-west-1"}

// world is one run: a control plane, two clouds, and one manager after another.
type world struct {
	*WithT
	t    *testing.T
	plan plan
	seed uint64
	// dir holds the logs, and is kept when the run fails.
	dir string

	admin    client.Client
	ec2      *ec2cloud.Server
	modal    *modalcloud.Server
	fleet    *guest.Fleet
	gate     *gate
	managers *managers
	history  *history
	fired    *tally
}

func newWorld(t *testing.T, p plan, seed uint64) *world {
	ctrl.SetLogger(logr.Discard())
	w := &world{WithT: NewWithT(t), t: t, plan: p, seed: seed, fired: &tally{}}
	var err error
	w.dir, err = os.MkdirTemp("", "nebula-chaos-") //nolint:usetesting // It outlives a test that fails.
	w.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the logs and ledgers are in %s", w.dir)
		} else {
			w.Expect(os.RemoveAll(w.dir)).To(Succeed())
		}
	})
	// No guest runs the agent that it is sent.
	w.Expect(os.WriteFile(filepath.Join(w.dir, agentclient.Binary), []byte("agent"), 0o600)).To(Succeed())

	w.managers = &managers{world: w, points: map[point]bool{}}
	w.startClouds()
	neighbour := make(chan error, 1)
	go func() { neighbour <- w.settleNeighbour(t.Context()) }()
	config := w.startControlPlane()
	w.Expect(<-neighbour).To(Succeed())

	w.history = watchHistory(w, config)
	w.gate = openGate(w, config)
	w.furnish()
	w.managers.start()
	return w
}

func (w *world) startClouds() {
	var err error
	w.fleet = guest.NewFleet(w.managers.aroundCloud("agent:"))
	w.ec2, err = ec2cloud.Start(ec2cloud.Options{
		Boot: w.fleet.BootMachine, Around: w.managers.aroundCloud(""), ShuttingDown: 100 * time.Millisecond, Retention: time.Minute, NoBuckets: true,
	})
	w.Expect(err).NotTo(HaveOccurred())
	w.t.Cleanup(func() { w.Expect(w.ec2.Close()).To(Succeed()) })
	w.modal, err = modalcloud.Start(modalcloud.Options{Boot: w.fleet.BootSandbox, Around: w.managers.aroundCloud("modal:")})
	w.Expect(err).NotTo(HaveOccurred())
	w.t.Cleanup(func() { w.Expect(w.modal.Close()).To(Succeed()) })
}

func (w *world) startControlPlane() *rest.Config {
	env := testenv.New()
	env.CRDDirectoryPaths = nil // the chart brings them
	env.ControlPlaneStopTimeout = 2 * time.Minute
	// Nothing here would lift the not-ready taint from a new node.
	env.ControlPlane.GetAPIServer().Configure().Append("disable-admission-plugins", "TaintNodesByCondition").
		Set("enable-priority-and-fairness", "false")
	config, err := env.Start()
	w.Expect(err).NotTo(HaveOccurred(), "starting the API server (is KUBEBUILDER_ASSETS set?)")
	w.t.Cleanup(func() { w.Expect(env.Stop()).To(Succeed()) })
	w.admin, err = client.New(config, client.Options{Scheme: env.Scheme})
	w.Expect(err).NotTo(HaveOccurred())

	kubeconfig := filepath.Join(w.t.TempDir(), "kubeconfig")
	w.Expect(os.WriteFile(kubeconfig, env.KubeConfig, 0o600)).To(Succeed())
	w.managers.webhookPort = w.freePort()
	w.Expect(release.Install(w.t.Context(), w.admin, kubeconfig, w.managers.webhookPort)).To(Succeed())
	for name, flags := range map[string][]string{
		"kube-scheduler":          nil,
		"kube-controller-manager": {"--controllers=job,deployment,replicaset,garbagecollector"},
	} {
		cmd := exec.CommandContext(w.t.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name), append(flags,
			"--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000")...)
		w.Expect(cmd.Start()).To(Succeed())
		w.t.Cleanup(func() { _ = cmd.Wait() })
	}
	return config
}

// furnish makes what an administrator would.
func (w *world) furnish() {
	pool := func(name string, first v1alpha1.CapacityType, providers ...v1alpha1.PoolProvider) *v1alpha1.NodePool {
		tiers := []v1alpha1.CapacityType{first}
		if first == v1alpha1.CapacitySpot {
			tiers = append(tiers, v1alpha1.CapacityOnDemand)
		}
		return &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.NodePoolSpec{
			Providers: providers, CapacityTypes: tiers,
			Failover: v1alpha1.Failover{BlocklistTTL: &metav1.Duration{Duration: time.Second}, CapacityTimeout: &metav1.Duration{Duration: 8 * time.Second}},
		}}
	}
	onAWS := func(first int) v1alpha1.PoolProvider {
		return v1alpha1.PoolProvider{Name: aws.Name, Regions: []string{regions[first], regions[(first+1)%len(regions)]}}
	}
	onModal := v1alpha1.PoolProvider{Name: modal.Name}
	capped := pool(cappedPool, v1alpha1.CapacityOnDemand, onAWS(2), onModal)
	capped.Spec.Limits = &v1alpha1.Limits{Instances: new(int32(ceiling))}

	objects := []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenant}},
		pool("east", v1alpha1.CapacitySpot, onAWS(0), onModal), pool("west", v1alpha1.CapacitySpot, onAWS(1)),
		pool("modal", v1alpha1.CapacityOnDemand, onModal, onAWS(0)), capped,
		&v1alpha1.Queue{ObjectMeta: metav1.ObjectMeta{Name: cappedQueue}, Spec: v1alpha1.QueueSpec{
			Capability: corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(ceiling, resource.DecimalSI)},
		}},
		w.awsCredentials(ec2cloud.DefaultKey), w.modalCredentials(modalcloud.DefaultToken),
	}
	for _, obj := range append(objects, tenantSecrets()...) {
		w.Expect(w.admin.Create(w.t.Context(), obj)).To(Succeed())
	}
}

func (w *world) awsCredentials(key ec2cloud.Key) *corev1.Secret {
	return providerSecret("aws-credentials", map[string][]byte{
		aws.SettingEndpoint: []byte(w.ec2.URL()), aws.SettingRegions: []byte(strings.Join(regions, ",")),
		aws.SettingAccessKeyID: []byte(key.ID), aws.SettingSecretAccessKey: []byte(key.Secret),
	})
}

func (w *world) modalCredentials(token modalcloud.Token) *corev1.Secret {
	return providerSecret("modal-credentials", map[string][]byte{
		modal.SettingEndpoint: []byte(w.modal.URL()), modal.SettingCreatesPerSecond: []byte("100"),
		modal.SettingTokenID: []byte(token.ID), modal.SettingTokenSecret: []byte(token.Secret),
	})
}

func providerSecret(name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: release.Namespace, Name: "nebula-" + name}, Data: data}
}

// drain turns the providers off, as an uninstall does, and waits for the manager to empty the accounts and let go of them.
func (w *world) drain() {
	ctx := w.t.Context()
	for _, provider := range []string{aws.Name, modal.Name} {
		w.Expect(w.admin.Create(ctx, providerSecret(provider+"-settings", map[string][]byte{"enabled": []byte("false")}))).To(Succeed())
	}
	// Each kill on the way starts the retirement again.
	drained := awaitFor(ctx, settleTime+when(w.plan.thorough, 2*settleTime), func() bool {
		var accounts corev1.SecretList
		err := w.admin.List(ctx, &accounts, client.InNamespace(release.Namespace), client.HasLabels{v1alpha1.LabelAccountOf})
		return err == nil && len(accounts.Items) == 0 && len(w.history.remains()) == 0
	})
	if !drained {
		w.t.Error("the manager never emptied its accounts and let go of them")
	}
	w.managers.stop()
}

// must fails the run, from any goroutine, for an error of the test's own that is not the end of its context.
func (w *world) must(err error) bool {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		w.t.Helper()
		w.t.Error(err)
	}
	return err == nil
}
