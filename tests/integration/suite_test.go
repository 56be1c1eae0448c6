// Package integration runs the manager's real wiring, under the chart's RBAC, against a real API
// server and scheduler, and a cloud that misbehaves on request. The cloud's ledger is the judge.
//
// Tests share one manager. Those that restart it or change its credentials run alone; the rest run
// in parallel, each with its own namespace, pool and regions.
package integration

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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/nebula/nebula/tests/clouds/memory"
	"github.com/nebula/nebula/tests/testenv"
	"github.com/nebula/nebula/tests/testenv/release"
)

const (
	systemNamespace = release.Namespace
	// The chart's RBAC names its providers' nodes, so the test cloud borrows two of their names.
	// main always has credentials; spare has none unless a test gives it some.
	main, spare = "fake", "kubernetes"
	mainAccount = "account-1"
)

var (
	adminConfig *rest.Config
	admin       client.Client
	cloud       = &memory.Cloud{BeforeLaunch: checkIntent}
	managerLog  = &syncBuffer{}
	manager     *managerProcess
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default. A -parallel flag still wins.
	_ = flag.Set("test.parallel", "16")
	ctrl.SetLogger(zap.New(zap.WriteTo(managerLog)))
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	if err := run(m); err != nil {
		fmt.Fprintf(os.Stderr, "the manager's log ends:\n%s\n%v\n", managerLog.Tail(), err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	env := testenv.New()
	env.CRDDirectoryPaths = nil // the chart brings them
	env.ControlPlaneStartTimeout = 2 * time.Minute
	// With no controller manager, nothing would lift the not-ready taint from a new node.
	env.ControlPlane.GetAPIServer().Configure().Append("disable-admission-plugins", "TaintNodesByCondition")
	if adminConfig, err = env.Start(); err != nil {
		return fmt.Errorf("starting the API server (is KUBEBUILDER_ASSETS set?): %w", err)
	}
	defer func() { err = errors.Join(err, env.Stop()) }()
	if admin, err = client.New(adminConfig, client.Options{Scheme: env.Scheme}); err != nil {
		return err
	}

	dir, err := os.MkdirTemp("", "nebula-integration")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, env.KubeConfig, 0o600); err != nil {
		return err
	}
	scheduler := exec.Command(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kube-scheduler"),
		"--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0")
	if err := scheduler.Start(); err != nil {
		return err
	}
	defer func() {
		_ = scheduler.Process.Kill()
		_ = scheduler.Wait()
	}()

	if manager, err = newManagerProcess(); err != nil {
		return err
	}
	if err := errors.Join(
		release.Install(context.Background(), admin, kubeconfig, manager.options.WebhookPort),
		admin.Create(context.Background(), credentials(main, mainAccount)),
	); err != nil {
		return fmt.Errorf("installing the chart: %w", err)
	}
	if err := manager.start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, manager.stop()) }()

	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

func credentials(provider, account string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: "nebula-" + provider + "-credentials"},
		Data:       map[string][]byte{memory.SettingAccount: []byte(account)},
	}
}
