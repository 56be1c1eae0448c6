package aws

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/providers"
	standin "github.com/nebula/nebula/tests/clouds/ec2"
)

func TestAcceleratorsAreThoseOfTheCatalog(t *testing.T) {
	r := newRig(t, standin.Faults{}, SettingRegions, east)
	r.Eventually(r.Provider.(providers.Cataloger).Accelerators).Should(And(ContainElements("T4", "A10G", "A100-80GB"), Not(ContainElement(""))))
}
