package disk

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/providers"
)

// A call that makes a volume can land after its Disk has gone: no cloud refuses a leader that was paused and
// replaced. A tombstone tells such a volume from one whose Disk was lost, which may hold files.

// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps,resourceNames=nebula-deleted-disks,verbs=get;update

const (
	// tombstonesName is the ConfigMap that has them, each under its Disk's UID.
	tombstonesName = "nebula-deleted-disks"
	// tombstoneLife spans several sweeps of an idle account.
	tombstoneLife = time.Hour
	// maxTombstones fit in a ConfigMap. A Disk beyond them goes without one.
	maxTombstones = 4000
)

type tombstone struct {
	Discards int32 `json:"discards,omitempty"`
	// Key and Region are those of its last volume. A copy of that in another region is somebody's backup.
	Key     providers.DiskKey `json:"key,omitempty"`
	Region  string            `json:"region,omitempty"`
	Deleted metav1.Time       `json:"deleted"`
}

// bury saves a deleted Disk's tombstone, and drops those that have expired.
func (r *Reconciler) bury(ctx context.Context, disk *v1alpha1.Disk) error {
	stone, err := json.Marshal(tombstone{Discards: disks.Discards(disk), Key: disks.Key(disk), Region: disk.Status.Region, Deleted: metav1.NewTime(r.Clock.Now())})
	if err != nil {
		return err
	}
	r.burying.Lock()
	defer r.burying.Unlock()
	err = r.Notebook.Edit(ctx, tombstonesName, func(stones map[string]string) {
		maps.DeleteFunc(stones, func(_, stored string) bool { return r.read(stored) == nil })
		if stones[string(disk.UID)] == "" && len(stones) < maxTombstones {
			stones[string(disk.UID)] = string(stone)
		}
	})
	if err != nil {
		return fmt.Errorf("saving ConfigMap %s: %w", tombstonesName, err)
	}
	return nil
}

// buried returns those of some volumes that belonged to a Disk which has a tombstone.
func (r *Reconciler) buried(ctx context.Context, volumes []providers.DiskRef) (sets.Set[providers.DiskRef], error) {
	stones, err := r.Notebook.Read(ctx, tombstonesName)
	var discarders []v1alpha1.Disk
	last := sets.New[providers.DiskRef]()
	for uid, stored := range stones {
		if stone := r.read(stored); stone != nil {
			last.Insert(providers.DiskRef{Key: stone.Key, Region: stone.Region})
			discarders = append(discarders, v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid)}, Status: v1alpha1.DiskStatus{Serial: stone.Discards}})
		}
	}
	return last.Intersection(sets.New(volumes...)).Insert(disks.Discarded(volumes, discarders...)...), err
}

// read returns nil for a tombstone that has expired or is damaged.
func (r *Reconciler) read(stored string) *tombstone {
	var stone tombstone
	if json.Unmarshal([]byte(stored), &stone) != nil || r.Clock.Since(stone.Deleted.Time) > tombstoneLife {
		return nil
	}
	return &stone
}
