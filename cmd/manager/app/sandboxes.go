package app

import (
	"context"
	"errors"

	"github.com/nebula/nebula/controllers/expose"
	"github.com/nebula/nebula/controllers/sandbox"
	"github.com/nebula/nebula/controllers/sandboxset"
	"github.com/nebula/nebula/internal/idle"
	"github.com/nebula/nebula/internal/sshgate"
)

// addSandboxes starts what runs Sandboxes. Sessions that are served after it count as their use.
func (l *leader) addSandboxes(context.Context) error {
	activity := &idle.Monitor{Backend: l.backend, Recorder: l.recorder, Clock: l.clock}
	l.backend = activity
	return errors.Join(
		(&sandbox.Reconciler{
			Client: l.cached, Live: l.live, Recorder: l.recorder, Clock: l.clock, Activity: activity,
			HostKey: sshgate.HostKeys{Reader: l.cached, Namespace: l.Namespace}.Public,
		}).SetupWithManager(l.mgr),
		(&sandboxset.Reconciler{Client: l.cached, Live: l.live, Recorder: l.recorder, Clock: l.clock, HasSession: activity.HasSession}).SetupWithManager(l.mgr),
		(&expose.Reconciler{Client: l.cached, Live: l.live, Recorder: l.recorder, Config: l.Expose}).SetupWithManager(l.mgr),
	)
}
