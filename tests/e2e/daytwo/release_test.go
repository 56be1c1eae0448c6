//go:build e2e && !nomachines

package daytwo

import (
	"crypto/x509"
	"debug/elf"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/cluster"
	"github.com/nebula/nebula/tests/testenv"
)

const releasedVersion = "9.8.7-rc.1"

// A namespaced lab shares its loopback with the test, so its kubelet can pull from a registry there.
func TestReleaseIsBuiltPublishedAndInstalled(t *testing.T) {
	m := newMaintainer(t)
	m.mustSh("make dist BUILDER=buildah PLATFORMS=linux/" + runtime.GOARCH + " REGISTRY=$TEAM")
	m.mustSh("cd dist && sha256sum --check SHA256SUMS")
	m.Expect(m.mustSh(`tar -xzf dist/kubectl-nebula-*.tar.gz -C "$1"; "$1"/kubectl-nebula --version
		grep "$(cat dist/kubectl-nebula-*.tar.gz | sha256sum | cut -d' ' -f1)" dist/nebula.yaml`, t.TempDir())).To(ContainSubstring(releasedVersion))
	m.Expect(m.mustSh("helm show chart dist/*.tgz")).To(And(
		ContainSubstring("\nversion: "+releasedVersion+"\n"), ContainSubstring("\nappVersion: "+releasedVersion+"\n"),
	))

	t.Log("nothing is published from files that are stale or were changed")
	for file, complaint := range map[string]string{
		"dist/nebula-" + releasedVersion + ".tgz":       "do not match SHA256SUMS",
		"dist/nebula-" + releasedVersion + "-image.tar": "do not match SHA256SUMS",
		"cmd/manager/main.go":                           "the sources have changed",
		"charts/nebula/values.yaml":                     "the sources have changed",
	} {
		m.mustSh("echo >>" + file)
		m.refuses("make publish REGISTRY=$TEAM", complaint)
		m.mustSh("truncate --size -1 " + file)
	}
	m.refuses("make publish REGISTRY=$TEAM VERSION=1.0.0", "dist/ holds version "+releasedVersion)
	m.Expect(m.mustSh("crane catalog $HOST")).To(BeEmpty())

	t.Log("publishing again changes nothing")
	const digests = "crane digest $TEAM/nebula:$RELEASED; crane digest $TEAM/charts/nebula:$RELEASED"
	m.mustSh("make publish REGISTRY=$TEAM")
	before := m.mustSh(digests)
	m.mustSh("touch dist/*; make publish REGISTRY=$TEAM")
	m.Expect(m.mustSh(digests)).To(Equal(before))
	m.checkImage()

	t.Log("a chart published elsewhere names the image beside it")
	m.mustSh("make publish REGISTRY=$HOST/mirror")
	m.Expect(m.mustSh("helm template nebula oci://$HOST/mirror/charts/nebula --version $RELEASED --plain-http")).To(And(
		ContainSubstring(m.host+"/mirror/nebula:"+releasedVersion), Not(ContainSubstring(m.host+"/team")),
	))

	t.Log("a published version is never replaced")
	m.mustSh("crane copy $TEAM/charts/nebula:$RELEASED $HOST/taken/charts/nebula:$RELEASED")
	m.refuses("make publish REGISTRY=$HOST/taken", "taken/charts/nebula:"+releasedVersion+" is already published")

	outside := t.TempDir()
	m.mustSh(`helm pull oci://$TEAM/charts/nebula --version $RELEASED --plain-http --destination "$1"; cmp dist/*.tgz "$1"/*.tgz`, outside)
	t.Run("from the package", func(t *testing.T) {
		m.installAndSmokeTest(t, outside, "oci://"+m.host+"/team/charts/nebula", "--version", releasedVersion, "--plain-http")
	})
	t.Run("from a clone", func(t *testing.T) {
		m.installAndSmokeTest(t, m.clone, "charts/nebula", "--set", "image.repository="+m.host+"/team/nebula", "--set", "image.tag="+releasedVersion)
	})

	t.Log("bad input is refused, and the release in dist/ is kept")
	for args, complaint := range map[string]string{
		"dist VERSION=latest":                   "must be a semantic version",
		"dist VERSION=1.2":                      "must be a semantic version",
		"dist VERSION=1.02.3":                   "must be a semantic version",
		"dist 'VERSION=1.2.3; true'":            "must be a semantic version",
		"dist REGISTRY=https://$TEAM":           "must be HOST[:PORT][/PATH]",
		"dist REGISTRY=$TEAM:v1":                "must be HOST[:PORT][/PATH]",
		"dist REGISTRY=team":                    "must be HOST[:PORT][/PATH]",
		"dist PLATFORMS=linux/amd64,darwin/arm": "must be linux/amd64, linux/arm64",
		"dist BUILDER=podman":                   "must be docker or buildah",
		"publish":                               "name the registry",
	} {
		m.refuses("make "+args, complaint)
	}
	m.mustSh("cd dist && sha256sum --check SHA256SUMS")

	t.Log("a release is for both architectures by default")
	m.checkCrossBuild()
}

// checkCrossBuild empties the programs first, since the real manager takes minutes to compile for another architecture.
func (m *maintainer) checkCrossBuild() {
	m.mustSh(`for program in cmd/manager cmd/agent cmd/sshd cmd/kubectl-nebula; do rm $program/*.go; echo 'package main; func main() {}' >$program/main.go; done`)
	m.mustSh("make dist BUILDER=buildah VERSION=$RELEASED")
	m.refuses("make publish REGISTRY=$TEAM", "team/nebula:"+releasedVersion+" is already published")
	m.mustSh("make publish REGISTRY=$HOST/cross")
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		root := m.unpack("$HOST/cross/nebula:$RELEASED --platform linux/" + arch)
		m.Expect(machineOf(filepath.Join(root, "manager"))).To(Equal(machine))
		m.Expect(machineOf(filepath.Join(root, "agent/agent-linux-amd64"))).To(Equal(elf.EM_X86_64))
	}
}

func machineOf(program string) (elf.Machine, error) {
	file, err := elf.Open(program)
	if err != nil {
		return elf.EM_NONE, err
	}
	return file.Machine, file.Close()
}

// maintainer has a registry, and a clone of the working tree at a release's tag.
type maintainer struct {
	*WithT
	t           *testing.T
	host, clone string
}

func newMaintainer(t *testing.T) *maintainer {
	m := &maintainer{WithT: NewWithT(t), t: t, clone: t.TempDir()}
	m.startRegistry()
	checkout, err := filepath.Abs("../../..")
	m.Expect(err).NotTo(HaveOccurred())
	// A repository of its own has the uncommitted work too, and leaves the checkout's tags alone.
	m.mustSh(`
		export GIT_CONFIG_GLOBAL=/dev/null
		git init --quiet --bare "$2"
		(
			export GIT_DIR=$2 GIT_WORK_TREE=$1
			git add --all
			git -c user.name=test -c user.email=test@example.com commit --quiet --message Release
			git tag "v$RELEASED"
		)
		git clone --quiet "file://$2" .`, checkout, t.TempDir())
	return m
}

func (m *maintainer) startRegistry() {
	port, err := testenv.FreePort()
	m.Expect(err).NotTo(HaveOccurred())
	m.host = fmt.Sprint("127.0.0.1:", port)

	dir := m.t.TempDir()
	config := fmt.Appendf(nil, "version: 0.1\nhttp: {addr: %q}\nstorage: {filesystem: {rootdirectory: %q}}\n", m.host, dir)
	m.Expect(os.WriteFile(filepath.Join(dir, "config.yaml"), config, 0o600)).To(Succeed())
	registry := exec.CommandContext(m.t.Context(), "docker-registry", "serve", filepath.Join(dir, "config.yaml"))
	// It would read REGISTRY_* variables as settings.
	registry.Env = []string{}
	m.Expect(registry.Start()).To(Succeed(), "make test-e2e installs Debian's docker-registry")
	m.t.Cleanup(func() { _ = registry.Wait() })
	m.Eventually(http.Get, cluster.Patience, "50ms").WithArguments("http://" + m.host + "/v2/").Should(HaveHTTPStatus(http.StatusOK))
}

// sh runs a script in the clone, with nothing left of a make that runs this test.
func (m *maintainer) sh(script string, args ...string) (string, error) {
	command := exec.CommandContext(m.t.Context(), "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	command.Dir = m.clone
	command.Env = append(os.Environ(), "MAKEFLAGS=", "VERSION=", "REGISTRY=", "PLATFORMS=",
		"HOST="+m.host, "TEAM="+m.host+"/team", "RELEASED="+releasedVersion)
	out, err := command.CombinedOutput()
	return string(out), err
}

func (m *maintainer) mustSh(script string, args ...string) string {
	m.t.Helper()
	out, err := m.sh(script, args...)
	m.Expect(err).NotTo(HaveOccurred(), "%s\n%s", script, out)
	return out
}

func (m *maintainer) refuses(script, complaint string) {
	m.t.Helper()
	out, err := m.sh(script)
	m.Expect(err).To(HaveOccurred(), "%s\n%s", script, out)
	m.Expect(out).To(ContainSubstring(complaint), script)
}

// checkImage looks inside what the registry serves for this machine's platform.
func (m *maintainer) checkImage() {
	const image = " --platform linux/" + runtime.GOARCH + " $TEAM/nebula:$RELEASED"
	var described struct {
		Config struct {
			User   string
			Labels map[string]string
		}
	}
	m.Expect(json.Unmarshal([]byte(m.mustSh("crane config"+image)), &described)).To(Succeed())
	m.Expect(described.Config.User).To(Equal("65532:65532"))
	m.Expect(described.Config.Labels).To(HaveKeyWithValue("org.opencontainers.image.version", releasedVersion))

	root := m.unpack(image)
	m.Expect(m.mustSh(`"$1/manager" --version`, root)).To(Equal(releasedVersion + "\n"))
	authorities, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	m.Expect(err).NotTo(HaveOccurred())
	m.Expect(x509.NewCertPool().AppendCertsFromPEM(authorities)).To(BeTrue())
}

// unpack returns a folder with an image's files.
func (m *maintainer) unpack(image string) string {
	root := m.t.TempDir()
	m.mustSh("crane export "+image+` - | tar -x -C "$1"`, root)
	return root
}

// installAndSmokeTest installs a chart from within dir, runs the smoke test of docs/install.md, and uninstalls.
func (m *maintainer) installAndSmokeTest(t *testing.T, dir string, chart ...string) {
	a := newAdmin(t, "helm")
	page, err := os.ReadFile(filepath.Join(m.clone, "docs/install.md"))
	a.Expect(err).NotTo(HaveOccurred())
	smoke := regexp.MustCompile("(?s)\n## Smoke test\n.*?```sh\n(.*?)```").FindSubmatch(page)
	a.Expect(smoke).NotTo(BeNil(), "docs/install.md has no smoke test")

	t.Chdir(dir)
	a.must("", a.helm, append([]string{
		"install", cluster.Release, "--create-namespace", "--wait", "--set", "providers.fake.enabled=true,crds.keep=false",
		"--set-json", `extraEnv=[{"name":"AWS_EC2_METADATA_DISABLED","value":"true"}]`,
	}, chart...)...)
	var managers corev1.PodList
	a.Expect(a.List(a.ctx, &managers, client.InNamespace(cluster.Namespace), cluster.Managers)).To(Succeed())
	a.Expect(managers.Items).To(HaveEach(HaveField("Status.ContainerStatuses",
		ConsistOf(HaveField("ImageID", HavePrefix(m.host+"/team/nebula@sha256:"))))))

	script := exec.CommandContext(a.ctx, "sh", "-ec", string(smoke[1]))
	script.Env = append(os.Environ(), "KUBECONFIG="+a.Kubeconfig)
	out, err := script.CombinedOutput()
	if err != nil {
		t.Log(a.run("", "kubectl", "delete", "--namespace=default", "--ignore-not-found", "pod/smoke", "nodepool/smoke"))
	}
	a.Expect(err).NotTo(HaveOccurred(), "%s", out)
	a.Expect(string(out)).To(MatchRegexp(`smoke +1/1 +Running .* nebula-fake `))
	a.Expect(strings.Fields(a.must("", "kubectl", "get", "node", "nebula-fake"))).To(ContainElement("nebula-" + releasedVersion))

	a.must("", a.helm, "uninstall", cluster.Release, "--wait")
	a.Eventually(a.run).WithArguments("", "kubectl", "get", "node/nebula-fake", "--ignore-not-found").Should(BeEmpty())
}
