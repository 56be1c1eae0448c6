package sandboxset

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/warm"
)

// newMember chooses the name itself, because the member's disks are named after it.
func newMember(p *plan) *v1alpha1.Sandbox {
	template := p.set.Spec.Template.DeepCopy()
	member := &v1alpha1.Sandbox{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       p.set.Namespace,
			Name:            p.set.Name + "-" + rand.String(5),
			Labels:          template.Metadata.Labels,
			Annotations:     template.Metadata.Annotations,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(p.set, v1alpha1.GroupVersion.WithKind("SandboxSet"))},
		},
		Spec: template.Spec,
	}
	member.Spec.Disks = v1alpha1.MemberDisks(member.Name, member.Spec.Disks)
	metav1.SetMetaDataLabel(&member.ObjectMeta, v1alpha1.LabelSandboxSet, p.set.Name)
	metav1.SetMetaDataAnnotation(&member.ObjectMeta, v1alpha1.AnnotationTemplateHash, p.hash)
	if p.backOff != nil {
		metav1.SetMetaDataAnnotation(&member.ObjectMeta, v1alpha1.AnnotationAfterFailure, failureID(p.backOff))
	}
	return member
}

// deleteMember fails with a conflict if the member has changed since it was read, as when it has just been taken.
func (r *Reconciler) deleteMember(ctx context.Context, member *v1alpha1.Sandbox) error {
	// One that has ended cannot be taken, so its disks go first and no crash can leave them behind.
	if member.Ended() {
		if err := r.deleteEmptyDisks(ctx, member); err != nil {
			return err
		}
	}
	if err := r.Client.Delete(ctx, member, client.Preconditions{UID: &member.UID, ResourceVersion: &member.ResourceVersion}); err != nil {
		return fmt.Errorf("deleting Sandbox %s: %w", member.Name, err)
	}
	if member.Ended() {
		return nil
	}
	return r.deleteEmptyDisks(ctx, member)
}

// deleteEmptyDisks deletes the disks of a member that was never Ready, whatever their policy: nobody has written to them.
func (r *Reconciler) deleteEmptyDisks(ctx context.Context, member *v1alpha1.Sandbox) error {
	if member.Status.ReadyTime != nil {
		return nil
	}
	for _, wanted := range member.Spec.Disks {
		disk := &v1alpha1.Disk{}
		err := r.Live.Get(ctx, client.ObjectKey{Namespace: member.Namespace, Name: wanted.Name}, disk)
		if err == nil && disk.Labels[v1alpha1.LabelSandbox] == member.Name && !disk.CreationTimestamp.Before(&member.CreationTimestamp) {
			err = r.Client.Delete(ctx, disk, client.Preconditions{UID: &disk.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting Disk %s: %w", wanted.Name, err)
		}
	}
	return nil
}

// release completes a take that only removed the label, so that the Sandbox outlives its set.
func (r *Reconciler) release(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	sandbox := &v1alpha1.Sandbox{}
	if err := r.Client.Get(ctx, req.NamespacedName, sandbox); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if owner := metav1.GetControllerOf(sandbox); owner == nil || owner.Kind != "SandboxSet" || sandbox.MemberOf() != "" {
		return ctrl.Result{}, nil
	}
	patch := client.MergeFromWithOptions(sandbox.DeepCopy(), client.MergeFromWithOptimisticLock{})
	warm.Detach(sandbox)
	if err := r.Client.Patch(ctx, sandbox, patch); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return ctrl.Result{}, fmt.Errorf("releasing the Sandbox from its set: %w", err)
	}
	return ctrl.Result{}, nil // After a conflict, the newer Sandbox calls us again.
}
