package cli

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

// tests/e2e gives such words to ssh itself.
func TestAContextsNameStaysOneWordOfTheProxyCommand(t *testing.T) {
	g, sandbox := NewWithT(t), &v1alpha1.Sandbox{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "dev"}}
	for _, name := range []string{"arn:aws:eks:us-east-1:1:cluster/a", `it's "mine" \ #1`, "$(echo x);`echo y` *", "100%h", "é"} {
		host, err := newSSHHost("echo", sandbox, []string{"--context=" + name})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(host.entry()).To(HavePrefix("\nHost dev.team.nebula\n  ProxyCommand echo ssh dev --namespace=team "))

		words := strings.NewReplacer("%%", "%", "%h", "expanded").Replace(strings.TrimPrefix(host.options[0], "ProxyCommand echo"))
		g.Expect(exec.Command("sh", "-c", "printf '[%s]'"+words).Output()).
			To(BeEquivalentTo("[ssh][dev][--namespace=team][--context=" + name + "][--proxy]"))
	}
	for _, name := range []string{"a\n  LocalCommand true", "${HOME}"} {
		g.Expect(newSSHHost("echo", sandbox, []string{"--context=" + name})).Error().To(MatchError(ContainSubstring("rename it")))
	}
}
