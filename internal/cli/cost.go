package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func newCost(s *session) *cobra.Command {
	var (
		output        format
		allNamespaces bool
	)
	cmd := &cobra.Command{
		Use:   "cost",
		Short: "Show what is being spent, by pool, queue and namespace",
		Long: "Show the hourly price of what runs now, and the spend in this day, week and month (UTC), at list prices. " +
			"Only the namespace's own Pods are counted, unless --all-namespaces is given.",
		Example: "  kubectl nebula cost\n  kubectl nebula cost --all-namespaces --output json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := s.connect()
			if err != nil {
				return err
			}
			answer, err := c.ask(cmd.Context(), c.scope(allNamespaces), v1alpha1.ReviewSpec{Topic: v1alpha1.TopicCost})
			if err != nil {
				return err
			}
			return showList(s.Out, output, "costs", answer.Costs, func(p *page) {
				p.row("KIND", "NAME", "HOURLY", "DAY", "WEEK", "MONTH", "BUDGET")
				for _, row := range answer.Costs {
					budget := "-"
					if row.Budget != "" {
						budget = dollars(row.Budget)
					}
					p.row(row.Kind, row.Name, dollars(row.Hourly), cents(row.Day), cents(row.Week), cents(row.Month), budget)
				}
			})
		},
	}
	output.bind(cmd)
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "Count every namespace.")
	return cmd
}

func cents(amount string) string {
	if exact, err := strconv.ParseFloat(amount, 64); err == nil {
		amount = providers.Cents(exact)
	}
	return dollars(amount)
}
