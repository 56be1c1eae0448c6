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
	"github.com/nebula/nebula/internal/podspec"
)

// fixedFlags describe what cannot be changed in a Sandbox that exists.
var fixedFlags = []string{"pool", "queue", "gpu", "image", "cpu", "memory", "env", "disk"}

// wish is the Sandbox that run's flags describe.
type wish struct {
	pool, queue, gpu, image, cpu, memory string
	env, disks, keyFiles                 []string
	ttl, idleTimeout                     time.Duration

	keys []v1alpha1.SSHKey
}

func (w *wish) bind(s *session, cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&w.pool, "pool", "", "The NodePool. It may be left out if the namespace has only one.")
	flags.StringVar(&w.queue, "queue", "", "The Queue whose quota it uses.")
	flags.StringVar(&w.gpu, "gpu", "", "The GPU type and count, such as L4 or H100:8. None by default.")
	flags.StringVar(&w.image, "image", "", "The container image. ubuntu:24.04 by default.")
	flags.StringVar(&w.cpu, "cpu", "", "The CPUs that it needs, such as 4.")
	flags.StringVar(&w.memory, "memory", "", "The memory that it needs, such as 16Gi.")
	flags.StringArrayVar(&w.env, "env", nil, "A variable, as NAME=VALUE. May be repeated.")
	flags.StringArrayVar(&w.disks, "disk", nil, "A Disk to mount and keep, as NAME:SIZE:PATH. May be repeated.")
	flags.StringArrayVar(&w.keyFiles, "ssh-key", nil, "A file of public keys that may log in. May be repeated.")
	flags.DurationVar(&w.ttl, "ttl", 0, "End it this long after it is yours, such as 8h.")
	flags.DurationVar(&w.idleTimeout, "idle-timeout", 0, "Suspend it once it has been idle this long, such as 30m.")
	complete(cmd, "pool", s.pools)
	complete(cmd, "gpu", s.accelerators)
}

// sandbox returns a new one. With no name, the API server makes one up.
func (w *wish) sandbox(namespace, name string) (*v1alpha1.Sandbox, error) {
	sandbox := &v1alpha1.Sandbox{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       v1alpha1.SandboxSpec{NodePoolRef: w.pool, Image: w.image},
	}
	sandbox.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Sandbox"))
	if name == "" {
		sandbox.GenerateName = "box-"
	}
	if w.queue != "" {
		sandbox.Labels = map[string]string{v1alpha1.LabelQueue: w.queue}
	}
	spec := &sandbox.Spec
	if needs, err := podspec.ParseAccelerator(cmp.Or(w.gpu, podspec.CPUOnly)); err != nil {
		return nil, fmt.Errorf("--gpu: %w", err)
	} else if spec.AcceleratorType = needs.Accelerator; needs.GPUs > 0 {
		spec.Resources.Limits = corev1.ResourceList{v1alpha1.ResourceGPU: *resource.NewQuantity(needs.GPUs, resource.DecimalSI)}
	}
	spec.Resources.Requests = corev1.ResourceList{}
	for name, text := range map[corev1.ResourceName]string{corev1.ResourceCPU: w.cpu, corev1.ResourceMemory: w.memory} {
		if amount, err := resource.ParseQuantity(text); err == nil && amount.Sign() > 0 {
			spec.Resources.Requests[name] = amount
		} else if text != "" {
			return nil, fmt.Errorf("--%s %q is not an amount such as 4, 500m or 16Gi", name, text)
		}
	}
	for _, pair := range w.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, errors.New("write each --env as NAME=VALUE")
		}
		// Kubernetes would expand $(NAME), and take $$ for $.
		spec.Env = append(spec.Env, corev1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")})
	}
	for _, disk := range w.disks {
		name, rest, _ := strings.Cut(disk, ":")
		amount, path, ok := strings.Cut(rest, ":")
		size, err := resource.ParseQuantity(amount)
		if !ok || err != nil {
			return nil, fmt.Errorf("--disk %q is not NAME:SIZE:PATH, such as home:100Gi:/workspace", disk)
		}
		spec.Disks = append(spec.Disks, v1alpha1.SandboxDisk{Name: name, Size: size, MountPath: path})
	}
	w.adjust(sandbox)
	return sandbox, nil
}

// adjust sets what can be changed at any time.
func (w *wish) adjust(sandbox *v1alpha1.Sandbox) {
	spec := &sandbox.Spec
	spec.Suspend = false
	for _, key := range w.keys {
		if !slices.Contains(spec.SSHKeys, key) {
			spec.SSHKeys = append(spec.SSHKeys, key)
		}
	}
	if w.idleTimeout != 0 {
		spec.IdleTimeout = &metav1.Duration{Duration: w.idleTimeout}
	}
	if w.ttl != 0 {
		spec.TTL = &metav1.Duration{Duration: w.ttl}
		// It counts from when the Sandbox was first Ready.
		if ready := sandbox.Status.ReadyTime; ready != nil && w.ttl > 0 {
			spec.TTL.Duration += max(time.Since(ready.Time).Round(time.Second), 0)
		}
	}
}
