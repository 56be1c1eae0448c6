package integration

import (
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podstatus"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func servingOn(port int32) podChange {
	return func(pod *corev1.Pod) {
		pod.Labels["app"] = "server"
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: port}}
	}
}

func (w *world) service(name string, changes ...func(*corev1.ServiceSpec)) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "server"}, Ports: []corev1.ServicePort{{Name: "web", Port: 80, TargetPort: intstr.FromString("http")}},
	}}
	for _, change := range changes {
		change(&service.Spec)
	}
	w.create(service)
	return service
}

// awaitSlice returns the slice with a Pod's endpoint once that matches.
func (w *world) awaitSlice(service *corev1.Service, pod *corev1.Pod, endpoint ...types.GomegaMatcher) (found discoveryv1.EndpointSlice) {
	w.t.Helper()
	w.Eventually(w.slicesOf).WithArguments(service).Should(ContainElement(
		HaveField("Endpoints", ConsistOf(And(append(endpoint, HaveField("TargetRef.UID", pod.UID))...))), &found))
	return found
}

func conditions(ready, serving, terminating bool) types.GomegaMatcher {
	return HaveField("Conditions", discoveryv1.EndpointConditions{Ready: &ready, Serving: &serving, Terminating: &terminating})
}

// The tests here run alone, because a cluster has one gateway.

func TestServiceFollowsItsPods(t *testing.T) {
	w := alone(t)
	service := w.service("server")
	pod, id := w.running(servingOn(8000), func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(600)) })
	w.Eventually(w.events).Should(ContainElement(HavePrefix("NoGateway: ")))
	first := w.gatewayPod("192.0.2.1")
	w.runGateway()

	other, otherID := w.running(servingOn(9000))
	slice := w.awaitSlice(service, pod, conditions(true, true, false), HaveField("Addresses", ConsistOf("192.0.2.1")))
	w.Expect(slice.Ports).To(ConsistOf(HaveField("Name", HaveValue(Equal("web")))))
	open := w.answered(slice.Ports[0])
	w.Expect(open.greeting).To(Equal(id + ":8000"))
	otherPort := w.awaitSlice(service, other).Ports[0]
	w.Expect(w.answered(otherPort).greeting).To(Equal(otherID+":9000"), "a name means each Pod's own port")

	setReady := func(ready bool) {
		cloud.Change(id, func(i *memory.Instance) {
			i.Status.Containers = []corev1.ContainerStatus{{Name: "main", Ready: ready, State: i.Status.Containers[0].State}}
		})
		w.awaitSlice(service, pod, conditions(ready, ready, false))
	}
	setReady(false)
	setReady(true)

	w.delete(&slice)
	w.Expect(w.awaitSlice(service, pod).Ports).To(Equal(slice.Ports), "a deleted slice comes back")
	w.gatewayPod("192.0.2.2")
	w.delete(first)
	w.awaitSlice(service, pod, HaveField("Addresses", ConsistOf("192.0.2.2")))

	w.edit(other, func() { delete(other.Labels, "app") })
	w.Eventually(w.slicesOf).WithArguments(service).Should(HaveLen(1))
	w.Eventually(func() error { _, err := w.call(otherPort); return err }).Should(MatchError(syscall.ECONNREFUSED))

	cloud.Set(w.first, memory.Faults{IgnoreStop: true})
	w.delete(pod)
	w.awaitSlice(service, pod, conditions(false, true, true))
	w.Expect(open.echo("while it drains")).To(Equal("while it drains"))
	w.exit(pod, 0)
	w.Eventually(w.slicesOf).WithArguments(service).Should(BeEmpty())
	w.Expect(open.line()).Error().To(MatchError(syscall.ECONNRESET))
}

func TestServiceLeavesOutAPodThatCannotBeSeen(t *testing.T) {
	w := alone(t)
	w.gatewayPod("192.0.2.1")
	service := w.service("server")
	pod, _ := w.running(servingOn(8000))
	w.awaitSlice(service, pod, conditions(true, true, false))
	cloud.Set(w.first, memory.Faults{Errors: map[string]error{"Status": errTimeout, "Find": errTimeout}})
	w.awaitSlice(service, pod, conditions(false, false, false))
	cloud.Set(w.first, memory.Faults{})
	w.awaitSlice(service, pod, conditions(true, true, false))
}

func TestServiceDrainsAPodThatIsStoppedWithoutBeingDeleted(t *testing.T) {
	w := alone(t)
	w.gatewayPod("192.0.2.1")
	cloud.Set(w.first, memory.Faults{Lifetime: time.Hour, IgnoreStop: true})
	service := w.service("server")
	patient := func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(600)) }

	spot, id := w.running(servingOn(8000), patient)
	w.awaitSlice(service, spot, conditions(true, true, false))
	cloud.Change(id, func(i *memory.Instance) {
		i.Status.Notice = &providers.Notice{Reason: "SpotInterruption", Deadline: time.Now().Add(time.Hour)}
	})
	w.awaitSlice(service, spot, conditions(false, true, true))
	w.exit(spot, 0)
	w.await(spot, haveFailed("SpotInterruption"))
	w.Expect(podstatus.Condition(&spot.Status, v1alpha1.PodStopping)).To(BeNil())

	renewed, id := w.running(servingOn(8000), patient, asServer)
	w.awaitSlice(service, renewed, conditions(true, true, false))
	claim := claimOf(renewed)
	w.editStatus(claim, func() { claim.Status.ExpiryTime = new(metav1.NewTime(time.Now().Add(time.Minute))) })
	w.awaitSlice(service, renewed, conditions(false, true, true))
	cloud.Change(id, func(i *memory.Instance) { i.Exit(0) })
	w.awaitSlice(service, renewed, conditions(true, true, false))
}

func TestConnectionsOutliveTheManagerAndAChangeOfCredentialsAndDrain(t *testing.T) {
	w := alone(t)
	w.gatewayPod("192.0.2.1")
	terminate, ended := w.runGateway()
	service := w.service("server")
	pod, _ := w.running(servingOn(8000))
	slice := w.awaitSlice(service, pod, conditions(true, true, false))
	open := w.answered(slice.Ports[0])
	stillServes := func(when string) {
		w.Expect(open.echo(when)).To(Equal(when))
		fresh, err := w.call(slice.Ports[0])
		w.Expect(err).NotTo(HaveOccurred(), when)
		w.Expect(fresh.Close()).To(Succeed())
	}

	w.restart(func() {
		stillServes("with no manager")
		// This is what Kubernetes does to the Pods of a silent node.
		w.editStatus(pod, func() { podstatus.Condition(&pod.Status, corev1.PodReady).Status = corev1.ConditionFalse })
	})
	w.await(pod, beReady())
	later, _ := w.running(servingOn(8000))
	w.Expect(w.awaitSlice(service, later).Ports).NotTo(Equal(slice.Ports), "a new leader knows which ports are taken")
	w.Expect(w.awaitSlice(service, pod)).To(Equal(slice), "the outage changed nothing")

	secret := credentials(main, mainAccount)
	w.edit(secret, func() { secret.Data["token"] = []byte(w.name) })
	w.Eventually(accountRecords).WithArguments(main).Should(ContainElement(HaveField("Data", HaveKeyWithValue("token", []byte(w.name)))))
	stillServes("under new credentials")

	terminate()
	stillServes("while the gateway drains")
	w.Expect(ended).NotTo(Receive())
	w.Expect(open.Close()).To(Succeed())
	w.delete(service)
	w.Eventually(ended).Should(Receive(Succeed()))
	w.Eventually(w.slicesOf).WithArguments(service).Should(BeEmpty())
}

func TestServiceIsToldWhatCannotBeRelayed(t *testing.T) {
	w := alone(t)
	w.gatewayPod("192.0.2.1")
	headless := w.service("headless", func(spec *corev1.ServiceSpec) { spec.ClusterIP = corev1.ClusterIPNone })
	mixed := w.service("mixed", func(spec *corev1.ServiceSpec) {
		spec.PublishNotReadyAddresses = true
		spec.Ports = append(spec.Ports,
			corev1.ServicePort{Name: "again", Port: 8000}, corev1.ServicePort{Name: "udp", Port: 53, Protocol: corev1.ProtocolUDP},
			corev1.ServicePort{Name: "unnamed", Port: 81, TargetPort: intstr.FromString("other")})
	})
	pod := w.pod(servingOn(8000), func(pod *corev1.Pod) {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/gate"}}
	})

	slice := w.awaitSlice(mixed, pod, conditions(true, false, false))
	w.Expect(slice.Ports).To(ConsistOf(HaveField("Name", HaveValue(Equal("web"))), HaveField("Name", HaveValue(Equal("again")))))
	w.await(claimOf(pod), HaveField("Status.Routes", ConsistOf(v1alpha1.Route{Port: 8000, GatewayPort: *slice.Ports[1].Port})))
	w.Eventually(w.events).Should(ContainElements(HavePrefix("HeadlessService: "), HavePrefix("UnsupportedProtocol: ")))
	w.Expect(w.slicesOf(headless)).To(BeEmpty())
}

func TestPoolWithClusterAccessNeedsAProviderThatCarriesIt(t *testing.T) {
	w := parallel(t)
	w.editPool(func(spec *v1alpha1.NodePoolSpec) {
		spec.ClusterAccess = []v1alpha1.ServiceReference{{Namespace: "data", Name: "store"}}
	})
	w.Expect(w.refusal()).To(ContainSubstring("the pool's spec.clusterAccess is not supported by " + main))
}
