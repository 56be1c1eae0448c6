//go:build e2e && !nomachines

package e2e

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestAPodOnAWSCallsTheServicesThatItsPoolListsAndNoOthers(t *testing.T) {
	u := onAWS(t)
	u.serverService("store")
	u.serverService("private")
	u.start(onRealNode(u.server("local")))
	pool := cluster.Pool(u.namespace, "aws")
	pool.Spec.ClusterAccess = []v1alpha1.ServiceReference{{Namespace: u.namespace, Name: "store"}, {Namespace: u.namespace, Name: "absent"}}
	u.create(pool)
	// It calls the moment that it starts, and serves on the Service's own port too.
	pod := u.start(newPod(u.namespace, "remote", pool.Name, "httpd -p 80; wget -qO /tmp/first http://store/; "+idle))
	call := func(host string) (string, error) {
		return u.try("exec", pod.Name, "--", "wget", "-qO-", "http://"+host+"/")
	}

	u.Expect(u.shell(pod, "await up; cat /tmp/first")).To(Equal("local\n"))
	for _, suffix := range []string{"", ".svc", ".svc.cluster.local"} {
		u.Expect(call("store." + u.namespace + suffix)).To(Equal("local\n"))
	}
	u.Expect(u.shell(pod, "seq 200000 | nc store 7000 | tail -n 1")).To(Equal("200000\n"), "the answer outlasts a half-close")
	u.Expect(u.shell(pod, "for i in $(seq 20); do wget -qO- http://store/ & done | wc -l")).To(Equal("20\n"))

	u.Expect(u.shell(pod, "cat /etc/hosts")).NotTo(ContainSubstring("private"))
	for _, host := range []string{"store:8080", "absent", "127.86.0.3"} {
		u.Expect(call(host)).Error().To(HaveOccurred(), host)
	}
	u.patch(pool, fmt.Sprintf(`{"spec":{"clusterAccess":[{"namespace":%q,"name":"private"}]}}`, u.namespace))
	u.Eventually(func() error { _, err := call("store"); return err }).Should(HaveOccurred())
}
