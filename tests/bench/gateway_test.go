//go:build bench && !nomachines

package bench

import (
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/cli/values"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/forward"
	"github.com/nebula/nebula/internal/kubeletapi"
	"github.com/nebula/nebula/tests/cluster"
)

// The server echoes on one port, and pours out zeros on the other.
const (
	echoPort, sourcePort = 7000, 7001
	serverScript         = `trap exit TERM; echo $ADDRESS; nc -ll -p 7000 -e cat & nc -ll -p 7001 -e dd if=/dev/zero bs=1M & wait`
)

var (
	gatewayRounds = flag.Int("gateway-rounds", 7, "how many turns each path to a server gets")
	gatewayWindow = flag.Duration("gateway-window", time.Second, "how long a turn's download lasts")
)

// route is one way to a server, and what has been measured of it.
type route struct {
	name              string
	dial              func(port int32) (io.ReadWriteCloser, error)
	trips, firstTrips []time.Duration
	rates             []float64
}

func TestGatewayBesideAPlainTLSRelay(t *testing.T) {
	b := newBench(t)
	b.Expect(min(time.Duration(*gatewayRounds), *gatewayWindow)).To(BeNumerically(">", 0), "-gateway-rounds and -gateway-window must be positive")
	member, err := cluster.Env("NEBULA_E2E_MEMBER_KUBECONFIG")
	b.Expect(err).NotTo(HaveOccurred())
	flags := values.Options{FileValues: []string{"providers.kubernetes.clusters.self.kubeconfig=" + member}}
	b.startModal(&flags)
	b.installAWS(flags)
	b.Expect(b.Create(b.ctx, cluster.Pool("kubernetes", "kubernetes"))).To(Succeed())
	b.Expect(b.Create(b.ctx, cluster.Pool("modal", "modal"))).To(Succeed())

	var gateways []*route
	for _, provider := range []string{"aws", "kubernetes", "modal"} {
		gateways = append(gateways, routeTo("Gateway to `"+provider+"`", b.serve(provider)))
	}
	log, err := b.Clientset.CoreV1().Pods(b.namespace).GetLogs("aws", &corev1.PodLogOptions{}).DoRaw(b.ctx)
	b.Expect(err).NotTo(HaveOccurred())
	direct := routeTo("Straight to the `aws` machine", strings.TrimSpace(string(log)))
	relay := b.relayTo(direct)
	paths := slices.Concat([]*route{direct, relay}, gateways, []*route{b.portForwardTo("kubernetes")})

	// They take turns, so that a busy spell of the machine's is shared.
	for range *gatewayRounds {
		for _, p := range paths {
			b.timeTrips(p)
			b.timeDownload(p)
		}
	}
	var rows [][]string
	added := func(own, least []time.Duration) string {
		return fmt.Sprintf("%.2f ms (%+.2f)", median(own).Seconds()*1000, (median(own)-median(least)).Seconds()*1000)
	}
	for _, p := range paths {
		rows = append(rows, []string{p.name, added(p.trips, direct.trips), added(p.firstTrips, direct.firstTrips),
			fmt.Sprintf("%.0f MB/s (%.0f%%)", median(p.rates)/1e6, 100*median(p.rates)/median(relay.rates))})
	}
	table(os.Stdout, []string{"Path, medians", "Round trip (added)", "New connection and its first trip (added)", "Download (of the relay's)"},
		append(rows, []string{"Target", "+1 ms", "", "80%"}))
}

func median[T time.Duration | float64](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func routeTo(name, host string) *route {
	return &route{name: name, dial: func(port int32) (io.ReadWriteCloser, error) {
		return net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(int(port))), 10*time.Second)
	}}
}

// portForwardTo is the member's own channel to a Pod, with no gateway. The member is this cluster.
func (b *bench) portForwardTo(name string) *route {
	var pod corev1.Pod
	b.Expect(b.Get(b.ctx, client.ObjectKey{Namespace: b.namespace, Name: name}, &pod)).To(Succeed())
	claim, err := claims.ForPod(b.ctx, b.Client, &pod)
	b.Expect(claim, err).NotTo(BeNil())
	namespace, remote, _ := strings.Cut(claim.Status.InstanceID, "/")
	target := b.Clientset.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(remote).SubResource("portforward")
	return &route{name: "The member's port-forward alone", dial: func(port int32) (io.ReadWriteCloser, error) {
		return forward.Dial(b.ctx, b.Config, target.URL(), port)
	}}
}

// serve starts the server on a provider, and returns its cluster IP once that answers.
func (b *bench) serve(provider string) string {
	pod := b.idlePod()
	pod.Namespace, pod.Name, pod.Labels = b.namespace, provider, cluster.OptIn(provider)
	pod.Spec.Containers[0].Command[2] = serverScript
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "ADDRESS", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: provider}, Spec: corev1.ServiceSpec{
		Selector: pod.Labels, Ports: []corev1.ServicePort{{Name: "echo", Port: echoPort}, {Name: "source", Port: sourcePort}},
	}}
	for _, object := range []client.Object{pod, service} {
		b.Expect(b.Create(b.ctx, object)).To(Succeed())
	}
	b.t.Cleanup(func() { b.Expect(b.Remove(b.ctx, pod)).To(Succeed()) })
	b.Eventually(func() error {
		conn, err := routeTo("", service.Spec.ClusterIP).dial(echoPort)
		if err != nil {
			return err
		}
		defer conn.Close()
		return trip(conn)
	}).WithTimeout(cluster.Patience).Should(Succeed(), provider)
	return service.Spec.ClusterIP
}

// relayTo puts one TLS 1.3 hop before a route, with io.Copy at each end.
func (b *bench) relayTo(server *route) *route {
	certificate, err := kubeletapi.SelfSigned("relay")
	b.Expect(err).NotTo(HaveOccurred())
	hop := func(wrap func(net.Listener) net.Listener, dial func() (io.ReadWriteCloser, error)) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		b.Expect(err).NotTo(HaveOccurred())
		b.t.Cleanup(func() { listener.Close() })
		listener = wrap(listener)
		go func() {
			for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
				go func() {
					defer in.Close()
					if out, err := dial(); err == nil {
						go func() { _, _ = io.Copy(out, in); out.Close() }()
						_, _ = io.Copy(in, out)
					}
				}()
			}
		}()
		return listener.Addr().String()
	}
	near := map[int32]string{}
	for _, port := range []int32{echoPort, sourcePort} {
		far := hop(func(l net.Listener) net.Listener {
			return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{*certificate}})
		}, func() (io.ReadWriteCloser, error) { return server.dial(port) })
		near[port] = hop(func(l net.Listener) net.Listener { return l },
			func() (io.ReadWriteCloser, error) { return tls.Dial("tcp", far, &tls.Config{InsecureSkipVerify: true}) })
	}
	return &route{name: "Plain TLS relay to it", dial: func(port int32) (io.ReadWriteCloser, error) { return net.Dial("tcp", near[port]) }}
}

func trip(conn io.ReadWriteCloser) error {
	message := make([]byte, 256)
	defer time.AfterFunc(time.Minute, func() { conn.Close() }).Stop()
	if _, err := conn.Write(message); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, message)
	return err
}

func (b *bench) timeTrips(p *route) {
	const connections, trips = 10, 20
	for range connections {
		began := time.Now()
		conn, err := p.dial(echoPort)
		b.Expect(err).NotTo(HaveOccurred(), p.name)
		b.Expect(trip(conn)).To(Succeed(), p.name)
		p.firstTrips = append(p.firstTrips, time.Since(began))
		for range trips {
			began = time.Now()
			err := trip(conn)
			p.trips = append(p.trips, time.Since(began))
			b.Expect(err).NotTo(HaveOccurred(), p.name)
		}
		conn.Close()
	}
}

func (b *bench) timeDownload(p *route) {
	conn, err := p.dial(sourcePort)
	b.Expect(err).NotTo(HaveOccurred(), p.name)
	defer conn.Close()
	buffer := make([]byte, 1<<20)
	b.Expect(conn.Read(buffer)).Error().NotTo(HaveOccurred(), p.name)
	total, began := 0, time.Now()
	for err == nil && time.Since(began) < *gatewayWindow {
		var n int
		n, err = conn.Read(buffer)
		total += n
	}
	b.Expect(err).NotTo(HaveOccurred(), p.name)
	p.rates = append(p.rates, float64(total)/time.Since(began).Seconds())
}
