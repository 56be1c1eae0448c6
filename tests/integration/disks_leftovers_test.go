package integration

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func TestAVolumeWhoseDiskIsLostIsKeptAndReported(t *testing.T) {
	w := storing(parallel(t))
	volume := memory.Volume{DiskRef: providers.DiskRef{Key: providers.NewDiskKey(types.UID(w.name), 1), Region: w.first}, Account: mainAccount}
	cloud.PutVolume(volume)
	w.Eventually(managerLog.String).Should(MatchRegexp("keeping a volume that no Disk knows of.*" + string(volume.Key)))

	// A sweep that deletes what a failed launch left has had the chance to delete that one too.
	cloud.Set(w.first, memory.Faults{Capacity: 1})
	w.running()
	w.usedDisk("data")
	w.Eventually(cloud.Volumes).WithArguments(w.first).Should(HaveExactElements(Equal(volume), HaveField("Deleted", true)))
	cloud.PutVolume(memory.Volume{DiskRef: volume.DiskRef, Deleted: true})
}

func TestADiskThatWasNeverUsedStaysUntilWhatItsLaunchesLeftIsGone(t *testing.T) {
	w := storing(parallel(t))
	cloud.Set(w.first, memory.Faults{Errors: map[string]error{"AttachDisks": providers.ErrQuota, "DeleteDisk": errors.New("no answer")}})
	cloud.Set(w.second, failing("Launch", providers.ErrNoCapacity))
	disk := w.disk("data")
	w.await(w.pod(mounting("data")), beWaiting(v1alpha1.ReasonNoOffer, "no capacity"))
	w.await(disk, HaveField("Status", v1alpha1.DiskStatus{Phase: v1alpha1.DiskPending, Serial: 2}))
	w.delete(disk)
	w.await(disk, HaveField("Status.Message", ContainSubstring("no answer")))
	w.Expect(w.volumes()).To(HaveLen(1))

	cloud.Set(w.first, memory.Faults{})
	w.awaitGone(disk)
	w.Expect(w.volumes()).To(BeEmpty())
}

func TestRevokedCredentialsDoNotPassForAnAccountWithoutVolumes(t *testing.T) {
	// Alone, because the refusal would hold up every other test's deleted Disks.
	w := storing(alone(t))
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Providers[0].Regions = []string{w.first} })
	cloud.Set(w.first, memory.Faults{Errors: map[string]error{"AttachDisks": providers.ErrQuota, "ListDisks": providers.ErrCredentials}})
	disk := w.disk("data")
	w.pod(mounting("data"))
	w.await(disk, HaveField("Status", v1alpha1.DiskStatus{Phase: v1alpha1.DiskPending, Serial: 1}))
	w.delete(disk)
	w.await(disk, HaveField("Status.Message", ContainSubstring(providers.ErrCredentials.Error())))

	cloud.Set(w.first, memory.Faults{})
	w.awaitGone(disk)
	w.Expect(w.volumes()).To(BeEmpty())
}

func TestADeletedDiskWaitsForAVolumeThatItsCloudDoesNotShowYet(t *testing.T) {
	w := storing(parallel(t))
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Providers[0].Regions = []string{w.first} })
	w.running()
	cloud.Set(w.first, memory.Faults{Hide: true, Capacity: 1})
	disk := w.disk("data")
	w.pod(mounting("data"))
	w.Eventually(func() []memory.Volume { return cloud.Volumes(w.first) }).ShouldNot(BeEmpty())
	w.delete(disk)
	w.awaitGone(disk)
	w.Expect(w.volumes()).To(BeEmpty())
}

func TestAVolumeThatIsMadeAfterItsDiskWasDeletedIsSweptByAnyLeader(t *testing.T) {
	w := storing(alone(t))
	disk := w.usedDisk("data")
	late := w.volumes()[0]
	w.delete(disk)
	w.awaitGone(disk)
	w.Expect(w.volumes()).To(BeEmpty())

	backup := memory.Volume{DiskRef: providers.DiskRef{Key: late.Key, Region: w.second}, Account: mainAccount}
	w.restart(func() {
		cloud.PutVolume(late)
		cloud.PutVolume(backup)
		w.Expect(w.volumes()).To(HaveLen(2))
	})
	w.Eventually(managerLog.String).Should(MatchRegexp("keeping a volume that no Disk knows of.*" + w.second))
	w.Eventually(w.volumes).Should(ConsistOf(backup))
	cloud.PutVolume(memory.Volume{DiskRef: backup.DiskRef, Deleted: true})
}
