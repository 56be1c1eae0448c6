package drain

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// newPod makes a Pod of each word of its name.
func newPod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{NodeName: "node"}}
	for word := range strings.SplitSeq(name, "-") {
		switch word {
		case "elsewhere":
			pod.Spec.NodeName = "other"
		case "finished":
			pod.Status.Phase = corev1.PodSucceeded
		case "static":
			pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
		case "daemon":
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		case "stopping":
			pod.Finalizers, pod.DeletionTimestamp = []string{"a/b"}, new(metav1.NewTime(now.Add(-overdue)))
		case "stuck":
			pod.Finalizers, pod.DeletionTimestamp = []string{"a/b"}, new(metav1.NewTime(now.Add(-overdue-time.Second)))
		case "late":
			pod.CreationTimestamp = metav1.NewTime(now.Add(time.Second))
		case "tolerant":
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
	}
	return pod
}

// evictions answers by the Pod's name, and reports each request.
func evictions(asked chan<- string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var eviction policyv1.Eviction
		_ = json.NewDecoder(r.Body).Decode(&eviction)
		asked <- string(*eviction.DeleteOptions.Preconditions.UID)
		status := metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}
		switch {
		case strings.Contains(eviction.Name, "guarded"):
			status = apierrors.NewTooManyRequests("no", 10).ErrStatus
			status.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "budget web"}}
			w.Header().Set("Retry-After", "10")
		case eviction.Name == "gone":
			status = apierrors.NewNotFound(corev1.Resource("pods"), eviction.Name).ErrStatus
		}
		status.APIVersion, status.Kind = "v1", "Status"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status)
	}
}

func TestEvict(t *testing.T) {
	const stopping = "the Pods of Node node are stopping"
	for _, tc := range []struct{ pods, evicted, waiting string }{
		{"elsewhere finished static daemon stuck", "", ""},
		{"gone", "gone", ""},
		{"stopping", "", stopping},
		{"late tolerant", "late tolerant", stopping},
		{"app guarded web", "app guarded web", "Pod apps/guarded on Node node cannot be evicted: budget web"},
		{"app late-tolerant", "app", stopping},
		{"late-tolerant late-tolerant-stopping", "late-tolerant", ""},
		{"late-tolerant-guarded", "late-tolerant-guarded", "Pod apps/late-tolerant-guarded on Node node cannot be evicted: budget web"},
	} {
		t.Run(tc.pods, func(t *testing.T) {
			g, asked := NewWithT(t), make(chan string, 20)
			server := httptest.NewServer(evictions(asked))
			defer server.Close()
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
			objects := fake.NewClientBuilder().WithObjects(node).WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string {
				return []string{pod.(*corev1.Pod).Spec.NodeName}
			})
			for name := range strings.FieldsSeq(tc.pods) {
				objects.WithObjects(newPod(name))
			}
			config := &rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
			d := Drainer{Client: objects.Build(), API: kubernetes.NewForConfigOrDie(config), Clock: clocktesting.NewFakePassiveClock(now)}
			g.Expect(d.Cordon(t.Context(), node)).To(Succeed())
			g.Expect(d.Evict(t.Context(), node)).To(Equal(tc.waiting))
			var evicted []string
			for len(asked) > 0 {
				evicted = append(evicted, <-asked)
			}
			slices.Sort(evicted)
			g.Expect(strings.Join(evicted, " ")).To(Equal(tc.evicted))
		})
	}
}
