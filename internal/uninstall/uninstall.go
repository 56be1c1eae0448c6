// Package uninstall is the chart's pre-delete hook. It lets a release go only when no instance or volume is
// left, and removes what the manager made, which Helm does not know about.
//
// It never calls a provider: the manager, which is still running, releases the instances.
package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/accountstore"
)

// +kubebuilder:rbac:groups=apps,namespace=system,resources=deployments,verbs=get,resourceNames=nebula-controller-manager

const (
	// AnnotationDrain lets an uninstall end running instances when it is "true" on the manager's Deployment.
	AnnotationDrain = v1alpha1.Group + "/drain"

	deploymentName  = "nebula-controller-manager"
	pollInterval    = 250 * time.Millisecond
	consentInterval = 2 * time.Second
	// settlePatience is how long Helm waits for the claim of a Pod that has just ended, which stays until its cost is saved.
	settlePatience = 5 * time.Second
	// closePatience is how long the manager gets to tidy its accounts. It may not be running at all.
	closePatience = 30 * time.Second
	maxListed     = 20
)

// Hook runs one uninstall.
type Hook struct {
	Client                 client.Client
	Log                    logr.Logger
	Namespace, ReleaseName string
	// Drain ends running instances instead of refusing.
	Drain bool
	// Timeout bounds the wait for drained instances to be confirmed gone and, under Argo CD, the wait before a refusal.
	Timeout time.Duration
}

// Run returns an error if the release must stay. Nebula then works as it did before.
func (h *Hook) Run(ctx context.Context) error {
	remover, err := h.whoRemoves(ctx)
	if err != nil {
		return err
	}
	if remover == nobody {
		h.Log.Info("doing nothing, because neither Helm nor Argo CD is removing this release", "release", h.ReleaseName)
		return nil
	}
	manager, drain, err := h.awaitConsent(ctx, remover)
	if err != nil {
		return err
	}

	fence := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: h.Namespace, Name: accountstore.FenceName}}
	if manager.UID != "" {
		// It goes with the manager, and so never outlasts this release.
		if fence.OwnerReferences, err = h.owners(ctx, manager); err != nil {
			return err
		}
		if err := h.Client.Create(ctx, fence); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("stopping placement: %w", err)
		}
	}
	if err := h.awaitEmpty(ctx, remover, drain); err != nil {
		return errors.Join(err, client.IgnoreNotFound(h.Client.Delete(context.WithoutCancel(ctx), fence)))
	}
	return h.removeLeftovers(ctx, fence.OwnerReferences)
}

// consent returns an error while instances or volumes exist that nobody has asked to end. The manager is empty if it is gone.
func (h *Hook) consent(ctx context.Context) (manager *appsv1.Deployment, drain bool, err error) {
	manager = &appsv1.Deployment{}
	if err := h.Client.Get(ctx, client.ObjectKey{Namespace: h.Namespace, Name: deploymentName}, manager); client.IgnoreNotFound(err) != nil {
		return nil, false, err
	}
	_, err = h.refuseIfStoring(ctx)
	err = errors.Join(err, h.refuseIfGrouped(ctx))
	if h.Drain || strings.EqualFold(manager.Annotations[AnnotationDrain], "true") {
		return manager, true, err
	}
	return manager, false, errors.Join(h.refuseIfBusy(ctx), err)
}

// awaitConsent refuses slowly. Argo CD replaces a failed hook at once, which would hide the reason and leave a Pod behind each time.
func (h *Hook) awaitConsent(ctx context.Context, remover remover) (manager *appsv1.Deployment, drain bool, err error) {
	log, patience := h.Log, h.Timeout
	if remover == helm {
		// Helm prints the log, which should be the refusal alone.
		log, patience = log.V(1), settlePatience
	}
	var refusal error
	err = wait.PollUntilContextTimeout(ctx, consentInterval, patience, true, func(context.Context) (bool, error) {
		if err := h.stillRemoving(ctx, remover); err != nil {
			return false, err
		}
		var err error
		manager, drain, err = h.consent(ctx)
		if err != nil && (refusal == nil || refusal.Error() != err.Error()) {
			log.Info("holding up the deletion", "reason", err.Error())
		}
		refusal = err
		return err == nil, nil
	})
	if wait.Interrupted(err) {
		err = cmp.Or(refusal, err)
	}
	return manager, drain, err
}

// awaitEmpty waits until no claim or volume is left and the manager has closed its accounts, after which it can make no more.
func (h *Hook) awaitEmpty(ctx context.Context, remover remover, drain bool) error {
	var (
		claims   v1alpha1.NodeClaimList
		accounts corev1.SecretList
		going    []v1alpha1.Disk
		lastBusy = time.Now()
	)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, h.Timeout+closePatience, true, func(ctx context.Context) (bool, error) {
		err := errors.Join(
			h.Client.List(ctx, &accounts, client.InNamespace(h.Namespace), client.HasLabels{v1alpha1.LabelAccountOf}),
			h.listRented(ctx, &claims),
		)
		if err != nil {
			return false, err
		}
		// After the claims, since only a claim pins a Disk.
		pinned, err := h.refuseIfStoring(ctx)
		// Last, so that it comes just before claims or leftovers are deleted.
		if err := errors.Join(err, h.refuseIfGrouped(ctx), h.stillRemoving(ctx, remover)); err != nil {
			return false, err
		}
		if going = pinned; len(claims.Items) == 0 {
			return len(going) == 0 && (len(accounts.Items) == 0 || time.Since(lastBusy) > closePatience), nil
		}
		if lastBusy = time.Now(); !drain {
			return false, h.refuseIfBusy(ctx) // a Pod was placed just before the fence
		}
		return false, h.deleteClaims(ctx, claims.Items)
	})
	if wait.Interrupted(err) && len(claims.Items) > 0 {
		return fmt.Errorf("the instances of these Pods are not confirmed gone: %s. `kubectl describe nodeclaims` says why; uninstall again to keep waiting",
			describeClaims(claims.Items))
	}
	if wait.Interrupted(err) && len(going) > 0 {
		return fmt.Errorf("the volumes of these Disks are not confirmed gone: %s. Each one's status.message says why; uninstall again to keep waiting", describeDisks(going))
	}
	return err
}

func shortList(names []string) string {
	if more := len(names) - maxListed; more > 0 {
		names = append(names[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
