package sshgate

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilexec "k8s.io/client-go/util/exec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

var errPodsOwnPort = errors.New("the Pod's own port")

// machine runs commands here, with a temporary directory of its own, which is the first place that the server may go.
type machine struct {
	providers.Workloads
	dir        string
	deliveries atomic.Int32
	// damage is added to the end of a delivery.
	damage string
}

func (m *machine) Exec(ctx context.Context, _ providers.Ref, _ string, command []string, streams providers.Streams) error {
	if command[2] == deliverScript {
		m.deliveries.Add(1)
		streams.Stdin = io.MultiReader(streams.Stdin, strings.NewReader(m.damage))
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"TMPDIR=" + m.dir, "HOME=" + m.dir}, streams.Stdout, streams.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(stdin, streams.Stdin)
		_ = stdin.Close()
	}()
	if err := cmd.Run(); err != nil {
		return utilexec.CodeExitError{Err: err, Code: cmd.ProcessState.ExitCode()}
	}
	return nil
}

func (*machine) Dial(context.Context, providers.Ref, int32) (io.ReadWriteCloser, error) {
	return nil, errPodsOwnPort
}

// objects holds the two that a Gate reads. tests/e2e has them in a cluster.
type objects struct {
	client.Reader
	sandbox    *v1alpha1.Sandbox
	installKey string
}

func (o objects) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if secret, ok := into.(*corev1.Secret); ok {
		secret.Data = map[string][]byte{"key": []byte(o.installKey)}
	} else {
		o.sandbox.DeepCopyInto(into.(*v1alpha1.Sandbox))
	}
	return nil
}

func TestGate(t *testing.T) {
	g, ctx, agentDir := NewWithT(t), t.Context(), t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(agentDir, Binary), "../../cmd/sshd")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", out)

	_, private, _ := ed25519.GenerateKey(rand.Reader)
	key, err := ssh.NewSignerFromKey(private)
	g.Expect(err).NotTo(HaveOccurred())
	sandbox := &v1alpha1.Sandbox{
		ObjectMeta: metav1.ObjectMeta{Name: "dev", UID: "box"},
		Spec:       v1alpha1.SandboxSpec{SSHKeys: v1alpha1.SSHKeys{v1alpha1.SSHKey(ssh.MarshalAuthorizedKey(key.PublicKey()))}},
		Status:     v1alpha1.SandboxStatus{PodUID: "pod"},
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		UID: "pod", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(sandbox, v1alpha1.GroupVersion.WithKind("Sandbox"))},
	}}
	cluster := objects{sandbox: sandbox, installKey: strings.Repeat("k", 32)}
	hostKeys := HostKeys{Reader: cluster}
	gate := New(cluster, hostKeys, agentDir)

	logIn := func(m *machine) error {
		conn, err := gate.Dial(ctx, pod, m, providers.Ref{}, v1alpha1.SSHPort)
		if err != nil {
			return err
		}
		defer conn.Close()
		published, _ := hostKeys.Public(ctx, sandbox)
		hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(published))
		if err == nil {
			_, _, _, err = ssh.NewClientConn(netConn{ReadWriteCloser: conn}, "dev:22",
				&ssh.ClientConfig{Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(hostKey)})
		}
		return err
	}

	t.Run("delivers the server once, and again if it stops working", func(t *testing.T) {
		g, m := NewWithT(t), &machine{dir: filepath.Join(t.TempDir(), "it's $odd")}
		g.Expect(os.Mkdir(m.dir, 0o700)).To(Succeed())
		// An editor opens several connections at once.
		var first errgroup.Group
		for range 3 {
			first.Go(func() error { return logIn(m) })
		}
		g.Expect(first.Wait()).To(Succeed())
		m.deliveries.Store(0)
		g.Expect(logIn(m)).To(Succeed())
		g.Expect(m.deliveries.Load()).To(BeZero())

		files, _ := os.ReadDir(m.dir)
		g.Expect(files).To(HaveLen(1))
		server := filepath.Join(m.dir, files[0].Name())
		g.Expect(os.Remove(server)).To(Succeed())
		g.Expect(os.Symlink("/usr/bin/false", server)).To(Succeed())
		g.Expect(logIn(m)).To(Succeed())
		g.Expect(m.deliveries.Load()).To(BeEquivalentTo(1))
	})
	t.Run("keeps nothing of a damaged delivery", func(t *testing.T) {
		g, m := NewWithT(t), &machine{dir: t.TempDir(), damage: "x"}
		g.Expect(logIn(m)).To(MatchError(ContainSubstring("damaged on its way")))
		g.Expect(os.ReadDir(m.dir)).To(BeEmpty())
	})
	t.Run("leaves other ports and Pods alone", func(t *testing.T) {
		g, m := NewWithT(t), &machine{dir: t.TempDir()}
		impostor, keyless := pod.DeepCopy(), sandbox.DeepCopy()
		impostor.UID, keyless.Spec.SSHKeys = "another", nil
		g.Expect(gate.Dial(ctx, pod, m, providers.Ref{}, 8080)).Error().To(MatchError(errPodsOwnPort))
		g.Expect(gate.Dial(ctx, impostor, m, providers.Ref{}, 22)).Error().To(MatchError(errPodsOwnPort))
		g.Expect(gate.Dial(ctx, &corev1.Pod{}, m, providers.Ref{}, 22)).Error().To(MatchError(errPodsOwnPort))
		g.Expect(New(objects{sandbox: keyless}, hostKeys, agentDir).Dial(ctx, pod, m, providers.Ref{}, 22)).Error().To(MatchError(errPodsOwnPort))
	})
}

func TestAHostKeyBelongsToOneSandboxOfOneInstall(t *testing.T) {
	g := NewWithT(t)
	public := func(installKey string, sandbox metav1.ObjectMeta) (string, error) {
		return HostKeys{Reader: objects{installKey: installKey}}.Public(t.Context(), &v1alpha1.Sandbox{ObjectMeta: sandbox})
	}
	// Users have pinned such keys, so no release may derive another.
	const pinned = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIN8Qh2KrqvTg9M2xiZYchyvbczLRwiymTPBW09FQjmRR"
	install, box := strings.Repeat("k", 32), metav1.ObjectMeta{Name: "dev", UID: "box"}
	g.Expect(public(install, box)).To(Equal(pinned))
	g.Expect(public(install, metav1.ObjectMeta{Name: "dev", UID: "successor"})).NotTo(Equal(pinned))
	g.Expect(public(strings.Repeat("j", 32), box)).NotTo(Equal(pinned))
	g.Expect(public("", box)).Error().To(HaveOccurred())
}

type netConn struct{ io.ReadWriteCloser }

func (netConn) LocalAddr() net.Addr              { return nil }
func (netConn) RemoteAddr() net.Addr             { return nil }
func (netConn) SetDeadline(time.Time) error      { return nil }
func (netConn) SetReadDeadline(time.Time) error  { return nil }
func (netConn) SetWriteDeadline(time.Time) error { return nil }
