//go:build e2e && !nomachines

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestSoakSSHKnowsItsHostsUnderANewLeader(t *testing.T) {
	var laptops []*laptop
	for _, provider := range providers {
		l := newLaptop(newTenant(t, provider))
		l.succeed(l.ssh("echo kept >file; sleep 777 >/dev/null 2>&1 &"))
		laptops = append(laptops, l)
	}
	u := laptops[0].tenant
	u.Expect(home.Remove(u.ctx, u.leader())).To(Succeed())
	t.Cleanup(func() { u.scaleManager(2) })

	for _, l := range laptops {
		hostKey := l.box.Status.SSHHostKey
		l.Eventually(func() (string, error) { return cluster.Output(l.ssh("cat file; ps | grep -c '[s]leep 777'")) }).Should(Equal("kept\n1\n"))
		l.await(l.box, func(g Gomega) { g.Expect(l.box.Status.SSHHostKey).To(Equal(hostKey)) })
	}
}

func TestSoakSSHKnowsItsHostAfterASuspend(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		l := newLaptop(u)
		l.succeed(l.ssh("true"))
		hostKey := l.box.Status.SSHHostKey
		l.patch(l.box, `{"spec":{"suspend":true}}`)
		l.Expect(cluster.Output(l.ssh("true"))).Error().To(MatchError(ContainSubstring("is suspended; resume it with")))
		l.awaitSandbox(l.box, v1alpha1.SandboxSuspended)
		l.patch(l.box, `{"spec":{"suspend":false}}`)
		l.awaitSandbox(l.box, v1alpha1.SandboxReady)
		l.Expect(l.box.Status.SSHHostKey).To(Equal(hostKey))
		l.Expect(l.succeed(l.ssh("echo back"))).To(Equal("back\n"))
	})
}

func TestSoakSSHOnAnUnusualBoxWorksOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	refusal := func(l *laptop) error {
		_, err := cluster.Output(l.ssh("true"))
		return err
	}
	// As under a read-only root, only /dev is left.
	l := newLaptop(onKubernetes(t), corev1.EnvVar{Name: "TMPDIR", Value: "/proc"}, corev1.EnvVar{Name: "HOME", Value: "/proc"})
	l.succeed(l.ssh("server=$(ls /dev/.nebula-sshd-*) && rm $server && mkdir $server"))
	l.Expect(refusal(l)).To(MatchError(MatchRegexp("starting the SSH server: .*Permission denied")))
	l.patch(l.box, `{"spec":{"sshKeys":null}}`)
	l.Expect(refusal(l)).To(MatchError(ContainSubstring("has no sshKeys")))

	l.Expect(refusal(newLaptop(onFake(t)))).To(MatchError(ContainSubstring("the fake provider only simulates containers")))

	u := newTenant(t, provider{})
	u.provider.name = u.namespace
	u.create(cluster.Pool(u.namespace, "local"))
	u.Expect(refusal(newLaptop(u))).To(MatchError(ContainSubstring("where Nebula serves no SSH; use kubectl exec")))
}

func TestSoakSCPCopiesALargeFileByEitherProtocol(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		l, data := newLaptop(u), bytes.Repeat(payload(), 64)
		l.Expect(os.WriteFile(l.path("weights"), data, 0o600)).To(Succeed())
		l.Expect(cluster.Output(l.openSSH("scp", "-O", "mine.pub", l.host+":"))).Error().To(MatchError(ContainSubstring("scp: not found")))

		// The old protocol needs scp in the image, so it gets this machine's.
		program := l.succeed(l.command("sh", "-c", `scp=$(command -v scp); tar -chf - -C / $(printf '%s\n' "$scp" $(ldd "$scp" | grep -o '/[^ ]*') | cut -c2-)`))
		install := l.ssh("tar -xf - -C /")
		install.Stdin = bytes.NewReader([]byte(program))
		l.succeed(install)

		for _, protocol := range []string{"-O", "-s"} {
			for _, files := range [][2]string{{"weights", l.host + ":sent"}, {l.host + ":sent", "back" + protocol}} {
				began := time.Now()
				l.succeed(l.openSSH("scp", protocol, files[0], files[1]))
				l.t.Logf("scp %s %v took %s", protocol, files, time.Since(began))
			}
			back, err := os.ReadFile(l.path("back" + protocol))
			l.Expect(err).NotTo(HaveOccurred())
			l.Expect(sha256.Sum256(back)).To(Equal(sha256.Sum256(data)))
			l.Expect(l.succeed(l.ssh("sha256sum sent; rm sent"))).To(HavePrefix(fmt.Sprintf("%x", sha256.Sum256(data))))
		}
	})
}
