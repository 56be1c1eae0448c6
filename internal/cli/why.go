package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/doctor"
)

func newWhy(s *session) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "why POD",
		Short:   "Say what a Pod or a Sandbox is waiting for",
		Example: "  kubectl nebula why train-0\n  kubectl nebula why sandbox/dev",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one Pod or Sandbox")
			}
			return nil
		},
		ValidArgsFunction: s.names(corev1.SchemeGroupVersion.WithKind("Pod")),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := s.connect()
			if err != nil {
				return err
			}
			d, err := c.diagnose(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(s.Out, output, d, func(p *page) {
				p.row(d.Kind+":", d.Namespace+"/"+d.Name)
				for _, row := range [][2]string{{"State:", d.State}, {"Reason:", d.Reason}, {"Message:", d.Message}, {"Placement:", d.Placement}, {"Fix:", d.Fix}} {
					if row[1] != "" {
						p.row(row[:]...)
					}
				}
				for _, member := range d.Gang {
					p.row("Gang:", member.Name+": "+member.Reason+": "+member.Message)
				}
				for _, event := range d.Events {
					p.row("Event:", event)
				}
			})
		},
	}
	output.bind(cmd)
	return cmd
}

// diagnose takes NAME, pod/NAME or sandbox/NAME. A Sandbox has its Pod's name, and speaks for itself only while it has none.
func (c *cluster) diagnose(ctx context.Context, name string) (doctor.Diagnosis, error) {
	kind, rest, typed := strings.Cut(name, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	var isSandbox bool
	switch {
	case !typed:
	case kind == "pod", kind == "pods", kind == "po":
		name = rest
	case kind == "sandbox", kind == "sandboxes", kind == "sb":
		name, isSandbox = rest, true
	default:
		return doctor.Diagnosis{}, fmt.Errorf("%s is not a Pod or a Sandbox; name one of its Pods", name)
	}
	key, pod, sandbox := client.ObjectKey{Namespace: c.namespace, Name: name}, &corev1.Pod{}, &v1alpha1.Sandbox{}
	podErr, sandboxErr := c.Get(ctx, key, pod), c.Get(ctx, key, sandbox)
	switch {
	case isSandbox && sandboxErr != nil:
		return doctor.Diagnosis{}, sandboxErr
	case podErr == nil && (!isSandbox || pod.UID == sandbox.Status.PodUID):
		return doctor.Why(ctx, c, pod), nil
	case sandboxErr == nil && (isSandbox || apierrors.IsNotFound(podErr)):
		return doctor.WhySandbox(sandbox), nil
	}
	return doctor.Diagnosis{}, podErr
}
