//go:build e2e

package e2e

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	provided "github.com/nebula/nebula/providers"
)

// volumesOf returns, from the provider's own record, the volumes that exist with a Disk's key.
func (u *tenant) volumesOf(disk *v1alpha1.Disk) (ids []string, err error) {
	key := string(provided.NewDiskKey(disk.UID, disk.Status.Serial))
	switch u.provider.name {
	case "aws":
		for _, volume := range onEC2.Ledger().Disks {
			if volume.Tags[provided.TagDisk] == key && volume.Deleted.IsZero() {
				ids = append(ids, volume.ID)
			}
		}
	case "modal":
		ledger, err := standIn.Ledger(u.ctx)
		for _, volume := range ledger.Volumes {
			if strings.HasSuffix(volume.Name, key) && volume.Deleted.IsZero() {
				ids = append(ids, volume.Name)
			}
		}
		return ids, err
	default:
		var volumes corev1.PersistentVolumeList
		err = home.List(u.ctx, &volumes)
		for _, volume := range volumes.Items {
			if claim := volume.Spec.ClaimRef; claim != nil && strings.HasSuffix(claim.Name, key) {
				ids = append(ids, claim.Namespace+"/"+claim.Name)
			}
		}
	}
	return ids, err
}

func (u *tenant) sandboxWithDisks(name string, policies map[string]v1alpha1.DiskReclaimPolicy) *v1alpha1.Sandbox {
	u.t.Helper()
	sandbox := u.sandbox(name)
	for disk, policy := range policies {
		sandbox.Spec.Disks = append(sandbox.Spec.Disks, v1alpha1.SandboxDisk{Name: disk, Size: resource.MustParse("1Gi"), MountPath: "/" + disk, ReclaimPolicy: policy})
	}
	u.create(sandbox)
	u.awaitSandbox(sandbox, v1alpha1.SandboxReady)
	return sandbox
}

func (u *tenant) boundDisk(name string) *v1alpha1.Disk {
	u.t.Helper()
	disk := &v1alpha1.Disk{ObjectMeta: u.meta(name)}
	u.await(disk, func(g Gomega) { g.Expect(disk.Status.Phase).To(Equal(v1alpha1.DiskBound)) })
	u.Expect(u.volumesOf(disk)).To(ConsistOf(disk.Status.VolumeID))
	return disk
}

func (u *tenant) awaitDeletion(disk *v1alpha1.Disk) {
	u.t.Helper()
	u.awaitGone(disk.DeepCopy())
	u.Eventually(u.volumesOf).WithArguments(disk).Should(BeEmpty())
}

func TestAFileOnADiskSurvivesSuspendAndResume(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		sandbox := u.sandboxWithDisks("dev", map[string]v1alpha1.DiskReclaimPolicy{"work": "", "scratch": v1alpha1.DiskDelete})
		work, scratch := u.boundDisk("work"), u.boundDisk("scratch")
		u.Expect(u.must("exec", "dev", "--", "sh", "-c", "ls -A /work; for dir in work scratch tmp; do echo $dir >/$dir/file; done")).To(BeEmpty())

		u.patch(sandbox, `{"spec":{"suspend":true}}`)
		u.awaitSandbox(sandbox, v1alpha1.SandboxSuspended)
		u.awaitRelease()
		u.patch(sandbox, `{"spec":{"suspend":false}}`)
		u.awaitSandbox(sandbox, v1alpha1.SandboxReady)
		u.Expect(u.must("exec", "dev", "--", "sh", "-c", "cat /work/file /scratch/file && test ! -e /tmp/file")).To(Equal("work\nscratch\n"))
		u.Expect(u.provider.Launched(u.namespace)).To(HaveLen(2))

		u.Expect(home.Delete(u.ctx, sandbox)).To(Succeed())
		u.awaitDeletion(scratch)
		u.Expect(u.volumesOf(work)).To(HaveLen(1))
		u.Expect(u.must("get", "disks")).To(MatchRegexp(`work +Bound +1Gi +` + u.provider.name))
		u.must("delete", "disk", "work")
		u.awaitDeletion(work)
	})
}

func TestSoakAKeptDiskOutlivesALostInstanceAndIsItsNamespacesAlone(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		kept := map[string]v1alpha1.DiskReclaimPolicy{"work": v1alpha1.DiskRetain}
		first := u.sandboxWithDisks("first", kept)
		u.must("exec", "first", "--", "sh", "-c", "echo mine >/work/file && sync /work/file")
		u.Expect(u.provider.Reclaim(u.ctx, u.provider.Running(u.namespace)[0])).To(Succeed())
		u.awaitSandbox(first, v1alpha1.SandboxSuspended)
		u.Expect(home.Delete(u.ctx, first)).To(Succeed())

		neighbour := newTenant(u.t, u.provider)
		neighbour.sandboxWithDisks("first", kept)
		u.Expect(neighbour.must("exec", "first", "--", "ls", "-A", "/work")).To(BeEmpty())

		u.sandboxWithDisks("second", kept)
		u.Expect(u.must("exec", "second", "--", "cat", "/work/file")).To(Equal("mine\n"))
		disk := u.boundDisk("work")
		u.must("delete", "namespace", u.namespace, "--wait=false")
		u.awaitDeletion(disk)
	})
}
