package aws

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	standin "github.com/nebula/nebula/tests/clouds/ec2"
)

func TestOffersAreTheCheapestTypesThatFit(t *testing.T) {
	r := newRig(t, standin.Faults{PageSize: 20}, SettingRegions, east)
	r.Eventually(r.Provider.Offers).WithArguments(cpuOnly).ShouldNot(BeEmpty())
	for name, tc := range map[string]struct {
		needs providers.Needs
		want  []string
	}{
		"CPU only, neither Arm nor burstable": {cpuOnly, []string{"c6i.large", "m6i.large", "r6i.large"}},
		"one GPU":                             {oneT4, []string{"g4dn.xlarge", "g4dn.2xlarge", "g4dn.4xlarge"}},
		"the system needs CPU":                {needs("T4", 1, "4", "1Gi"), []string{"g4dn.2xlarge", "g4dn.4xlarge"}},
		"the system needs memory":             {needs("T4", 1, "1", "32Gi"), []string{"g4dn.4xlarge"}},
		"no fraction of a GPU":                {needs("L4", 1, "1", "1Gi"), []string{"g6.xlarge", "g6.2xlarge"}},
		"bare metal if nothing else":          {needs("T4", 8, "1", "1Gi"), []string{"g4dn.metal"}},
		"an A100 by its memory":               {needs("A100-80GB", 8, "1", "1Gi"), []string{"p4de.24xlarge"}},
		"any A100":                            {needs("A100", 8, "1", "1Gi"), []string{"p4d.24xlarge", "p4de.24xlarge"}},
		"an A10":                              {needs("a10", 4, "1", "1Gi"), []string{"g5.12xlarge"}},
		"too many GPUs":                       {needs("H100", 9, "1", "1Gi"), nil},
		"not NVIDIA's":                        {needs("RADEON-PRO-V520", 1, "1", "1Gi"), nil},
		"too much CPU":                        {needs("", 0, "1e30", "1Gi"), nil},
		"too much disk":                       {providers.Needs{Disk: resource.MustParse("1e30")}, nil},
	} {
		offers := offersIn(r.Provider, east, onDemand, tc.needs)
		r.Expect(typesOf(offers)).To(Equal(tc.want), name)
		r.Expect(offers).NotTo(ContainElement(Or(HaveField("Note", Not(BeEmpty())), HaveField("SpareGPUs", Not(BeZero())))), name)
	}
	r.Expect(offersIn(r.Provider, east, spot, needs("T4", 2, "1", "1Gi"))).To(ConsistOf(And(
		HaveField("InstanceType", "g4dn.12xlarge"), HaveField("SpareGPUs", BeEquivalentTo(2)),
		HaveField("Note", ContainSubstring("T4:2 that fits the Pod, so it pays for the 4 GPUs")))))
}

func TestPricesComeFromTheAPIsOrElseAreBuiltIn(t *testing.T) {
	const tokyo = "ap-northeast-1"
	r := newRig(t, standin.Faults{}, SettingRegions, tokyo)
	price := func(tier v1alpha1.CapacityType, needs providers.Needs) providers.Price {
		return request(r.Rig, tokyo, tier, needs).Offer.Price - r.region(tokyo).extras(needs)
	}
	r.Eventually(price).WithArguments(onDemand, oneT4).Should(Equal(dollars(0.526 * 1.35)))
	r.Eventually(price).WithArguments(spot, oneT4).Should(Equal(dollars(0.319545)), "that of the dearest zone")

	r.server.SetFaults(standin.Faults{NoPricing: true})
	r.Open()
	r.Expect(price(onDemand, oneT4)).To(Equal(dollars(0.526)))
	r.Expect(price(onDemand, cpuOnly)).To(Equal(dollars(0.085)))
}

func TestAPriceIncludesTheDiskAndAnyPublicAddress(t *testing.T) {
	r := newRig(t, standin.Faults{NoPricing: true}, SettingPerRegion, west+": {privateAddress: true}")
	large := oneT4
	large.Disk = resource.MustParse("570Gi") // which makes 730 GiB, or a month's price of one for each hour
	r.Expect(request(r.Rig, east, onDemand, large).Offer.Price).To(Equal(dollars(0.526 + 0.08 + 0.005)))
	r.Expect(request(r.Rig, west, onDemand, large).Offer.Price).To(Equal(dollars(0.526 + 0.08)))
}

func TestOnlyEnabledRegionsAreOfferedEachWithItsGroup(t *testing.T) {
	for limit, want := range map[string]map[string]string{
		"":                        {east: "us", "us-east-2": "us", west: "us", "eu-west-1": "eu", "eu-central-1": "eu", "ap-northeast-1": "ap", "ap-south-1": "ap"},
		"EU-West-1, eu-south-1\n": {"eu-west-1": "eu"},
	} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t, standin.Faults{}, SettingRegions, limit)
			r.Eventually(func() map[string]string {
				groups := map[string]string{}
				for _, offer := range r.Provider.Offers(oneT4) {
					groups[offer.Region] = offer.Group
				}
				return groups
			}).Should(Equal(want))
		})
	}
}

func TestAnInterruptedSpotOfferIsAvoided(t *testing.T) {
	r := newRig(t, standin.Faults{})
	ref := r.launch(request(r.Rig, east, spot, oneT4))
	r.Expect(r.find(ref)).To(HaveField("State", providers.Held))
	announced := r.Events(providers.OffersChanged, providers.Key{})
	r.Eventually(r.server.Interrupt).WithArguments(ref.ID, time.Duration(0)).Should(Succeed())

	r.Eventually(r.Events).WithArguments(providers.InstanceChanged, ref.Key).Should(BeNumerically(">", 0), "the watch must notice by itself")
	r.Eventually(r.find).WithArguments(ref).Should(And(HaveField("State", providers.Gone), HaveField("Message", ContainSubstring("Spot"))))
	r.Expect(r.Events(providers.OffersChanged, providers.Key{})).To(BeNumerically(">", announced))
	r.Expect(typesOf(offersIn(r.Provider, east, spot, oneT4))).To(Equal([]string{"g4dn.2xlarge", "g4dn.4xlarge"}))
	r.Expect(typesOf(offersIn(r.Provider, east, onDemand, oneT4))).To(ContainElement("g4dn.xlarge"))
	r.Expect(typesOf(offersIn(r.Provider, west, spot, oneT4))).To(ContainElement("g4dn.xlarge"))
}

func TestAcceleratorsAreThoseOfTheCatalog(t *testing.T) {
	r := newRig(t, standin.Faults{}, SettingRegions, east)
	r.Eventually(r.Provider.(providers.Cataloger).Accelerators).Should(And(ContainElements("T4", "A10G", "A100-80GB"), Not(ContainElement(""))))
}
