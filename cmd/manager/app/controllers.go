package app

import (
	"context"
	"errors"
	"net"
	"strconv"

	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/controllers/account"
	"github.com/nebula/nebula/controllers/gang"
	"github.com/nebula/nebula/controllers/local"
	"github.com/nebula/nebula/controllers/nodeclaim"
	"github.com/nebula/nebula/controllers/nodepool"
	"github.com/nebula/nebula/controllers/placement"
	"github.com/nebula/nebula/controllers/queue"
	"github.com/nebula/nebula/controllers/sandbox"
	"github.com/nebula/nebula/controllers/spend"
	"github.com/nebula/nebula/controllers/virtualnode"
	"github.com/nebula/nebula/controllers/workload"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/kubeletapi"
	"github.com/nebula/nebula/internal/ledger"
	"github.com/nebula/nebula/internal/podcache"
	"github.com/nebula/nebula/internal/podlogs"
	"github.com/nebula/nebula/internal/resolve"
	"github.com/nebula/nebula/providers"
)

// addControllers starts all that runs on the leader alone.
func addControllers(ctx context.Context, mgr ctrl.Manager, registry *providers.Registry, pods *podcache.Cache, kubelet *kubeletapi.Certificate, o Options) error {
	live, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	install, err := installID(ctx, live, o)
	if err != nil {
		return err
	}
	mgr.GetLogger().Info("starting the controllers", "installID", install)

	var (
		cached   = mgr.GetClient()
		now      = clock.RealClock{}
		recorder = mgr.GetEventRecorder("nebula")
		resolver = &resolve.Resolver{Client: live, Policy: o.Policy}
		archive  = &podlogs.Archive{Client: live}
	)
	books, err := addLedger(ctx, mgr, live, o)
	if err != nil {
		return err
	}
	return errors.Join(
		(&account.Reconciler{
			Cache: cached, Live: live, Registry: registry, Clock: now, Namespace: o.Namespace, InstallID: install,
		}).SetupWithManager(mgr),
		(&virtualnode.Reconciler{
			Cache: cached, Live: live, Registry: registry, Clock: now, Namespace: o.Namespace,
			Address: o.NodeAddress, Port: int32(o.KubeletPort),
		}).SetupWithManager(mgr),
		(&nodepool.Reconciler{Client: cached, Registry: registry, Ledger: books, Delay: o.StatusDelay}).SetupWithManager(mgr),
		(&queue.Reconciler{Client: cached, Ledger: books, Delay: o.StatusDelay}).SetupWithManager(mgr),
		(&spend.Enforcer{Kind: ledger.Pool, Client: cached, Ledger: books, Clock: now}).SetupWithManager(mgr),
		(&spend.Enforcer{Kind: ledger.Queue, Client: cached, Ledger: books, Clock: now}).SetupWithManager(mgr),
		mgr.Add(&spend.Estimator{Client: cached, Clock: now, Interval: o.SpendInterval}),
		(&gang.Reconciler{Client: cached, Live: live, Pods: pods, Clock: now}).SetupWithManager(mgr),
		(&local.Reconciler{Client: cached, Live: live, Recorder: recorder, Clock: now}).SetupWithManager(mgr),
		(&placement.Reconciler{
			Client: cached, Live: live, Registry: registry, Ledger: books, Resolver: resolver, Policy: o.Policy, Recorder: recorder, Clock: now,
		}).SetupWithManager(ctx, mgr),
		(&nodeclaim.Reconciler{
			Client: cached, Live: live, Pods: pods, Registry: registry, Ledger: books, Resolver: resolver, Policy: o.Policy, Recorder: recorder, Clock: now,
			InstallID: install, LostReplyDelay: o.LostReplyDelay, SweepInterval: o.SweepInterval,
		}).SetupWithManager(mgr),
		(&workload.Reconciler{
			Client: cached, Live: live, Pods: pods, Registry: registry, Ledger: books, Resolver: resolver, Archive: archive,
			Policy: o.Policy, Recorder: recorder, Clock: now, InstallID: install, Timeouts: o.Timeouts,
		}).SetupWithManager(mgr),
		(&sandbox.Reconciler{Client: cached, Live: live, Recorder: recorder, Clock: now}).SetupWithManager(mgr),
		mgr.Add(&kubeletapi.Server{
			Addr: net.JoinHostPort(o.BindHost, strconv.Itoa(o.KubeletPort)), Auth: o.KubeletAuth, Client: live, Archive: archive,
			Backend: claims.Locator{Reader: cached, Registry: registry, InstallID: install},
			Log:     mgr.GetLogger().WithName("kubelet"), Certificate: kubelet,
		}),
	)
}
