package disk

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// doubts has, for each Disk, the last time that a launch may have been making it a volume, which its cloud
// may not show yet. A new process doubts every Disk from when it first sees it.
type doubts struct {
	mu     sync.Mutex
	byDisk map[types.NamespacedName]doubt
}

type doubt struct {
	uid    types.UID
	serial int32
	at     time.Time
}

// note moves a Disk's time to now if a launch may be making it a volume, or it has changed volumes, and returns the time.
func (d *doubts) note(disk *v1alpha1.Disk, now time.Time) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := types.NamespacedName{Namespace: disk.Namespace, Name: disk.Name}
	if last := d.byDisk[key]; last.uid != disk.UID || last.serial != disk.Status.Serial || disk.Status.Holder != nil && !disk.Pinned() {
		d.byDisk[key] = doubt{uid: disk.UID, serial: disk.Status.Serial, at: now}
	}
	return d.byDisk[key].at
}

func (d *doubts) forget(key types.NamespacedName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.byDisk, key)
}
