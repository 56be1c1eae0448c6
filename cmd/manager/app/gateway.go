package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/controllers/relay"
	"github.com/nebula/nebula/internal/gateway"
	"github.com/nebula/nebula/providers"
)

// drainQuiet is how long a stopping gateway waits for callers whose proxy has not yet heard of that.
const drainQuiet = 5 * time.Second

// settingsIn caches a namespace's Secrets, but not Helm's history.
func settingsIn(namespace string) cache.ByObject {
	return cache.ByObject{Namespaces: map[string]cache.Config{namespace: {}}, Field: fields.OneTermEqualSelector("type", string(corev1.SecretTypeOpaque))}
}

// RunGateway runs a replica of the gateway. When ctx ends it serves on until its connections have; the kubelet bounds that.
func RunGateway(ctx context.Context, restConfig *rest.Config, o Options) error {
	if o.Namespace == "" {
		return errNoNamespace
	}
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: Scheme(),
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}:      settingsIn(o.Namespace),
				&v1alpha1.NodeClaim{}: {Label: labels.SelectorFromSet(labels.Set{v1alpha1.LabelRelayed: "true"})},
			},
		},
		Controller:             config.Controller{SkipNameValidation: new(true)},
		HealthProbeBindAddress: o.ProbeAddress,
		PprofBindAddress:       o.PprofAddress,
		Metrics:                metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return fmt.Errorf("creating the gateway: %w", err)
	}
	routes := gateway.New(o.BindHost, mgr.GetLogger().WithName("gateway"))
	defer routes.Close()
	follower := &relay.Reconciler{Cache: mgr.GetCache(), Gateway: routes, Registry: providers.NewRegistry(o.Drivers...), Namespace: o.Namespace}
	if follower.InstallID, err = installID(ctx, mgr.GetAPIReader(), o); err != nil {
		return err
	}
	if err := errors.Join(follower.SetupWithManager(mgr), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("routes", follower.Check)); err != nil {
		return err
	}

	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		routes.Drain(serving, drainQuiet)
		stop()
	})()
	return mgr.Start(serving)
}
