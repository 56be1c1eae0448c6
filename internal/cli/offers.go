package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

func newOffers(s *session) *cobra.Command {
	var (
		output             format
		pool               string
		all, allNamespaces bool
	)
	cmd := &cobra.Command{
		Use:   "offers [GPU[:COUNT]]...",
		Short: "List the GPUs that can be rented, and their prices",
		Long: "List what the namespace's pools can rent, at list prices. With no GPU named, each provider's cheapest offer " +
			"of each type is shown.",
		Example:           "  kubectl nebula offers\n  kubectl nebula offers H100:8 H200:8 --pool training",
		ValidArgsFunction: s.accelerators,
		RunE: func(cmd *cobra.Command, gpus []string) error {
			c, err := s.connect()
			if err != nil {
				return err
			}
			answer, err := c.ask(cmd.Context(), c.scope(allNamespaces), v1alpha1.ReviewSpec{
				Topic: v1alpha1.TopicOffers, Accelerators: gpus, NodePool: pool, Cheapest: len(gpus) == 0 && !all,
			})
			if err != nil {
				return err
			}
			s.warn(answer.Warnings...)
			if len(answer.Offers) == 0 && output == "" {
				s.say("No offers found.")
				return nil
			}
			return showList(s.Out, output, "offers", answer.Offers, func(p *page) {
				p.row("GPU", "PROVIDER", "REGION", "TYPE", "CAPACITY", "HOURLY", "POOLS", "NOTE")
				for _, o := range answer.Offers {
					note := o.Note
					if o.Unavailable != "" {
						note = "unavailable: " + o.Unavailable
					}
					p.row(append(quoteCells(o.Quote), orDash(strings.Join(o.NodePools, ",")), note)...)
				}
			})
		},
	}
	output.bind(cmd)
	cmd.Flags().StringVar(&pool, "pool", "", "List only this NodePool's offers.")
	cmd.Flags().BoolVar(&all, "all", false, "List every region and instance type, and not only the cheapest.")
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "List every pool's offers, and those that no pool takes.")
	complete(cmd, "pool", s.pools)
	return cmd
}

func quoteCells(q v1alpha1.Quote) []string {
	if q.Region == "" {
		return []string{"-", q.Provider, "-", "-", "-", "-"}
	}
	return []string{cmp.Or(q.Accelerator, podspec.CPUOnly), q.Provider, q.Region, orDash(q.InstanceType), string(q.CapacityType), dollars(q.HourlyPrice)}
}

// accelerators completes a GPU type.
func (s *session) accelerators(cmd *cobra.Command, _ []string, prefix string) (types []string, _ cobra.ShellCompDirective) {
	for _, offer := range s.suggest(cmd, v1alpha1.ReviewSpec{Topic: v1alpha1.TopicOffers, Cheapest: true}).Offers {
		gpuType, _, _ := strings.Cut(cmp.Or(offer.Accelerator, podspec.CPUOnly), ":")
		if strings.HasPrefix(gpuType, strings.ToUpper(prefix)) && !slices.Contains(types, gpuType) {
			types = append(types, gpuType)
		}
	}
	return types, cobra.ShellCompDirectiveNoFileComp
}

// pools completes the name of a NodePool, which a tenant may not list.
func (s *session) pools(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	names := s.suggest(cmd, v1alpha1.ReviewSpec{Topic: v1alpha1.TopicCost}).NodePools
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }), cobra.ShellCompDirectiveNoFileComp
}

// suggest is ask for a shell that is waiting to complete a word. Any failure is an empty answer.
func (s *session) suggest(cmd *cobra.Command, question v1alpha1.ReviewSpec) *v1alpha1.ReviewStatus {
	if c, err := s.connect(); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), cmp.Or(c.config.Timeout, 3*time.Second))
		defer cancel()
		if answer, err := c.ask(ctx, c.namespace, question); err == nil {
			return answer
		}
	}
	return &v1alpha1.ReviewStatus{}
}
