package app

import (
	"context"

	"github.com/nebula/nebula/controllers/sandbox"
)

func (l *leader) addSandboxes(context.Context) error {
	return (&sandbox.Reconciler{Client: l.cached, Live: l.live, Recorder: l.recorder, Clock: l.clock}).SetupWithManager(l.mgr)
}
