package app

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/controllers/gang"
	"github.com/nebula/nebula/controllers/local"
	"github.com/nebula/nebula/controllers/nodepool"
	"github.com/nebula/nebula/controllers/placement"
	"github.com/nebula/nebula/controllers/queue"
	"github.com/nebula/nebula/controllers/review"
	"github.com/nebula/nebula/controllers/sandbox"
	"github.com/nebula/nebula/controllers/spend"
	"github.com/nebula/nebula/internal/ledger"
	podwebhook "github.com/nebula/nebula/webhooks/pod"
)

// addPlacement starts what decides who runs where, within pools' and queues' limits.
func (l *leader) addPlacement(ctx context.Context) error {
	placer := &placement.Reconciler{
		Client: l.cached, Live: l.live, Registry: l.registry, Ledger: l.books, Resolver: l.resolver, Policy: l.Policy,
		Recorder: l.recorder, Clock: l.clock,
	}
	return errors.Join(
		(&nodepool.Reconciler{Client: l.cached, Registry: l.registry, Ledger: l.books, Delay: l.StatusDelay}).SetupWithManager(l.mgr),
		(&queue.Reconciler{Client: l.cached, Ledger: l.books, Delay: l.StatusDelay}).SetupWithManager(l.mgr),
		(&spend.Enforcer{Kind: ledger.Pool, Client: l.cached, Ledger: l.books, Clock: l.clock}).SetupWithManager(l.mgr),
		(&spend.Enforcer{Kind: ledger.Queue, Client: l.cached, Ledger: l.books, Clock: l.clock}).SetupWithManager(l.mgr),
		l.mgr.Add(&spend.Estimator{Client: l.cached, Clock: l.clock, Interval: l.SpendInterval}),
		(&gang.Reconciler{Client: l.cached, Live: l.live, Pods: l.pods, Clock: l.clock}).SetupWithManager(l.mgr),
		(&local.Reconciler{Client: l.cached, Live: l.live, Recorder: l.recorder, Clock: l.clock}).SetupWithManager(l.mgr),
		placer.SetupWithManager(ctx, l.mgr),
		l.addReviews(placer),
	)
}

// addReviews answers kubectl nebula, with the same admission and placement that Pods go through.
func (l *leader) addReviews(placer *placement.Reconciler) error {
	return (&review.Reconciler{
		Client: l.cached, Live: l.live, Registry: l.registry, Ledger: l.books, Placement: placer, SandboxPod: sandbox.Preview,
		Admission: func(reader client.Reader) review.Admission {
			return &podwebhook.Webhook{Cache: reader, Live: reader, Drivers: l.Drivers, Policy: l.Policy, Namespace: l.Namespace}
		},
		Clock: l.clock, InstallID: l.installID,
	}).SetupWithManager(l.mgr)
}
