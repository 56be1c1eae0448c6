package kubernetes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	podsecurity "k8s.io/pod-security-admission/api"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	// labelTenant names the home namespace that a member namespace serves.
	labelTenant = v1alpha1.Group + "/tenant"
	// labelKeep lets the member's administrator keep an empty namespace, and its quota with it.
	labelKeep = v1alpha1.Group + "/keep"
	// annotationReservedUntil keeps a namespace that is empty only because a launch is under way.
	annotationReservedUntil = v1alpha1.Group + "/reserved-until"

	// A launch renews the reservation once half is used, which leaves it twice its own deadline.
	reservation   = 4 * callTimeout
	sweepInterval = time.Minute
	// removalPatience is how long a launch waits for a namespace's removal before going elsewhere.
	removalPatience = time.Minute
)

func (m *member) namespaceFor(tenant string) string {
	sum := sha256.Sum256([]byte(m.install + "/" + tenant))
	return fmt.Sprintf("nebula-%s-%x", truncate(tenant, 39), sum[:8])
}

// truncate shortens a DNS name and keeps it one.
func truncate(name string, limit int) string {
	return strings.TrimRight(name[:min(len(name), limit)], "-.")
}

// reserveNamespace readies a tenant's namespace and keeps every process's sweep off it for longer
// than a launch can last.
func (m *member) reserveNamespace(ctx context.Context, tenant string) error {
	ns, err := m.getOrCreateNamespace(ctx, tenant)
	if err != nil {
		return classify(err)
	}
	if ns.Labels[providers.TagInstall] != m.install || ns.Labels[labelTenant] != tenant {
		return invalid("namespace %s exists in the member cluster and is not Nebula's; delete it, or label it %s,%s=%s",
			ns.Name, m.selector(), labelTenant, tenant)
	}
	if ns.DeletionTimestamp == nil && time.Until(reservedUntil(ns)) < reservation/2 {
		// The policy comes first, so that a reservation also vouches for it.
		_, err := m.network.NetworkPolicies(ns.Name).Create(ctx, isolationPolicy(), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return classify(err)
		}
		until := time.Now().Add(reservation).UTC().Format(time.RFC3339)
		patch := patch{Metadata: metadataPatch{UID: ns.UID, Annotations: map[string]string{annotationReservedUntil: until}}}
		if ns, err = m.core.Namespaces().Patch(ctx, ns.Name, types.MergePatchType, patch.bytes(), metav1.PatchOptions{}); err != nil {
			return classify(err)
		}
	}
	switch {
	case ns.DeletionTimestamp == nil:
		return nil
	case time.Since(ns.DeletionTimestamp.Time) < removalPatience:
		return fmt.Errorf("%w: namespace %s is being removed from the member cluster", providers.ErrThrottled, ns.Name)
	}
	return providers.WithScope(fmt.Errorf("%w: namespace %s is stuck terminating in the member cluster; its conditions say why",
		providers.ErrNoCapacity, ns.Name), v1alpha1.ScopeClaim)
}

func (m *member) getOrCreateNamespace(ctx context.Context, tenant string) (*corev1.Namespace, error) {
	name, namespaces := m.namespaceFor(tenant), m.core.Namespaces()
	ns, err := namespaces.Get(ctx, name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return ns, err
	}
	ns, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name,
		Labels: map[string]string{
			providers.TagInstall:          m.install,
			labelTenant:                   tenant,
			podsecurity.EnforceLevelLabel: string(podsecurity.LevelBaseline),
		},
	}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return namespaces.Get(ctx, name, metav1.GetOptions{})
	}
	return ns, err
}

func isolationPolicy() *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "nebula-same-tenant-only"},
		Spec: networkingv1.NetworkPolicySpec{
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}},
			}},
		},
	}
}

func reservedUntil(ns *corev1.Namespace) time.Time {
	// A missing or damaged annotation reserves nothing.
	until, _ := time.Parse(time.RFC3339, ns.Annotations[annotationReservedUntil])
	return until
}

func (m *member) sweepNamespaces(ctx context.Context) {
	var idle sets.Set[types.UID]
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var err error
		if idle, err = m.sweepOnce(ctx, idle, time.Now()); err != nil && ctx.Err() == nil {
			m.log.Error(err, "could not remove unused namespaces from the member cluster")
		}
	}, sweepInterval)
}

// sweepOnce removes the namespaces that are idle now and were at the last sweep, and returns the
// idle ones. Waiting a sweep spares back-to-back Jobs the seconds that a removal takes.
func (m *member) sweepOnce(ctx context.Context, wereIdle sets.Set[types.UID], now time.Time) (sets.Set[types.UID], error) {
	idle := sets.New[types.UID]()
	return idle, m.removeEmptyNamespaces(ctx, func(ns *corev1.Namespace) bool {
		if now.Before(reservedUntil(ns)) || len(m.watch.podsBy(cache.NamespaceIndex, ns.Name)) > 0 {
			return false
		}
		idle.Insert(ns.UID)
		return wereIdle.Has(ns.UID)
	})
}

func (m *member) CleanUp(ctx context.Context) error {
	return m.removeEmptyNamespaces(ctx, func(*corev1.Namespace) bool { return true })
}

func (m *member) removeEmptyNamespaces(ctx context.Context, due func(*corev1.Namespace) bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := m.core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: m.selector()})
	if err != nil {
		return classify(err)
	}
	var errs []error
	for i := range list.Items {
		ns := &list.Items[i]
		ours := ns.Name == m.namespaceFor(ns.Labels[labelTenant])
		if ours && ns.DeletionTimestamp == nil && !strings.EqualFold(ns.Labels[labelKeep], "true") && due(ns) {
			errs = append(errs, classify(m.removeIfEmpty(ctx, ns)))
		}
	}
	return errors.Join(errs...)
}

func (m *member) removeIfEmpty(ctx context.Context, ns *corev1.Namespace) error {
	pods, err := m.core.Pods(ns.Name).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(pods.Items) > 0 {
		return err
	}
	if kept, err := m.hasPVCs(ctx, ns); kept || err != nil {
		return err
	}
	// A launch that began since the namespace was read has changed its version by reserving it.
	err = m.core.Namespaces().Delete(ctx, ns.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &ns.UID, ResourceVersion: &ns.ResourceVersion},
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
