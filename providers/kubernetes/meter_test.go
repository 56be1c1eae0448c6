//go:build !e2e

package kubernetes

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/providers"
)

func TestTheMembersRatesBecomeCountersWithOneCallForAllPods(t *testing.T) {
	r, setFault := behindProxy(t)
	m := r.Provider.(*member)
	read := func(pod string) (string, error) {
		report, err := m.ResourceMetrics(t.Context(), providers.Ref{ID: "remote/" + pod})
		if err != nil {
			return "", err
		}
		text, err := io.ReadAll(report)
		return string(text), err
	}
	r.Expect(read("a")).Error().To(MatchError(errors.ErrUnsupported), "the example role allows the call, and this member has no metrics API")

	var lists atomic.Int32
	measure := func(second int, cpu string) {
		setFault(func(w http.ResponseWriter, req *http.Request, apiServer http.Handler) {
			if !strings.HasPrefix(req.URL.Path, "/apis/metrics.k8s.io/") || req.FormValue("labelSelector") != m.selector() {
				apiServer.ServeHTTP(w, req)
				return
			}
			lists.Add(1)
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"items": [{"metadata": {"namespace": "remote", "name": "a"}, "timestamp": %q, "window": "10s",
				"containers": [{"name": "main", "usage": {"cpu": %q, "memory": "2Ki"}}]}]}`, time.Unix(int64(second), 0).Format(time.RFC3339), cpu)
		})
		// The first call may meet a connection that the fault has closed.
		r.Eventually(func() (string, error) {
			m.meter.listed = time.Time{}
			return read("a")
		}).ShouldNot(BeEmpty())
	}
	const labels = `{container="main",namespace="remote",pod="a"} `
	for _, step := range []struct {
		second   int
		cpu, sum string
	}{{100, "500m", "5 100000"}, {100, "500m", "5 100000"}, {130, "2", "65 130000"}, {145, "0", "65 145000"}} {
		measure(step.second, step.cpu)
		r.Expect(read("a")).To(And(ContainSubstring("seconds_total"+labels+step.sum+"\n"), ContainSubstring("bytes"+labels+"2048 ")))
	}

	m.meter.listed = time.Now().Add(time.Hour)
	lists.Store(0)
	r.Expect(read("unmeasured")).NotTo(ContainSubstring("main"))
	r.Expect(lists.Load()).To(BeZero())
}
