package modal

import (
	"context"
	"io"

	"github.com/nebula/nebula/providers"
)

// ResourceMetrics implements providers.Meter. It is errors.ErrUnsupported from an agent that is too old to measure.
func (p *provider) ResourceMetrics(ctx context.Context, ref providers.Ref) (io.ReadCloser, error) {
	w := p.watch(ref)
	// A scrape must neither wait for a session nor hurry one past resumeRate.
	if _, err := w.agent.Status(); err != nil {
		return nil, w.explain(err)
	}
	metrics, err := w.agent.ResourceMetrics(ctx)
	return metrics, w.explain(err)
}
