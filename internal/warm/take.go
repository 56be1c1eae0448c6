// Package warm takes Sandboxes out of their SandboxSets.
package warm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// ErrNoneReady means that a set has no member to give at the moment, or does not exist.
var ErrNoneReady = errors.New("no member is Ready")

// Take makes a Ready member of a set the caller's own. edit, which may be nil, changes the Sandbox in the same write.
// The client needs list and patch on Sandboxes, and must not be cached.
//
// The write names the version that was read, and so does the set's deletion of a member. Of two takers, or a taker
// and a scale-down, the API server therefore lets only one succeed.
func Take(ctx context.Context, c client.Client, set client.ObjectKey, edit func(*v1alpha1.Sandbox)) (*v1alpha1.Sandbox, error) {
	for {
		var list v1alpha1.SandboxList
		if err := c.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingLabels{v1alpha1.LabelSandboxSet: set.Name}); err != nil {
			return nil, fmt.Errorf("listing the members of SandboxSet %s: %w", set.Name, err)
		}
		ready := slices.DeleteFunc(list.Items, func(member v1alpha1.Sandbox) bool { return !Takeable(&member) })
		if len(ready) == 0 {
			return nil, fmt.Errorf("SandboxSet %s: %w", set.Name, ErrNoneReady)
		}
		// Takers who come together would otherwise all reach for the same one.
		for _, i := range rand.Perm(len(ready)) {
			taken := ready[i].DeepCopy()
			Detach(taken)
			if edit != nil {
				edit(taken)
			}
			err := c.Patch(ctx, taken, client.MergeFromWithOptions(&ready[i], client.MergeFromWithOptimisticLock{}))
			if err == nil {
				return taken, nil
			} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("taking Sandbox %s: %w", ready[i].Name, err)
			}
		}
	}
}

// Takeable reports whether a Sandbox is a Ready member of a set.
func Takeable(sandbox *v1alpha1.Sandbox) bool {
	return sandbox.MemberOf() != "" && sandbox.Status.Phase == v1alpha1.SandboxReady && !sandbox.Spec.Suspend && sandbox.DeletionTimestamp == nil
}

// Detach removes what ties a Sandbox to its set.
func Detach(sandbox *v1alpha1.Sandbox) {
	delete(sandbox.Labels, v1alpha1.LabelSandboxSet)
	delete(sandbox.Annotations, v1alpha1.AnnotationTemplateHash)
	delete(sandbox.Annotations, v1alpha1.AnnotationAfterFailure)
	sandbox.OwnerReferences = slices.DeleteFunc(sandbox.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "SandboxSet" })
}
