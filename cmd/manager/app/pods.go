package app

import (
	"errors"

	"github.com/nebula/nebula/controllers/virtualnode"
	"github.com/nebula/nebula/controllers/workload"
)

// addPods starts what makes a Pod on an instance behave like one on a node.
func (l *leader) addPods() error {
	return errors.Join(
		(&virtualnode.Reconciler{
			Cache: l.cached, Live: l.live, Registry: l.registry, Clock: l.clock, Namespace: l.Namespace,
			Address: l.NodeAddress, Port: int32(l.KubeletPort),
		}).SetupWithManager(l.mgr),
		(&workload.Reconciler{
			Client: l.cached, Live: l.live, Pods: l.pods, Registry: l.registry, Ledger: l.books, Resolver: l.resolver, Archive: l.archive,
			Policy: l.Policy, Recorder: l.recorder, Clock: l.clock, InstallID: l.installID, Timeouts: l.Timeouts, ClusterDomain: l.ClusterDomain,
		}).SetupWithManager(l.mgr),
	)
}
