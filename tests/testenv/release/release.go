// Package release installs the chart on a test's API server. It is apart from testenv because Helm is slow to link.
package release

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chart/loader"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/testenv"
	"github.com/nebula/nebula/webhooks/cert"
)

// Namespace is the release's.
const Namespace = "nebula-system"

// Install installs the chart, and points its webhooks at a manager on loopback. Helm's cache goes beside the kubeconfig.
func Install(ctx context.Context, admin client.Client, kubeconfig string, webhookPort int) error {
	chart, err := loader.Load(testenv.Path("charts", "nebula"))
	if err != nil {
		return err
	}
	flags := &genericclioptions.ConfigFlags{KubeConfig: &kubeconfig, CacheDir: new(filepath.Dir(kubeconfig)), Namespace: new(Namespace)}
	var helm action.Configuration
	if err := helm.Init(flags, Namespace, "secret", func(string, ...any) {}); err != nil {
		return err
	}
	installer := action.NewInstall(&helm)
	installer.ReleaseName, installer.Namespace, installer.CreateNamespace = "nebula", Namespace, true
	if _, err := installer.RunWithContext(ctx, chart, nil); err != nil {
		return err
	}
	return CallWebhooksOnLoopback(ctx, admin, webhookPort)
}

// CallWebhooksOnLoopback points an installed chart's webhooks at a port of localhost.
func CallWebhooksOnLoopback(ctx context.Context, admin client.Client, port int) error {
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}
	if err := errors.Join(
		admin.Get(ctx, client.ObjectKey{Name: cert.MutatingConfigurationName}, mutating),
		admin.Get(ctx, client.ObjectKey{Name: cert.ValidatingConfigurationName}, validating),
	); err != nil {
		return err
	}
	local := func(config *admissionv1.WebhookClientConfig) {
		url := fmt.Sprintf("https://localhost:%d%s", port, *config.Service.Path)
		*config = admissionv1.WebhookClientConfig{URL: &url}
	}
	for i := range mutating.Webhooks {
		local(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		local(&validating.Webhooks[i].ClientConfig)
	}
	return errors.Join(admin.Update(ctx, mutating), admin.Update(ctx, validating))
}
