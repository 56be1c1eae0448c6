package modal

import (
	"strconv"
	"testing"

	sdk "github.com/modal-labs/modal-client/go"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/providers"
)

func TestDisksAreListedAcrossPagesAndNamedVolumesAreNotAmongThem(t *testing.T) {
	r := newRig(t)
	p := r.Provider.(*provider)
	c, err := p.connect(t.Context(), &p.calls)
	r.Expect(err).NotTo(HaveOccurred())
	disk := r.NewDisk("data")
	_, err = p.disk(t.Context(), c, disk)
	r.Expect(err).NotTo(HaveOccurred())

	// This is as near as a tenant can come to a disk's name.
	req := providers.LaunchRequest{Key: r.Key(), Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "disk"}}}
	for i := range volumePageSize {
		_, err := c.Volumes.FromName(t.Context(), volumeName(req, r.Install+strconv.Itoa(i)), &sdk.VolumeFromNameParams{CreateIfMissing: true})
		r.Expect(err).NotTo(HaveOccurred())
	}
	r.Expect(p.ListDisks(t.Context())).To(ConsistOf(providers.DiskRef{Key: disk.Key}))
}
