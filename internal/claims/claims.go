// Package claims ties NodeClaims to their Pods and their instances.
package claims

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

// InstallID names an install. It is the same after a reinstall and different in another cluster.
// Running instances are tagged with it, so the recipe can never change.
func InstallID(kubeSystemUID types.UID, namespace, release string) string {
	return digest(fmt.Sprintf("%s/%s/%s", kubeSystemUID, namespace, release))
}

// Name returns the name of a Pod's claim. It follows from the Pod's UID, so the API server itself
// refuses a second claim for the same Pod.
func Name(pod client.Object) string {
	return NameOf(v1alpha1.PodReference{Name: pod.GetName(), UID: pod.GetUID()})
}

// NameOf is Name for a reference.
func NameOf(pod v1alpha1.PodReference) string {
	const maxPrefix = 46 // leaves a name that fits in a label
	return strings.TrimRight(pod.Name[:min(len(pod.Name), maxPrefix)], "-.") + "-" + digest(string(pod.UID))
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:8])
}

// ForPod returns a Pod's claim, or nil when it has none.
func ForPod(ctx context.Context, reader client.Reader, pod client.Object, opts ...client.GetOption) (*v1alpha1.NodeClaim, error) {
	claim := &v1alpha1.NodeClaim{}
	if err := reader.Get(ctx, client.ObjectKey{Name: Name(pod)}, claim, opts...); err != nil || claim.Spec.PodRef.UID != pod.GetUID() {
		return nil, client.IgnoreNotFound(err)
	}
	return claim, nil
}

// PodOf returns a claim's Pod from the first reader that has it, or nil. Only a live reader's word means that it is gone.
func PodOf(ctx context.Context, claim *v1alpha1.NodeClaim, readers ...client.Reader) (*corev1.Pod, error) {
	for _, reader := range readers {
		pod := &corev1.Pod{}
		if err := reader.Get(ctx, PodKey(claim), pod); client.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil && pod.UID == claim.Spec.PodRef.UID {
			return pod, nil
		}
	}
	return nil, nil
}

// Key returns a claim's own key.
func Key(claim *v1alpha1.NodeClaim) client.ObjectKey { return client.ObjectKey{Name: claim.Name} }

// PodKey returns the namespace and name of a claim's Pod.
func PodKey(claim *v1alpha1.NodeClaim) client.ObjectKey {
	return client.ObjectKey{Namespace: claim.Spec.PodRef.Namespace, Name: claim.Spec.PodRef.Name}
}

// Account returns the account that a claim's current attempt asks.
func Account(claim *v1alpha1.NodeClaim) providers.AccountRef {
	return providers.AccountRef{Provider: claim.Spec.Provider, ID: claim.Spec.Account}
}

// Instance locates the instance of a claim's current attempt.
func Instance(installID string, claim *v1alpha1.NodeClaim) providers.Ref {
	return providers.Ref{
		Key:    providers.Key{Install: installID, Claim: claim.UID, Attempt: claim.Spec.Attempt},
		Region: claim.Spec.Region,
		ID:     claim.Status.InstanceID,
	}
}

// Lane names the lane for one kind of call about a claim, so that regions and kinds do not wait for each other.
func Lane(claim *v1alpha1.NodeClaim, kind string) string {
	return Account(claim).String() + "/" + claim.Spec.Region + "/" + kind
}

// Held reports whether the current attempt got an instance, whatever became of it since.
func Held(claim *v1alpha1.NodeClaim) bool {
	return claim.Answer() != nil && !claim.Refused()
}

// Ending reports whether a claim has been deleted, or is about to be.
func Ending(claim *v1alpha1.NodeClaim) bool {
	return claim.DeletionTimestamp != nil || claim.Status.Revocation != nil
}

// RevokedFor reports whether a claim was revoked for a reason.
func RevokedFor(claim *v1alpha1.NodeClaim, reason string) bool {
	return claim.Status.Revocation != nil && claim.Status.Revocation.Reason == reason
}

// Local reports whether a claim is for room on one of this cluster's real nodes, and so has no instance.
func Local(claim *v1alpha1.NodeClaim) bool { return claim.Spec.Provider == v1alpha1.ProviderLocal }

// Rented reports whether a claim is for an instance.
func Rented(claim *v1alpha1.NodeClaim) bool { return !Local(claim) }

// Relayed reports whether a claim has traffic for the gateway to carry, in either direction.
func Relayed(claim *v1alpha1.NodeClaim) bool {
	return len(claim.Status.Routes)+len(claim.Spec.ClusterAccess) > 0
}

// MarkRelayed puts a claim in the gateway's sight, and reports whether it was not already.
func MarkRelayed(claim *v1alpha1.NodeClaim) bool {
	was := claim.Labels[v1alpha1.LabelRelayed]
	metav1.SetMetaDataLabel(&claim.ObjectMeta, v1alpha1.LabelRelayed, "true")
	return was != "true"
}

// Answer adds the outcome of a claim's current attempt to its history.
func Answer(claim *v1alpha1.NodeClaim, attempt v1alpha1.Attempt, now time.Time) {
	attempt.Number, attempt.Target, attempt.Time = claim.Spec.Attempt, claim.Spec.Target, metav1.NewTime(now)
	claim.Status.Attempts = append(claim.Status.Attempts, attempt)
	claim.Status.Attempts = claim.Status.Attempts[max(len(claim.Status.Attempts)-v1alpha1.MaxAttemptHistory, 0):]
}

// Edit changes the status of a claim that may share memory with the cache. It fails with a conflict if the claim is stale.
func Edit(ctx context.Context, c client.Client, claim *v1alpha1.NodeClaim, change func(*v1alpha1.NodeClaim)) error {
	edited := claim.DeepCopy()
	change(edited)
	return client.IgnoreNotFound(c.Status().Update(ctx, edited))
}

// Revoke has a claim's Pod stopped, and its instance released.
func Revoke(ctx context.Context, c client.Client, claim *v1alpha1.NodeClaim, why v1alpha1.Revocation) error {
	if Ending(claim) {
		return nil
	}
	why.Message = text.Message(why.Message)
	return Edit(ctx, c, claim, func(claim *v1alpha1.NodeClaim) { claim.Status.Revocation = &why })
}

// Serves reports whether a claim holds, or held, an instance on the node that a Pod is bound to.
func Serves(claim *v1alpha1.NodeClaim, pod *corev1.Pod) bool {
	return claim != nil && Held(claim) && pod.Spec.NodeName == v1alpha1.VirtualNodeName(claim.Spec.Provider)
}

// Describe names a target for people: "fake us-east h100x8 OnDemand".
func Describe(target v1alpha1.Target) string {
	return fmt.Sprintf("%s %s %s %s", target.Provider, target.Region, target.InstanceType, target.CapacityType)
}

// Placement says where a held claim's Pod runs.
func Placement(claim *v1alpha1.NodeClaim) string {
	if Local(claim) {
		return "node " + claim.Spec.InstanceType + " of this cluster"
	}
	where := fmt.Sprintf("instance %s on %s", claim.Status.InstanceID, Describe(claim.Spec.Target))
	if claim.Spec.Note != "" {
		return where + "; " + claim.Spec.Note
	}
	return where
}

// Locator finds the instance behind a Pod.
type Locator struct {
	Reader    client.Reader
	Registry  *providers.Registry
	InstallID string
}

// Locate returns providers.ErrNotFound when the Pod has no instance. What it returns works until ctx ends.
func (l Locator) Locate(ctx context.Context, pod *corev1.Pod) (providers.Workloads, providers.Ref, error) {
	claim, err := ForPod(ctx, l.Reader, pod)
	if err != nil {
		return nil, providers.Ref{}, err
	}
	if !Serves(claim, pod) {
		return nil, providers.Ref{}, providers.ErrNotFound
	}
	account, ok := l.Registry.Hold(ctx, Account(claim))
	if !ok {
		return nil, providers.Ref{}, fmt.Errorf("account %s is not connected; the Pod's NodePool says why", Account(claim))
	}
	return account.Provider, Instance(l.InstallID, claim), nil
}
