//go:build e2e && !nomachines

package members

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

func TestAGangWaitsInAFullQueueAndThenRunsInOneMember(t *testing.T) {
	u := newUser(t)
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	// A pool and a queue of its own, so that their cost is this test's alone.
	pool := cluster.Pool(u.namespace, "kubernetes")
	queue := &v1alpha1.Queue{
		ObjectMeta: metav1.ObjectMeta{Name: u.namespace},
		Spec:       v1alpha1.QueueSpec{Capability: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("800m")}},
	}
	u.apply(pool)
	u.apply(queue)
	t.Cleanup(func() { u.Expect(home.Remove(u.ctx, pool, queue)).To(Succeed()) })
	queueRow := func() map[string]string { return u.row("queue", queue.Name) }

	// It leaves room for seven of the eight.
	earlier := u.idlePod("earlier", pool.Name, requests)
	earlier.Labels[v1alpha1.LabelQueue] = queue.Name
	u.apply(earlier)
	u.must("wait", "pod", earlier.Name, "--for=condition=Ready", patience)

	job := home.Gang(u.meta("train"), pool.Name, 8)
	job.Spec.Template.Labels[v1alpha1.LabelQueue] = queue.Name
	job.Spec.Template.Spec.Containers[0].Resources.Requests = requests
	u.apply(job)
	u.awaitWaiting(job, v1alpha1.ReasonQueued, queue.Name)
	u.Eventually(queueRow).Should(And(HaveKeyWithValue("PENDING", "8"), HaveKeyWithValue("RUNNING", "1")))
	u.Expect(u.claims()).To(ConsistOf(HaveField("Spec.PodRef.Name", earlier.Name)))
	u.Expect(u.remotes(job.Name)).To(BeEmpty())

	u.must("delete", "pod", earlier.Name)
	gang := u.awaitGang(job)
	u.Expect(u.spread(gang)).To(Or(Equal(map[string]int{"east": 8}), Equal(map[string]int{"west": 8})))

	// At the price in testdata/values.yaml.
	u.Eventually(queueRow).Should(And(HaveKeyWithValue("PENDING", "0"), HaveKeyWithValue("RUNNING", "8"), dollars("HOURLY", "~", 80)))
	u.Eventually(u.row).WithArguments("nodepool", pool.Name).Should(dollars("HOURLY", "~", 80))
	u.Expect(u.row("nodeclaim", u.claims()[0].Name)).To(And(dollars("HOURLY", "~", 10), dollars("SPENT", ">=", 0)))

	u.finish(job, gang)
	u.Expect(u.remotes(job.Name)).To(HaveLen(8), "each member must be launched once")
	paid := And(dollars("HOURLY", "==", 0), dollars("SPENT", ">", 0))
	u.Eventually(queueRow).Should(And(HaveKeyWithValue("RUNNING", "0"), paid))
	u.Eventually(u.row).WithArguments("nodepool", pool.Name).Should(paid)
}

func TestAGangThatFitsInNeitherMemberIsSplitOnlyIfItAllows(t *testing.T) {
	u := newUser(t)
	onGPUs := func(name string) *batchv1.Job {
		job := home.Gang(u.meta(name), onMembers, 8)
		job.Spec.Template.Labels[v1alpha1.LabelAcceleratorType] = gpuType
		job.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1")}
		return job
	}

	whole := onGPUs("whole")
	u.apply(whole)
	u.awaitWaiting(whole, v1alpha1.ReasonNoOffer, "")
	u.must("delete", "job", whole.Name, "--cascade=foreground")

	split := onGPUs("split")
	split.Spec.Template.Annotations[v1alpha1.AnnotationGangSplit] = "true"
	u.apply(split)
	gang := u.awaitGang(split)
	u.Expect(u.spread(gang)).To(And(HaveLen(2), HaveKey("east"), HaveKey("west")))
	u.finish(split, gang)
	u.Expect(u.remotes(whole.Name)).To(BeEmpty())
}

// awaitWaiting waits until every Pod of a Job says why it is not placed.
func (u *user) awaitWaiting(job *batchv1.Job, reason, mention string) {
	u.t.Helper()
	u.Eventually(func(g Gomega) {
		pods := u.podsOf(job)
		g.Expect(len(pods)).To(BeEquivalentTo(*job.Spec.Completions))
		for _, pod := range pods {
			g.Expect(cluster.Condition(&pod, v1alpha1.PodPlaced)).To(And(
				HaveField("Status", corev1.ConditionFalse), HaveField("Reason", reason), HaveField("Message", ContainSubstring(mention))))
		}
	}).Should(Succeed())
}

// dollars matches a row by the number in one of its columns.
func dollars(column, comparator string, amount float64) OmegaMatcher {
	parse := func(cell string) (float64, error) { return strconv.ParseFloat(cell, 64) }
	return HaveKeyWithValue(column, WithTransform(parse, BeNumerically(comparator, amount)))
}
