package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// session is what every subcommand has: the user's streams, and kubectl's flags.
type session struct {
	genericiooptions.IOStreams
	flags *genericclioptions.ConfigFlags
}

// cluster is the API server as the user sees it.
type cluster struct {
	client.WithWatch
	config *rest.Config
	// namespace is that of --namespace, or else of the kubeconfig's context.
	namespace string
}

// connect reads the kubeconfig. It sends nothing yet.
func (s *session) connect() (*cluster, error) {
	config, err := s.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NewWarningWriter(s.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	config.QPS = -1
	namespace, _, err := s.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: kinds})
	return &cluster{WithWatch: c, config: config, namespace: namespace}, err
}

// names completes an argument or a flag with the names of the objects of a kind that the user may list.
func (s *session) names(kind schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		if c, err := s.connect(); err == nil && c.List(cmd.Context(), list, client.InNamespace(c.namespace)) == nil {
			for _, item := range list.Items {
				if strings.HasPrefix(item.Name, prefix) {
					names = append(names, item.Name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
