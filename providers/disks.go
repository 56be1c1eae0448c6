package providers

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
)

// TagDisk holds a volume's DiskKey. With TagInstall it is the volume's ownership tags.
const TagDisk = v1alpha1.Group + "/disk"

// DiskKeeper is a provider whose volumes outlive instances. It declares FeatureDisks.
//
// Launch or AttachDisks, whichever suits the cloud, creates the volumes that are New, once for each key.
// Neither ever creates another: for one that is missing they return a DiskLostError. Terminate and CleanUp
// leave volumes alone, and a refused launch may leave New ones, which the caller deletes.
type DiskKeeper interface {
	// AttachDisks readies a Held instance's volumes for Start, and returns their IDs in order. It does not
	// wait: until they are ready it returns ErrThrottled, with RetryAfter.
	AttachDisks(ctx context.Context, ref Ref, disks []Disk) ([]string, error)

	// ListDisks returns this install's volumes. With an error it still returns those that it has found.
	// Credentials that work, but not for volumes, give ErrCredentials with ScopeClaim.
	ListDisks(ctx context.Context) ([]DiskRef, error)

	// DeleteDisk returns nil only once the cloud says that the volume is gone, and ErrThrottled while it is going.
	DeleteDisk(ctx context.Context, ref DiskRef) error
}

// DiskKey identifies one volume, and is its idempotency key. It is 32 hexadecimal digits.
type DiskKey string

// NewDiskKey returns the key of one of a Disk's volumes. Nobody chooses a UID, so whatever is written in a
// Disk, it leads to no other's volume. Volumes are tagged with the key, so the recipe can never change.
func NewDiskKey(disk types.UID, serial int32) DiskKey {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d", disk, serial))
	return DiskKey(hex.EncodeToString(sum[:16]))
}

var diskKey = regexp.MustCompile(`^[0-9a-f]{32}$`)

// Valid reports whether NewDiskKey could have made the key.
func (k DiskKey) Valid() bool { return diskKey.MatchString(string(k)) }

// DiskRef locates a volume.
type DiskRef struct {
	Key DiskKey
	// Region is empty unless the provider declares RegionalDisks.
	Region string
}

// Disk is a volume that a Pod mounts.
type Disk struct {
	Key DiskKey
	// Namespace and Name are the Disk's. The Pod's volume has the name too; see DiskName.
	Namespace, Name string
	GiB             int32
	// New means that the volume has never held data, and may not exist yet.
	New bool
}

// DiskName returns the name of the Disk that a volume mounts, or nothing for any other volume.
func DiskName(volume *corev1.Volume) string {
	if volume.CSI == nil || volume.CSI.Driver != v1alpha1.DiskDriver {
		return ""
	}
	return volume.CSI.VolumeAttributes[v1alpha1.DiskAttribute]
}

// DiskFor returns the disk that one of the Pod's volumes mounts, if it does.
func (r LaunchRequest) DiskFor(volume *corev1.Volume) (Disk, bool) {
	i := slices.IndexFunc(r.Disks, func(disk Disk) bool { return disk.Name == DiskName(volume) })
	if i < 0 {
		return Disk{}, false
	}
	return r.Disks[i], true
}

// DiskLostError says that the cloud denies a volume which may have held data. It is an ErrInvalidRequest.
type DiskLostError struct{ Disk Disk }

func (e DiskLostError) Error() string {
	return fmt.Sprintf("the provider no longer has the volume of Disk %s (key %s)", e.Disk.Name, e.Disk.Key)
}

func (DiskLostError) Unwrap() error { return ErrInvalidRequest }
