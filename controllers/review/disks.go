package review

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/manifest"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/internal/text"
)

// addDisks adds a Pod's Disks as they are now, and those that its Sandbox would make.
func (r *Reconciler) addDisks(ctx context.Context, overlay manifest.Overlay, w *manifest.Workload, pod *corev1.Pod) error {
	for _, name := range podspec.Disks(pod) {
		// One that exists pins the Pod, whatever the file says of it.
		disk := &v1alpha1.Disk{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name}}
		err := r.Live.Get(ctx, client.ObjectKeyFromObject(disk), disk)
		if err == nil || apierrors.IsNotFound(err) && w.Sandbox != nil {
			disk.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Disk"))
			err = overlay.Add(disk)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// diskUsers has the workload of a plan that gets each Disk.
type diskUsers map[client.ObjectKey]string

// ration leaves in plan.Pods only those that can have their Disks, since a Disk serves one Pod at a time. The others wait.
func (users diskUsers) ration(w *manifest.Workload, pod *corev1.Pod, plan *v1alpha1.WorkloadPlan) {
	names := podspec.Disks(pod)
	if len(names) == 0 || w.Kind == "SandboxSet" { // whose members each have their own
		return
	}
	hold := func(pods int32, disk, user string) {
		plan.Pods -= pods
		plan.Waits = append(plan.Waits, v1alpha1.Wait{Pods: pods, Reason: v1alpha1.ReasonDiskInUse, Message: text.Message(
			"Disk " + disk + " would be in use by a Pod of " + user + "; give each Pod a Disk of its own")})
	}
	for _, name := range names {
		if user := users[client.ObjectKey{Namespace: w.Namespace, Name: name}]; user != "" {
			hold(plan.Pods, name, user)
			return
		}
	}
	for _, name := range names {
		users[client.ObjectKey{Namespace: w.Namespace, Name: name}] = w.Title()
	}
	if plan.Pods > 1 {
		hold(plan.Pods-1, names[0], w.Title())
	}
}
