package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/doctor"
)

func newDoctor(s *session) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the install, and say how to mend what is wrong",
		Long: "Check the manager, the gateway, the certificate, the webhook, the providers and their Secrets, quotas, orphans and " +
			"waiting Pods. What you may not see is skipped. The exit status is 1 if a check fails.",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := s.connect()
			if err != nil {
				return err
			}
			findings, err := (&doctor.Doctor{Client: c, Namespace: c.namespace, Ask: c.ask, Now: time.Now()}).Examine(cmd.Context())
			if err != nil {
				return err
			}
			err = showList(s.Out, output, "findings", findings, func(p *page) {
				p.row("CHECK", "VERDICT", "FINDING")
				for _, f := range findings {
					if p.row(f.Check, string(f.Verdict), f.Message); f.Fix != "" {
						p.row("", "", "Fix: "+f.Fix)
					}
				}
			})
			if err == nil && slices.ContainsFunc(findings, func(f v1alpha1.Finding) bool { return f.Verdict == v1alpha1.VerdictFailed }) {
				return errReported
			}
			return err
		},
	}
	output.bind(cmd)
	return cmd
}
