//go:build e2e

package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/nebula/nebula/internal/terminal"
	"github.com/nebula/nebula/tests/cluster"
)

// buildPlugin puts it beside the test's own binary, which go test removes.
var buildPlugin = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	dir := filepath.Join(filepath.Dir(self), "plugins")
	if err == nil {
		_, err = cluster.Output(exec.Command("go", "build", "-o", dir+"/", "../../cmd/kubectl-nebula"))
	}
	if err == nil {
		_, err = cluster.Output(exec.Command("ln", "-sf", "kubectl-nebula", filepath.Join(dir, "kubectl_complete-nebula")))
	}
	return dir, err
})

// pluginDir returns a folder to put on PATH, with the real kubectl-nebula in it.
func pluginDir(t *testing.T) string {
	t.Helper()
	dir, err := buildPlugin()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return dir
}

func TestATenantWithTheRoleEditUsesThePlugin(t *testing.T) {
	t.Parallel()
	u := newTenant(t, providers[0])
	u.must("create", "rolebinding", "dev", "--clusterrole=edit", "--user=dev")
	kubectl := func(args ...string) *exec.Cmd {
		// kubectl takes no flag before a plugin's name.
		cmd := u.kubectl()
		cmd.Args = append([]string{"kubectl"}, args...)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+home.Kubeconfig, "PATH="+pluginDir(t)+":"+os.Getenv("PATH"))
		return cmd
	}
	nebula := func(args ...string) *exec.Cmd {
		return kubectl(append([]string{"nebula", "--as=dev", "--namespace", u.namespace}, args...)...)
	}
	u.Eventually(func() (string, error) { return cluster.Output(nebula("offers")) }).Should(And(
		MatchRegexp(`H100:1 +fake `), MatchRegexp(`B300:1 +modal +any `), MatchRegexp(`CPU +kubernetes `)))
	u.Expect(cluster.Output(nebula("cost", "-A"))).Error().To(MatchError(ContainSubstring("forbidden")))
	u.Expect(u.must("auth", "can-i", "--as=dev", "patch", "sandboxsets", "--subresource=scale")).To(Equal("yes\n"))
	mayForge, _ := u.try("auth", "can-i", "--as=dev", "patch", "disks", "--subresource=status")
	u.Expect(mayForge).To(Equal("no\n"))
	u.Expect(cluster.Output(kubectl("__complete", "nebula", "do"))).To(HavePrefix("doctor"))

	plan := nebula("plan", "-f", "-")
	plan.Stdin = strings.NewReader("{apiVersion: nebula.inftyai.com/v1alpha1, kind: Sandbox, metadata: {name: a}, spec: {nodePoolRef: modal, acceleratorType: L4}}")
	u.Expect(cluster.Output(plan)).To(MatchRegexp(`1 +L4:1 +modal +any .* chosen`))

	run := nebula("run", "dev", "--pool", u.provider.name, "--image", home.WorkloadImage, "--env", "WORDS=$(HOME) $$", "--", "sh", "-c", `cat; echo "$WORDS"; exit 3`)
	run.Stdin = strings.NewReader("piped\n")
	printed, err := cluster.Output(run)
	u.Expect(err).To(MatchError(And(ContainSubstring("exit status 3"), ContainSubstring("Sandbox dev is Ready"))))
	u.Expect(printed).To(Equal("piped\n$(HOME) $$\n"))

	shell, screen := nebula("run", "dev"), gbytes.NewBuffer()
	keyboard, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 33, Cols: 111})
	u.Expect(err).NotTo(HaveOccurred())
	defer keyboard.Close()
	go io.Copy(screen, keyboard) //nolint:errcheck // It ends with the terminal.
	u.Eventually(screen).Should(gbytes.Say(`[#$] `))
	u.Expect(keyboard.WriteString("until stty size | grep 111; do sleep 0.2; done; exit\n")).Error().NotTo(HaveOccurred())
	u.Eventually(screen).Should(gbytes.Say(`33 111`))
	u.Expect(shell.Wait()).To(Succeed())

	terminal.RestoreSignals() // under nohup, the plugin would be right to go on
	// As under "| head", or when a terminal is closed, which hangs up twice.
	for name, leave := range map[string]func(*os.Process, io.Closer) error{
		"piped": func(_ *os.Process, out io.Closer) error { return out.Close() },
		"hung-up": func(plugin *os.Process, _ io.Closer) error {
			err := plugin.Signal(syscall.SIGHUP)
			time.Sleep(time.Millisecond) // or the two would arrive as one
			_ = plugin.Signal(syscall.SIGHUP)
			return err
		},
	} {
		run := nebula("run", name, "--rm", "--pool", u.provider.name, "--image", home.WorkloadImage, "--", "sh", "-c", "while echo on; do sleep 0.1; done")
		out, err := run.StdoutPipe()
		u.Expect(err).NotTo(HaveOccurred())
		u.Expect(run.Start()).To(Succeed())
		u.Expect(out.Read(make([]byte, 1))).To(Equal(1))
		u.Expect(leave(run.Process, out)).To(Succeed())
		u.Expect(run.Wait()).To(HaveOccurred())
		u.Expect(u.must("get", "sandboxes", "--output=name")).NotTo(ContainSubstring(name))
	}

	// Other tests' Pods and pools may be failing on purpose.
	report, _ := cluster.Output(kubectl("nebula", "doctor"))
	for _, check := range []string{"manager", "gateway", "certificate", "webhook", "secrets"} {
		u.Expect(report).To(MatchRegexp(`(?m)^%s +OK `, check))
	}
}
