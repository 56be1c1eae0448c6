package claims

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/agent/wire"
)

// alias returns the address that stands for an entry of a claim's clusterAccess. Running Pods hold it, so the recipe can never change.
func alias(entry int) netip.Addr {
	address := wire.ServiceAliases.Addr().As4()
	address[3] = byte(entry + 1)
	return netip.AddrFrom4(address)
}

// HostAliases returns the names by which a claim's Pod calls the Services that it may.
func HostAliases(claim *v1alpha1.NodeClaim, clusterDomain string) (aliases []corev1.HostAlias) {
	for i, service := range claim.Spec.ClusterAccess {
		name := service.Name + "." + service.Namespace
		names := []string{name + ".svc." + clusterDomain, name + ".svc", name}
		if service.Namespace == claim.Spec.PodRef.Namespace {
			names = append(names, service.Name)
		}
		aliases = append(aliases, corev1.HostAlias{IP: alias(i).String(), Hostnames: names})
	}
	return aliases
}

// Aliased returns the Service that an address stands for on a claim's instance, if any.
func Aliased(claim *v1alpha1.NodeClaim, address netip.Addr) (v1alpha1.ServiceReference, bool) {
	for i, service := range claim.Spec.ClusterAccess {
		if alias(i) == address {
			return service, true
		}
	}
	return v1alpha1.ServiceReference{}, false
}
