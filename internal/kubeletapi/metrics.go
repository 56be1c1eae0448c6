package kubeletapi

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/nebula/nebula/internal/usage"
)

// Meter measures one virtual node.
type Meter interface {
	Report(ctx context.Context) (usage.Report, error)
}

// resourceMetrics answers for the node in the path. A kubelet's own path does not tell which node was
// meant, so it has the Pods of all and the total of none.
func (s *Server) resourceMetrics(w http.ResponseWriter, r *http.Request, guard *guard) error {
	ctx, node := r.Context(), r.PathValue("node")
	caller, err := guard.authenticate(r)
	if err == nil {
		err = guard.authorize(ctx, caller, "get", "metrics", node)
	}
	if err != nil {
		return err
	}

	var report usage.Report
	switch meter, ours := s.Meters[node]; {
	case node == everyNode:
		report, err = s.everyPod(ctx)
	case ours:
		report, err = meter.Report(ctx)
	default:
		err = refusal{http.StatusNotFound, fmt.Sprintf("%q is not a virtual node", node)}
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.Copy(w, report.Text())
	return nil
}

func (s *Server) everyPod(ctx context.Context) (usage.Report, error) {
	var all errgroup.Group
	containers := make([][]usage.Container, len(s.Meters))
	for i, meter := range slices.Collect(maps.Values(s.Meters)) {
		all.Go(func() error {
			report, err := meter.Report(ctx)
			containers[i] = report.Containers
			return err
		})
	}
	err := all.Wait()
	return usage.Report{Containers: slices.Concat(containers...)}, err
}
