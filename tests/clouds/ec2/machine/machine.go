// Package machine boots stand-ins for EC2 instances: private namespaces with a root in memory, which run user data,
// containerd and a kubelet. It needs root on Linux and a private network, such as a namespaced lab's.
package machine

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// path is a machine's PATH, which also finds the tools that wire it up.
const path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

//go:embed image
var image embed.FS

// Options describe an instance.
type Options struct {
	// UserData is run as cloud-init runs a script. It is not in base64.
	UserData   []byte
	InstanceID string
	// Zone defaults to us-east-1a.
	Zone string
	// Files are added to the image as executables, by absolute path. If /usr/local/sbin/cloud-init is one of them, it
	// is run in place of the user data.
	Files map[string][]byte
}

// Machine is a running instance.
type Machine struct {
	metadata *metadata
	server   http.Server
	console  console
	link     link
	cgroup   cgroup
	dir      string
	init     *exec.Cmd
	done     chan struct{}
	release  func() error
	loops    loops
}

// Start powers a machine on and returns while it boots. The context bounds only this call.
func Start(ctx context.Context, options Options) (*Machine, error) {
	if err := Check(); err != nil {
		return nil, err
	}
	options.Zone = cmp.Or(options.Zone, "us-east-1a")
	m := &Machine{metadata: &metadata{Options: options, tokens: map[string]time.Time{}}, done: make(chan struct{})}
	m.release = sync.OnceValue(m.removeAll)
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting machine %s: %w", options.InstanceID, err), m.Stop())
	}
	return m, nil
}

// Check says why no machine can start here, if none can.
func Check() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("machines need root on Linux")
	}
	if err := checkPrivateNetwork(); err != nil {
		return err
	}
	for _, tool := range []string{"kubelet", "containerd", "ctr", "runc", "busybox", "/usr/bin/python3", "openssl", "iptables", "ip"} {
		if _, err := exec.LookPath(tool); err != nil {
			return fmt.Errorf("machines borrow %s from this host: %w", tool, err)
		}
	}
	return nil
}

func (m *Machine) start(ctx context.Context) (err error) {
	kubelet, err := exec.LookPath("kubelet")
	if err != nil {
		return err
	}
	if m.dir, err = os.MkdirTemp("", "nebula-machine-"); err != nil {
		return err
	}
	if err := errors.Join(os.CopyFS(m.dir, image), os.WriteFile(filepath.Join(m.dir, "user-data"), m.metadata.UserData, 0o600)); err != nil {
		return err
	}
	for name, content := range m.metadata.Files {
		file := filepath.Join(m.dir, "files", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o755)); err != nil {
			return err
		}
	}
	m.cgroup = cgroup(filepath.Join(os.Getenv("NEBULA_E2E_CGROUP"), filepath.Base(m.dir)))

	cmd := exec.Command("bash", filepath.Join(m.dir, "image", "boot"), m.dir, string(m.cgroup), kubelet)
	cmd.Env = []string{"PATH=" + path, "HOME=/root", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + MetadataEndpoint}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = "/", &m.console, &m.console, newNamespaces()
	wired, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := m.powerOn(cmd); err != nil {
		return err
	}
	if m.link, err = connect(ctx, cmd.Process.Pid); err != nil {
		return err
	}
	listener, err := listenInside(cmd.Process.Pid, strings.TrimPrefix(MetadataEndpoint, "http://"))
	if err != nil {
		return err
	}
	m.server.Handler = m.metadata.handler()
	go m.server.Serve(listener) //nolint:errcheck // It ends when the machine does.
	_, err = io.WriteString(wired, m.Hostname()+"\n")
	if err == nil {
		go func() {
			<-m.done
			_ = m.release() // Stop reports it.
		}()
	}
	return err
}

func (m *Machine) powerOn(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// The kernel kills the machine when the thread that started it ends, so that none outlives this process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // However it ended, it is off.
			close(m.done)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	m.init = cmd
	return nil
}

// IP is the machine's address, which the caller's network reaches.
func (m *Machine) IP() string { return m.link.address() }

// Hostname is the machine's name, which is made from its address as on EC2.
func (m *Machine) Hostname() string { return "ip-" + strings.ReplaceAll(m.IP(), ".", "-") }

// Done is closed once the machine is off, by its own doing or by Stop.
func (m *Machine) Done() <-chan struct{} { return m.done }

// SpotNotice announces, in the machine's metadata, that it will be terminated at the given time.
func (m *Machine) SpotNotice(at time.Time) { m.metadata.notice.Store(&at) }

// Console returns the latest output of the boot, the user data and the services.
func (m *Machine) Console() string { return m.console.String() }

// Stop cuts the power, and returns when no process, mount, link or cgroup is left. It may be called again.
func (m *Machine) Stop() error {
	if m.init != nil {
		// Every process of a PID namespace ends with its first one, and the mounts with them.
		_ = m.init.Process.Kill()
		<-m.done
	}
	return m.release()
}

func (m *Machine) removeAll() error {
	err := m.server.Close()
	m.link.remove()
	m.loops.close()
	return errors.Join(err, m.cgroup.remove(), os.RemoveAll(m.dir))
}

// console keeps the end of what is written to it.
type console struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *console) Write(p []byte) (int, error) {
	const limit = 256 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text.Write(p)
	c.text.Next(max(0, c.text.Len()-limit))
	return len(p), nil
}

func (c *console) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}
