package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// outlive keeps the process alive for release when its output is closed, or when both the shell and the kernel report a hang-up.
func outlive() (stop func()) {
	unread := make(chan os.Signal, 1)
	signal.Notify(unread, syscall.SIGPIPE, syscall.SIGHUP)
	return func() { signal.Stop(unread) }
}

// release ends the bill of a Sandbox that nobody will use, or says that it goes on. One that was
// given up on before it was Ready might otherwise start hours later.
func (r *runner) release(ctx context.Context, sandbox *v1alpha1.Sandbox, fresh, givenUp bool) error {
	switch {
	case r.remove, fresh && givenUp:
		if err := r.tidy(ctx, sandbox); err != nil {
			return fmt.Errorf("sandbox %s could not be deleted, and may be billing: %w", sandbox.Name, err)
		}
		r.say("Deleted Sandbox %s.", sandbox.Name)
	case sandbox.Ended():
	case r.resumed && givenUp:
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
		defer cancel()
		// The UID keeps this from a new Sandbox of the same name.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"suspend":true}}`, sandbox.UID)
		if err := r.Patch(ctx, sandbox, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return client.IgnoreNotFound(fmt.Errorf("sandbox %s could not be suspended again, and may be billing: %w", sandbox.Name, err))
		}
		r.say("Suspended Sandbox %s again.", sandbox.Name)
	default:
		r.say("Sandbox %s stays until you delete it: kubectl delete sandbox %[1]s --namespace %s", sandbox.Name, sandbox.Namespace)
	}
	return nil
}
