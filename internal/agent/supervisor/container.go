package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/internal/agent/podnet"
	"github.com/nebula/nebula/internal/agent/volumes"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/expansion"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// container is a container's spec, worked out against its image and the instance.
type container struct {
	*corev1.Container
	hostname      string
	restartPolicy corev1.RestartPolicy
	grace         time.Duration
	// vars are the Pod's variables, which are all that $(NAME) can refer to. env adds the image's.
	vars, env map[string]string
	command   command
	dir       string
	volumes   *volumes.Set
}

// command is a command line.
type command struct {
	argv []string
	// name is the first word before expansion, which is safe to show.
	name string
}

func literal(argv []string) command {
	if len(argv) == 0 {
		return command{}
	}
	return command{argv: slices.Clone(argv), name: argv[0]}
}

// newContainer checks a workload and touches nothing. Volumes will spare the paths in keep.
func newContainer(w wire.Workload, keep []string) (*container, error) {
	if w.Pod == nil || len(w.Pod.Spec.Containers) != 1 || len(w.Pod.Spec.InitContainers) > 0 {
		return nil, errors.New("the Pod must have exactly one container and no init containers")
	}
	spec := &w.Pod.Spec
	c := &container{
		Container: &spec.Containers[0], hostname: podnet.Hostname(w.Pod), restartPolicy: cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways),
		grace: seconds(ptr.Deref(spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)),
	}
	if err := errors.Join(c.checkActions(), c.evaluateEnv(w)); err != nil {
		return nil, err
	}
	c.inheritEnv()

	image := w.Images[c.Name]
	c.command, c.dir = c.commandLine(image), cmp.Or(c.WorkingDir, image.WorkingDir, ".")
	if len(c.command.argv) == 0 {
		return nil, errors.New("the image has no ENTRYPOINT or CMD; give the container a command")
	}
	var err error
	if c.dir, err = filepath.Abs(c.dir); err != nil {
		return nil, err
	}
	c.volumes, err = volumes.Plan(w, c.Container, c.lookup, keep)
	return c, err
}

// seconds converts without overflow: a century is as good as forever.
func seconds[N int32 | int64](n N) time.Duration {
	return time.Duration(min(int64(n), 100*365*24*3600)) * time.Second
}

func (c *container) lookup(name string) (string, bool) {
	value, ok := c.vars[name]
	return value, ok
}

func (c *container) expand(words []string) command {
	expanded := literal(words)
	for i, word := range words {
		expanded.argv[i] = expansion.Expand(word, c.lookup)
	}
	return expanded
}

// commandLine follows Kubernetes: command replaces both ENTRYPOINT and CMD, and args replaces CMD.
func (c *container) commandLine(image wire.Image) command {
	if len(c.Command) == 0 && len(c.Args) == 0 {
		return literal(slices.Concat(image.Entrypoint, image.Cmd))
	}
	line := c.expand(slices.Concat(c.Command, c.Args))
	if len(c.Command) == 0 && len(image.Entrypoint) > 0 {
		return literal(slices.Concat(image.Entrypoint, line.argv))
	}
	return line
}

// inheritEnv puts the Pod's variables over the agent's, which are the image's.
func (c *container) inheritEnv() {
	c.env = map[string]string{"PATH": defaultPath}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		c.env[name] = value
	}
	// These were set by the shell that started the agent.
	for _, name := range []string{"SHLVL", "PWD", "OLDPWD", "_"} {
		delete(c.env, name)
	}
	if c.env["HOME"] == "" {
		c.env["HOME"] = "/"
		if me, err := user.Current(); err == nil {
			c.env["HOME"] = me.HomeDir
		}
	}
	c.env["HOSTNAME"] = c.hostname
	maps.Copy(c.env, c.vars)
}

func (c *container) environ(terminal bool) []string {
	var env []string
	for _, name := range slices.Sorted(maps.Keys(c.env)) {
		env = append(env, name+"="+c.env[name])
	}
	if _, ok := c.env["TERM"]; terminal && !ok {
		env = append(env, "TERM=xterm")
	}
	return env
}

// lookPath finds a program on the container's PATH, which exec.LookPath cannot.
func (c *container) lookPath(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(c.env["PATH"]) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(c.dir, dir)
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() && info.Mode()&fs.FileMode(0o111) != 0 {
			return path, nil
		}
	}
	return "", errors.New("executable file not found in $PATH")
}

// start starts a process in the container.
func (c *container) start(children *children, cmd command, files *stdio) (*child, error) {
	defer files.closeChild()
	if len(cmd.argv) == 0 {
		return nil, errors.New("no command was given")
	}
	path, err := c.lookPath(cmd.argv[0])
	if err != nil {
		return nil, fmt.Errorf("exec: %q: %w", cmd.name, err)
	}
	started, err := children.start(path, cmd.argv, c.environ(files.terminal), c.dir, files)
	if err != nil {
		return nil, fmt.Errorf("exec: %q: %w", cmd.name, err)
	}
	return started, nil
}
