//go:build e2e

package daytwo

import (
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
	"github.com/nebula/nebula/internal/uninstall"
	"github.com/nebula/nebula/tests/argocd"
	"github.com/nebula/nebula/tests/cluster"
)

// What Argo CD would show of the cluster: each object's health, and whose it is.

func (g *gitOps) checkHealth() {
	g.t.Helper()
	if g.ec2 != nil {
		g.awaitHealth("NodePool", "gpus", argocd.Healthy, "every provider is registered")
	}
	g.awaitHealth("NodePool", "modal", argocd.Healthy, "every provider is registered")
	g.awaitHealth("NodePool", "unregistered", argocd.Degraded, "provider fake is not registered")
	g.awaitHealth("Sandbox", "dev", argocd.Healthy, "takes commands")
	g.awaitHealth("Sandbox", "stuck", argocd.Progressing, "missing")
	var claims v1alpha1.NodeClaimList
	g.Expect(g.List(g.ctx, &claims)).To(Succeed())
	g.Expect(len(claims.Items)).To(BeNumerically(">", len(g.pods)))
	for _, claim := range claims.Items {
		if claim.Spec.PodRef.Name != "once" { // It may be gone by now.
			g.awaitHealth("NodeClaim", claim.Name, argocd.Healthy, "")
		}
	}
}

func (g *gitOps) checkHealthOfEndedSandboxes() {
	g.t.Helper()
	g.Expect(g.kubectl("patch", "sandbox/dev", "--type=merge", `--patch={"spec":{"ttl":"1s"}}`)).Error().NotTo(HaveOccurred())
	g.Expect(g.kubectl("delete", "pod/stuck")).Error().NotTo(HaveOccurred())
	g.awaitHealth("Sandbox", "dev", argocd.Healthy, "has passed")
	g.awaitHealth("Sandbox", "stuck", argocd.Degraded, "was deleted")
}

func (g *gitOps) awaitHealth(kind, name, status, message string) {
	g.t.Helper()
	g.Eventually(func() (argocd.Verdict, error) {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
		if err := g.Get(g.ctx, client.ObjectKey{Namespace: g.tenant, Name: name}, object); err != nil {
			return argocd.Verdict{}, err
		}
		return argocd.Health(object)
	}).Should(And(HaveField("Status", status), HaveField("Message", ContainSubstring(message))), "%s %s", kind, name)
}

// checkNothingToPrune looks through the whole cluster, which is also the member cluster.
func (g *gitOps) checkNothingToPrune() {
	g.t.Helper()
	g.Expect(g.kubectl("wait", "--for=condition=Ready", "pod/server", "--timeout="+cluster.Patience.String())).Error().NotTo(HaveOccurred())
	var marked, unmarked []string
	g.Eventually(func() []string {
		marked, unmarked = g.trackingIDs()
		return unmarked
	}).Should(ContainElements(
		HavePrefix("/Secret:"+cluster.Namespace+"/nebula-account-"), HaveSuffix("/"+accountstore.InstallKeyName), HaveSuffix("/nebula-webhook-server-cert"),
		"/Node:/nebula-modal", HaveSuffix("Lease:kube-node-lease/nebula-modal"), HaveSuffix("/"+uninstall.LeaderLease), ContainSubstring("/NodeClaim:"),
		"/Pod:"+g.tenant+"/dev", "/Secret:"+g.tenant+"/dev-connect", HavePrefix("/ConfigMap:"+g.tenant+"/nebula-logs-"),
		HavePrefix("/Namespace:/nebula-"+g.tenant), HavePrefix("/Pod:nebula-"+g.tenant), HavePrefix("/Secret:nebula-"+g.tenant),
	), "the manager has yet to make one of everything")

	var applied []string
	for _, object := range slices.Concat(g.nebula.objects, g.pools.objects, g.team.objects) {
		applied = append(applied, trackingID(object))
	}
	// Kubernetes makes these from any Deployment and Service, and Argo CD knows them for children.
	g.Expect(slices.DeleteFunc(marked, func(id string) bool {
		kind, name, _ := strings.Cut(id, ":"+cluster.Namespace+"/")
		return (kind == "apps/ReplicaSet" || kind == "/Pod") && (strings.HasPrefix(name, cluster.Manager) || strings.HasPrefix(name, "nebula-gateway")) ||
			strings.Contains(kind, "/Endpoint") && (strings.HasPrefix(name, "nebula-webhook-service") || strings.HasPrefix(name, "nebula-metrics"))
	})).To(ConsistOf(applied))
}

// trackingIDs sorts every object by whether it bears the mark of one of our Applications.
func (g *gitOps) trackingIDs() (marked, unmarked []string) {
	groups, err := g.Clientset.Discovery().ServerPreferredResources()
	g.Expect(err).NotTo(HaveOccurred())
	apps := []string{g.nebula.name, g.pools.name, g.team.name}
	for _, group := range groups {
		for _, resource := range group.APIResources {
			if !slices.Contains(resource.Verbs, "watch") {
				continue
			}
			var list metav1.PartialObjectMetadataList
			list.SetGroupVersionKind(schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind+"List"))
			g.Expect(g.List(g.ctx, &list)).To(Succeed())
			for _, object := range list.Items {
				object.SetGroupVersionKind(schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind))
				if app, _, _ := strings.Cut(object.Annotations[trackingAnnotation], ":"); slices.Contains(apps, app) || slices.Contains(apps, object.Labels[trackingLabel]) {
					marked = append(marked, trackingID(&object))
				} else {
					unmarked = append(unmarked, trackingID(&object))
				}
			}
		}
	}
	return marked, unmarked
}
