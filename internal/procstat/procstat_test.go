package procstat

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

const afterName = " Z 42 7 7 0 -1 4194560 100 0 0 0 100 20 3 4 20 0 1 0 5000 8192000 250 0\n"

func FuzzAProcessNameCannotHideItsParent(f *testing.F) {
	f.Add("sleep")
	f.Add("a) R 1 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		_, _ = Parse(name)
		NewWithT(t).Expect(Parse("7 (" + name + ")" + afterName)).To(Equal(Process{Parent: 42, Zombie: true, CPU: 1270 * time.Millisecond, Pages: 250}))
	})
}

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	for _, stat := range []string{"", "7 (sleep) Z 42 7 7", "7 (sleep)" + strings.Replace(afterName, "100 20", "x 20", 1)} {
		NewWithT(t).Expect(Parse(stat)).Error().To(HaveOccurred(), stat)
	}
}
