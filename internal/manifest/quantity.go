package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// quantityFields hold amounts, or maps of them, in the kinds that are planned.
	quantityFields = []string{"resources", "overhead", "sizelimit", "divisor", "size", "capability"}
	hugeExponent   = regexp.MustCompile(`^\s*[-+]?[0-9.]*[eE][-+]?[0-9]{3,}\s*$`)
)

// checkQuantities refuses an amount such as 1e-999999999, which would take hours to decode.
func checkQuantities(value any, amount bool) error {
	switch value := value.(type) {
	case string:
		if amount && hugeExponent.MatchString(value) {
			return fmt.Errorf("the amount %.32q is out of range", value)
		}
	case []any:
		for _, item := range value {
			if err := checkQuantities(item, amount); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, item := range value {
			if err := checkQuantities(item, amount || slices.ContainsFunc(quantityFields, func(name string) bool { return strings.EqualFold(name, key) })); err != nil {
				return err
			}
		}
	}
	return nil
}
