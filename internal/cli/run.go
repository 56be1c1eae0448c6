package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// progressInterval is how often run looks at what it waits for.
const progressInterval = 200 * time.Millisecond

// runner is one `kubectl nebula run`.
type runner struct {
	*session
	*cluster
	sandboxFlags
	from           string
	remove, detach bool
	timeout        time.Duration
	output         format

	// fixedFlag is one of fixedFlags that was given, if any was.
	fixedFlag string
	// lastProgress is the last line that progress printed.
	lastProgress string
	// resumed means that the Sandbox was suspended when this began.
	resumed bool
}

func newRun(s *session) *cobra.Command {
	r := &runner{session: s}
	cmd := &cobra.Command{
		Use:   "run [NAME] [-- COMMAND...]",
		Short: "Start a Sandbox or take a warm one, and open a shell in it",
		Long: "Start a Sandbox, take a Ready one from a SandboxSet, or resume one that exists. Then open a shell in it, or run " +
			"a command and exit with its status. The Sandbox runs on, and costs money, unless --rm is given.",
		Example: `  kubectl nebula run dev --gpu H100 --disk home:100Gi:/workspace --idle-timeout 30m
  kubectl nebula run dev
  kubectl nebula run --from warm --rm -- nvidia-smi`,
		ValidArgsFunction: s.names(v1alpha1.GroupVersion.WithKind("Sandbox")),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var command []string
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, command = args[:dash], args[dash:]
			}
			if i := slices.IndexFunc(fixedFlags, cmd.Flags().Changed); i >= 0 {
				r.fixedFlag = fixedFlags[i]
			}
			if err := errors.Join(r.validate(args, command), r.readKeys()); err != nil {
				return err
			}
			if r.cluster, err = s.connect(); err != nil {
				return err
			}
			return r.run(cmd.Context(), strings.Join(args, ""), command)
		},
	}
	r.bind(s, cmd)
	r.output.bind(cmd)
	cmd.Flags().StringVar(&r.from, "from", "", "Take a Ready member of this SandboxSet.")
	cmd.Flags().BoolVar(&r.remove, "rm", false, "Delete the Sandbox when the shell or the command ends.")
	cmd.Flags().BoolVarP(&r.detach, "detach", "d", false, "Print the Sandbox's name once it is Ready, and open no shell. --output implies this.")
	cmd.Flags().DurationVar(&r.timeout, "timeout", 20*time.Minute, "How long to wait for it to be Ready.")
	complete(cmd, "from", s.names(v1alpha1.GroupVersion.WithKind("SandboxSet")))
	return cmd
}

func (r *runner) validate(names, command []string) error {
	switch r.detach = r.detach || r.output != ""; {
	case len(names) > 1:
		return errors.New("name one Sandbox, and put a command after --")
	case r.from != "" && len(names) > 0:
		return errors.New("a member of a SandboxSet keeps its own name; leave the name out")
	case r.from != "" && r.fixedFlag != "":
		return fmt.Errorf("a member of a SandboxSet is as its template says; leave --%s out", r.fixedFlag)
	case r.detach && (r.remove || len(command) > 0):
		return errors.New("--detach and --output run nothing, so they take no --rm and no command")
	case r.timeout <= 0:
		return errors.New("--timeout must be above zero")
	}
	return nil
}

func (r *runner) run(ctx context.Context, name string, command []string) (err error) {
	waiting, cancel := context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("nothing was Ready within %s; --timeout waits longer", r.timeout))
	defer cancel()
	defer outlive()()
	sandbox, fresh, err := r.obtain(waiting, name)
	if err != nil {
		return err
	}
	err = r.await(waiting, sandbox)
	defer func(givenUp bool) { err = cmp.Or(r.release(ctx, sandbox, fresh, givenUp), err) }(err != nil)
	switch {
	case err != nil:
		return err
	case r.detach:
		sandbox.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Sandbox"))
		sandbox.ManagedFields = nil
		return show(r.Out, r.output, sandbox, func(p *page) { p.row(sandbox.Name) })
	}
	return r.shell(ctx, r.cluster, sandbox, command)
}

// await shows a Sandbox's progress until it is Ready.
func (r *runner) await(ctx context.Context, sandbox *v1alpha1.Sandbox) error {
	uid := sandbox.UID
	return poll(ctx, func(ctx context.Context) (bool, error) {
		ready := meta.FindStatusCondition(sandbox.Status.Conditions, v1alpha1.ConditionReady)
		if phase := sandbox.Status.Phase; !sandbox.Spec.Suspend && (phase == v1alpha1.SandboxSuspending || phase == v1alpha1.SandboxSuspended) {
			r.progress("Resuming Sandbox "+sandbox.Name, nil)
		} else if ready != nil {
			r.progress(fmt.Sprintf("Sandbox %s is %s", sandbox.Name, phase), sandbox.Status.Conditions)
			switch {
			case phase == v1alpha1.SandboxReady && !sandbox.Spec.Suspend:
				return true, nil
			case sandbox.Ended(), sandbox.Spec.Suspend:
				return false, fmt.Errorf("sandbox %s did not start: %s", sandbox.Name, ready.Message)
			}
		}
		latest := &v1alpha1.Sandbox{}
		switch err := r.Get(ctx, client.ObjectKeyFromObject(sandbox), latest); {
		case apierrors.IsNotFound(err), err == nil && latest.UID != uid:
			return false, fmt.Errorf("sandbox %s was deleted", sandbox.Name)
		case apierrors.IsForbidden(err), err != nil && ctx.Err() != nil:
			return false, err
		case err != nil:
			// To give up now would leave it billing, since it could not be deleted either.
			r.progress("Waiting for the API server: "+err.Error(), nil)
			return false, nil //nolint:nilerr // It has been shown.
		}
		*sandbox = *latest
		return false, nil
	})
}

// progress says each new thing once.
func (r *runner) progress(line string, conditions []metav1.Condition) {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
		line += ": " + ready.Message
	}
	if line != r.lastProgress {
		r.lastProgress = line
		r.say("%s", line)
	}
}

// poll gives the cause if the context ends first.
func poll(ctx context.Context, done wait.ConditionWithContextFunc) error {
	err := wait.PollUntilContextCancel(ctx, progressInterval, true, done)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
