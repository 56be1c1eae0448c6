package aws

// Accelerators implements providers.Cataloger.
func (p *provider) Accelerators() (types []string) {
	p.mu.Lock()
	regions := p.offering
	p.mu.Unlock()
	for _, r := range regions {
		r.market.mu.RLock()
		for _, s := range r.market.shapes {
			if s.gpu != "" {
				types = append(types, s.gpu)
			}
		}
		r.market.mu.RUnlock()
	}
	return types
}
