package cert

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestAReplicaIsReadyOnlyOnceTheAPIServerReachesOne(t *testing.T) {
	in := newInstall(t)
	r := in.start()
	in.Eventually(r.Ready()).Should(BeClosed())
	in.Consistently(r.readiness, 5*probeInterval).Should(MatchError(ContainSubstring("has not reached the Service")))

	in.routeTo(r.port)
	in.Eventually(r.readiness).Should(Succeed())
	service := in.service()
	in.Expect(admin.Get(t.Context(), client.ObjectKeyFromObject(service), service)).To(Succeed())
	in.Expect(service.Labels).NotTo(HaveKey(probeLabel), "the probe must write nothing")
}

func TestABlockedProbeIsReportedAndDoesNotBlockForever(t *testing.T) {
	in := newInstall(t)
	r := in.start(func(k *Keeper) { k.route.patience = 3 * probeInterval })
	in.Eventually(r.readiness).Should(Succeed())
	in.Expect(r.logs()).To(ContainSubstring("allow traffic from the control plane"))
}

func TestTheProbeWebhookRefusesNoRealWrite(t *testing.T) {
	in := newInstall(t)
	in.startServing()
	in.patch(in.service(), types.MergePatchType, `{"metadata":{"labels":{"`+probeLabel+`":"true"}}}`)
}

func TestUnreadyAddressesArePublishedOnlyWhileThereAreNoOthers(t *testing.T) {
	in := newInstall(t)
	in.startServing()
	slice := in.createSlice()
	starting, ready, terminating := endpoint("192.0.2.1", false, false), endpoint("192.0.2.2", true, false), endpoint("192.0.2.3", false, true)
	for _, step := range []struct {
		name      string
		endpoints []discoveryv1.Endpoint
		publish   bool
	}{
		{"a first install", []discoveryv1.Endpoint{starting}, true},
		{"a rolling update", []discoveryv1.Endpoint{starting, ready}, false},
		{"every replica restarting", []discoveryv1.Endpoint{starting}, true},
		{"a replica on its way out", []discoveryv1.Endpoint{starting, terminating}, false},
		{"that replica gone", []discoveryv1.Endpoint{starting}, true},
		{"no replicas", nil, false},
	} {
		slice.Endpoints = step.endpoints
		in.Expect(admin.Update(t.Context(), slice)).To(Succeed())
		in.Eventually(func() (bool, error) {
			service := in.service()
			err := admin.Get(t.Context(), client.ObjectKeyFromObject(service), service)
			return service.Spec.PublishNotReadyAddresses, err
		}).Should(Equal(step.publish), step.name)
	}
}

func TestOnlyATerminatingReplicaAsksCallersToHangUp(t *testing.T) {
	in := newInstall(t)
	staying, leaving := in.startServing(), in.start()
	in.expectServing(leaving)
	transport := &http.Transport{TLSClientConfig: staying.clientTLS(in.secret().Data["ca.crt"])}
	defer transport.CloseIdleConnections()
	hangsUp := func(r *replica) bool {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+r.address()+probePath, nil)
		in.Expect(err).NotTo(HaveOccurred())
		response, err := transport.RoundTrip(request)
		in.Expect(err).NotTo(HaveOccurred())
		in.Expect(response.Body.Close()).To(Succeed())
		return response.Close
	}
	in.Expect(hangsUp(leaving)).To(BeFalse())

	slice := in.createSlice()
	slice.Endpoints = []discoveryv1.Endpoint{endpoint("192.0.2.1", true, false), endpoint("192.0.2.2", true, true)}
	slice.Endpoints[0].TargetRef = &corev1.ObjectReference{Name: staying.options.PodName}
	slice.Endpoints[1].TargetRef = &corev1.ObjectReference{Name: leaving.options.PodName}
	in.Expect(admin.Update(t.Context(), slice)).To(Succeed())
	in.Eventually(hangsUp).WithArguments(leaving).Should(BeTrue())
	in.Consistently(hangsUp).WithArguments(staying).Should(BeFalse())
}

// createSlice stands in for the EndpointSlice controller. With no kube-proxy, nothing dials its addresses.
func (in *install) createSlice() *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: in.namespace, Name: "replicas", Labels: map[string]string{discoveryv1.LabelServiceName: ServiceName}},
		AddressType: discoveryv1.AddressTypeIPv4,
	}
	in.Expect(admin.Create(in.t.Context(), slice)).To(Succeed())
	return slice
}

func endpoint(address string, serving, terminating bool) discoveryv1.Endpoint {
	return discoveryv1.Endpoint{
		Addresses:  []string{address},
		Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: &serving, Terminating: &terminating},
	}
}
