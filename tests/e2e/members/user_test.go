//go:build e2e && !nomachines

package members

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/cluster"
)

const annotationHomePod = v1alpha1.Group + "/home-pod"

// user is one test's namespace in the home cluster.
type user struct {
	*WithT
	t         *testing.T
	ctx       context.Context
	namespace string
}

// newUser starts a parallel test, which must leave nothing in the members once its namespace is deleted.
func newUser(t *testing.T) *user {
	t.Parallel()
	u := &user{WithT: NewWithT(t), t: t, ctx: context.WithoutCancel(t.Context())}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}}
	u.Expect(home.CreateNamespace(u.ctx, namespace)).To(Succeed())
	u.namespace = namespace.Name
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(u.try("get", "jobs,pods,events,queues,nodepools,nodeclaims", "--output=wide"))
			t.Log(u.try("logs", "--selector", v1alpha1.LabelGang, "--prefix", "--ignore-errors"))
		}
		u.Expect(home.Delete(u.ctx, namespace)).To(Succeed())
		u.awaitRelease()
	})
	return u
}

func (u *user) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: u.namespace, Name: name}
}

func (u *user) try(args ...string) (string, error) {
	return home.kubectl(nil, append([]string{"--namespace", u.namespace}, args...)...)
}

func (u *user) must(args ...string) string {
	u.t.Helper()
	stdout, err := u.try(args...)
	u.Expect(err).NotTo(HaveOccurred())
	return stdout
}

func (u *user) apply(object client.Object) {
	u.t.Helper()
	kind, err := home.GroupVersionKindFor(object)
	u.Expect(err).NotTo(HaveOccurred())
	object.GetObjectKind().SetGroupVersionKind(kind)
	manifest, err := json.Marshal(object)
	u.Expect(err).NotTo(HaveOccurred())
	u.Expect(home.kubectl(manifest, "apply", "--warnings-as-errors", "--filename=-")).Error().NotTo(HaveOccurred())
}

// touch makes a file in a Pod's /tmp. The container may exit at once and take the command with it.
func (u *user) touch(pod *corev1.Pod, file string) {
	u.t.Helper()
	if _, err := u.try("exec", pod.Name, "--container=main", "--", "touch", "/tmp/"+file); err != nil {
		u.Expect(err).To(MatchError(ContainSubstring("exit code 137")))
	}
}

// idlePod returns an opted-in Pod that runs until it is stopped.
func (u *user) idlePod(name, pool string, requests corev1.ResourceList) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: u.namespace, Name: name, Labels: cluster.OptIn(pool)},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: home.WorkloadImage, Command: []string{"sh", "-c", "trap 'exit 0' TERM; sleep 3600 & wait"},
			Resources: corev1.ResourceRequirements{Requests: requests},
		}}},
	}
}

var column = regexp.MustCompile(`\S+`)

// row returns what `kubectl get` prints for one object, by column. It goes by position, since a cell may be empty.
func (u *user) row(kind, name string) map[string]string {
	u.t.Helper()
	header, line, _ := strings.Cut(u.must("get", kind, name), "\n")
	cells := map[string]string{}
	for _, at := range column.FindAllStringIndex(header, -1) {
		cells[header[at[0]:at[1]]], _, _ = strings.Cut(line[at[0]:], " ")
	}
	return cells
}

func (u *user) claims() []v1alpha1.NodeClaim {
	u.t.Helper()
	var list v1alpha1.NodeClaimList
	u.Expect(home.List(u.ctx, &list)).To(Succeed())
	return slices.DeleteFunc(list.Items, func(claim v1alpha1.NodeClaim) bool { return claim.Spec.PodRef.Namespace != u.namespace })
}

// remotes returns every Pod that the members ever had for the home Pods whose names have a prefix.
// A member's node has the member's name.
func (u *user) remotes(prefix string) (pods []*corev1.Pod) {
	for _, member := range members {
		pods = append(pods, member.everHad(func(pod metav1.ObjectMeta) bool {
			return strings.HasPrefix(pod.Annotations[annotationHomePod], u.namespace+"/"+prefix)
		})...)
	}
	return pods
}

// awaitRelease waits until the user has no claim, and no Pod or Secret in a member.
func (u *user) awaitRelease() {
	u.t.Helper()
	u.Eventually(u.claims).Should(BeEmpty())
	for _, member := range members {
		for _, remote := range u.remotes("") {
			u.Eventually(func(g Gomega) {
				pods, secrets := &corev1.PodList{}, &corev1.SecretList{}
				g.Expect(member.List(u.ctx, pods, client.InNamespace(remote.Namespace))).To(Succeed())
				g.Expect(member.List(u.ctx, secrets, client.InNamespace(remote.Namespace))).To(Succeed())
				g.Expect(pods.Items).To(BeEmpty())
				g.Expect(secrets.Items).To(BeEmpty())
			}).Should(Succeed())
		}
	}
}
