package modal

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// host makes containers out of a static busybox, which also does the mounting and the entering.
type host struct {
	dir     string
	busybox string
}

func newHost(containers bool) (*host, error) {
	if !containers {
		dir, err := os.MkdirTemp("", "modal-stand-in-")
		return &host{dir: dir}, err
	}
	busybox, err := readBusybox()
	if err != nil {
		return nil, fmt.Errorf("sandboxes need a statically linked busybox on PATH (Debian: busybox-static): %w", err)
	}
	dir, err := os.MkdirTemp("", "modal-stand-in-")
	if err != nil {
		return nil, err
	}
	// A copy, because sandboxes get hard links to it.
	h := &host{dir: dir, busybox: filepath.Join(dir, "busybox")}
	if err := writeExecutable(h.busybox, busybox); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	probe, err := h.start("probe", nil, "/", nil)
	if err != nil {
		return nil, errors.Join(
			fmt.Errorf("sandboxes need Linux, and either root or unprivileged user namespaces: %w", err), os.RemoveAll(dir))
	}
	probe.destroy()
	return h, nil
}

func readBusybox() ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, fmt.Errorf("%s is linked dynamically", path)
	}
	return data, nil
}

type bind struct {
	source, target string
	readOnly       bool
}

// container is a root folder and a set of namespaces. The kernel kills all its processes when the first one ends.
type container struct {
	host  *host
	root  string
	first *exec.Cmd
	// leash is the first process's input. It ends when this closes, so it cannot outlive a server that is killed.
	leash io.Closer
}

// firstProcess takes busybox, the root, and a source, target and mode for each volume. It stays to reap orphans.
const firstProcess = `set -e
b=$1 root=$2; shift 2
$b mount --make-rprivate /
$b mount --bind "$root" "$root"
cd "$root"
while [ $# -gt 0 ]; do
	$b mkdir -p "$1" ".$2"
	$b mount --bind "$1" ".$2"
	[ "$3" = rw ] || $b mount -o remount,bind,ro "$root$2"
	shift 3
done
for device in null zero random urandom tty; do
	: >dev/$device
	$b mount --bind /dev/$device dev/$device
done
$b mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
$b mount -t proc proc proc
$b pivot_root . .old
cd /
b=/bin/busybox
$b umount -l /.old
$b rmdir /.old
$b --install -s /bin
$b hostname modal
$b ip link set lo up
echo ready
$b cat >/dev/null
exit`

func (h *host) start(name string, files map[string]string, workdir string, binds []bind) (*container, error) {
	c := &container{host: h, root: filepath.Join(h.dir, name)}
	if err := c.populate(files, workdir); err != nil {
		return nil, err
	}
	args := []string{"sh", "-s", h.busybox, c.root}
	for _, b := range slices.SortedFunc(slices.Values(binds), func(a, b bind) int { return cmp.Compare(a.target, b.target) }) {
		mode := "rw"
		if b.readOnly {
			mode = "ro"
		}
		args = append(args, b.source, b.target, mode)
	}
	c.first = exec.Command(h.busybox, args...) // destroy ends it.
	c.first.Env, c.first.SysProcAttr = []string{}, newNamespaces()
	var complaints bytes.Buffer
	c.first.Stderr = &complaints
	stdin, err := c.first.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.first.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.first.Start(); err != nil {
		return nil, err
	}
	c.leash = stdin
	// Sent as input, so that it does not show in the sandbox's process list.
	_, err = io.WriteString(stdin, "{\n"+firstProcess+"\n}\n")
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n')
	}
	if err != nil {
		c.destroy()
		return nil, fmt.Errorf("setting up namespaces: %s", cmp.Or(strings.TrimSpace(complaints.String()), err.Error()))
	}
	return c, nil
}

func (c *container) populate(files map[string]string, workdir string) error {
	in := func(path string) string { return filepath.Join(c.root, filepath.Clean("/"+path)) }
	var errs []error
	for _, dir := range []string{".old", "bin", "dev/pts", "dev/shm", "etc", "proc", "root", "tmp", workdir} {
		errs = append(errs, os.MkdirAll(in(dir), 0o755))
	}
	errs = append(errs,
		os.Chmod(in("tmp"), 0o777|os.ModeSticky),
		os.Link(c.host.busybox, in("bin/busybox")),
		os.Symlink("pts/ptmx", in("dev/ptmx")),
		os.Symlink("/proc/self/fd", in("dev/fd")),
		os.WriteFile(in("etc/passwd"), []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"), 0o644),
		os.WriteFile(in("etc/hosts"), []byte("127.0.0.1 localhost modal\n"), 0o644))
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		errs = append(errs, os.Symlink("fd/"+strconv.Itoa(fd), in("dev/"+name)))
	}
	for path, content := range files {
		errs = append(errs, os.MkdirAll(filepath.Dir(in(path)), 0o755), writeExecutable(in(path), []byte(content)))
	}
	return errors.Join(errs...)
}

// command prepares a command to run in the container.
func (c *container) command(argv []string, env map[string]string, workdir string) *exec.Cmd {
	pid := strconv.Itoa(c.first.Process.Pid)
	args := []string{"nsenter", "-t", pid, "-m", "-n", "-p", "-u", "-i", "-w/proc/" + pid + "/root" + filepath.Clean("/"+workdir)}
	if os.Geteuid() != 0 {
		args = append(args, "-U", "--preserve-credentials")
	}
	cmd := exec.Command(c.host.busybox, slices.Concat(args, []string{"--"}, argv)...) // It ends with the container.
	cmd.Env = []string{}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// dial connects to a port in the container. If nothing listens there, the connection ends at once.
func (c *container) dial(port uint32) net.Conn {
	near, far := net.Pipe()
	p := newProcess()
	p.start(c.command([]string{"/bin/busybox", "nc", "127.0.0.1", strconv.Itoa(int(port))}, nil, "/"), nil)
	go func() {
		_, _ = io.Copy(p.stdin, far)
		p.stdin.close()
	}()
	go func() {
		p.stdout.copyTo(far)
		_ = far.Close()
	}()
	return near
}

// destroy returns once every process is gone.
func (c *container) destroy() {
	_ = c.first.Process.Kill()
	_ = c.leash.Close()
	_ = c.first.Wait()
	_ = os.RemoveAll(c.root)
}
