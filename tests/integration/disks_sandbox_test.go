package integration

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

func (w *world) sandboxWithDisk(name, size string, policy v1alpha1.DiskReclaimPolicy) *v1alpha1.Sandbox {
	w.t.Helper()
	sandbox := &v1alpha1.Sandbox{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name}, Spec: v1alpha1.SandboxSpec{
		NodePoolRef: w.name, Disks: []v1alpha1.SandboxDisk{{Name: "data", Size: resource.MustParse(size), MountPath: "/work", ReclaimPolicy: policy}},
	}}
	w.create(sandbox)
	return sandbox
}

func beKeptFromDisk(reason, message string) types.GomegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))))
}

func TestAKeptDiskPassesToAnotherSandboxOnlyWhenItsOwnIsGone(t *testing.T) {
	w := storing(parallel(t))
	disk, first := w.diskNamed("data"), w.sandboxWithDisk("first", "10Gi", "")
	w.await(first, HaveField("Status.Phase", v1alpha1.SandboxReady))
	w.edit(first, func() { first.Spec.Suspend = true })
	w.await(disk, HaveField("Status.Holder", BeNil()))

	second := w.sandboxWithDisk("second", "5Gi", v1alpha1.DiskDelete)
	w.await(second, beKeptFromDisk(v1alpha1.ReasonDiskInUse, "belongs to Sandbox first"))
	w.Expect(w.now(disk).GetOwnerReferences()).To(BeEmpty(), "deleting a Sandbox that only waits would delete the Disk")
	w.delete(second)
	w.delete(first)

	w.await(w.sandboxWithDisk("larger", "11Gi", ""), beKeptFromDisk(v1alpha1.ReasonDiskUnavailable, "has 10Gi and cannot grow to 11Gi"))
	third := w.sandboxWithDisk("third", "5Gi", v1alpha1.DiskDelete)
	w.await(third, HaveField("Status.Phase", v1alpha1.SandboxReady))
	w.Expect(w.now(disk).GetOwnerReferences()).To(ConsistOf(HaveField("UID", third.UID)))
	w.Expect(w.volumes()).To(ConsistOf(HaveField("Instances", HaveLen(2))))

	// There is no garbage collector here, so the Disk stays as it would for a moment.
	w.delete(third)
	w.await(w.sandboxWithDisk("fourth", "5Gi", ""), beKeptFromDisk(v1alpha1.ReasonDiskUnavailable, "is being deleted"))
}

func TestASandboxDoesNotResumeOnAnEmptyDisk(t *testing.T) {
	w := storing(parallel(t))
	disk, sandbox := w.diskNamed("data"), w.sandboxWithDisk("dev", "10Gi", "")
	w.await(sandbox, HaveField("Status.Phase", v1alpha1.SandboxReady))
	w.edit(sandbox, func() { sandbox.Spec.Suspend = true })
	w.delete(disk)
	w.awaitGone(disk)
	w.edit(sandbox, func() { sandbox.Spec.Suspend = false })
	w.await(sandbox, beKeptFromDisk(v1alpha1.ReasonDiskUnavailable, "was deleted"))
	w.Expect(w.ledger()).To(HaveLen(1))
}

func TestMistakesAboutDisksAreRefusedWithTheirFix(t *testing.T) {
	w := parallel(t)
	for disk, refusal := range map[string]string{
		"name: a.b-c, size: 1.5Gi, mountPath: /home/me/":               "",
		"name: data, size: 1073741824, mountPath: /devs":               "",
		"name: data, size: 100, mountPath: /work":                      "with its unit",
		"name: data, size: 17Ti, mountPath: /work":                     "16Ti",
		"name: data, size: '1e1.5', mountPath: /work":                  "16Ti",
		"name: Data, size: 1Gi, mountPath: /work":                      "disks[0].name",
		"name: data, size: 1Gi, mountPath: work":                       "absolute path",
		"name: data, size: 1Gi, mountPath: /":                          "absolute path",
		"name: data, size: 1Gi, mountPath: /a/../proc":                 "absolute path",
		"name: data, size: 1Gi, mountPath: /dev/x":                     "absolute path",
		"name: data, size: 1Gi, mountPath: /work, reclaimPolicy: Keep": "Retain",
	} {
		manifest := w.manifest(fmt.Sprintf("{apiVersion: %s, kind: Sandbox, metadata: {namespace: %s, name: dev}, spec: {nodePoolRef: pool, disks: [{%s}]}}",
			v1alpha1.GroupVersion, w.name, disk))
		if err := admin.Create(t.Context(), manifest, client.DryRunAll); refusal == "" {
			w.Expect(err).NotTo(HaveOccurred(), disk)
		} else {
			w.Expect(err).To(MatchError(ContainSubstring(refusal)), disk)
		}
	}

	disk := w.disk("data")
	disk.Spec.Size = resource.MustParse("20Gi")
	w.Expect(admin.Update(t.Context(), disk)).To(MatchError(ContainSubstring("cannot be resized")))

	w.Expect(w.refusal(mounting("../other/data"))).To(ContainSubstring("name a Disk of the Pod's namespace"))
	w.Expect(w.refusal(mounting(""))).To(ContainSubstring("name a Disk of the Pod's namespace"))
	w.Expect(w.refusal(mounting("data", "data"))).To(ContainSubstring("another volume has the same Disk"))
	w.Expect(w.refusal(mounting("a", "b", "c", "d", "e", "f", "g", "h", "i"))).To(ContainSubstring("at most 8"))
	w.Expect(w.refusal(mounting("data"), member("train", 0, 2))).To(ContainSubstring("a gang's member cannot have a Disk"))
	w.Expect(w.refusal(mounting("data"), func(pod *corev1.Pod) { pod.Spec.Volumes[0].CSI.VolumeAttributes["devices"] = "/dev/xvda" })).
		To(ContainSubstring("has only the attribute name"))
}
