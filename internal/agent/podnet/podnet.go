// Package podnet says what a Pod is called and where it is reached, given that it shares its instance's network.
package podnet

import (
	"cmp"
	"net"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// Hostname returns the Pod's hostname, cut to a DNS label as a kubelet would.
func Hostname(pod *corev1.Pod) string {
	name := cmp.Or(ptr.Deref(pod.Spec.HostnameOverride, ""), pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-.")
}

// Address returns the instance's first IPv4 address, or loopback if it has none.
func Address() netip.Addr {
	assigned, _ := net.InterfaceAddrs()
	for _, a := range assigned {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
			return prefix.Addr()
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
