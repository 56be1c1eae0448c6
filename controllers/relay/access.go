package relay

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
)

// resolve returns where a Pod's call leads. The pool must still list the Service, so taking one out closes it to running Pods too.
func resolve(ctx context.Context, cache client.Reader, claim *v1alpha1.NodeClaim, called netip.AddrPort) (string, error) {
	ref, ok := claims.Aliased(claim, called.Addr())
	if !ok {
		return "", fmt.Errorf("it called %s, which stands for no Service", called)
	}
	key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
	pool, service := &v1alpha1.NodePool{}, &corev1.Service{}
	if err := cache.Get(ctx, client.ObjectKey{Name: claim.Spec.PoolRef}, pool, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return "", err
	} else if !slices.Contains(pool.Spec.ClusterAccess, ref) {
		return "", fmt.Errorf("it called Service %s, which is no longer in the clusterAccess of NodePool %s", key, claim.Spec.PoolRef)
	}
	if err := cache.Get(ctx, key, service, client.UnsafeDisableDeepCopy); err != nil {
		return "", fmt.Errorf("it called Service %s: %w", key, err)
	}
	// An ExternalName would let the Service's owner send the gateway anywhere.
	if net.ParseIP(service.Spec.ClusterIP) == nil {
		return "", fmt.Errorf("it called Service %s, which has no cluster IP; list one that has", key)
	}
	if !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Port == int32(called.Port()) && p.Protocol == corev1.ProtocolTCP
	}) {
		return "", fmt.Errorf("it called Service %s, which has no TCP port %d", key, called.Port())
	}
	return net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(called.Port()))), nil
}
