//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/tests/cluster"
)

// payload is larger than any buffer on the way, and has every byte value.
func payload() []byte {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}

func TestExec(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		u.start(u.pod("box", idle))

		for _, websockets := range []string{"true", "false"} {
			u.run("keeps the streams apart and returns the exit code, WebSockets "+websockets, func(u *tenant) {
				cmd := u.kubectl("exec", "box", "--", "sh", "-c", "echo out; echo err >&2; exit 17")
				cmd.Env = append(os.Environ(), "KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+websockets)
				stdout, err := cluster.Output(cmd)
				u.Expect(stdout).To(Equal("out\n"))
				u.Expect(err).To(MatchError(HaveSuffix(": err\ncommand terminated with exit code 17\n")))
				u.Expect(exitCode(err)).To(Equal(17))
			})
		}
		u.run("passes arguments as they are", func(u *tenant) {
			u.Expect(u.must("exec", "box", "--", "printf", "[%s]", "a b", "$(id) &x=%20;", "é")).To(Equal("[a b][$(id) &x=%20;][é]"))
		})
		u.run("passes stdin to its end", func(u *tenant) {
			cmd := u.kubectl("exec", "--stdin", "box", "--", "sha256sum")
			cmd.Stdin = bytes.NewReader(payload())
			u.Expect(cluster.Output(cmd)).To(HavePrefix("%x", sha256.Sum256(payload())))
		})
		u.run("gives a terminal that follows the window", func(u *tenant) {
			cmd := u.kubectl("exec", "--stdin", "--tty", "box", "--", "sh", "-c",
				`for size in '30 100' '50 132'; do until [ "$(stty size)" = "$size" ]; do sleep 0.1; done; echo "size $size"; done; read code; exit $code`)
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
			u.Expect(err).NotTo(HaveOccurred())
			defer terminal.Close()
			screen := gbytes.BufferReader(terminal)

			u.Eventually(screen).Should(gbytes.Say("size 30 100"))
			u.Expect(pty.Setsize(terminal, &pty.Winsize{Rows: 50, Cols: 132})).To(Succeed())
			u.Eventually(screen).Should(gbytes.Say("size 50 132"))
			u.Expect(terminal.WriteString("9\r")).Error().NotTo(HaveOccurred())
			u.Expect(exitCode(cmd.Wait())).To(Equal(9))
		})
		u.run("names a command that does not exist", func(u *tenant) {
			u.Expect(u.try("exec", "box", "--", "no-such-command")).Error().To(MatchError(ContainSubstring("executable file not found")))
		})
	})
}

func TestCopyBothWays(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		pod := u.start(u.pod("box", idle))
		sent, back := u.t.TempDir(), u.t.TempDir()
		u.Expect(os.WriteFile(filepath.Join(sent, "model weights"), payload(), 0o600)).To(Succeed())
		sum := fmt.Sprintf("%x", sha256.Sum256(payload()))

		u.must("cp", sent, "box:/tmp/data")
		u.Expect(u.shell(pod, "sha256sum '/tmp/data/model weights'")).To(HavePrefix(sum))
		u.must("cp", "box:/tmp/data", back)
		data, err := os.ReadFile(filepath.Join(back, "model weights"))
		u.Expect(err).NotTo(HaveOccurred())
		u.Expect(fmt.Sprintf("%x", sha256.Sum256(data))).To(Equal(sum))
	})
}

func TestPortForwardReachesAServerOnLoopback(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		pod := u.start(u.pod("server", "seq 1 100000 >/tmp/numbers; httpd -p 127.0.0.1:8080 -h /tmp; "+idle))
		want := u.shell(pod, "await up; sha256sum </tmp/numbers")
		address := u.forward(pod, 8080)
		// The server closes each connection, so every request is a new stream.
		for range 3 {
			code, body := u.get("http://"+address+"/numbers", "")
			u.Expect(code).To(Equal(http.StatusOK))
			u.Expect(want).To(HavePrefix("%x", sha256.Sum256([]byte(body))))
		}
	})
}

func TestTheKubeletAPIRefusesStrangers(t *testing.T) {
	t.Parallel()
	u := onKubernetes(t)
	pod := u.start(u.pod("private", "echo confidential; "+idle))
	u.shell(pod, "await up")
	node := virtualNode("kubernetes")
	u.awaitNode(node, corev1.ConditionTrue)
	api := "https://" + u.forward(u.leader(), node.Status.DaemonEndpoints.KubeletEndpoint.Port)
	logs := api + "/containerLogs/" + u.namespace + "/private/main"
	token := func(account string) string { return strings.TrimSpace(u.must("create", "token", account)) }

	for _, caller := range []struct {
		name, token string
		want        int
	}{
		{"no token", "", http.StatusUnauthorized},
		{"a made-up token", "made-up", http.StatusUnauthorized},
		{"a token without the right", token("default"), http.StatusForbidden},
	} {
		for _, url := range []string{logs, api + "/exec/" + u.namespace + "/private/main?command=true&output=1", api + "/portForward/" + u.namespace + "/private"} {
			code, _ := u.get(url, caller.token)
			u.Expect(code).To(Equal(caller.want), "%s at %s", caller.name, url)
		}
	}

	u.create(&corev1.ServiceAccount{ObjectMeta: u.meta("operator")}, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: u.namespace},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:kubelet-api-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: u.namespace, Name: "operator"}},
	})
	operator := token("operator")
	u.Eventually(func() string {
		_, body := u.get(logs, operator)
		return body
	}).Should(Equal("confidential\n"))
}

func (u *tenant) get(url, token string) (code int, body string) {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.ctx, http.MethodGet, url, nil)
	u.Expect(err).NotTo(HaveOccurred())
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// Like a kubelet's, the API's certificate is self-signed.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	u.t.Cleanup(transport.CloseIdleConnections)
	response, err := (&http.Client{Transport: transport, Timeout: cluster.Patience}).Do(request)
	u.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	u.Expect(err).NotTo(HaveOccurred())
	return response.StatusCode, string(data)
}
