package integration

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/cmd/manager/app"
)

// gatewayPod stands for a ready replica. An EndpointSlice cannot name loopback, so its address leads nowhere.
func (w *world) gatewayPod(address string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, GenerateName: "gateway-", Labels: map[string]string{
			"app.kubernetes.io/name": "nebula", "control-plane": "gateway",
		}},
		Spec: corev1.PodSpec{NodeName: "real", Containers: []corev1.Container{{Name: "gateway", Image: "nebula"}}},
	}
	w.create(pod)
	w.t.Cleanup(func() { w.delete(pod, client.GracePeriodSeconds(0)) })
	w.editStatus(pod, func() {
		pod.Status.PodIP = address
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	})
	return pod
}

// runGateway starts a replica on loopback. Its SIGTERM is terminate, and it has exited once ended is closed.
func (w *world) runGateway() (terminate func(), ended <-chan error) {
	ctx, terminate := context.WithCancel(context.Background())
	result := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { result <- app.RunGateway(ctx, managerConfig(), manager.options) })
	w.t.Cleanup(func() {
		terminate()
		running.Wait()
	})
	return terminate, result
}

func (w *world) slicesOf(service *corev1.Service) ([]discoveryv1.EndpointSlice, error) {
	var list discoveryv1.EndpointSliceList
	err := admin.List(context.Background(), &list, client.InNamespace(w.name), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name})
	return list.Items, err
}

// caller is a connection through the gateway.
type caller struct {
	net.Conn
	lines *bufio.Reader
	// greeting is the instance and the port that answered.
	greeting string
}

func (w *world) call(port discoveryv1.EndpointPort) (*caller, error) {
	conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", *port.Port))
	if err != nil {
		return nil, err
	}
	w.t.Cleanup(func() { conn.Close() })
	c := &caller{Conn: conn, lines: bufio.NewReader(conn)}
	c.greeting, err = c.line()
	return c, err
}

// answered calls until someone answers.
func (w *world) answered(port discoveryv1.EndpointPort) (c *caller) {
	w.t.Helper()
	w.Eventually(func() (err error) {
		c, err = w.call(port)
		return err
	}).Should(Succeed())
	return c
}

func (c *caller) line() (string, error) {
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	line, _, err := c.lines.ReadLine()
	return string(line), err
}

func (c *caller) echo(text string) (string, error) {
	fmt.Fprintln(c, text)
	return c.line()
}
