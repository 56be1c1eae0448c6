package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// loops are a machine's loop devices. The kernel frees each when it is neither open nor mounted.
type loops struct {
	mu      sync.Mutex
	devices []*os.File
	closed  bool
}

func (l *loops) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, device := range l.devices {
		_ = device.Close()
	}
	l.closed = true
}

// Attach gives the machine a file as a block device, under the name that udev gives an EBS volume.
func (m *Machine) Attach(ctx context.Context, volumeID string, content *os.File) error {
	// Until the machine has moved into its own root, this path leads to the host's.
	var root *os.Root
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (own bool, err error) {
		if root, err = os.OpenRoot(fmt.Sprintf("/proc/%d/root", m.init.Process.Pid)); err != nil {
			return false, err
		}
		inner, innerErr := root.Stat(".")
		outer, outerErr := os.Stat("/")
		if err := errors.Join(innerErr, outerErr); err != nil || os.SameFile(inner, outer) {
			return false, errors.Join(err, root.Close())
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("attaching %s: %w", volumeID, err)
	}
	defer root.Close()

	m.loops.mu.Lock()
	defer m.loops.mu.Unlock()
	if m.loops.closed {
		return errors.New("the machine is off")
	}
	const byID = "dev/disk/by-id"
	if err := root.MkdirAll(byID, 0o755); err != nil {
		return err
	}
	dir, err := root.Open(byID)
	if err != nil {
		return err
	}
	defer dir.Close()
	device, err := plugLoop(content, dir, "nvme-Amazon_Elastic_Block_Store_"+strings.Replace(volumeID, "-", "", 1))
	if err != nil {
		return fmt.Errorf("attaching %s takes a loop device: %w", volumeID, err)
	}
	m.loops.devices = append(m.loops.devices, device)
	return nil
}
