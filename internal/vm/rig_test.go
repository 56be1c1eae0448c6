package vm

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/internal/agent/host"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
)

// TestMain makes this binary the agent that the tests deliver: the real host, without what needs root.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "host" {
		err := host.Main(os.Args[2:],
			func(string) (host.Runtime, error) { return idle{}, nil },
			func(host.Metadata) (host.Guard, error) { return func(context.Context) error { return nil }, nil })
		fmt.Fprintln(os.Stderr, "agent:", err)
		return
	}
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	os.Exit(m.Run())
}

// idle runs nothing. Its status gives the agent's process ID.
type idle struct{ host.Runtime }

func (idle) Status() (wire.Status, <-chan struct{}) {
	return wire.Status{Message: strconv.Itoa(os.Getpid())}, nil
}

func (idle) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

var (
	testAgent = must(os.Executable())
	addresses atomic.Int32
)

func identity(claim string) Identity {
	return NewIdentity([]byte("install key"), providers.Key{Install: claim, Claim: "claim", Attempt: 1})
}

// newAddress returns a loopback address that no other test has, here or in another process.
func newAddress() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()>>8%250, os.Getpid()%256, 1+addresses.Add(1)%250)
}

func port(address string) string { return net.JoinHostPort(address, strconv.Itoa(Port)) }

// instance runs real user data in a directory. Its PATH has no program that could touch this machine's services.
type instance struct {
	*WithT
	t             *testing.T
	root, address string
	env           []string
	powerCut      func()
}

func newInstance(t *testing.T) *instance {
	metadata := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(metadata.Close)
	in := &instance{WithT: NewWithT(t), t: t, root: t.TempDir(), address: newAddress()}
	bin := filepath.Join(in.root, "bin")
	in.env = []string{
		"PATH=" + bin, "NEBULA_ROOT=" + in.root, "NEBULA_ADDRESS=" + in.address,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + metadata.URL,
	}
	in.Expect(os.Mkdir(bin, 0o755)).To(Succeed())
	for _, tool := range []string{"mkdir", "chmod", "cat", "openssl", "true"} {
		path, err := exec.LookPath(tool)
		in.Expect(err).NotTo(HaveOccurred())
		in.Expect(os.Symlink(path, filepath.Join(bin, strings.Replace(tool, "true", "systemctl", 1)))).To(Succeed())
	}
	// A version manager's wrapper would need a real PATH.
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	in.Expect(err).NotTo(HaveOccurred(), "these tests need python3")
	in.Expect(os.Symlink(string(python), filepath.Join(bin, "python3"))).To(Succeed())
	in.Expect(os.WriteFile(filepath.Join(bin, "poweroff"), []byte("#!/bin/sh\n: >\"$NEBULA_ROOT/off\"\n"), 0o755)).To(Succeed())
	return in
}

func launch(t *testing.T, id Identity, options Options) *instance {
	in := newInstance(t)
	output, err := in.runUserData(id.UserData(options))
	in.Expect(err).NotTo(HaveOccurred(), "%s", output)
	in.boot()
	return in
}

func (in *instance) runUserData(script []byte) ([]byte, error) {
	cmd := exec.Command("bash")
	cmd.Env, cmd.Stdin = in.env, bytes.NewReader(script)
	return cmd.CombinedOutput()
}

// boot starts the unit that user data has installed, and waits for its port.
func (in *instance) boot() {
	unit, err := os.ReadFile(filepath.Join(in.root, "etc/systemd/system/nebula.service"))
	in.Expect(err).NotTo(HaveOccurred())
	command := strings.Fields(string(regexp.MustCompile(`ExecStart=(.*)`).FindSubmatch(unit)[1]))
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = in.env, in.t.Output(), &syscall.SysProcAttr{Setpgid: true}
	in.Expect(cmd.Start()).To(Succeed())
	in.powerCut = sync.OnceFunc(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
	})
	in.t.Cleanup(in.powerCut)
	in.Eventually(func() error {
		conn, err := net.Dial("tcp", port(in.address))
		if err != nil {
			return err
		}
		return conn.Close()
	}).Should(Succeed())
}

func (in *instance) file(name string) string { return filepath.Join(in.root, "var/lib/nebula", name) }

func (in *instance) off() bool {
	_, err := os.Stat(filepath.Join(in.root, "off"))
	return err == nil
}

// age makes a file's event an hour older than now.
func (in *instance) age(name string) {
	then := time.Now().Add(-time.Hour)
	in.Expect(os.Chtimes(in.file(name), then, then)).To(Succeed())
}

// agentPID holds one session, as a manager that has just started would.
func agentPID(ctx context.Context, dial agentclient.DialFunc) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client := agentclient.New(dial, nil)
	go client.Run(ctx)
	if err := client.Connect(ctx); err != nil {
		return 0, err
	}
	status, err := client.Status()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(status.Message)
}

func (in *instance) reach(id Identity) int {
	pid, err := agentPID(in.t.Context(), id.Dialer(in.address, testAgent, nil))
	in.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return pid
}
