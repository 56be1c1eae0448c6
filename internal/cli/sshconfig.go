package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nebula/nebula/api/v1alpha1"
)

// sshHost is how OpenSSH reaches one Sandbox.
type sshHost struct {
	name string
	// options are lines of ssh_config.
	options []string
}

var (
	plainWord = regexp.MustCompile(`^[-\w./:=@,+]+$`)
	// A KnownHostsCommand has no way to quote these.
	unquotable = regexp.MustCompile(`[[:cntrl:]]|\$\{`)
	// pathFlags name files, which ssh must find from any directory.
	pathFlags = []string{"kubeconfig", "cache-dir", "certificate-authority", "client-certificate", "client-key"}
)

func (s *session) sshHost(cmd *cobra.Command, sandbox *v1alpha1.Sandbox) (sshHost, error) {
	// Not os.Executable, which would follow krew's link to a version that the next upgrade removes.
	program, err := exec.LookPath(os.Args[0])
	if err == nil {
		program, err = filepath.Abs(program)
	}
	if err != nil {
		return sshHost{}, fmt.Errorf("finding the plugin's own path: %w", err)
	}
	flags, err := s.pinnedFlags(cmd)
	if err != nil {
		return sshHost{}, err
	}
	return newSSHHost(program, sandbox, flags)
}

// pinnedFlags name the cluster that is meant now, for an editor that has another environment, or a day with another current context.
func (s *session) pinnedFlags(cmd *cobra.Command) (flags []string, err error) {
	kubeconfig, err := s.flags.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, err
	}
	implied := map[string]string{"context": kubeconfig.CurrentContext}
	if files := filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)); len(files) == 1 {
		implied["kubeconfig"] = files[0]
	}
	cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) {
		values := []string{implied[flag.Name]}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		} else if flag.Changed && flag.Value.String() != "" {
			values = []string{flag.Value.String()}
		}
		for _, value := range values {
			if value == "" || flag.Name == "namespace" {
				continue
			}
			if slices.Contains(pathFlags, flag.Name) && err == nil {
				value, err = filepath.Abs(value)
			}
			flags = append(flags, "--"+flag.Name+"="+value)
		}
	})
	return flags, err
}

func newSSHHost(program string, sandbox *v1alpha1.Sandbox, flags []string) (sshHost, error) {
	words := slices.Concat([]string{program, "ssh", sandbox.Name, "--namespace=" + sandbox.Namespace}, flags)
	if slices.ContainsFunc(words, unquotable.MatchString) {
		return sshHost{}, errors.New("ssh cannot pass on a path, context or flag that has a control character or ${ in it; rename it")
	}
	for i, word := range words {
		words[i] = quoteForSSH(word)
	}
	escape := strings.NewReplacer("%", "%%").Replace
	program, args := words[0], escape(strings.Join(words[1:], " "))
	return sshHost{name: sandbox.Name + "." + sandbox.Namespace + ".nebula", options: []string{
		fmt.Sprintf("ProxyCommand %s %s --proxy", escape(program), args),
		// Here ssh expands only the arguments.
		fmt.Sprintf("KnownHostsCommand %s %s --known-hosts", program, args),
		// The cluster alone says what the key is, so a new Sandbox of the same name raises no alarm.
		"StrictHostKeyChecking yes", "UserKnownHostsFile none", "GlobalKnownHostsFile none",
		// Naming it saves a run of the KnownHostsCommand.
		"HostKeyAlgorithms ssh-ed25519",
		"ServerAliveInterval 60",
	}}, nil
}

// quoteForSSH quotes a word alike for the user's shell, which runs a ProxyCommand, and for ssh, which splits a KnownHostsCommand.
func quoteForSSH(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case runtime.GOOS == "windows":
		return `"` + word + `"`
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(word) + "'"
}

// entry starts with an empty line, in case the file that it is added to does not end with one.
func (h sshHost) entry() string {
	return "\nHost " + h.name + "\n  " + strings.Join(h.options, "\n  ") + "\n"
}

// arguments end with the host. ssh takes more options after it, and then a command.
func (h sshHost) arguments() (args []string) {
	// A shared connection may lead to the same name in another cluster.
	for _, option := range slices.Concat(h.options, []string{"ControlPath none"}) {
		args = append(args, "-o", option)
	}
	return append(args, h.name)
}
