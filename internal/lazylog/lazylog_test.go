package lazylog

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

type counter struct{ encoded *int }

func (c counter) String() string {
	*c.encoded++
	return "counted"
}

func TestValuesAreEncodedOnlyForALineThatIsWritten(t *testing.T) {
	g := NewWithT(t)
	var out strings.Builder
	encoded := 0
	parent := zap.New(zap.WriteTo(&out), Option).WithValues("a", counter{&encoded})
	first, second := parent.WithValues("b", 1), parent.WithValues("c", 2)
	first.V(1).Info("hidden")
	g.Expect(encoded).To(BeZero())

	first.Info("one", "d", 3)
	second.Info("two")
	g.Expect(strings.Fields(out.String())).To(HaveExactElements(
		HaveSuffix(`"msg":"one","a":"counted","b":1,"d":3}`), HaveSuffix(`"msg":"two","a":"counted","c":2}`)))
}
