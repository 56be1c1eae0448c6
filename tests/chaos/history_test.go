package chaos

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/tests/testenv"
)

// history is what was done to Pods and claims, and what the manager said of them. It is evidence, and never the verdict.
//
// A deed of ours is dated before it is done, and one of the manager's when the watch shows it. So a late watch can
// hide a breach, and cannot invent one.
type history struct {
	cache cache.Cache

	mu     sync.Mutex
	pods   map[types.UID]*podRecord
	claims map[types.UID]*claimRecord
	// members are each workload's Pods.
	members map[string][]*podRecord
	// withdrawn is when each workload was deleted.
	withdrawn map[string]time.Time
	// wakes are the times in which an old leader ran beside the new one.
	wakes []*span
	// evicted names the Pods that a manager had no business deleting.
	evicted []string
	spills  []string
	diary   []string
}

type span struct{ from, until time.Time }

type podRecord struct {
	UID            types.UID
	Name, Workload string
	Once, Sandbox  bool
	// Ungated is set once the Pod was let go to the scheduler, and Instance is what it was then said to have.
	Ungated  bool
	Instance string
	// Phase and Why are its result. Failed is when it was first seen to have failed.
	Phase  corev1.PodPhase
	Why    string
	Failed time.Time
	// Excused is when something first gave it a reason to end. Struck means that a fault did.
	Excused time.Time
	Struck  bool
	// Ready, Waited and Gone say whether it was ever Ready, was ever told why it waits, and is gone.
	Ready, Waited, Gone bool
}

type claimRecord struct {
	Name, Pool, Queue string
	UID, Pod          types.UID
	// Attempts is the highest attempt that was saved.
	Attempts int32
	// Launches are the launches of a gang that it was part of.
	Launches []string
	// LetGo is when each attempt was first said to have no instance.
	LetGo map[int32]time.Time
	// Stripped is when a fault took its finalizer.
	Stripped time.Time
	Gone     bool
}

func watchHistory(w *world, config *rest.Config) *history {
	h := &history{
		pods: map[types.UID]*podRecord{}, claims: map[types.UID]*claimRecord{}, members: map[string][]*podRecord{}, withdrawn: map[string]time.Time{},
	}
	var err error
	h.cache, err = cache.New(config, cache.Options{
		Scheme: testenv.Scheme(), DefaultNamespaces: map[string]cache.Config{tenant: {}}, DefaultTransform: cache.TransformStripManagedFields(),
	})
	w.Expect(err).NotTo(HaveOccurred())
	follow(w, h, &corev1.Pod{}, h.sawPod)
	follow(w, h, &v1alpha1.NodeClaim{}, h.sawClaim)
	go func() { _ = h.cache.Start(w.t.Context()) }()
	w.Expect(h.cache.WaitForCacheSync(w.t.Context())).To(BeTrue())
	return h
}

func follow[T client.Object](w *world, h *history, kind T, saw func(obj T, gone bool)) {
	informer, err := h.cache.GetInformer(w.t.Context(), kind)
	w.Expect(err).NotTo(HaveOccurred())
	see := func(obj any, gone bool) {
		if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
			obj = missed.Obj
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		saw(obj.(T), gone)
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { see(obj, false) }, UpdateFunc: func(_, obj any) { see(obj, false) }, DeleteFunc: func(obj any) { see(obj, true) },
	})
	w.Expect(err).NotTo(HaveOccurred())
}

// pod and claim need the lock. A record may come before its object's first event.
func (h *history) pod(uid types.UID) *podRecord {
	if h.pods[uid] == nil {
		h.pods[uid] = &podRecord{UID: uid}
	}
	return h.pods[uid]
}

func (h *history) claim(uid types.UID) *claimRecord {
	if h.claims[uid] == nil {
		h.claims[uid] = &claimRecord{UID: uid, LetGo: map[int32]time.Time{}}
	}
	return h.claims[uid]
}

func (h *history) sawPod(pod *corev1.Pod, gone bool) {
	r := h.pod(pod.UID)
	if r.Name == "" {
		r.Name, r.Workload, r.Once = pod.Name, pod.Labels[workloadLabel], pod.Spec.RestartPolicy == corev1.RestartPolicyNever
		if sandbox := pod.Labels[v1alpha1.LabelSandbox]; sandbox != "" {
			r.Workload, r.Sandbox = sandbox, true
		}
		h.members[r.Workload] = append(h.members[r.Workload], r)
	}
	if !r.Ungated && !podspec.Gated(pod) {
		r.Ungated, r.Instance = true, pod.Annotations[v1alpha1.AnnotationInstanceID]
	}
	// A Job or a ReplicaSet may delete its Pods when it likes. A Sandbox's owner is the manager, which may not.
	if pod.DeletionTimestamp != nil && !r.Sandbox {
		r.excuse(pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second))
	}
	if r.Failed.IsZero() {
		r.Phase, r.Why = pod.Status.Phase, pod.Status.Reason+": "+pod.Status.Message
		if r.Phase == corev1.PodFailed {
			r.Failed = time.Now()
		}
	}
	for _, condition := range pod.Status.Conditions {
		r.Ready = r.Ready || condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
		r.Waited = r.Waited || condition.Type == v1alpha1.PodPlaced
	}
	r.Gone = gone
}

func (r *podRecord) excuse(at time.Time) {
	if r.Excused.IsZero() || at.Before(r.Excused) {
		r.Excused = at
	}
}

func (h *history) sawClaim(claim *v1alpha1.NodeClaim, gone bool) {
	r := h.claim(claim.UID)
	r.Name, r.Pool, r.Queue, r.Pod = claim.Name, claim.Spec.PoolRef, claim.Spec.QueueRef, claim.Spec.PodRef.UID
	r.Attempts, r.Gone = claim.Spec.Attempt, gone
	if seat := claim.Spec.Gang; seat != nil && !slices.Contains(r.Launches, seat.Launch) {
		r.Launches = append(r.Launches, seat.Launch)
	}
	over := r.Attempts - 1
	if gone || claim.Refused() || claim.Status.Phase == v1alpha1.ClaimTerminated {
		over++
	}
	for ; over > 0 && r.LetGo[over].IsZero(); over-- {
		r.LetGo[over] = time.Now()
	}
}

// strike records that a fault is about to give a Pod a reason to end.
func (h *history) strike(pod types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pod(pod).excuse(time.Now())
	h.pod(pod).Struck = true
}

// count returns how many of a workload's Pods meet a condition, which may edit them.
func (h *history) count(workload string, meets func(*podRecord) bool) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.members[workload] {
		if meets(r) {
			n++
		}
	}
	return n
}

// wake begins a span of wakes, and returns what ends it.
func (h *history) wake() (end func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &span{from: time.Now()}
	h.wakes = append(h.wakes, s)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		s.until = time.Now().Add(lag) // its last calls may still be on their way
	}
}

// remains names the Pods and claims that still exist.
func (h *history) remains() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for r := range maps.Values(h.pods) {
		if !r.Gone {
			names = append(names, "Pod "+r.Name)
		}
	}
	for r := range maps.Values(h.claims) {
		if !r.Gone {
			names = append(names, "NodeClaim "+r.Name)
		}
	}
	return names
}

// note adds to the diary, which is for whoever has to explain a failure.
func (h *history) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.diary = append(h.diary, time.Now().Format(time.RFC3339Nano)+" "+fmt.Sprintf(format, args...))
}
