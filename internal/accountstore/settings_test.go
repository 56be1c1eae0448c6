package accountstore

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/providers"
)

func TestAFileKeepsItsProfileUntilAnotherIsNamed(t *testing.T) {
	for named, want := range map[string]string{"": "gpus", "other": "other"} {
		settings, err := Merge("aws", nil, map[string]providers.Settings{
			"nebula-aws-settings":    {"profile": []byte(named)},
			"nebula-aws-credentials": {"fileProfile": []byte("gpus")},
		})
		NewWithT(t).Expect(settings.Text("profile"), err).To(Equal(want))
	}
}
