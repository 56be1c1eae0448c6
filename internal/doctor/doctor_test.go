package doctor

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func TestEveryKindOfTheChartIsLookedFor(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob("../../charts/nebula/files/crds/*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	var installed []string
	for _, file := range files {
		data, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		var crd apiextensionsv1.CustomResourceDefinition
		g.Expect(yaml.Unmarshal(data, &crd)).To(Succeed())
		installed = append(installed, crd.Spec.Names.Kind)
	}
	g.Expect(kinds).To(ConsistOf(installed))
}
