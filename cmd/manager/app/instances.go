package app

import (
	"errors"

	"github.com/nebula/nebula/controllers/account"
	"github.com/nebula/nebula/controllers/disk"
	"github.com/nebula/nebula/controllers/nodeclaim"
	"github.com/nebula/nebula/internal/notebook"
)

// addInstances starts what opens accounts and spends money in them.
func (l *leader) addInstances() error {
	return errors.Join(
		(&account.Reconciler{
			Cache: l.cached, Live: l.live, Registry: l.registry, Clock: l.clock, Namespace: l.Namespace, InstallID: l.installID,
		}).SetupWithManager(l.mgr),
		(&nodeclaim.Reconciler{
			Client: l.cached, Live: l.live, Pods: l.pods, Registry: l.registry, Ledger: l.books, Resolver: l.resolver, Policy: l.Policy,
			Recorder: l.recorder, Clock: l.clock, InstallID: l.installID, LostReplyDelay: l.LostReplyDelay, SweepInterval: l.SweepInterval,
		}).SetupWithManager(l.mgr),
		(&disk.Reconciler{
			Client: l.cached, Live: l.live, Registry: l.registry, Notebook: notebook.Notebook{Client: l.live, Namespace: l.Namespace},
			Clock: l.clock, SweepInterval: l.SweepInterval,
		}).SetupWithManager(l.mgr),
	)
}
