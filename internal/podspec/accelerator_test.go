package podspec

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestParseAccelerator(t *testing.T) {
	g := NewWithT(t)
	for text, want := range map[string]string{"h100": "H100:1", "A100-80gb:8": "A100-80GB:8", "cpu": ""} {
		g.Expect(ParseAccelerator(text)).To(HaveField("GPUString()", want))
	}
	for _, text := range []string{"", ":2", "H100:", "H100:0", "H100:2:2", "H100:99999", "CPU:2", "H100 x8"} {
		g.Expect(ParseAccelerator(text)).Error().To(MatchError(ContainSubstring("TYPE:COUNT")), text)
	}
}

func FuzzParseAccelerator(f *testing.F) {
	f.Add("h100:8")
	f.Fuzz(func(t *testing.T, text string) {
		if needs, err := ParseAccelerator(text); err == nil && needs.GPUs > 0 {
			NewWithT(t).Expect(ParseAccelerator(needs.GPUString())).To(Equal(needs))
		}
	})
}
