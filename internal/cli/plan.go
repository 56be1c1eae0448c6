package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/manifest"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/providers"
)

func newPlan(s *session) *cobra.Command {
	var (
		output    format
		files     []string
		recursive bool
	)
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "Show where workloads would run and what they would cost, without creating them",
		Long: "Show where each workload's Pods would be tried first if they were created now, at what price, and why the " +
			"other offers lose. Nothing is booked or rented. The exit status is 1 if some Pod would not start now.",
		Example: "  kubectl nebula plan -f train.yaml\n  helm template ./server | kubectl nebula plan -f -",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(files) == 0 {
				return errors.New("name a file or a folder with -f, or standard input with -f -")
			}
			objects, err := manifest.ReadPaths(files, recursive, s.In)
			if err != nil {
				return err
			}
			c, err := s.connect()
			if err != nil {
				return err
			}
			bundle, err := manifest.NewBundle(objects, c.namespace, *s.flags.Namespace != "")
			if err != nil {
				return err
			}
			s.warn(bundle.Warnings...)
			plans, err := s.plan(cmd.Context(), c, bundle)
			if err == nil {
				err = showList(s.Out, output, "workloads", plans, func(p *page) { p.plans(plans) })
			}
			if err == nil && slices.ContainsFunc(plans, func(plan v1alpha1.WorkloadPlan) bool { return len(plan.Waits) > 0 }) {
				return errReported
			}
			return err
		},
	}
	output.bind(cmd)
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "A YAML or JSON file, a folder of them, or - for standard input. May be repeated.")
	cmd.Flags().BoolVarP(&recursive, "recursive", "R", false, "Read the folders inside folders too.")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	return cmd
}

// plan asks about the whole cluster if the files need it and the user may, and otherwise about each namespace.
func (s *session) plan(ctx context.Context, c *cluster, bundle *manifest.Bundle) (plans []v1alpha1.WorkloadPlan, err error) {
	if len(bundle.Workloads) == 0 {
		s.say("Nothing to plan: no workload has opted in with the label %s.", v1alpha1.LabelEnabled)
		return nil, nil
	}
	ask := func(namespace string, settings []*unstructured.Unstructured) error {
		objects, err := bundle.Objects(namespace, settings)
		if err != nil {
			return err
		}
		answer, err := c.ask(ctx, namespace, v1alpha1.ReviewSpec{Topic: v1alpha1.TopicPlan, Objects: objects})
		if err == nil {
			plans = append(plans, answer.Workloads...)
		}
		return err
	}
	settings, err := s.applied(ctx, c, bundle.Settings)
	if err != nil {
		return nil, err
	}
	namespaces := bundle.Namespaces()
	if len(settings) > 0 || len(namespaces) > 1 {
		if err = ask("", settings); apierrors.IsForbidden(err) {
			s.warn("without rights in the whole cluster, each namespace is planned by itself, with the cluster's own pools and queues")
		} else {
			namespaces = nil
		}
	}
	for _, namespace := range namespaces {
		if err = ask(namespace, nil); err != nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	for i := range plans {
		plans[i].Warnings = append(plans[i].Warnings, c.lint(ctx, bundle, &plans[i])...)
	}
	return plans, nil
}

// applied returns the pools, queues and namespaces in the files as the API server would store them.
func (s *session) applied(ctx context.Context, c *cluster, settings []*unstructured.Unstructured) (stored []*unstructured.Unstructured, _ error) {
	for _, object := range settings {
		title := object.GetKind() + " " + object.GetName()
		switch err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.DryRunAll, client.ForceOwnership, client.FieldOwner("kubectl")); {
		case apierrors.IsForbidden(err):
			s.warn(title + " is taken from the cluster and not from the file, since you may not apply it")
		case err != nil:
			return nil, fmt.Errorf("%s: %w", title, err)
		default:
			stored = append(stored, object)
		}
	}
	return stored, nil
}

// lint finds a workload's mistyped fields and missing Secrets. It looks with the user's rights, since the
// manager would tell a viewer which Secrets exist.
func (c *cluster) lint(ctx context.Context, bundle *manifest.Bundle, plan *v1alpha1.WorkloadPlan) []string {
	w := bundle.Workload(plan.Kind, plan.Namespace, plan.Name)
	if w == nil {
		return nil
	}
	resolver := &resolve.Resolver{Client: bundle.Inputs.Over(c), Policy: podspec.Policy{ForwardServiceAccountTokens: true}}
	err := resolver.Check(ctx, w.Pod())
	if missing, ok := errors.AsType[*resolve.MissingError](err); ok {
		return append(w.Typos, "its Pods would wait, because "+missing.Error())
	} else if unusable, ok := errors.AsType[*resolve.UnusableError](err); ok {
		return append(w.Typos, "its Pods would wait, because "+unusable.Error())
	} else if apierrors.IsForbidden(err) {
		return append(w.Typos, "its Secrets and ConfigMaps were not looked for, since you may not read them")
	}
	return w.Typos
}

func (p *page) plans(plans []v1alpha1.WorkloadPlan) {
	var (
		total         providers.Price
		placed, waits int32
		atLeast       string
	)
	for _, plan := range plans {
		p.line("%s %s/%s: %s", plan.Kind, plan.Namespace, plan.Name, plural(plan.Pods, "Pod"))
		if len(plan.Placements)+len(plan.Losers) > 0 {
			p.row("  PODS", "GPU", "PROVIDER", "REGION", "TYPE", "CAPACITY", "HOURLY", "VERDICT")
		}
		for _, at := range plan.Placements {
			verdict := "chosen"
			if at.Note != "" {
				verdict += "; " + at.Note
			}
			p.row(slices.Concat([]string{"  " + strconv.Itoa(int(at.Pods))}, quoteCells(at.Quote), []string{verdict})...)
			if price, err := providers.ParsePrice(at.HourlyPrice); err == nil {
				total += price * providers.Price(at.Pods)
			} else {
				atLeast = "at least "
			}
			placed += at.Pods
		}
		for _, loser := range plan.Losers {
			p.row(slices.Concat([]string{"  -"}, quoteCells(loser.Quote), []string{loser.Why})...)
		}
		if plan.MoreLosers > 0 {
			p.line("  and %s", plural(plan.MoreLosers, "more offer"))
		}
		for _, wait := range plan.Waits {
			p.line("  %s would not start (%s): %s", plural(wait.Pods, "Pod"), wait.Reason, wait.Message)
			waits += wait.Pods
		}
		for _, warning := range plan.Warnings {
			p.line("  Warning: %s", warning)
		}
		p.row()
	}
	if len(plans) > 0 {
		p.line("Total: %d of %s would start, for %s$%s an hour.", placed, plural(placed+waits, "Pod"), atLeast, total)
	}
}
