package kubeletapi

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/internal/usage"
)

// onePod is a node that has a Pod of this name.
type onePod string

func (name onePod) Report(context.Context) (usage.Report, error) {
	return usage.Report{Node: &usage.Sample{}, Containers: []usage.Container{{Pod: string(name)}}}, nil
}

func TestResourceMetricsAreByNodeAndNeedTheRightToThem(t *testing.T) {
	f := newFixture(t, func(s *Server) { s.Meters = map[string]Meter{"nebula-a": onePod("on-a"), "nebula-b": onePod("on-b")} })
	scraper := func(name string, nodes ...string) caller {
		name = f.node + name
		f.create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"nodes/metrics"}, Verbs: []string{"get"}, ResourceNames: nodes},
		}})
		f.create(&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name}, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}},
		})
		return caller{certificate: clusterCA.issue(name)}
	}
	ofA, ofAll := scraper("a", "nebula-a"), scraper("all")
	onA, onB, total := ContainSubstring(`pod="on-a"`), ContainSubstring(`pod="on-b"`), ContainSubstring(usage.NodeCPU)

	f.eventuallyGet(ofA, "/metrics/resource/nebula-a").Should(And(HavePrefix("200 "), onA, Not(onB), total))
	f.eventuallyGet(ofAll, "/metrics/resource").Should(And(HavePrefix("200 "), onA, onB, Not(total)))
	f.eventuallyGet(ofAll, "/metrics/resource/real").Should(HavePrefix("404 "))

	for _, path := range []string{"/metrics/resource", "/metrics/resource/nebula-b"} {
		f.Expect(f.get(caller{}, path)).To(Equal("401 Unauthorized"))
		f.Expect(f.get(ofA, path)).To(And(HavePrefix("403 "), ContainSubstring("subresource=metrics")))
	}
	f.Expect(f.get(ofAll, logsPath(f.pod.Name))).To(HavePrefix("403 "))
}
