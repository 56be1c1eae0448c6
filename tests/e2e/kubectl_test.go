//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/tests/cluster"
)

// kubectl returns a command for the real kubectl, which is killed when the test ends or it hangs.
func (u *tenant) kubectl(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.ctx, cluster.Patience)
	u.t.Cleanup(cancel)
	return exec.CommandContext(ctx, "kubectl", append([]string{"--kubeconfig", home.Kubeconfig, "--namespace", u.namespace}, args...)...)
}

// try returns kubectl's standard output, and an error that quotes its standard error.
func (u *tenant) try(args ...string) (string, error) { return cluster.Output(u.kubectl(args...)) }

func (u *tenant) must(args ...string) string {
	u.t.Helper()
	stdout, err := u.try(args...)
	u.Expect(err).NotTo(HaveOccurred())
	return stdout
}

// shell runs a script in a Pod's first container.
func (u *tenant) shell(pod *corev1.Pod, script string) string {
	u.t.Helper()
	return u.must("exec", pod.Name, "--", "sh", "-c", prelude+script)
}

// signal ends a container's `await name`. The container may exit at once and take the command with it.
func (u *tenant) signal(pod *corev1.Pod, container, name string) {
	u.t.Helper()
	if _, err := u.try("exec", pod.Name, "--container", container, "--", "touch", "/tmp/"+name); err != nil {
		u.Expect(err).To(MatchError(ContainSubstring("exit code 137")))
	}
}

// background starts kubectl, and returns all that it prints and a channel for how it ends.
func (u *tenant) background(args ...string) (*gbytes.Buffer, <-chan error) {
	u.t.Helper()
	cmd, printed, ended := u.kubectl(args...), gbytes.NewBuffer(), make(chan error, 1)
	cmd.Stdout, cmd.Stderr = printed, printed
	u.Expect(cmd.Start()).To(Succeed())
	go func() { ended <- cmd.Wait() }()
	return printed, ended
}

var forwarding = regexp.MustCompile(`Forwarding from (127\.0\.0\.1:\d+) `)

// forward returns a local address that leads to a Pod's port.
func (u *tenant) forward(pod *corev1.Pod, port int32) string {
	u.t.Helper()
	printed, _ := u.background("port-forward", "--namespace", pod.Namespace, "--address=127.0.0.1", pod.Name, fmt.Sprintf(":%d", port))
	u.Eventually(printed).Should(gbytes.Say(forwarding.String()))
	return string(forwarding.FindSubmatch(printed.Contents())[1])
}
