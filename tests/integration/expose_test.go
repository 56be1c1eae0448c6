package integration

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/cmd/manager/app"
	"github.com/nebula/nebula/controllers/expose"
)

func (w *world) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.name, Name: name}
}

// exposed creates a Sandbox that is suspended, which keeps its host and costs the test no instance.
func (w *world) exposed(name, host string) *v1alpha1.Sandbox {
	sandbox := &v1alpha1.Sandbox{ObjectMeta: w.named(name), Spec: v1alpha1.SandboxSpec{
		NodePoolRef: w.name, Suspend: true, Expose: host, Ports: []v1alpha1.SandboxPort{{Port: 8888}, {Name: "board", Port: 6006}},
	}}
	w.create(sandbox)
	w.t.Cleanup(func() { w.delete(sandbox) })
	return sandbox
}

func (w *world) ingress(name, host string) *networkingv1.Ingress {
	ingress := &networkingv1.Ingress{ObjectMeta: w.named(name), Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{Host: host}}}}
	w.create(ingress)
	return ingress
}

func beExposed(reason, message string) types.GomegaMatcher {
	return HaveField("Status.Conditions", ContainElement(And(
		HaveField("Type", v1alpha1.ConditionExposed), HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))))
}

// look has the manager look at a Sandbox again, and returns once it has.
func (w *world) look(sandbox *v1alpha1.Sandbox) {
	w.edit(sandbox, func() { sandbox.Spec.Ports[1].Port++ })
	w.await(sandbox, HaveField("Status.Conditions", HaveEach(HaveField("ObservedGeneration", sandbox.Generation))))
}

func TestSandboxPortsGetAServiceAndAHostAnIngress(t *testing.T) {
	w := parallel(t)
	host := w.name + ".example.com"
	sandbox := w.exposed("box", host)
	service, ingress := &corev1.Service{ObjectMeta: w.named("box")}, &networkingv1.Ingress{ObjectMeta: w.named("box")}
	w.await(sandbox, HaveField("Status.URL", "http://"+host), beExposed(v1alpha1.ReasonExposed, "port 8888"))
	w.await(service, HaveField("Spec.Selector", HaveKeyWithValue(v1alpha1.LabelSandbox, "box")),
		HaveField("Spec.Ports", HaveExactElements(HaveField("Name", "tcp-8888"), HaveField("TargetPort.IntVal", int32(6006)))))
	w.await(ingress, HaveField("Spec.Rules", ConsistOf(And(HaveField("Host", host),
		HaveField("HTTP.Paths", ConsistOf(HaveField("Backend.Service.Port.Number", int32(8888))))))))

	w.delete(ingress)
	w.await(ingress, HaveField("UID", Not(Equal(ingress.UID))))

	w.edit(sandbox, func() { sandbox.Spec.Expose = "bare" })
	w.await(sandbox, beExposed(v1alpha1.ReasonNotConfigured, "expose.domain"))
	w.awaitGone(ingress)
	w.edit(sandbox, func() { sandbox.Spec.Expose, sandbox.Spec.Ports = "", nil })
	w.awaitGone(service)
	w.await(sandbox, HaveField("Status.Conditions", HaveLen(1)))
	w.Expect(w.now(&v1alpha1.Sandbox{ObjectMeta: w.named("box")})).To(HaveField("Status.URL", BeEmpty()))
}

func TestSomeoneElsesServiceOrIngressIsNeverTouched(t *testing.T) {
	w := parallel(t)
	service := &corev1.Service{ObjectMeta: w.named("box"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	w.create(service)
	ingress := w.ingress("box", "theirs."+w.name+".example.com")
	sandbox := w.exposed("box", w.name+".example.com")
	for kind, theirs := range []client.Object{service, ingress} {
		w.await(sandbox, beExposed(v1alpha1.ReasonNameTaken, []string{"Service", "Ingress"}[kind]))
		version := theirs.GetResourceVersion()
		w.Expect(w.now(theirs).GetResourceVersion()).To(Equal(version))
		w.delete(theirs)
	}
	w.await(sandbox, beExposed(v1alpha1.ReasonExposed, ""))
}

func TestAHostBelongsToOneNamespace(t *testing.T) {
	w := parallel(t)
	other := alone(t)
	host := func(name string) string { return name + "." + w.name + ".example.com" }

	other.ingress("exact", host("theirs"))
	other.ingress("wild", host("*.team"))
	for i, taken := range []string{host("theirs"), host("a.team")} {
		refused := w.exposed(fmt.Sprint("late-", i), taken)
		w.await(refused, beExposed(v1alpha1.ReasonHostTaken, taken))
		w.Expect(fmt.Sprint(refused.Status)).NotTo(ContainSubstring(other.name), "the holder may be another tenant")
	}
	w.await(other.exposed("own", host("b.team")), beExposed(v1alpha1.ReasonExposed, ""))

	rivals := []*v1alpha1.Sandbox{w.exposed("race", host("race")), other.exposed("race", host("race"))}
	for _, rival := range rivals {
		w.await(rival, Or(beExposed(v1alpha1.ReasonExposed, ""), beExposed(v1alpha1.ReasonHostTaken, "")))
	}
	slices.SortFunc(rivals, func(a, b *v1alpha1.Sandbox) int { return strings.Compare(a.Status.URL, b.Status.URL) })
	loser, winner := rivals[0], rivals[1]
	w.Expect(loser).To(beExposed(v1alpha1.ReasonHostTaken, ""))
	w.awaitGone(&networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: loser.Namespace, Name: "race"}})

	latecomer := other.ingress("latecomer", host("race"))
	w.look(winner)
	w.Expect(winner).To(beExposed(v1alpha1.ReasonExposed, ""), "a host that is held stays held")
	w.delete(latecomer)

	w.editStatus(winner, func() { winner.Status.Phase = v1alpha1.SandboxExpired })
	w.awaitGone(&networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: winner.Namespace, Name: "race"}})
	w.look(loser)
	w.await(loser, HaveField("Status.URL", "http://"+host("race")))
}

func TestARivalThatComesWhileTheIngressIsMadeKeepsTheHost(t *testing.T) {
	w, other := parallel(t), alone(t)
	host, path := w.name+".example.com", "/apis/networking.k8s.io/v1/namespaces/"+w.name+"/ingresses"
	requests, resume := manager.record(), manager.stall(path)
	defer resume()
	sandbox := w.exposed("box", host)
	w.Eventually(requests).Should(ContainElement(request{"POST", path}))
	other.ingress("rival", host)
	resume()
	w.await(sandbox, beExposed(v1alpha1.ReasonHostTaken, ""))
	w.awaitGone(&networkingv1.Ingress{ObjectMeta: w.named("box")})
}

func TestAGatewayGetsHTTPRoutesOnceItsAPIIsInstalled(t *testing.T) {
	w, other := alone(t), alone(t)
	module, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	w.Expect(err).NotTo(HaveOccurred())
	crds := envtest.CRDInstallOptions{MaxTime: time.Minute, Paths: []string{
		filepath.Join(strings.TrimSpace(string(module)), "config", "crd", "standard", "gateway.networking.k8s.io_httproutes.yaml"),
	}}
	config := expose.Config{Domain: w.name + ".example.com", TLS: true, Annotations: map[string]string{"example.com/login": "on"}}
	config.Gateway.Namespace, config.Gateway.Name = "edge", "public"
	w.restart(func() { manager.options.Expose = config })
	t.Cleanup(func() {
		w.restart(func() {
			manager.options.Expose = expose.Config{}
			w.Expect(envtest.UninstallCRDs(adminConfig, crds)).To(Succeed())
			w.awaitGone(&metav1.PartialObjectMetadata{
				TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
				ObjectMeta: metav1.ObjectMeta{Name: "httproutes." + gatewayv1.GroupName},
			})
		})
	})
	sandbox := w.exposed("box", "notebook")
	w.await(sandbox, beExposed(v1alpha1.ReasonNotConfigured, "install the Gateway API"))

	w.Expect(envtest.InstallCRDs(adminConfig, crds)).Error().NotTo(HaveOccurred())
	routes, err := client.New(adminConfig, client.Options{Scheme: app.Scheme()})
	w.Expect(err).NotTo(HaveOccurred())
	ctx := context.Background()
	w.Eventually(func() error {
		return routes.Create(ctx, &gatewayv1.HTTPRoute{ObjectMeta: other.named("theirs"), Spec: gatewayv1.HTTPRouteSpec{
			Hostnames: []gatewayv1.Hostname{gatewayv1.Hostname("theirs." + config.Domain), gatewayv1.Hostname("*." + config.Domain)},
		}})
	}).Should(Succeed())
	w.look(sandbox)
	w.await(sandbox, HaveField("Status.URL", "https://notebook."+config.Domain))
	w.await(w.exposed("late", "theirs"), beExposed(v1alpha1.ReasonHostTaken, ""))

	route := &gatewayv1.HTTPRoute{}
	w.Expect(routes.Get(ctx, client.ObjectKeyFromObject(sandbox), route)).To(Succeed())
	w.Expect(route).To(And(
		HaveField("Annotations", config.Annotations),
		HaveField("Spec.Hostnames", ConsistOf(BeEquivalentTo("notebook."+config.Domain))),
		HaveField("Spec.ParentRefs", ConsistOf(And(HaveField("Name", BeEquivalentTo("public")), HaveField("Namespace", HaveValue(BeEquivalentTo("edge")))))),
	))

	requests := manager.record()
	route.Status.Parents = []gatewayv1.RouteParentStatus{{ParentRef: route.Spec.ParentRefs[0], ControllerName: "example.com/gateway", Conditions: []metav1.Condition{{
		Type: "Accepted", Status: metav1.ConditionFalse, Reason: "NotAllowedByListeners", ObservedGeneration: route.Generation, LastTransitionTime: metav1.Now(),
	}}}}
	w.Expect(routes.Status().Update(ctx, route)).To(Succeed())
	w.await(sandbox, beExposed(v1alpha1.ReasonRefused, "NotAllowedByListeners"))
	w.Expect(requests()).NotTo(ContainElement(Satisfy(func(r request) bool { return r.writes() && strings.Contains(r.path, "/httproutes") })),
		"a route that is right is not written again")
}
