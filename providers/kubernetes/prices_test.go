package kubernetes

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nebula/nebula/providers"
)

func openWith(key, value string) (providers.Provider, error) {
	settings := kubeconfig("https://member.invalid", nil, "token")
	settings[key] = []byte(value)
	return Driver{}.Open(providers.Config{Settings: settings})
}

func TestAPriceCoversTheWholeRequestOrIsUnknown(t *testing.T) {
	cpu := providers.Needs{CPU: resource.MustParse("1500m"), Memory: resource.MustParse("4Gi")}
	gpu := cpu
	gpu.Accelerator, gpu.GPUs = "H100", 2
	for name, tc := range map[string]struct {
		prices string
		needs  providers.Needs
		want   string
	}{
		"no prices":             {"", cpu, ""},
		"numbers and strings":   {`{cpuCore: 0.02, memoryGiB: "0.005", gpus: {h100: 2.5}}`, gpu, "5.05"},
		"CPU only":              {`{"cpuCore":".02","memoryGiB":"5e-3"}`, cpu, "0.05"},
		"another GPU":           {"{cpuCore: 1, gpus: {T4: 1, H100: null}}", gpu, ""},
		"only GPUs have prices": {"gpus: {H100: 2}", gpu, "4.00"},
		"and no GPU is wanted":  {"gpus: {H100: 2}", cpu, ""},
		"a free GPU":            {"gpus: {H100: 0}", gpu, "0.00"},
		"a free CPU":            {"cpuCore: 0", cpu, "0.00"},
		"an absurd request":     {"cpuCore: 1", providers.Needs{CPU: resource.MustParse("1e18")}, ""},
	} {
		g := NewWithT(t)
		p, err := openWith(settingPrices, tc.prices)
		g.Expect(err).NotTo(HaveOccurred(), name)
		g.Expect(p.Offers(tc.needs)[0].Price.String()).To(Equal(tc.want), name)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	g := NewWithT(t)
	for text, want := range map[string]string{
		"cpuCore: free":        "prices.cpuCore must be",
		`cpuCore: ""`:          "prices.cpuCore must be",
		"memoryGiB: NaN":       "prices.memoryGiB must be",
		"gpus: {T4: -1}":       "prices.gpus.T4 must be",
		"gpus: {T4: 1001}":     "prices.gpus.T4 must be",
		"gpus: {T4: 1, t4: 2}": "prices.gpus.t4 is given twice",
		"cpu: 1":               `unknown field "cpu"`,
		"3":                    "prices takes",
	} {
		g.Expect(openWith(settingPrices, text)).Error().To(MatchError(ContainSubstring(want)), text)
	}
	g.Expect(openWith(settingNetwork, "a b")).Error().To(MatchError(HavePrefix("network must be")))
}

func TestAnOfferNamesItsNetworkAndWaitsForTheFirstList(t *testing.T) {
	g := NewWithT(t)
	p, err := openWith(settingNetwork, "mesh\n")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(p.Offers(providers.Needs{Accelerator: "T4", GPUs: 1})).
		To(ConsistOf(And(HaveField("Network", "mesh"), HaveField("Unavailable", unavailableUnlisted))))
}
