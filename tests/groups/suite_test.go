// Package groups runs the InstanceGroup controller's real wiring, under the chart's RBAC, against a real API server,
// and against moto through the real SDK. Its Nodes are only objects: tests/e2e/groups boots kubelets.
package groups

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"go.uber.org/zap/zapcore"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/nebula/nebula/cmd/manager/app"
	"github.com/nebula/nebula/controllers/instancegroup"
	awsgroups "github.com/nebula/nebula/providers/aws/groups"
	"github.com/nebula/nebula/tests/clouds/eks"
	"github.com/nebula/nebula/tests/testenv"
)

const (
	release, allowed, stranger = "nebula-system", "infra", "tenant"
	// oldCluster has no access entries.
	oldCluster = "old"
	upgrades   = "upgrades.example.com"
	resync     = 2 * time.Second
)

var (
	admin      client.WithWatch
	aws        *eks.Server
	controller process
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8")
	log := gbytes.NewBuffer()
	ctrl.SetLogger(zap.New(zap.WriteTo(log), zap.StacktraceLevel(zapcore.PanicLevel)))
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	if err := run(context.Background(), m); err != nil {
		text := log.Contents()
		fmt.Fprintf(os.Stderr, "the controller's log ends:\n%s\n%v\n", text[max(len(text)-6000, 0):], err)
		os.Exit(1)
	}
}

func run(ctx context.Context, m *testing.M) (err error) {
	env := testenv.New()
	env.CRDDirectoryPaths = []string{"testdata"} // the chart brings Nebula's
	config, err := env.Start()
	if err != nil {
		return fmt.Errorf("starting the API server (is KUBEBUILDER_ASSETS set?): %w", err)
	}
	defer func() { err = errors.Join(err, env.Stop()) }()
	if admin, err = client.NewWithWatch(config, client.Options{Scheme: env.Scheme}); err != nil {
		return err
	}
	if aws, err = eks.Start(ctx, eks.Options{Endpoint: config.Host, CA: config.CAData, Boot: boot}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, aws.Close()) }()
	for _, name := range []string{release, allowed, stranger} {
		err = errors.Join(err, admin.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	}
	if err := errors.Join(err, aws.AddCluster(ctx, oldCluster, "CONFIG_MAP"), install(env.KubeConfig)); err != nil {
		return err
	}

	controller.config = rest.CopyConfig(config)
	controller.config.Impersonate.UserName = "system:serviceaccount:" + release + ":nebula-instance-groups"
	controller.start(allowed)
	defer func() { err = errors.Join(err, controller.stop()) }()
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

func install(kubeconfig []byte) error {
	dir, err := os.MkdirTemp("", "nebula-groups")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "kubeconfig"), kubeconfig, 0o600); err != nil {
		return err
	}
	helm := exec.Command(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "helm"), "install", "nebula", testenv.Path("charts", "nebula"), "--namespace", release,
		"--set", fmt.Sprintf("instanceGroups.enabled=true,instanceGroups.namespaces={%s},instanceGroups.strategyResources={%s}", allowed, upgrades),
		"--set", fmt.Sprintf("instanceGroups.aws.endpoint=%s,instanceGroups.aws.accessKeyID=%s,instanceGroups.aws.secretAccessKey=%s",
			aws.URL(), eks.AccessKeyID, eks.SecretAccessKey))
	helm.Env = []string{"HOME=" + dir, "KUBECONFIG=" + filepath.Join(dir, "kubeconfig")}
	if output, err := helm.CombinedOutput(); err != nil {
		return fmt.Errorf("installing the chart: %w: %s", err, output)
	}
	return nil
}

// process is the controller. Only a test that runs alone may restart it.
type process struct {
	config *rest.Config
	stop   func() error
}

func (p *process) start(namespaces ...string) {
	options := app.DefaultOptions()
	options.Namespace, options.ProbeAddress, options.OpenGroups = release, "0", awsgroups.Open
	options.Groups = instancegroup.Config{
		Namespaces: namespaces, StrategyResources: []string{upgrades},
		Poll: 400 * time.Millisecond, Resync: resync, VisibilityDelay: 100 * time.Millisecond, UpdateRetry: 3 * time.Second,
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- app.RunInstanceGroups(ctx, p.config, options) }()
	p.stop = func() error {
		cancel()
		return <-done
	}
}

func (p *process) restart(g Gomega, namespaces ...string) {
	g.Expect(p.stop()).To(Succeed())
	p.start(namespaces...)
}
