package sshd

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
)

// TestMain makes the test binary the server too, so that the race detector sees it.
func TestMain(m *testing.M) {
	if os.Getenv("BE_SSHD") == "" {
		SetDefaultEventuallyTimeout(time.Minute)
		os.Exit(m.Run())
	}
	if err := Main(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() (ed25519.PrivateKey, ssh.Signer) {
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	return key, must(ssh.NewSignerFromKey(key))
}

func line(key ssh.Signer) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))
}

// rig is one server process and its client.
type rig struct {
	*WithT
	*ssh.Client
	home, banner string
	// exited is closed when the server has ended.
	exited chan struct{}
}

type pipes struct {
	stdio
	input io.Closer
}

func (p pipes) Close() error { return p.input.Close() }

func connect(t *testing.T, key ssh.Signer, listed ...string) (*rig, error) {
	r := &rig{WithT: NewWithT(t), home: t.TempDir(), exited: make(chan struct{})}
	// As under nohup, which its sessions must not inherit.
	server, complaints := exec.Command("sh", "-c", `trap '' HUP INT; exec "$0"`, must(os.Executable())), &strings.Builder{}
	server.Env = []string{"BE_SSHD=1", "GORACE=atexit_sleep_ms=0", "HOME=" + r.home, "PATH=/image/bin:" + os.Getenv("PATH"), "SHELL=/bin/sh"}
	server.Stderr = complaints
	input, output := must(server.StdinPipe()), bufio.NewReader(must(server.StdoutPipe()))
	r.Expect(server.Start()).To(Succeed())
	go func() { _ = server.Wait(); close(r.exited) }()
	t.Cleanup(func() {
		_ = input.Close()
		r.Eventually(r.exited).Should(BeClosed(), "the server ends with its connection")
		r.Expect(complaints.String()).NotTo(Or(ContainSubstring("DATA RACE"), ContainSubstring("panic")))
	})

	hostKey, hostSigner := newKey()
	r.Expect(output.ReadString('\n')).To(Equal(Greeting))
	r.Expect(json.NewEncoder(input).Encode(Config{HostKey: hostKey.Seed(), Keys: listed})).To(Succeed())
	conn, channels, requests, err := ssh.NewClientConn(pipes{stdio{output, input}, input}, "box:22", &ssh.ClientConfig{
		User: "anyone", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(hostSigner.PublicKey()),
		BannerCallback: func(text string) error { r.banner += text; return nil },
	})
	if err == nil {
		r.Client = ssh.NewClient(conn, channels, requests)
	}
	return r, err
}

func loggedIn(t *testing.T) *rig {
	t.Parallel()
	_, key := newKey()
	r, err := connect(t, key, line(key))
	r.Expect(err).NotTo(HaveOccurred())
	return r
}

// session returns a session that has not started, and all that it will print.
func (r *rig) session() (*ssh.Session, *gbytes.Buffer) {
	session, screen := must(r.NewSession()), gbytes.NewBuffer()
	session.Stdout, session.Stderr = screen, screen
	return session, screen
}

func (r *rig) inTerminal() (*ssh.Session, *gbytes.Buffer) {
	session, screen := r.session()
	r.Expect(session.RequestPty("vt100", 30, 100, nil)).To(Succeed())
	return session, screen
}

func (r *rig) run(command string) (string, error) {
	out, err := must(r.NewSession()).CombinedOutput(command)
	return string(out), err
}
