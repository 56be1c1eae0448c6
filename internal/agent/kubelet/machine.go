package kubelet

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/internal/agent/podnet"
	"github.com/nebula/nebula/internal/agent/wire"
)

// Where the EKS-optimized Amazon Linux 2023 image keeps things. Its other programs are on the PATH.
const (
	containerdSocket = "/run/containerd/containerd.sock"
	containerdConfig = "/etc/containerd/config.toml"
	containerdDropIn = "/etc/systemd/system/containerd.service.d/50-nebula.conf"
	// pauseImage has its tag because containerd 2.3 does not supply one.
	pauseImage         = "localhost/kubernetes/pause:latest"
	credentialProvider = "/etc/eks/image-credential-provider/ecr-credential-provider"
	// kubeletDropIns holds *.conf files, with which a machine overrides our configuration.
	kubeletDropIns = "/etc/kubernetes/kubelet/config.json.d"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func systemdOwnsCgroups() bool { return exists("/run/systemd/system") }

func mounted(dir string) bool {
	var inner, outer unix.Stat_t
	return unix.Stat(dir, &inner) == nil && unix.Stat(filepath.Dir(dir), &outer) == nil && inner.Dev != outer.Dev
}

// mountTmpfs mounts one at dir, unless something is mounted there.
func mountTmpfs(dir string) error {
	if mounted(dir) {
		return nil
	}
	return unix.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700")
}

// podNetworkDefaults are what containerd 2 sets in a network of the Pod's own: any user may listen on any port, and ping.
var podNetworkDefaults = []corev1.Sysctl{
	{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"},
	{Name: "net.ipv4.ping_group_range", Value: "0 2147483647"},
}

// adaptMachine makes the host's network, which the Pod shares, like one of the Pod's own.
func adaptMachine(ctx context.Context, pod *corev1.Pod) error {
	// The Pod may want port 22. This fails where there is no such unit.
	_, _ = output(ctx, "systemctl", "stop", "--no-block", "sshd")
	if err := unix.Sethostname([]byte(podnet.Hostname(pod))); err != nil {
		return fmt.Errorf("setting the hostname: %w", err)
	}
	for _, sysctl := range slices.Concat(podNetworkDefaults, ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{}).Sysctls) {
		if !isNetworkSysctl(sysctl) {
			continue
		}
		path := filepath.Join("/proc/sys", strings.ReplaceAll(sysctl.Name, ".", "/"))
		if err := os.WriteFile(path, []byte(sysctl.Value), 0o600); err != nil {
			return wire.Errorf(wire.CodeInvalid, "setting sysctl %s: %v", sysctl.Name, err)
		}
	}
	return nil
}

func isNetworkSysctl(sysctl corev1.Sysctl) bool {
	return strings.HasPrefix(sysctl.Name, "net.") || strings.HasPrefix(sysctl.Name, "net/")
}
