package providertest

import (
	"context"
	"errors"
	"slices"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// DiskPath is where Rig.DiskRequest mounts its first disk.
const DiskPath = "/work"

var diskCases = []testCase{
	{"a volume is made once, outlives its instance, and goes only when it is deleted", volumeOutlivesItsInstance},
	{"a volume that is missing is never replaced", missingVolumeIsNotReplaced},
}

// Keeper returns the provider, which must have disks.
func (r *Rig) Keeper() providers.DiskKeeper { return r.Provider.(providers.DiskKeeper) }

// NewDisk returns a disk that has never been used.
func (r *Rig) NewDisk(name string) providers.Disk {
	r.usesDisks = true
	return providers.Disk{Key: providers.NewDiskKey(uuid.NewUUID(), 1), Namespace: "tenant", Name: name, GiB: 1, New: true}
}

// DiskRequest is Request for a Pod that mounts its first disk at DiskPath, and the others beside it under their names.
func (r *Rig) DiskRequest(script string, disks ...providers.Disk) providers.LaunchRequest {
	r.T.Helper()
	pod := r.Pod(script)
	for i, disk := range disks {
		path := DiskPath
		if i > 0 {
			path = "/" + disk.Name
		}
		source := &corev1.CSIVolumeSource{Driver: v1alpha1.DiskDriver, VolumeAttributes: map[string]string{v1alpha1.DiskAttribute: disk.Name}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: disk.Name, VolumeSource: corev1.VolumeSource{CSI: source}})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: disk.Name, MountPath: path})
	}
	req := r.Request(pod)
	req.Disks = slices.Clone(disks)
	return req
}

// AttachDisks repeats the call for as long as it is throttled.
func (w *Workload) AttachDisks() (ids []string, err error) {
	w.rig.T.Helper()
	err = w.rig.Unthrottled(func() error {
		ids, err = w.rig.Keeper().AttachDisks(w.rig.T.Context(), w.Ref, w.Request.Disks)
		return err
	})
	return ids, err
}

// HoldWithDisks holds an instance, attaches its volumes, and returns it with their IDs.
func (r *Rig) HoldWithDisks(req providers.LaunchRequest) (*Workload, []string) {
	r.T.Helper()
	w := r.HoldRequest(req)
	ids, err := w.AttachDisks()
	r.Expect(err).NotTo(gomega.HaveOccurred())
	r.Expect(ids).To(gomega.HaveLen(len(req.Disks)))
	return w, ids
}

func (r *Rig) volumes() ([]providers.DiskRef, error) {
	return r.Keeper().ListDisks(context.Background())
}

// deleteVolumes ends each test that has used NewDisk, once its instances are gone.
func (r *Rig) deleteVolumes() {
	r.Eventually(func() ([]providers.DiskRef, error) {
		left, err := r.volumes()
		for _, volume := range left {
			err = errors.Join(err, r.Keeper().DeleteDisk(context.Background(), volume))
		}
		return left, err
	}).Should(gomega.BeEmpty(), "volumes were left behind")
}

func volumeOutlivesItsInstance(r *Rig) {
	disk := r.NewDisk("data")
	req := r.DiskRequest(Serve, disk)
	first, ids := r.HoldWithDisks(req)
	r.Expect(r.Launch(req)).To(gomega.HaveField("ID", first.Ref.ID))
	r.Expect(first.AttachDisks()).To(gomega.Equal(ids))
	ref := providers.DiskRef{Key: disk.Key}
	if r.suite.Driver.Capabilities().RegionalDisks {
		ref.Region = req.Offer.Region
	}
	r.Eventually(r.volumes).Should(gomega.ConsistOf(ref))

	stranger := r.suite.NewRig(r.T)
	r.Expect(stranger.volumes()).To(gomega.BeEmpty(), "another install sees the volume")
	first.Release()
	r.Expect(stranger.Keeper().DeleteDisk(r.T.Context(), ref)).To(gomega.Succeed())
	if cleaner, ok := r.Provider.(providers.Cleaner); ok {
		r.Expect(cleaner.CleanUp(r.T.Context())).To(gomega.Succeed())
	}

	disk.New = false
	second, again := r.HoldWithDisks(r.DiskRequest(Serve, disk))
	r.Expect(again).To(gomega.Equal(ids))
	second.Release()
	r.Expect(r.Unthrottled(func() error { return r.Keeper().DeleteDisk(r.T.Context(), ref) })).To(gomega.Succeed())
	r.Expect(r.volumes()).To(gomega.BeEmpty())
	r.Expect(r.Keeper().DeleteDisk(r.T.Context(), ref)).To(gomega.Succeed())
}

func missingVolumeIsNotReplaced(r *Rig) {
	disk := r.NewDisk("data")
	disk.New = false
	_, err := r.Launch(r.DiskRequest(Serve, disk))
	r.Expect(err).To(gomega.MatchError(providers.DiskLostError{Disk: disk}))
	r.Expect(r.Provider.List(r.T.Context())).To(gomega.BeEmpty())
	r.Expect(r.volumes()).To(gomega.BeEmpty())
}

// filesOutliveTheirInstance also swaps the disks' places, and restarts the provider.
func filesOutliveTheirInstance(r *Rig) {
	one, two := r.NewDisk("one"), r.NewDisk("two")
	run := func(script string, disks ...providers.Disk) {
		r.T.Helper()
		w, _ := r.HoldWithDisks(r.DiskRequest(script, disks...))
		w.Start(providers.Inputs{})
		r.Expect(ExitCode(w.Await(providers.Status.Finished))).To(gomega.BeZero())
		w.Release()
	}
	run(`echo first >`+DiskPath+`/file && echo second >/two/file`, one, two)
	r.Open()
	one.New, two.New = false, false
	run(`grep -x second `+DiskPath+`/file && grep -x first /one/file`, two, one)
}
