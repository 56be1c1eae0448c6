package groups

import (
	"context"
	"fmt"
	"regexp"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/eks"
)

var labelsFlag = regexp.MustCompile(`--node-labels=(\S+)`)

// kubelet registers a Node with the labels of the user data, unless the image is the broken one.
type kubelet struct{ node *corev1.Node }

func boot(_ context.Context, instance eks.Instance) (eks.Machine, error) {
	flag := labelsFlag.FindSubmatch(instance.UserData)
	if instance.Image == aws.Images.Broken || flag == nil {
		return nil, nil
	}
	given, err := labels.ConvertSelectorToLabelsMap(string(flag[1]))
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: instance.ID, Labels: given, Annotations: map[string]string{"image": instance.Image}},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///" + instance.Zone + "/" + instance.ID},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	return kubelet{node}, admin.Create(context.Background(), node)
}

// Stop fails the suite if a Pod that had to be evicted was not.
func (k kubelet) Stop() error {
	var pods corev1.PodList
	err := admin.List(context.Background(), &pods, client.MatchingFields{"spec.nodeName": k.node.Name}, client.HasLabels{"app"})
	if err != nil {
		return err
	}
	if len(pods.Items) > 0 {
		return fmt.Errorf("instance %s was terminated under %d Pods", k.node.Name, len(pods.Items))
	}
	return admin.Delete(context.Background(), k.node)
}

func (w *world) nodes() []corev1.Node {
	var list corev1.NodeList
	w.Expect(admin.List(w.ctx, &list, client.MatchingLabels{v1alpha1.LabelInstanceGroup: w.group.Name})).To(Succeed())
	return list.Items
}

func (w *world) cordoned() (names []string) {
	for _, node := range w.nodes() {
		if node.Spec.Unschedulable {
			names = append(names, node.Name)
		}
	}
	return names
}

// watchAvailable returns the least number of schedulable Nodes that the group has had since.
func (w *world) watchAvailable() func() int {
	var (
		list corev1.NodeList
		mu   sync.Mutex
		own  = client.MatchingLabels{v1alpha1.LabelInstanceGroup: w.group.Name}
		up   = map[string]bool{}
	)
	w.Expect(admin.List(w.ctx, &list, own)).To(Succeed())
	for _, node := range list.Items {
		up[node.Name] = true
	}
	least := len(up)
	events, err := admin.Watch(w.t.Context(), &list, own, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	w.Expect(err).NotTo(HaveOccurred())
	go func() {
		for event := range events.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				if up[node.Name] = true; event.Type == watch.Deleted || node.Spec.Unschedulable {
					delete(up, node.Name)
				}
				mu.Lock()
				least = min(least, len(up))
				mu.Unlock()
			}
		}
	}()
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return least
	}
}

// pod runs on a Node, and goes at once when it is evicted.
func (w *world) pod(node string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: allowed, GenerateName: "pod-", Labels: map[string]string{"app": w.group.Name}},
		Spec:       corev1.PodSpec{NodeName: node, TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	for _, change := range changes {
		change(pod)
	}
	w.Expect(admin.Create(w.ctx, pod)).To(Succeed())
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	w.Expect(admin.Status().Update(w.ctx, pod)).To(Succeed())
	return pod
}

// guard puts a Pod on each Node, under a budget that allows no eviction until it is lifted.
func (w *world) guard() (lift func()) {
	nodes := w.nodes()
	for _, node := range nodes {
		w.pod(node.Name)
	}
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: allowed, Name: w.group.Name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MaxUnavailable: new(intstr.FromInt32(0)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.group.Name}},
		},
	}
	w.Expect(admin.Create(w.ctx, budget)).To(Succeed())
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, CurrentHealthy: int32(len(nodes)), DesiredHealthy: int32(len(nodes))}
	w.Expect(admin.Status().Update(w.ctx, budget)).To(Succeed())
	lift = func() { w.Expect(client.IgnoreNotFound(admin.Delete(w.ctx, budget))).To(Succeed()) }
	w.t.Cleanup(lift)
	return lift
}
