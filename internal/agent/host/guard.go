package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

const (
	chain = "NEBULA-METADATA"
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
	return hook(ctx, iptables, "filter", chain, match, fmt.Sprintf(`-m cgroup --path "%s" -j RETURN`, trusted), "-p tcp -j REJECT --reject-with tcp-reset")
}

// hook sends the outgoing packets that match through a chain of rules. It may be repeated.
func hook(ctx context.Context, iptables, table, chain string, match []string, rules ...string) error {
	// The chain is replaced in one step, so a running Pod never finds it empty.
	appended := "\n-A " + chain + " "
	script := fmt.Sprintf("*%s\n:%s - [0:0]%s%s\nCOMMIT\n", table, chain, appended, strings.Join(rules, appended))
	if err := run(ctx, script, iptables+"-restore", "--wait", "--noflush"); err != nil {
		return err
	}
	jump := func(verb string) error {
		return run(ctx, "", iptables, slices.Concat([]string{"--wait", "--table", table, verb, "OUTPUT"}, match, []string{"-j", chain})...)
	}
	if jump("--check") == nil {
		return nil
	}
	return jump("--insert")
}

func run(ctx context.Context, input, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(output))
	}
	return nil
}
