// Package app wires the manager together. Integration tests run the same wiring.
package app

import (
	"context"
	"errors"
	"fmt"
	"net"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/kubeletapi"
	"github.com/nebula/nebula/internal/metrics"
	"github.com/nebula/nebula/internal/metricsauth"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/webhooks/cert"
	podwebhook "github.com/nebula/nebula/webhooks/pod"
)

// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=system,resources=leases,verbs=get;update,resourceNames=nebula-leader
// +kubebuilder:rbac:groups="",namespace=system,resources=events,verbs=create;patch

// Run runs the manager until ctx ends or its leadership is lost. The process must then exit.
func Run(ctx context.Context, restConfig *rest.Config, o Options) error {
	if err := o.validate(); err != nil {
		return err
	}
	keeper := cert.New(cert.Options{Namespace: o.Namespace, PodName: o.PodName, ExtraDNSNames: o.WebhookExtraDNSNames})
	mgr, err := newManager(restConfig, o, keeper)
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	if err := warmCache(ctx, mgr); err != nil {
		return fmt.Errorf("%w (are Nebula's CRDs installed?)", err)
	}
	registry := providers.NewRegistry(o.Drivers...)
	pods, err := podcache.New(ctx, mgr, registry.Names())
	if err != nil {
		return err
	}
	if err := keeper.SetupWithManager(mgr); err != nil {
		return err
	}
	kubeletCertificate, err := addKubeletCertificate(mgr, o)
	if err != nil {
		return err
	}
	admission := &podwebhook.Webhook{
		Cache: mgr.GetClient(), Live: mgr.GetAPIReader(), Drivers: o.Drivers, Policy: o.Policy, Namespace: o.Namespace,
	}
	if err := admission.SetupWithManager(mgr); err != nil {
		return err
	}
	fleet := metrics.NewFleet(mgr.GetCache(), registry, clock.RealClock{})
	for _, err := range []error{
		metrics.Publish(fleet),
		metrics.Publish(metrics.Certificates{"webhook": keeper.GetCertificate, "kubelet": kubeletCertificate.Get}),
		metricsauth.Add(mgr, o.SecureMetricsAddress),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("certificate", keeper.Check),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
			select {
			case <-keeper.Ready():
				return errors.Join(mgr.Add(fleet), addControllers(ctx, mgr, registry, pods, kubeletCertificate, o))
			case <-ctx.Done():
				return nil
			}
		})),
	} {
		if err != nil {
			return err
		}
	}
	return mgr.Start(ctx)
}

// Scheme returns the built-in kinds and Nebula's.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(gatewayv1.Install(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

func newManager(restConfig *rest.Config, o Options, keeper *cert.Keeper) (ctrl.Manager, error) {
	virtual, err := labels.Parse(v1alpha1.LabelProvider)
	if err != nil {
		return nil, err
	}
	return ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: Scheme(),
		// The cache holds what is Nebula's, however large the cluster is.
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Pod{}:                {Label: podcache.OptedIn()},
				&corev1.Node{}:               {Label: virtual},
				&corev1.Secret{}:             {Namespaces: map[string]cache.Config{o.Namespace: {}}},
				&discoveryv1.EndpointSlice{}: {Label: labels.SelectorFromSet(labels.Set{discoveryv1.LabelManagedBy: v1alpha1.Group})},
			},
		},
		// Names only have to be unique for metrics, and tests run several managers in one process.
		Controller:                    config.Controller{SkipNameValidation: new(true)},
		LeaderElection:                o.LeaderElect,
		LeaderElectionID:              uninstall.LeaderLease,
		LeaderElectionNamespace:       o.Namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 new(leaseDuration),
		RenewDeadline:                 new(renewDeadline),
		RetryPeriod:                   new(retryPeriod),
		HealthProbeBindAddress:        o.ProbeAddress,
		PprofBindAddress:              o.PprofAddress,
		Metrics:                       metricsserver.Options{BindAddress: o.MetricsAddress},
		WebhookServer:                 keeper.WebhookServer(webhook.Options{Host: o.BindHost, Port: o.WebhookPort}),
	})
}

func addKubeletCertificate(mgr ctrl.Manager, o Options) (*kubeletapi.Certificate, error) {
	cluster, err := kubernetes.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	certificate, err := kubeletapi.NewCertificate(cluster, kubeletapi.Signing{
		Signer: o.KubeletSigner, SelfApprove: o.KubeletSelfApprove, PodName: o.PodName, Address: net.ParseIP(o.NodeAddress),
	}, mgr.GetLogger().WithName("kubelet"))
	if err != nil {
		return nil, err
	}
	return certificate, mgr.Add(certificate)
}

func installID(ctx context.Context, live client.Reader, o Options) (string, error) {
	var system corev1.Namespace
	if err := live.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("identifying the cluster: %w", err)
	}
	return claims.InstallID(system.UID, o.Namespace, o.ReleaseName), nil
}
