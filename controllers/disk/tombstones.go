package disk

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// A call that makes a volume can land after its Disk has gone: no cloud refuses a leader that was paused and
// replaced. A tombstone tells such a volume from one whose Disk was lost, which may hold files.

// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps,resourceNames=nebula-deleted-disks,verbs=get;update

const (
	// tombstonesName is the ConfigMap that has them, each under its Disk's UID.
	tombstonesName = "nebula-deleted-disks"
	// tombstoneLife spans several sweeps of an idle account.
	tombstoneLife = time.Hour
	// maxTombstones is half of what fits in a ConfigMap. A Disk beyond it goes without one.
	maxTombstones = 5000
)

type tombstone struct {
	Serial  int32       `json:"serial"`
	Deleted metav1.Time `json:"deleted"`
}

// bury saves a deleted Disk's tombstone, and drops those that have expired.
func (r *Reconciler) bury(ctx context.Context, disk *v1alpha1.Disk) error {
	stone, err := json.Marshal(tombstone{Serial: disk.Status.Serial, Deleted: metav1.NewTime(r.Clock.Now())})
	if err != nil {
		return err
	}
	r.burying.Lock()
	defer r.burying.Unlock()
	err = r.Notebook.Edit(ctx, tombstonesName, func(stones map[string]string) {
		maps.DeleteFunc(stones, func(_, stored string) bool { return r.serialOn(stored) == 0 })
		if len(stones) < maxTombstones {
			stones[string(disk.UID)] = string(stone)
		}
	})
	if err != nil {
		return fmt.Errorf("saving ConfigMap %s: %w", tombstonesName, err)
	}
	return nil
}

// buried returns the Disks that have a tombstone, as if each had discarded every volume that it ever had.
func (r *Reconciler) buried(ctx context.Context) (gone []v1alpha1.Disk, _ error) {
	stones, err := r.Notebook.Read(ctx, tombstonesName)
	for uid, stored := range stones {
		gone = append(gone, v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid)}, Status: v1alpha1.DiskStatus{Serial: r.serialOn(stored)}})
	}
	return gone, err
}

// serialOn returns zero, which is no volume's, for a tombstone that has expired or is damaged.
func (r *Reconciler) serialOn(stored string) int32 {
	var stone tombstone
	if json.Unmarshal([]byte(stored), &stone) != nil || r.Clock.Since(stone.Deleted.Time) > tombstoneLife {
		return 0
	}
	return stone.Serial
}
