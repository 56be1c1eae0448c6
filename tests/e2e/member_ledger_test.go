//go:build e2e

package e2e

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	// memberName is the region of the one member cluster, which is the cluster under test.
	memberName        = "self"
	annotationHomePod = v1alpha1.Group + "/home-pod"
)

// memberLedger records the Pods that the kubernetes provider makes in the member cluster.
type memberLedger struct {
	mu   sync.Mutex
	pods []remotePod
}

type remotePod struct {
	uid    types.UID
	key    client.ObjectKey
	tenant string
	gone   bool
}

func (l *memberLedger) see(pod *corev1.Pod, gone bool) {
	tenant, _, remote := strings.Cut(pod.Annotations[annotationHomePod], "/")
	if !remote {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pods = slices.DeleteFunc(l.pods, func(p remotePod) bool { return p.uid == pod.UID })
	l.pods = append(l.pods, remotePod{uid: pod.UID, key: client.ObjectKeyFromObject(pod), tenant: tenant, gone: gone})
}

func (l *memberLedger) Launched(namespace string) []string { return l.ids(namespace, true) }

func (l *memberLedger) Running(namespace string) []string { return l.ids(namespace, false) }

func (l *memberLedger) ids(namespace string, evenGone bool) (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pod := range l.pods {
		if (namespace == "" || pod.tenant == namespace) && (evenGone || !pod.gone) {
			ids = append(ids, pod.key.String())
		}
	}
	return ids
}

func (*memberLedger) Reclaim(ctx context.Context, id string) error {
	return home.Delete(ctx, memberPod(id))
}

// namespaces returns those that were made in the member.
func (l *memberLedger) namespaces() (namespaces []client.Object) {
	for _, id := range l.Launched(metav1.NamespaceAll) {
		namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: memberPod(id).Namespace}})
	}
	return namespaces
}

func memberPod(instanceID string) *corev1.Pod {
	namespace, name, _ := strings.Cut(instanceID, "/")
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}
