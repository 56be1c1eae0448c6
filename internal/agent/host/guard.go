package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"strings"
)

const (
	metadataChain = "NEBULA-METADATA"
	// unit is the agent's cgroup under systemd, and ownCgroup the one that it makes elsewhere.
	unit      = "/system.slice/nebula.service"
	ownCgroup = "nebula-agent"
)

// Guard keeps workloads from instance metadata. It may be called again, and no Pod starts until it succeeds.
type Guard func(ctx context.Context) error

// NewGuard returns a packet filter that lets this process and its children reach the metadata, and no container.
//
// It tells them apart by cgroup, the one thing that a root process without privileges cannot change about
// itself. It names those that may pass, so that a container in an unforeseen cgroup is refused.
func NewGuard(metadata Metadata) (Guard, error) {
	trusted, err := trustedCgroup()
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		for _, address := range metadata {
			if err := filter(ctx, address, trusted); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// trustedCgroup returns a path in the v2 hierarchy, which iptables matches on even where the controllers are v1.
func trustedCgroup() (string, error) {
	root, err := unifiedRoot()
	if err != nil {
		return "", err
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	_, own, found := strings.Cut("\n"+string(memberships), "\n0::")
	if !found {
		return "", errors.New("the agent is in no v2 cgroup")
	}
	own, _, _ = strings.Cut(own, "\n")
	if own == unit {
		// The machine's other services need the metadata too, such as those that set up its network.
		return path.Dir(unit), nil
	}
	if path.Base(own) != ownCgroup {
		own = path.Join(own, ownCgroup)
	}
	if err := os.MkdirAll(path.Join(root, own), 0o755); err != nil {
		return "", err
	}
	return own, os.WriteFile(path.Join(root, own, "cgroup.procs"), []byte("0"), 0)
}

// unifiedRoot looks only where runc does. Anywhere else, a container would stay in the cgroup that started it.
func unifiedRoot() (string, error) {
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(path.Join(root, "cgroup.controllers")); err == nil {
			return root, nil
		}
	}
	return "", errors.New("cgroup v2 is not mounted")
}

// filter uses iptables, which the EKS image installs for its kubelet. It may lack nft.
func filter(ctx context.Context, address netip.AddrPort, trusted string) error {
	iptables := "iptables"
	if address.Addr().Is6() {
		if _, err := os.Stat("/proc/net/if_inet6"); errors.Is(err, os.ErrNotExist) {
			return nil
		}
		iptables = "ip6tables"
	}
	match := []string{"-p", "tcp", "-d", address.Addr().String(), "--dport", fmt.Sprint(address.Port())}
	return divert(ctx, iptables, "filter", metadataChain, match, fmt.Sprintf(`-m cgroup --path "%s" -j RETURN`, trusted), "-p tcp -j REJECT --reject-with tcp-reset")
}
