package virtualnode

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/version"
	"github.com/nebula/nebula/internal/vnode"
)

const (
	leaseSeconds = 40
	// machineSample is how many real nodes are read to learn which cloud the cluster is in.
	machineSample = 20
)

// getNode returns a provider's Node, which has no UID if it does not exist.
func (r *Reconciler) getNode(ctx context.Context, provider string) (*corev1.Node, error) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.VirtualNodeName(provider)}}
	return node, client.IgnoreNotFound(r.Live.Get(ctx, client.ObjectKeyFromObject(node), node))
}

// ensureNode creates or repairs a provider's Node. Labels and taints that others add are left alone.
func (r *Reconciler) ensureNode(ctx context.Context, provider string, occupied bool) (*corev1.Node, error) {
	node, err := r.getNode(ctx, provider)
	if err == nil && node.DeletionTimestamp != nil {
		// A deletion cannot be undone, only finished. Pods outlast a node that is back within 40 seconds.
		if err = r.letGo(ctx, node); err == nil {
			node, err = r.getNode(ctx, provider)
		}
	}
	if err != nil {
		return nil, err
	}

	before := node.DeepCopy()
	setIdentity(node, provider)
	if node.Spec.ProviderID == "" {
		if node.Spec.ProviderID, err = r.providerID(ctx, provider); err != nil {
			return nil, err
		}
	}
	if occupied && node.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(node, v1alpha1.NodeFinalizer)
	} else {
		controllerutil.RemoveFinalizer(node, v1alpha1.NodeFinalizer)
	}
	if node.UID == "" {
		r.setStatus(&node.Status)
		return node, r.Live.Create(ctx, node)
	}
	if !equality.Semantic.DeepEqual(before, node) {
		if err := r.Live.Patch(ctx, node, lockedFrom(before)); err != nil {
			return nil, err
		}
	}

	before = node.DeepCopy()
	r.setStatus(&node.Status)
	if equality.Semantic.DeepEqual(before, node) {
		return node, nil
	}
	return node, r.Live.Status().Patch(ctx, node, lockedFrom(before))
}

func (r *Reconciler) removeNode(ctx context.Context, provider string) error {
	node, err := r.getNode(ctx, provider)
	if err != nil || node.UID == "" {
		return err
	}
	if err := r.letGo(ctx, node); err != nil {
		return err
	}
	return client.IgnoreNotFound(r.Live.Delete(ctx, node))
}

func (r *Reconciler) letGo(ctx context.Context, node *corev1.Node) error {
	before := node.DeepCopy()
	if !controllerutil.RemoveFinalizer(node, v1alpha1.NodeFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(r.Live.Patch(ctx, node, lockedFrom(before)))
}

func lockedFrom(before *corev1.Node) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

func (r *Reconciler) providerID(ctx context.Context, provider string) (string, error) {
	notVirtual, err := labels.Parse("!" + v1alpha1.LabelProvider)
	if err != nil {
		return "", err
	}
	var machines corev1.NodeList
	err = r.Live.List(ctx, &machines, client.MatchingLabelsSelector{Selector: notVirtual}, client.Limit(machineSample))
	return vnode.ProviderID(provider, machines.Items), err
}

func setIdentity(node *corev1.Node, provider string) {
	node.Labels = labels.Merge(node.Labels, vnode.Labels(provider))
	node.Annotations = labels.Merge(node.Annotations, vnode.Annotations(provider))
	taint := vnode.Taint(provider)
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

// setStatus changes nothing while all is well: the Lease is the heartbeat.
func (r *Reconciler) setStatus(status *corev1.NodeStatus) {
	status.Capacity, status.Allocatable = vnode.Capacity(), vnode.Capacity()
	status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: r.Address}}
	status.DaemonEndpoints.KubeletEndpoint.Port = r.Port
	status.NodeInfo.KubeletVersion = "nebula-" + version.Version
	status.NodeInfo.OperatingSystem, status.NodeInfo.Architecture = vnode.OS, vnode.Architecture

	now := metav1.NewTime(r.Clock.Now())
	for _, want := range []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue},
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse},
	} {
		want.Reason, want.Message = "VirtualNode", "Nebula's manager stands in for a kubelet"
		want.LastHeartbeatTime, want.LastTransitionTime = now, now
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == want.Type }); {
		case i < 0:
			status.Conditions = append(status.Conditions, want)
		case status.Conditions[i].Status != want.Status:
			status.Conditions[i] = want
		}
	}
}

func (r *Reconciler) renewLease(ctx context.Context, node *corev1.Node) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Live, lease, func() error {
		lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
		lease.Spec.HolderIdentity = &node.Name
		lease.Spec.LeaseDurationSeconds = new(int32(leaseSeconds))
		lease.Spec.RenewTime = new(metav1.NewMicroTime(r.Clock.Now()))
		return nil
	})
	return err
}
