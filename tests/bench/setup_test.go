//go:build bench

package bench

import (
	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"

	"github.com/nebula/nebula/tests/clouds/ec2"
	"github.com/nebula/nebula/tests/cluster"
)

// installWith installs the chart until the test ends.
func (b *bench) installWith(flags values.Options) {
	b.t.Cleanup(func() { b.Expect(b.Uninstall(b.ctx)).To(Succeed()) })
	b.Expect(b.Install(b.ctx, flags)).To(Succeed())
}

// startModal runs the stand-in until the test ends, and adds the values that lead to it.
func (b *bench) startModal(flags *values.Options) *cluster.Modal {
	standIn := &cluster.Modal{}
	b.t.Cleanup(func() { b.Expect(standIn.Stop(b.ctx)).To(Succeed()) })
	b.Expect(standIn.Start(b.ctx, b.Cluster)).To(Succeed())
	b.Expect(standIn.AddFlags(b.ctx, flags, b.t.TempDir())).To(Succeed())
	return standIn
}

// startEC2 does for EC2 what startModal does for Modal.
func (b *bench) startEC2(options ec2.Options, flags *values.Options) *ec2.Server {
	standIn, err := ec2.Start(options)
	b.Expect(err).NotTo(HaveOccurred())
	b.t.Cleanup(func() { b.Expect(standIn.Close()).To(Succeed()) })
	flags.StringValues = append(flags.StringValues, "providers.aws.endpoint="+standIn.URL(),
		"providers.aws.accessKeyID="+ec2.DefaultKey.ID, "providers.aws.secretAccessKey="+ec2.DefaultKey.Secret)
	return standIn
}
