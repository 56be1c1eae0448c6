// Package cli is `kubectl nebula`. Each subcommand starts in the file of its name.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/util/exec"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/internal/version"
)

// completer is the program that kubectl runs to complete a plugin's arguments. A link to the plugin will do.
const completer = "kubectl_complete-nebula"

// Main runs the command line args, which starts with the program's name, and returns the exit status.
func Main(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	log.SetLogger(logr.Discard())
	program, args := filepath.Base(args[0]), args[1:]
	if strings.TrimSuffix(program, ".exe") == completer {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := newRoot(&session{IOStreams: streams, flags: genericclioptions.NewConfigFlags(true)})
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	// Whatever ended with a status of its own has already said why.
	if exit, ok := errors.AsType[exec.ExitError](err); ok {
		return exit.ExitStatus()
	}
	fmt.Fprintln(streams.ErrOut, "error:", err)
	return 1
}

func newRoot(s *session) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-nebula",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl nebula"},
		Short:         "Plan, run and inspect workloads on Nebula's GPUs",
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(s.In)
	root.SetOut(s.Out)
	root.SetErr(s.ErrOut)
	s.flags.AddFlags(root.PersistentFlags())
	complete(root, "namespace", s.names(corev1.SchemeGroupVersion.WithKind("Namespace")))
	root.AddCommand(newPlan(s), newOffers(s), newCost(s), newRun(s), newSSH(s), newWhy(s), newDoctor(s))
	return root
}
