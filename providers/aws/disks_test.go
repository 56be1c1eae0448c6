package aws

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
	standin "github.com/nebula/nebula/tests/clouds/ec2"
)

// usedDisk returns a disk that an instance has had, and its zone.
func (r rig) usedDisk(name string) (providers.Disk, string) {
	r.T.Helper()
	disk := r.NewDisk(name)
	w, _ := r.HoldWithDisks(r.DiskRequest(providertest.Serve, disk))
	w.Release()
	disk.New = false
	return disk, r.record(w.Ref).Zone
}

func TestAVolumeIsMadeOnceThoughRepliesAreLostAndLate(t *testing.T) {
	r := newRig(t, standin.Faults{}, SettingTags, "{team: ml}")
	disk := r.NewDisk("data")
	disk.GiB = 100
	w := r.HoldRequest(r.DiskRequest(providertest.Serve, disk))
	r.Expect(r.server.Ledger().Disks).To(BeEmpty(), "a volume waits for its zone to have capacity")

	r.server.SetFaults(standin.Faults{Lag: time.Second, LostReplies: map[string]int{"CreateVolume": 1, "AttachVolume": 1}})
	ids, err := w.AttachDisks()
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(r.server.Ledger().Disks).To(ConsistOf(And(
		HaveField("ID", ids[0]), HaveField("GiB", 100), HaveField("Encrypted", true), HaveField("Type", "gp3"), HaveField("Instances", ConsistOf(w.Ref.ID)),
		HaveField("Tags", Equal(standin.Tags{"Name": "nebula/tenant/data", "team": "ml", providers.TagInstall: r.Install, providers.TagDisk: string(disk.Key)})),
	)))
	r.Expect(r.Keeper().DeleteDisk(t.Context(), providers.DiskRef{Key: disk.Key, Region: east})).To(MatchError(ContainSubstring("VolumeInUse")))
}

func TestAVolumeKeepsLaunchesInItsZone(t *testing.T) {
	r := newRig(t, standin.Faults{})
	disk, zone := r.usedDisk("data")

	r.server.SetFaults(standin.Faults{Shortages: []standin.Shortage{{Zone: zone}}})
	_, err := r.Launch(r.DiskRequest(providertest.Serve, disk))
	r.Expect(err).To(MatchError(providers.ErrNoCapacity))
	other, otherZone := r.usedDisk("other")
	r.Expect(otherZone).NotTo(Equal(zone))

	r.server.SetFaults(standin.Faults{})
	_, err = r.Launch(r.DiskRequest(providertest.Serve, disk, other))
	r.Expect(err).To(And(MatchError(providers.ErrInvalidRequest), MatchError(ContainSubstring("no instance can have both"))))
	w, _ := r.HoldWithDisks(r.DiskRequest(providertest.Serve, r.NewDisk("new"), other))
	r.Expect(r.record(w.Ref).Zone).To(Equal(otherZone))
}

func TestAPolicyFromBeforeDisksRefusesOnlyPodsWithDisksAndCostsNothing(t *testing.T) {
	r := newRig(t, standin.Faults{Denied: []string{"ec2:DescribeVolumes", "ec2:CreateVolume", "ec2:AttachVolume", "ec2:DeleteVolume"}})
	_, err := r.Launch(r.DiskRequest(providertest.Serve, r.NewDisk("data")))
	r.Expect(err).To(And(MatchError(providers.ErrCredentials), MatchError(ContainSubstring("examples/aws/iam-policy.json"))))
	r.Expect(scopeOf(err)).To(Equal(v1alpha1.ScopeClaim))
	r.Expect(r.server.Ledger().Instances).To(BeEmpty())
	_, err = r.Keeper().ListDisks(t.Context())
	r.Expect(err).To(MatchError(providers.ErrCredentials))
	r.launch(r.request())
}
