//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nebula/nebula/tests/cluster"
)

const (
	examples = "../../examples"
	// examplePools is the one example that the others need.
	examplePools = examples + "/nodepools.yaml"
)

// notTorchrun stands in for torchrun, which the cluster's one image lacks. It fails without the variables that torchrun reads.
const notTorchrun = `[sh, -uc, 'echo $PET_NNODES $PET_NODE_RANK $PET_MASTER_ADDR $PET_MASTER_PORT', sh]`

var (
	imageLine = regexp.MustCompile(`(?m)^(\s+image:) \S+`)
	// goals is the condition that shows that an object of each kind works.
	goals = map[string]string{
		"NodePool": "Ready", "Queue": "Ready", "Pod": "Ready", "Sandbox": "Ready", "SandboxSet": "Ready", "Deployment": "Available", "Job": "Complete",
	}
)

func TestEveryExampleWorks(t *testing.T) {
	t.Parallel()
	u := onKubernetes(t)
	var files []string
	for _, pattern := range []string{"/*.yaml", "/*/*.yaml"} {
		found, err := filepath.Glob(examples + pattern)
		u.Expect(err).NotTo(HaveOccurred())
		u.Expect(found).NotTo(BeEmpty(), pattern)
		files = append(files, found...)
	}

	// The day-two suite installs from those for Argo CD, and tests/groups applies the InstanceGroups.
	files = slices.DeleteFunc(files, func(file string) bool {
		return slices.Contains([]string{"argocd", "instance-groups"}, filepath.Base(filepath.Dir(file)))
	})
	if onEC2.Server == nil {
		files = slices.DeleteFunc(files, func(file string) bool { return file == examples+"/aws.yaml" })
	}

	u.applyExample(examplePools)
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return file == examplePools }) {
		t.Run(file[len(examples)+1:], func(t *testing.T) {
			t.Parallel()
			onKubernetes(t).applyExample(file)
		})
	}
}

// applyExample changes nothing but the images and torchrun, because the cluster has no registry.
func (u *tenant) applyExample(file string) {
	manifest, err := os.ReadFile(file)
	u.Expect(err).NotTo(HaveOccurred())
	manifest = imageLine.ReplaceAll(manifest, []byte("$1 "+home.WorkloadImage))
	manifest = bytes.ReplaceAll(manifest, []byte("[torchrun]"), []byte(notTorchrun))
	kubeconfig := u.kubeconfig()
	onManifest := func(args ...string) (string, error) {
		cmd := exec.CommandContext(u.ctx, "kubectl", append(args, "--kubeconfig", kubeconfig, "--filename=-")...)
		cmd.Stdin = bytes.NewReader(manifest)
		return cluster.Output(cmd)
	}
	u.t.Cleanup(func() {
		u.Expect(onManifest("delete", "--ignore-not-found", "--wait=false")).Error().NotTo(HaveOccurred())
	})
	applied, err := onManifest("apply", "--warnings-as-errors", "--output=json")
	u.Expect(err).NotTo(HaveOccurred())

	// kubectl prints a list, unless there is one object.
	var result struct {
		metav1.PartialObjectMetadata
		Items []metav1.PartialObjectMetadata `json:"items"`
	}
	u.Expect(json.Unmarshal([]byte(applied), &result)).To(Succeed())
	for _, object := range append(result.Items, result.PartialObjectMetadata) {
		if goal, ok := goals[object.Kind]; ok {
			u.must("wait", object.Kind, object.Name, "--for=condition="+goal, "--timeout="+cluster.Patience.String())
		}
	}
}

// kubeconfig returns one that defaults to the tenant's namespace. A --namespace flag would refuse
// the examples that name their own.
func (u *tenant) kubeconfig() string {
	config, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: home.Kubeconfig}).Load()
	u.Expect(err).NotTo(HaveOccurred())
	config.Contexts[config.CurrentContext].Namespace = u.namespace
	path := filepath.Join(u.t.TempDir(), "kubeconfig")
	u.Expect(clientcmd.WriteToFile(*config, path)).To(Succeed())
	return path
}
