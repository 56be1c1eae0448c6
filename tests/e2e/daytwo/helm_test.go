//go:build e2e

package daytwo

import (
	"slices"
	"testing"

	"github.com/nebula/nebula/tests/cluster"
)

func TestHelm3(t *testing.T) { liveWithARelease(t, "helm") }

func TestHelm4(t *testing.T) { liveWithARelease(t, "helm4") }

// This is the part of that life which CI has time for.
func TestUpgradeAndUninstall(t *testing.T) {
	s := story{newAdmin(t, "helm4").newFleet()}
	s.step("an older chart runs a Pod on every provider", s.installOlderChart)
	s.step("an upgrade with reused values brings new CRDs and disturbs nothing", s.upgradeReusingValues)
	s.step("a refused uninstall goes on with the annotation, and leaves only CRDs", s.drainByAnnotation)
}

// story is a release's life, from an install of an older chart to the last uninstall.
type story struct{ *fleet }

func liveWithARelease(t *testing.T, helm string) {
	s := story{newAdmin(t, helm).newFleet()}
	s.step("an older chart runs a Pod on every provider", s.installOlderChart)
	installed := s.providerSecrets()

	s.step("an upgrade with reused values brings new CRDs and disturbs nothing", s.upgradeReusingValues)
	s.step("a new image tag without the files loses no credentials", s.upgradeToABadTag)
	s.step("a rollback brings the older chart back", func() { s.rollBack(installed) })
	s.step("a manager that restarts with no provider values still places Pods", s.upgradeWithNoProviderValues)
	s.step("a retired provider takes no new Pods and releases its old ones", s.retireModal)
	s.step("a rotated token is taken up, and nothing restarts", s.rotateModalToken)
	if helm == "helm4" {
		s.step("only a field that was changed by hand conflicts", s.overruleAHandEdit)
	}

	s.step("an uninstall is refused, and a rollback recovers from that", s.refuseAndRecover)
	s.step("the hook does nothing when it is applied like any manifest", s.applyTheHook)
	s.step("a reinstall adopts what an uninstall without hooks left running", s.reinstall)
	if helm == "helm" {
		s.step("Helm 4 takes the release over", s.handOverToHelm4)
	}
	s.step("a refused uninstall goes on with the annotation, and leaves only CRDs", s.drainByAnnotation)
	s.step("values can have an uninstall drain and remove the CRDs", s.drainByValue)
}

// release runs a Helm command on the release.
func (s story) release(command string, args ...string) string {
	s.t.Helper()
	return s.must("", s.helm, slices.Concat([]string{command, cluster.Release}, args)...)
}

// deploy installs or upgrades to the chart under test.
func (s story) deploy(command string, flags []string, more ...string) {
	s.t.Helper()
	s.release(command, slices.Concat([]string{s.Chart}, flags, more)...)
}

// names lists what kubectl finds.
func (s story) names(query ...string) (string, error) {
	return s.run("", "kubectl", append([]string{"get", "--output=name"}, query...)...)
}
