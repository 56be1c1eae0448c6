package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/expansion"
	"github.com/nebula/nebula/internal/podspec"
)

// fixedFlags describe what cannot be changed in a Sandbox that exists.
var fixedFlags = []string{"pool", "queue", "gpu", "image", "cpu", "memory", "env", "disk"}

// sandboxFlags are those of run's flags that describe the Sandbox.
type sandboxFlags struct {
	pool, queue, gpu, image, cpu, memory string
	env, disks, keyFiles                 []string
	ttl, idleTimeout                     time.Duration

	keys []v1alpha1.SSHKey
}

func (f *sandboxFlags) bind(s *session, cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.pool, "pool", "", "The NodePool. It may be left out if the namespace has only one.")
	flags.StringVar(&f.queue, "queue", "", "The Queue whose quota it uses.")
	flags.StringVar(&f.gpu, "gpu", "", "The GPU type and count, such as L4 or H100:8. None by default.")
	flags.StringVar(&f.image, "image", "", "The container image. ubuntu:24.04 by default.")
	flags.StringVar(&f.cpu, "cpu", "", "The CPUs that it needs, such as 4.")
	flags.StringVar(&f.memory, "memory", "", "The memory that it needs, such as 16Gi.")
	flags.StringArrayVar(&f.env, "env", nil, "A variable, as NAME=VALUE. May be repeated.")
	flags.StringArrayVar(&f.disks, "disk", nil, "A Disk to mount and keep, as NAME:SIZE:PATH. May be repeated.")
	flags.StringArrayVar(&f.keyFiles, "ssh-key", nil, "A file of public keys that may log in. May be repeated.")
	flags.DurationVar(&f.ttl, "ttl", 0, "End it this long after it is yours, such as 8h.")
	flags.DurationVar(&f.idleTimeout, "idle-timeout", 0, "Suspend it once it has been idle this long, such as 30m.")
	complete(cmd, "pool", s.pools)
	complete(cmd, "gpu", s.accelerators)
}

// sandbox returns a new one. With no name, the API server makes one up.
func (f *sandboxFlags) sandbox(namespace, name string) (*v1alpha1.Sandbox, error) {
	sandbox := &v1alpha1.Sandbox{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       v1alpha1.SandboxSpec{NodePoolRef: f.pool, Image: f.image},
	}
	sandbox.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Sandbox"))
	if name == "" {
		sandbox.GenerateName = "box-"
	}
	if f.queue != "" {
		sandbox.Labels = map[string]string{v1alpha1.LabelQueue: f.queue}
	}
	spec := &sandbox.Spec
	if needs, err := podspec.ParseAccelerator(cmp.Or(f.gpu, podspec.CPUOnly)); err != nil {
		return nil, fmt.Errorf("--gpu: %w", err)
	} else if spec.AcceleratorType = needs.Accelerator; needs.GPUs > 0 {
		spec.Resources.Limits = corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(needs.GPUs, resource.DecimalSI)}
	}
	spec.Resources.Requests = corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: f.cpu, corev1.ResourceMemory: f.memory} {
		if amount, err := resource.ParseQuantity(text); err == nil && amount.Sign() > 0 {
			spec.Resources.Requests[name] = amount
		} else if text != "" {
			return nil, fmt.Errorf("--%s %q is not an amount such as 4, 500m or 16Gi", name, text)
		}
	}
	for _, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, errors.New("write each --env as NAME=VALUE")
		}
		spec.Env = append(spec.Env, corev1.EnvVar{Name: name, Value: expansion.Escape(value)})
	}
	for _, disk := range f.disks {
		name, rest, _ := strings.Cut(disk, ":")
		amount, path, ok := strings.Cut(rest, ":")
		size, err := resource.ParseQuantity(amount)
		if !ok || err != nil {
			return nil, fmt.Errorf("--disk %q is not NAME:SIZE:PATH, such as home:100Gi:/workspace", disk)
		}
		spec.Disks = append(spec.Disks, v1alpha1.SandboxDisk{Name: name, Size: size, MountPath: path})
	}
	f.adjust(sandbox)
	return sandbox, nil
}

// adjust sets what can be changed at any time.
func (f *sandboxFlags) adjust(sandbox *v1alpha1.Sandbox) {
	spec := &sandbox.Spec
	spec.Suspend = false
	for _, key := range f.keys {
		if !slices.Contains(spec.SSHKeys, key) {
			spec.SSHKeys = append(spec.SSHKeys, key)
		}
	}
	if f.idleTimeout != 0 {
		spec.IdleTimeout = &metav1.Duration{Duration: f.idleTimeout}
	}
	if f.ttl != 0 {
		spec.TTL = &metav1.Duration{Duration: f.ttl}
		// It counts from when the Sandbox was first Ready.
		if ready := sandbox.Status.ReadyTime; ready != nil && f.ttl > 0 {
			spec.TTL.Duration += max(time.Since(ready.Time).Round(time.Second), 0)
		}
	}
}
