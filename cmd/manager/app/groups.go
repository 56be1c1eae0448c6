package app

import (
	"context"
	"errors"
	"fmt"
	"os"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nebula/nebula/controllers/instancegroup"
	"github.com/nebula/nebula/internal/drain"
)

// groupsName names the InstanceGroup controller's Deployment, ServiceAccount and Lease.
const groupsName = "nebula-instance-groups"

// RunInstanceGroups runs the InstanceGroup controller until ctx ends or its leadership is lost.
func RunInstanceGroups(ctx context.Context, restConfig *rest.Config, o Options) error {
	if o.Namespace == "" {
		return errNoNamespace
	}
	restConfig = rest.CopyConfig(restConfig)
	if err := rest.LoadTLSFiles(restConfig); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: Scheme(),
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}: settingsIn(o.Namespace), &corev1.Node{}: {Transform: instancegroup.TrimNode},
		}},
		NewClient: func(config *rest.Config, options client.Options) (client.Client, error) {
			options.Cache = nil
			return client.New(config, options)
		},
		Controller:                    config.Controller{SkipNameValidation: new(true)},
		LeaderElection:                o.LeaderElect,
		LeaderElectionID:              groupsName,
		LeaderElectionNamespace:       o.Namespace,
		LeaderElectionReleaseOnCancel: true,
		HealthProbeBindAddress:        o.ProbeAddress,
		PprofBindAddress:              o.PprofAddress,
		Metrics:                       metricsserver.Options{BindAddress: o.MetricsAddress},
	})
	if err != nil {
		return fmt.Errorf("creating the InstanceGroup controller: %w", err)
	}
	api, err := kubernetes.NewForConfigAndClient(restConfig, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	accounts := &instancegroup.Accounts{
		Secrets: mgr.GetCache(), Open: o.OpenGroups,
		OwnRole: os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "",
	}
	if accounts.InstallID, err = installID(ctx, mgr.GetClient(), o); err != nil {
		return err
	}
	if o.LeaderElect {
		if err := createLease(ctx, mgr.GetClient(), o.Namespace); err != nil {
			return fmt.Errorf("creating the Lease: %w", err)
		}
	}
	reconciler := &instancegroup.Reconciler{
		Config: o.Groups, Client: mgr.GetClient(), Nodes: mgr.GetCache(), Accounts: accounts, ClusterCA: restConfig.CAData,
		Drainer:  drain.Drainer{Client: mgr.GetClient(), API: api, Clock: clock.RealClock{}},
		Recorder: mgr.GetEventRecorder(groupsName), Clock: clock.RealClock{},
	}
	if err := errors.Join(reconciler.SetupWithManager(ctx, mgr), mgr.AddHealthzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// createLease gives the Lease an owner in the chart, so that it goes when the controller is turned off.
func createLease(ctx context.Context, c client.Client, namespace string) error {
	named := metav1.ObjectMeta{Namespace: namespace, Name: groupsName}
	account, lease := &corev1.ServiceAccount{ObjectMeta: named}, &coordinationv1.Lease{ObjectMeta: named}
	if err := c.Get(ctx, client.ObjectKeyFromObject(account), account); err != nil {
		return err
	}
	if err := controllerutil.SetOwnerReference(account, lease, c.Scheme()); err != nil {
		return err
	}
	return client.IgnoreAlreadyExists(c.Create(ctx, lease))
}
