package kubelet

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyABlankDeviceIsFormatted(t *testing.T) {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	g := NewWithT(t)
	blank := func() string {
		device := filepath.Join(t.TempDir(), "device")
		g.Expect(os.WriteFile(device, make([]byte, 4<<20), 0o600)).To(Succeed())
		return device
	}
	probe := func(device string) (string, error) { return output(t.Context(), "blkid", "-p", device) }

	ours := blank()
	g.Expect(formatIfBlank(t.Context(), ours)).To(Succeed())
	g.Expect(probe(ours)).To(ContainSubstring(`TYPE="ext4"`))

	foreign, partitioned := blank(), blank()
	_, err := output(t.Context(), "mkswap", foreign)
	g.Expect(err).NotTo(HaveOccurred())
	table := make([]byte, 4<<20)
	copy(table[446:], []byte{0, 0, 0, 0, 0x83, 0, 0, 0, 0, 8, 0, 0, 0, 8, 0, 0})
	copy(table[510:], []byte{0x55, 0xaa})
	g.Expect(os.WriteFile(partitioned, table, 0o600)).To(Succeed())

	for _, device := range []string{ours, foreign, partitioned} {
		before, err := probe(device) // with its UUID, which a format would change
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(formatIfBlank(t.Context(), device)).To(Succeed())
		g.Expect(probe(device)).To(Equal(before))
	}
	g.Expect(formatIfBlank(t.Context(), t.TempDir())).To(MatchError(ContainSubstring("reading the disk")))
}
