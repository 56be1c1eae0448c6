package ec2

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzAnEscapedFilterValueMatchesOnlyItself(f *testing.F) {
	for _, seed := range []string{"", "a.b", `a\*`, "*?", "(a|b", "line\nbreak", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		escaped := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`).Replace(value)
		exact, prefix := wildcards([]string{escaped}), wildcards([]string{escaped + "*"})
		if utf8.ValidString(value) && (!exact.MatchString(value) || exact.MatchString(value+"x") || !prefix.MatchString(value+"x")) {
			t.Errorf("%q became %s", escaped, exact)
		}
	})
}
