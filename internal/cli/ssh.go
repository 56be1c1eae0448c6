package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	utilexec "k8s.io/client-go/util/exec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/forward"
)

func newSSH(s *session) *cobra.Command {
	var config, proxy, knownHosts bool
	cmd := &cobra.Command{
		Use:   "ssh SANDBOX [-- SSH_OPTION... COMMAND...]",
		Short: "Log in to a Sandbox with one of its sshKeys",
		Example: `  kubectl nebula ssh dev
  kubectl nebula ssh dev -- -L 8888:localhost:8888 jupyter lab

  # For ssh, scp, sftp and editors, as the host dev.NAMESPACE.nebula
  kubectl nebula ssh dev --config >>~/.ssh/config`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || cmd.ArgsLenAtDash() == 0:
				return errors.New("name a Sandbox; kubectl get sandboxes lists them")
			case len(args) > 1 && (config || proxy || knownHosts):
				return errors.New("--config, --proxy and --known-hosts take only the Sandbox's name")
			}
			return nil
		},
		ValidArgsFunction: s.names(v1alpha1.GroupVersion.WithKind("Sandbox")),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, sandbox := cmd.Context(), &v1alpha1.Sandbox{}
			c, err := s.connect()
			if err != nil {
				return err
			}
			if err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: args[0]}, sandbox); err != nil {
				return err
			}
			switch {
			case knownHosts:
				return printHostKey(s.Out, sandbox)
			case proxy:
				return s.proxySSH(ctx, c, sandbox)
			}
			host, err := s.sshHost(cmd, sandbox)
			if err != nil {
				return err
			}
			if config {
				_, err = io.WriteString(s.Out, host.entry())
				return err
			}
			if err := checkSSH(ctx, c, sandbox); err != nil {
				return err
			}
			return s.runSSH(ctx, slices.Concat(host.arguments(), args[1:]))
		},
	}
	cmd.Flags().BoolVar(&config, "config", false, "Print an entry for ~/.ssh/config.")
	cmd.Flags().BoolVar(&proxy, "proxy", false, "Join standard input and output to the Sandbox's SSH server, as a ProxyCommand.")
	cmd.Flags().BoolVar(&knownHosts, "known-hosts", false, "Print the Sandbox's host key, as a KnownHostsCommand.")
	cmd.MarkFlagsMutuallyExclusive("config", "proxy", "known-hosts")
	return cmd
}

// checkSSH says why a login would fail, which ssh itself would report only as a closed connection.
func checkSSH(ctx context.Context, c *cluster, sandbox *v1alpha1.Sandbox) error {
	switch name := sandbox.Name; {
	case len(sandbox.Spec.SSHKeys) == 0:
		return fmt.Errorf("sandbox %s has no sshKeys; add the line in your ~/.ssh/id_ed25519.pub to spec.sshKeys", name)
	case sandbox.Spec.Suspend:
		return fmt.Errorf(`sandbox %s is suspended; resume it with: kubectl patch sandbox %[1]s --namespace=%s --type=merge --patch='{"spec":{"suspend":false}}'`,
			name, sandbox.Namespace)
	case sandbox.Status.Phase != v1alpha1.SandboxReady:
		return fmt.Errorf("sandbox %s is not Ready (phase %q); kubectl describe sandbox %[1]s says why", name, sandbox.Status.Phase)
	}
	pod := &corev1.Pod{}
	if err := c.Get(ctx, client.ObjectKey{Namespace: sandbox.Namespace, Name: sandbox.Status.PodName}, pod); err != nil {
		return err
	}
	if pod.Spec.NodeName != v1alpha1.VirtualNodeName(pod.Spec.NodeSelector[v1alpha1.LabelProvider]) {
		return fmt.Errorf("sandbox %s runs on this cluster's own node %s, where Nebula serves no SSH; use kubectl exec", sandbox.Name, pod.Spec.NodeName)
	}
	return nil
}

// printHostKey vouches for any name, since the user may rename the host, and ssh asks only about this one.
func printHostKey(out io.Writer, sandbox *v1alpha1.Sandbox) error {
	if sandbox.Status.SSHHostKey == "" {
		return fmt.Errorf("sandbox %s has no host key yet; wait until it is Ready", sandbox.Name)
	}
	_, err := fmt.Fprintln(out, "*", sandbox.Status.SSHHostKey)
	return err
}

func (s *session) proxySSH(ctx context.Context, c *cluster, sandbox *v1alpha1.Sandbox) error {
	if err := checkSSH(ctx, c, sandbox); err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(c.config)
	if err != nil {
		return err
	}
	target := core.RESTClient().Post().Namespace(sandbox.Namespace).Resource("pods").Name(sandbox.Status.PodName).SubResource("portforward").URL()
	conn, err := forward.Dial(ctx, c.config, target, v1alpha1.SSHPort)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() {
		_, _ = io.Copy(conn, s.In)
		_ = conn.CloseWrite()
	}()
	_, err = io.Copy(s.Out, conn)
	return err
}

func (s *session) runSSH(ctx context.Context, args []string) error {
	ssh := exec.CommandContext(ctx, "ssh", args...)
	ssh.Stdin, ssh.Stdout, ssh.Stderr = s.In, s.Out, s.ErrOut
	// Killed, it would leave the terminal raw.
	ssh.Cancel = func() error { return ssh.Process.Signal(syscall.SIGTERM) }
	err := ssh.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return utilexec.CodeExitError{Err: err, Code: exit.ExitCode()}
	} else if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w; install OpenSSH's client, 8.5 or later", err)
	}
	return err
}
