package podnet

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestALongNameMakesAValidHostname(t *testing.T) {
	pod := new(corev1.Pod)
	pod.Name = strings.Repeat("a", 62) + "-suffix"
	NewWithT(t).Expect(Hostname(pod)).To(Equal(strings.Repeat("a", 62)))
}
