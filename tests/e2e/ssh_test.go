//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

// laptop is a user who has OpenSSH, the plugin, the edit role in one namespace, and a Sandbox there.
type laptop struct {
	*tenant
	dir, host string
	box       *v1alpha1.Sandbox
}

func newLaptop(u *tenant, env ...corev1.EnvVar) *laptop {
	l := &laptop{tenant: u, dir: u.t.TempDir(), host: "dev." + u.namespace + ".nebula", box: u.sandbox("dev")}
	l.box.Spec.Env, l.box.Spec.SSHKeys = env, v1alpha1.SSHKeys{"\ufeff" + l.newKey("mine") + "\r\n"}
	u.create(l.box, &rbacv1.RoleBinding{
		ObjectMeta: u.meta("edit"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: "default"}},
	})

	// Each of these characters means something to a shell or to ssh.
	const name = `it's "my" 100%h \ $lab #1`
	u.Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{name: {Server: home.Config.Host, CertificateAuthorityData: home.Config.CAData, CertificateAuthority: home.Config.CAFile}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: strings.TrimSpace(u.must("create", "token", "default"))}},
		Contexts:  map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: u.namespace}}, CurrentContext: name,
	}, l.path("kube config"))).To(Succeed())

	u.awaitSandbox(l.box, v1alpha1.SandboxReady)
	entry := l.succeed(l.plugin("dev", "--config"))
	u.Expect(os.WriteFile(l.path("config"), []byte("BatchMode yes\nIdentitiesOnly yes\nIdentityAgent none"+entry), 0o600)).To(Succeed())
	return l
}

func (l *laptop) path(name string) string { return filepath.Join(l.dir, name) }

func (l *laptop) newKey(name string) v1alpha1.SSHKey {
	l.succeed(l.command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "me@my laptop", "-f", name))
	public, err := os.ReadFile(l.path(name + ".pub"))
	l.Expect(err).NotTo(HaveOccurred())
	return v1alpha1.SSHKey(public)
}

// command has an editor's environment, which knows nothing of the cluster or the plugin.
func (l *laptop) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(l.ctx, cluster.Patience)
	l.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = l.dir, []string{"HOME=" + l.dir, "PATH=" + os.Getenv("PATH"), "TERM=vt100"}
	return cmd
}

func (l *laptop) plugin(args ...string) *exec.Cmd {
	cmd := l.command("kubectl", append([]string{"nebula", "ssh"}, args...)...)
	cmd.Env = append(cmd.Env, "KUBECONFIG=kube config", "PATH="+pluginDir(l.t)+":"+os.Getenv("PATH"))
	return cmd
}

// openSSH is ssh, scp or sftp.
func (l *laptop) openSSH(program string, args ...string) *exec.Cmd {
	return l.command(program, append([]string{"-F", "config", "-i", "mine"}, args...)...)
}

func (l *laptop) ssh(script string) *exec.Cmd { return l.openSSH("ssh", l.host, script) }

// succeed also expects silence on standard error, where a warning about the host's key would be.
func (l *laptop) succeed(cmd *exec.Cmd) string {
	l.t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	l.Expect(stderr.String()).To(BeEmpty(), "%s", cmd)
	l.Expect(err).NotTo(HaveOccurred(), "%s", cmd)
	return string(stdout)
}

func TestSSH(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		// The server has to look further for a place to live.
		l := newLaptop(u, corev1.EnvVar{Name: "GREETING", Value: "hello"}, corev1.EnvVar{Name: "TMPDIR", Value: "/proc"})
		for _, step := range []struct {
			name string
			run  func(*laptop)
		}{
			{"runs a command", (*laptop).runsACommand},
			{"gives a terminal", (*laptop).givesATerminal},
			{"copies files", (*laptop).copiesFiles},
			{"forwards ports", (*laptop).forwardsPorts},
			{"admits the keys of the moment", (*laptop).admitsCurrentKeys},
			// Here, because a Pod of its own would cost another machine.
			{"is measured", func(l *laptop) { l.isMeasured("dev", v1alpha1.SandboxContainer) }},
		} {
			u.run(step.name, func(u *tenant) { step.run(&laptop{u, l.dir, l.host, l.box}) })
		}
	})
}

func (l *laptop) runsACommand() {
	cmd := l.plugin("dev", "--", "-F", "config", "-i", "mine", `sha256sum; echo "$GREETING $USER $PWD"; echo err >&2; exit 17`)
	cmd.Stdin = bytes.NewReader(payload())
	stdout, err := cluster.Output(cmd)
	l.Expect(err).To(MatchError(HaveSuffix("exit status 17: err\n")))
	l.Expect(stdout).To(Equal(fmt.Sprintf("%x  -\nhello root /root\n", sha256.Sum256(payload()))))
}

func (l *laptop) givesATerminal() {
	cmd := l.openSSH("ssh", l.host)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	l.Expect(err).NotTo(HaveOccurred())
	defer terminal.Close()
	screen := gbytes.BufferReader(terminal)
	l.Eventually(screen).Should(gbytes.Say("# "))

	fmt.Fprint(terminal, `echo $TERM $(stty size); until [ "$(stty size)" = "50 132" ]; do sleep 0.1; done; exit 9`+"\r")
	l.Eventually(screen).Should(gbytes.Say("vt100 30 100"))
	l.Expect(pty.Setsize(terminal, &pty.Winsize{Rows: 50, Cols: 132})).To(Succeed())
	l.Expect(exitCode(cmd.Wait())).To(Equal(9))
}

func (l *laptop) copiesFiles() {
	// Several of SSH's windows.
	data := bytes.Repeat(payload(), 8)
	l.Expect(os.Mkdir(l.path("project"), 0o700)).To(Succeed())
	l.Expect(os.WriteFile(l.path("project/model weights"), data, 0o700)).To(Succeed())
	l.succeed(l.openSSH("scp", "-r", "project", l.host+":"))

	sftp := l.openSSH("sftp", "-b", "-", l.host)
	sftp.Stdin = strings.NewReader("rename '/root/project/model weights' weights\nls -l\nget weights back\n")
	l.Expect(l.succeed(sftp)).To(MatchRegexp(`-rwx------ .* 8388608 .* weights`))
	back, err := os.ReadFile(l.path("back"))
	l.Expect(err).NotTo(HaveOccurred())
	l.Expect(sha256.Sum256(back)).To(Equal(sha256.Sum256(data)))
}

func (l *laptop) forwardsPorts() {
	// The local ends are Unix sockets, which no other test can take. A test's name would make their paths too long.
	sockets, err := os.MkdirTemp("", "ssh")
	l.Expect(err).NotTo(HaveOccurred())
	defer os.RemoveAll(sockets)
	cmd := l.openSSH("ssh", "-L", sockets+"/direct:127.0.0.1:8080", "-D", sockets+"/socks", l.host,
		"echo served >index.html; httpd -p 127.0.0.1:8080 >/dev/null 2>&1; echo up; cat")
	input, err := cmd.StdinPipe()
	l.Expect(err).NotTo(HaveOccurred())
	printed := gbytes.NewBuffer()
	cmd.Stdout, cmd.Stderr = printed, printed
	l.Expect(cmd.Start()).To(Succeed())
	l.Eventually(printed).Should(gbytes.Say("up"))

	for socket, proxy := range map[string]*url.URL{"direct": nil, "socks": {Scheme: "socks5", Host: "ssh:1"}} {
		browser := &http.Client{Timeout: cluster.Patience, Transport: &http.Transport{
			Proxy: http.ProxyURL(proxy), DisableKeepAlives: true,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", sockets+"/"+socket) },
		}}
		response, err := browser.Get("http://127.0.0.1:8080/")
		l.Expect(err).NotTo(HaveOccurred())
		l.Expect(io.ReadAll(response.Body)).To(BeEquivalentTo("served\n"))
		l.Expect(response.Body.Close()).To(Succeed())
	}
	l.Expect(input.Close()).To(Succeed())
	l.Expect(cmd.Wait()).To(Succeed())
}

func (l *laptop) admitsCurrentKeys() {
	l.patch(l.box, fmt.Sprintf(`{"spec":{"sshKeys":[%q]}}`, l.newKey("next")))
	l.Expect(cluster.Output(l.ssh("true"))).Error().To(MatchError(ContainSubstring("Permission denied (publickey)")))
	for _, suffix := range []string{"", ".pub"} {
		l.Expect(os.Rename(l.path("next"+suffix), l.path("mine"+suffix))).To(Succeed())
	}
	// The earlier connections' servers have ended, and this one's is the only one.
	l.Expect(l.succeed(l.ssh(`until [ $(ps | grep -c '[.]nebula-sshd') = 1 ]; do sleep 0.1; done; echo in`))).To(Equal("in\n"))
}
