package app

import (
	"context"
	"errors"

	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/kubeletapi"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/podlogs"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/providers"
)

// leader is what the parts that run on the leader alone have in common.
type leader struct {
	Options
	mgr          ctrl.Manager
	cached, live client.Client
	pods         *podcache.Cache
	registry     *providers.Registry
	installID    string
	books        *ledger.Ledger
	resolver     *resolve.Resolver
	archive      *podlogs.Archive
	// backend is how users' logs, exec and port-forward sessions reach an instance.
	backend  kubeletapi.Backend
	recorder events.EventRecorder
	clock    clock.WithTicker
}

// addControllers starts all that runs on the leader alone.
func addControllers(ctx context.Context, mgr ctrl.Manager, registry *providers.Registry, pods *podcache.Cache, kubelet *kubeletapi.Certificate, o Options) error {
	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	l := &leader{
		Options: o, mgr: mgr, cached: mgr.GetClient(), live: live, pods: pods, registry: registry,
		resolver: &resolve.Resolver{Client: live, Policy: o.Policy}, archive: &podlogs.Archive{Client: live},
		recorder: mgr.GetEventRecorder("nebula"), clock: clock.RealClock{},
	}
	if l.installID, err = installID(ctx, live, o); err != nil {
		return err
	}
	mgr.GetLogger().Info("starting the controllers", "installID", l.installID)
	if l.books, err = addLedger(ctx, mgr, live, o); err != nil {
		return err
	}
	l.backend = claims.Locator{Reader: l.cached, Registry: registry, InstallID: l.installID}
	return errors.Join(l.addInstances(), l.addPlacement(ctx), l.addPods(), l.addSandboxes(ctx), l.addKubeletAPI(kubelet), l.addServices(ctx))
}
