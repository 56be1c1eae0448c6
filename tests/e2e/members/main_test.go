//go:build e2e && !nomachines

// Package members tests queues, gangs and overflow on an install that has two real member clusters.
package members

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

// The NodePools that `make lab` also has.
const (
	poolsFile  = "../../../scripts/config/member-pools.yaml"
	onMembers  = "members"
	localFirst = "local-first"
)

const (
	gpuType       = "h100"
	gpusPerMember = 6
)

var (
	home    *site
	members = map[string]*site{"east": nil, "west": nil}
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default. A -parallel flag still wins.
	_ = flag.Set("test.parallel", "12")
	SetDefaultEventuallyTimeout(cluster.Patience)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	if err := run(context.Background(), m); err != nil {
		fmt.Println("--- FAIL:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, m *testing.M) (err error) {
	c, err := cluster.Connect()
	if err != nil {
		return err
	}
	if home, err = watch(ctx, c); err != nil {
		return err
	}
	flags := values.Options{ValueFiles: []string{"testdata/values.yaml"}}
	for name := range members {
		kubeconfig, err := prepareMember(ctx, name)
		if err != nil {
			return fmt.Errorf("member %s: %w", name, err)
		}
		flags.FileValues = append(flags.FileValues, "providers.kubernetes.clusters."+name+".kubeconfig="+kubeconfig)
	}

	defer func() { err = errors.Join(err, home.Uninstall(ctx)) }()
	if err := home.Install(ctx, flags); err != nil {
		return err
	}
	if _, err := home.kubectl(nil, "apply", "--filename", poolsFile); err != nil {
		return err
	}
	if _, err := home.kubectl(nil, "wait", "nodepools", "--all", "--for=condition=Ready", patience); err != nil {
		return err
	}
	if m.Run() != 0 {
		log, err := home.kubectl(nil, "logs", "--namespace", cluster.Namespace, "--selector=control-plane=controller-manager", "--prefix", "--tail=60")
		return errors.Join(fmt.Errorf("the end of each manager's log:\n%s", log), err)
	}
	return checkNoManagerCrashed()
}

// prepareMember gives a member's node GPUs, which only its scheduler and kubelet count, and returns Nebula's kubeconfig.
func prepareMember(ctx context.Context, name string) (string, error) {
	c, kubeconfig, err := cluster.ConnectMember(name)
	if err != nil {
		return "", err
	}
	member, err := watch(ctx, c)
	if err != nil {
		return "", err
	}
	members[name] = member
	gpus := fmt.Sprintf(`{%q:"%d"}`, v1alpha1.ResourceGPU, gpusPerMember)
	_, errLabel := member.kubectl(nil, "label", "node", name, "--overwrite", v1alpha1.LabelAcceleratorType+"="+gpuType)
	_, errPatch := member.kubectl(nil, "patch", "node", name, "--subresource=status", "--patch", `{"status":{"capacity":`+gpus+`,"allocatable":`+gpus+`}}`)
	return kubeconfig, errors.Join(errLabel, errPatch)
}

func checkNoManagerCrashed() error {
	for _, pod := range home.everHad(func(pod metav1.ObjectMeta) bool { return pod.Namespace == cluster.Namespace }) {
		for _, status := range pod.Status.ContainerStatuses {
			if status.RestartCount > 0 {
				return fmt.Errorf("%s restarted: %v", pod.Name, &status.LastTerminationState)
			}
		}
	}
	return nil
}
