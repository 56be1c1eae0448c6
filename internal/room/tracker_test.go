package room

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/testenv"
)

func TestTrackerFollowsACluster(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	env := testenv.New()
	env.CRDDirectoryPaths = nil
	config, err := env.Start()
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { g.Expect(env.Stop()).To(Succeed()) }()
	core := corev1client.NewForConfigOrDie(config)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	virtual := newNode("virtual", "", Size{Pods: 100, MilliCPU: 100_000})
	virtual.Labels[v1alpha1.LabelProvider] = "fake"
	g.Expect(core.Nodes().Create(ctx, virtual, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	node, err := core.Nodes().Create(ctx, newNode("real", "", Size{Pods: 100, MilliCPU: 8000}), metav1.CreateOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	pods := core.Pods(metav1.NamespaceDefault)
	create := func(name, node string, cpus int64) *corev1.Pod {
		requests := corev1.ResourceRequirements{Requests: Size{MilliCPU: 1000 * cpus}.List()}
		pod, err := pods.Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "any", Resources: requests}}},
		}, metav1.CreateOptions{})
		g.Expect(err).NotTo(HaveOccurred())
		return pod
	}
	early := create("early", "real", 2)
	create("unscheduled", "", 1)

	tracker, err := NewTracker(core.RESTClient(), func(pod *corev1.Pod) string { return pod.Name })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(tracker.Room()).To(BeNil())
	free := func(leaving ...string) int64 {
		return fitting(tracker.Room().Open(nil, leaving), Request{Size: Size{MilliCPU: 1000}, Admits: func(*corev1.Node) bool { return true }})
	}
	var announced atomic.Int64
	running.Go(func() { tracker.Run(ctx, func() { announced.Store(free()) }) })
	g.Eventually(announced.Load).Should(BeEquivalentTo(6))
	g.Expect(free("early")).To(BeEquivalentTo(8))
	nodes, listed := tracker.Nodes()
	g.Expect(listed).To(BeTrue())
	g.Expect(nodes).To(ConsistOf(HaveField("Name", "real")))

	create("late", "real", 3)
	g.Eventually(func() int64 { return free() }).Should(BeEquivalentTo(3))
	early.Status.Phase = corev1.PodSucceeded
	g.Expect(pods.UpdateStatus(ctx, early, metav1.UpdateOptions{})).Error().NotTo(HaveOccurred())
	g.Eventually(announced.Load).Should(BeEquivalentTo(5))
	g.Expect(pods.Delete(ctx, "late", *metav1.NewDeleteOptions(0))).To(Succeed())
	g.Eventually(announced.Load).Should(BeEquivalentTo(8))
	node.Status.Conditions[0].Status = corev1.ConditionFalse
	g.Expect(core.Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})).Error().NotTo(HaveOccurred())
	g.Eventually(announced.Load).Should(BeZero())
}
