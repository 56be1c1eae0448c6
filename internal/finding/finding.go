// Package finding gathers the outcomes of kubectl nebula doctor's checks, some of which the manager makes.
package finding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
)

// maxFindings bounds those of one check, since one fault can touch a whole fleet.
const maxFindings = 20

// Check is one subject's findings. None can be added without its fix.
type Check struct {
	Name     string
	Findings []v1alpha1.Finding
}

// Fail adds something that is broken.
func (c *Check) Fail(fix, format string, args ...any) {
	c.add(v1alpha1.VerdictFailed, fix, format, args...)
}

// Warn adds something that may be meant.
func (c *Check) Warn(fix, format string, args ...any) {
	c.add(v1alpha1.VerdictWarning, fix, format, args...)
}

// Skip adds something that could not be looked at.
func (c *Check) Skip(fix, format string, args ...any) {
	c.add(v1alpha1.VerdictSkipped, fix, format, args...)
}

func (c *Check) add(verdict v1alpha1.Verdict, fix, format string, args ...any) {
	c.Findings = append(c.Findings, v1alpha1.Finding{Check: c.Name, Verdict: verdict, Message: text.Message(fmt.Sprintf(format, args...)), Fix: fix})
}

// Or returns the findings, the worst first. If there are none, it says that all is well.
func (c *Check) Or(format string, args ...any) []v1alpha1.Finding {
	if len(c.Findings) == 0 {
		c.add(v1alpha1.VerdictOK, "", format, args...)
	}
	order := []v1alpha1.Verdict{v1alpha1.VerdictFailed, v1alpha1.VerdictWarning, v1alpha1.VerdictSkipped}
	slices.SortStableFunc(c.Findings, func(a, b v1alpha1.Finding) int {
		return slices.Index(order, a.Verdict) - slices.Index(order, b.Verdict)
	})
	if more := len(c.Findings) - maxFindings; more > 0 {
		verdict := c.Findings[maxFindings].Verdict
		c.Findings = c.Findings[:maxFindings]
		c.add(verdict, "mend those above, and run this again", "and %d more", more)
	}
	return c.Findings
}

// Some lists the first few of some names.
func Some(names []string) string {
	const few = 8
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
