package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/chaos/guest"
)

const (
	workloadLabel = "workload"
	image         = "localhost/busybox:lab"
	// doomed begins the name of a Pod that can never run.
	doomed = "doomed"
	// runnableKinds are Jobs, Deployments, gangs and Sandboxes.
	runnableKinds = 4
	// limitedUsers keep the pool's and the queue's limit under pressure, and the rest stay clear of them.
	limitedUsers = 4
)

// user runs one workload after another.
type user struct {
	*world
	number int
	dice   *rand.Rand
}

// workload is an object, and what its user waits for before deleting it. use reports false if ctx ended first.
type workload struct {
	object client.Object
	use    func(ctx context.Context) bool
}

// work begins workloads until storm ends, and gives the last until patience does.
func (u *user) work(storm, patience context.Context) {
	kinds := []struct {
		name  string
		build func(name string) workload
	}{
		{"job", u.job}, {"deployment", u.deployment}, {"sandbox", u.sandbox}, {"deployment", u.deployment}, {"job", u.job},
		{doomed, u.doomed}, {"gang", u.gang}, {"gang", u.gang},
	}
	if u.number >= 16 {
		kinds = kinds[:5] // gangs launch one at a time in a region, so more users would only line up for that
	}
	for round := 0; storm.Err() == nil; round++ {
		// They take turns, so that even a short run has every kind.
		kind := kinds[(u.number+round)%len(kinds)]
		name := fmt.Sprintf("%s-%d-%d", kind.name, u.number, round)
		load := kind.build(name)
		impatient, fuse := u.dice.IntN(10) == 0, upTo(u.dice, 4*time.Second)
		if !await(storm, func() bool { return u.admin.Create(u.t.Context(), load.object) == nil }) {
			return
		}
		if impatient {
			last(patience, fuse) // so deletions meet launches
		} else if !load.use(patience) && u.plan.thorough {
			u.t.Errorf("%s got stuck, and stayed so after the faults had stopped", name)
		}
		u.excuse(name)
		u.must(u.admin.Delete(u.t.Context(), load.object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
}

// excuse records that the user is about to end a workload's Pods.
func (w *world) excuse(workload string) {
	w.history.mu.Lock()
	defer w.history.mu.Unlock()
	w.history.withdrawn[workload] = time.Now()
}

// draw chooses a pool and GPUs.
func (u *user) draw(pools ...string) (labels map[string]string, limits corev1.ResourceList) {
	labels = map[string]string{v1alpha1.LabelEnabled: "true", v1alpha1.LabelNodePool: pick(u.dice, pools...)}
	gpu := u.dice.IntN(2) == 0
	switch {
	case u.number < limitedUsers/2:
		labels[v1alpha1.LabelNodePool] = cappedPool
	case u.number < limitedUsers:
		labels[v1alpha1.LabelQueue], gpu = cappedQueue, true
	}
	if gpu {
		labels[v1alpha1.LabelAcceleratorType], limits = "T4", corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1")}
	}
	return labels, limits
}

var anyPool = []string{"east", "west", "modal", "modal"}

func (u *user) template(name string, restart corev1.RestartPolicy, command []string, pools ...string) corev1.PodTemplateSpec {
	labels, limits := u.draw(pools...)
	labels[workloadLabel] = name
	spec := corev1.PodSpec{RestartPolicy: restart, TerminationGracePeriodSeconds: new(int64(2)), Containers: []corev1.Container{{
		Name: "main", Image: image, Command: command, Env: secretEnv("app"), Resources: corev1.ResourceRequirements{Limits: limits},
	}}}
	if u.dice.IntN(4) == 0 {
		spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
		spec.Volumes = []corev1.Volume{{Name: "app", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "app"}}}}
		spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "app", MountPath: "/secrets"}}
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec}
}

func over(r *podRecord) bool {
	return r.Gone || r.Phase == corev1.PodSucceeded || r.Phase == corev1.PodFailed
}

func served(r *podRecord) bool { return r.Ready || over(r) }

func (u *user) awaitPods(ctx context.Context, name string, n int32, state func(*podRecord) bool) bool {
	return await(ctx, func() bool { return u.history.count(name, state) >= int(n) })
}

func (u *user) batch(name string, size int32, pools ...string) (*batchv1.Job, workload) {
	command := guest.Work(upTo(u.dice, 3*time.Second), when(u.dice.IntN(16) == 0, 1))
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: name}, Spec: batchv1.JobSpec{
		Parallelism: &size, Completions: &size, BackoffLimit: new(int32(1000)), Template: u.template(name, corev1.RestartPolicyNever, command, pools...),
	}}
	return job, workload{job, func(ctx context.Context) bool { return u.awaitPods(ctx, name, size, over) }}
}

func (u *user) job(name string) workload {
	_, load := u.batch(name, 2+u.dice.Int32N(7), anyPool...)
	return load
}

func (u *user) gang(name string) workload {
	size := 2 + u.dice.Int32N(3)
	job, load := u.batch(name, size, "east", "west")
	job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
	job.Spec.Template.Labels[v1alpha1.LabelGang] = name
	job.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationGangSize: fmt.Sprint(size)}
	return load
}

func (u *user) deployment(name string) workload {
	size, length := 2+u.dice.Int32N(7), upTo(u.dice, 5*time.Second)
	if u.number < limitedUsers {
		// It holds what it has while it waits for the rest, so it must leave room for the other user under its limit.
		size = min(size, ceiling/2)
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: &size, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{workloadLabel: name}},
		Template: u.template(name, corev1.RestartPolicyAlways, []string{"serve"}, anyPool...),
	}}
	return workload{deployment, func(ctx context.Context) bool { return u.awaitPods(ctx, name, size, served) && last(ctx, length) }}
}

// sandbox has a disk, and half the time is suspended and resumed on it.
func (u *user) sandbox(name string) workload {
	labels, limits := u.draw(anyPool...)
	box := &v1alpha1.Sandbox{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: name}, Spec: v1alpha1.SandboxSpec{
		NodePoolRef: labels[v1alpha1.LabelNodePool], Image: image, AcceleratorType: labels[v1alpha1.LabelAcceleratorType],
		Resources: v1alpha1.SandboxResources{Limits: limits}, Env: secretEnv("app"),
		Disks: []v1alpha1.SandboxDisk{{Name: name, Size: resource.MustParse("1Gi"), MountPath: "/work", ReclaimPolicy: v1alpha1.DiskDelete}},
	}}
	if queue := labels[v1alpha1.LabelQueue]; queue != "" {
		box.Labels = map[string]string{v1alpha1.LabelQueue: queue}
	}
	length, suspends := upTo(u.dice, 3*time.Second), u.dice.IntN(2) == 0
	// A Sandbox whose Pod a fault has ended gets no other by itself, and may refuse to be resumed.
	struck := func() bool { return u.history.count(name, func(r *podRecord) bool { return r.Struck }) > 0 }
	suspend := func(ctx context.Context, on bool) bool {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"suspend":%t}}`, on))
		return await(ctx, func() bool { return u.admin.Patch(ctx, box, patch) == nil || struck() }) // the faults reach admission too
	}
	reaches := func(ctx context.Context, n int, state func(*podRecord) bool) bool {
		return await(ctx, func() bool { return u.history.count(name, state) >= n || struck() })
	}
	return workload{box, func(ctx context.Context) bool {
		if ok := reaches(ctx, 1, served) && last(ctx, length); !ok || !suspends {
			return ok
		}
		u.history.count(name, func(r *podRecord) bool { r.excuse(time.Now()); return true })
		return suspend(ctx, true) && reaches(ctx, 1, func(r *podRecord) bool { return r.Gone }) && suspend(ctx, false) && reaches(ctx, 2, served)
	}}
}

func withGate(spec *corev1.PodSpec) {
	spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/never"}}
}

var dooms = []func(*corev1.PodSpec){
	withGate,
	func(spec *corev1.PodSpec) { spec.Containers[0].Env = secretEnv("missing") },
	func(spec *corev1.PodSpec) { spec.NodeSelector = map[string]string{"disk": "ssd"} },
}

func doomedPod(name string, doom func(*corev1.PodSpec)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: name, Labels: map[string]string{
			v1alpha1.LabelEnabled: "true", v1alpha1.LabelNodePool: "modal", workloadLabel: name,
		}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image, Command: []string{"serve"}}}},
	}
	doom(&pod.Spec)
	return pod
}

func (u *user) doomed(name string) workload {
	length := upTo(u.dice, 2*time.Second)
	return workload{doomedPod(name, pick(u.dice, dooms...)), func(ctx context.Context) bool {
		return u.awaitPods(ctx, name, 1, func(r *podRecord) bool { return r.Waited || r.Ungated }) && last(ctx, length)
	}}
}

// linger keeps a Pod that cannot run until storm ends. The others are brief, and a short run may not draw each doom.
func (w *world) linger(storm context.Context, n int, doom func(*corev1.PodSpec)) {
	pod := doomedPod(fmt.Sprintf("%s-lingering-%d", doomed, n), doom)
	if await(storm, func() bool { return w.admin.Create(w.t.Context(), pod) == nil }) {
		<-storm.Done()
		w.excuse(pod.Name)
		w.must(client.IgnoreNotFound(w.admin.Delete(w.t.Context(), pod)))
	}
}

func kindOf(workload string) string {
	kind, _, _ := strings.Cut(workload, "-")
	return kind
}
