package terminal

import (
	"os"
	"os/signal"
	"syscall"
)

// RestoreSignals lets a hang-up and Ctrl-C reach this process's children, even if it was started under nohup or
// as a background job. It stays deaf to them itself: catching a signal, unlike ignoring it, is not handed down.
func RestoreSignals() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}
