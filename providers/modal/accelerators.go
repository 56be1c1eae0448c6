package modal

import (
	"maps"
	"slices"
)

// Accelerators implements providers.Cataloger.
func (p *provider) Accelerators() []string { return slices.Collect(maps.Keys(p.settings.prices.gpus)) }
