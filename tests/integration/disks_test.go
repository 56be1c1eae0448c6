package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

// storing makes a test end by deleting its Disks, which must leave no volume. None may ever have had two writers.
func storing(w *world) *world {
	w.t.Cleanup(func() {
		ctx := context.Background()
		cloud.Set(w.first, memory.Faults{})
		cloud.Set(w.second, memory.Faults{})
		for _, kind := range []client.Object{&v1alpha1.Sandbox{}, &corev1.Pod{}, &v1alpha1.Disk{}} {
			w.Expect(admin.DeleteAllOf(ctx, kind, client.InNamespace(w.name), client.GracePeriodSeconds(0))).To(Succeed())
		}
		w.Eventually(func() ([]v1alpha1.Disk, error) {
			var list v1alpha1.DiskList
			err := admin.List(ctx, &list, client.InNamespace(w.name))
			return list.Items, err
		}).Should(BeEmpty())
		w.Eventually(w.volumes).Should(BeEmpty(), "a volume leaked")
		w.Expect(cloud.Volumes(w.first, w.second)).NotTo(ContainElement(HaveField("Shared", true)))
	})
	return w
}

// volumes returns those that are not deleted.
func (w *world) volumes() []memory.Volume {
	return slices.DeleteFunc(cloud.Volumes(w.first, w.second), func(v memory.Volume) bool { return v.Deleted })
}

func (w *world) diskNamed(name string) *v1alpha1.Disk {
	return &v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name}, Spec: v1alpha1.DiskSpec{Size: resource.MustParse("10Gi")}}
}

func (w *world) disk(name string) *v1alpha1.Disk {
	w.t.Helper()
	disk := w.diskNamed(name)
	w.create(disk)
	return disk
}

// usedDisk returns a Disk that a Pod has had, and that is free again.
func (w *world) usedDisk(name string) *v1alpha1.Disk {
	w.t.Helper()
	disk := w.disk(name)
	pod, _ := w.running(mounting(name))
	w.delete(pod)
	w.await(disk, HaveField("Status.Phase", v1alpha1.DiskBound), HaveField("Status.Holder", BeNil()))
	return disk
}

func mounting(names ...string) podChange {
	return func(pod *corev1.Pod) {
		for i, name := range names {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("disk-", i), VolumeSource: corev1.VolumeSource{
				CSI: &corev1.CSIVolumeSource{Driver: v1alpha1.DiskDriver, VolumeAttributes: map[string]string{v1alpha1.DiskAttribute: name}},
			}})
		}
	}
}

func TestANewDiskFollowsFailoverAndAUsedOnePinsIt(t *testing.T) {
	w := storing(parallel(t))
	cloud.Set(w.first, memory.Faults{Capacity: 1})
	blocker, _ := w.running()
	disk := w.usedDisk("data")
	w.Expect(disk.Status.Region).To(Equal(w.second))
	w.Expect(cloud.Volumes(w.first)).To(HaveLen(1), "the refused launch made one")
	w.Eventually(w.volumes).Should(ConsistOf(HaveField("Region", w.second)))

	// The first region has room now, and the Disk's has none.
	w.delete(blocker)
	w.awaitGone(blocker)
	cloud.Set(w.second, failing("Launch", providers.ErrNoCapacity))
	pinned := w.pod(mounting("data"))
	w.await(pinned, beWaiting(v1alpha1.ReasonNoOffer, "the Pod's disks keep it in fake "+w.second))
	w.delete(pinned)

	// That refusal was the Pod's alone.
	cloud.Set(w.second, memory.Faults{})
	w.running(mounting("data"))
	w.Expect(w.volumes()).To(ConsistOf(And(HaveField("Region", w.second), HaveField("Instances", HaveLen(2)))))
}

func TestAnInstanceWhoseVolumeIsRefusedIsGivenUp(t *testing.T) {
	w := storing(parallel(t))
	cloud.Set(w.first, failing("AttachDisks", fmt.Errorf("%w: too many volumes", providers.ErrQuota)))
	w.disk("data")
	w.running(mounting("data"))
	w.Expect(w.ledger()).To(HaveExactElements(And(HaveField("State", providers.Gone), HaveField("Runs", 0)), HaveField("Region", w.second)))
	w.Eventually(w.volumes).Should(ConsistOf(HaveField("Region", w.second)))
	w.Eventually(w.events).Should(ContainElement(ContainSubstring("too many volumes")))
}

func TestADiskHasOneWriterUntilItsInstanceIsConfirmedGone(t *testing.T) {
	w := storing(parallel(t))
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Failover.BlocklistTTL.Duration = time.Second })
	rivals := w.pods(3, mounting("data"))
	w.awaitAll(rivals, waitingFor(v1alpha1.ReasonDiskUnavailable, "Disk data does not exist"))
	disk := w.disk("data")
	w.Eventually(w.having(beWaiting(v1alpha1.ReasonDiskInUse, "Disk data is in use"))).Should(HaveLen(2))
	w.Eventually(w.having(beReady())).Should(HaveLen(1))

	region := w.now(disk).(*v1alpha1.Disk).Status.Region
	cloud.Set(region, memory.Faults{IgnoreTerminate: true})
	w.delete(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: disk.Status.Holder.Pod}}, client.GracePeriodSeconds(0))
	w.Eventually(func() int { return w.calls(region, "Terminate") }).Should(BeNumerically(">=", 2))
	w.Expect(w.ledger()).To(HaveLen(1))

	cloud.Set(region, memory.Faults{})
	w.Eventually(w.volumes).Should(ConsistOf(HaveField("Instances", HaveLen(2))))
}

func TestAVanishedVolumeIsReportedAndNeverReplaced(t *testing.T) {
	w := storing(parallel(t))
	w.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Failover.BlocklistTTL.Duration = time.Second })
	disk := w.usedDisk("data")
	volume := w.volumes()[0]
	cloud.PutVolume(memory.Volume{DiskRef: volume.DiskRef, Deleted: true})

	pod := w.pod(mounting("data"))
	w.await(pod, beWaiting(v1alpha1.ReasonDiskUnavailable, "no longer has the volume of Disk data"))
	w.await(disk, HaveField("Status.Phase", v1alpha1.DiskLost))
	w.Expect(w.volumes()).To(BeEmpty())
	w.Expect(w.ledger()).To(HaveLen(1))

	cloud.PutVolume(volume)
	w.await(pod, beReady())
}

func TestADiskStaysUntilItsVolumeIsConfirmedGone(t *testing.T) {
	w := storing(parallel(t))
	disk := w.disk("data")
	pod, _ := w.running(mounting("data"))
	w.delete(disk)
	w.await(disk, HaveField("Status.Message", ContainSubstring(pod.Name)))
	w.await(w.pod(mounting("data")), beWaiting(v1alpha1.ReasonDiskUnavailable, "is being deleted"))
	w.Expect(w.calls(w.first, "DeleteDisk")).To(BeZero())

	cloud.Set(w.first, failing("DeleteDisk", errors.New("no answer")))
	w.delete(pod)
	w.awaitCalls("DeleteDisk", 3)
	w.await(disk, HaveField("Status.Message", ContainSubstring("no answer")))
	cloud.Set(w.first, memory.Faults{})
	w.awaitGone(disk)
	w.Expect(w.volumes()).To(BeEmpty())
}

func TestACopyOfADiskLeadsToNoOthersVolume(t *testing.T) {
	w, other := storing(parallel(t)), storing(alone(t))
	original := w.usedDisk("data")
	other.editPool(func(spec *v1alpha1.NodePoolSpec) { spec.Providers[0].Regions = []string{w.first} })
	copied := other.disk("data")
	other.editStatus(copied, func() { copied.Status = original.Status })

	other.await(other.pod(mounting("data")), beWaiting(v1alpha1.ReasonDiskUnavailable, "no longer has the volume"))
	other.delete(copied)
	other.awaitGone(copied)
	w.Expect(w.volumes()).To(ConsistOf(HaveField("Instances", HaveLen(1))))
}

func TestAManagerThatIsKilledBeforePinningADiskKeepsItsVolume(t *testing.T) {
	w := storing(alone(t))
	cloud.Set(w.first, memory.Faults{Hang: []string{"AttachDisks"}})
	disk := w.disk("data")
	pod := w.pod(mounting("data"))
	w.Eventually(w.calls).WithArguments(w.first, "AttachDisks").ShouldNot(BeZero())
	w.Expect(w.now(disk)).To(And(HaveField("Status.Phase", v1alpha1.DiskProvisioning), HaveField("Finalizers", ConsistOf(v1alpha1.DiskFinalizer))))

	pins := func(r request) bool {
		return r.method == http.MethodPut && strings.HasSuffix(r.path, "/disks/data/status")
	}
	requests := manager.record()
	manager.block(pins)
	defer manager.block(nil)
	cloud.Set(w.first, memory.Faults{})
	w.Eventually(requests).Should(ContainElement(Satisfy(pins)))
	w.restart(func() {
		manager.block(nil)
		w.Expect(w.now(pod)).To(beGated(), "nothing may run on a Disk that is not pinned")
	})
	w.await(pod, beReady())
	w.Expect(w.now(disk)).To(HaveField("Status.Phase", v1alpha1.DiskBound))
	w.Expect(cloud.Volumes(w.first, w.second)).To(ConsistOf(HaveField("Deleted", false)))
}

func TestCredentialsAreKeptUntilTheAccountsLastDiskIsGone(t *testing.T) {
	w := storing(onSpare(t))
	w.create(credentials(spare, "old"))
	disk := w.usedDisk("data")
	w.setAccount("new")
	w.awaitAccounts("old", "new")
	w.await(w.pod(mounting("data")), beWaiting(v1alpha1.ReasonNoOffer, "(account old)"))
	// The account that is retired later is closed, so the first has had its chance to be.
	w.delete(credentials(spare, ""))
	w.awaitAccounts("old")

	w.delete(disk)
	w.awaitGone(disk)
	w.Expect(w.volumes()).To(BeEmpty())
	w.awaitAccounts()
}

func (w *world) awaitAccounts(want ...string) {
	w.t.Helper()
	w.Eventually(func() (accounts []string, _ error) {
		kept, err := accountRecords(spare)
		for _, secret := range kept {
			accounts = append(accounts, string(secret.Data[memory.SettingAccount]))
		}
		return accounts, err
	}).Should(ConsistOf(want))
}
