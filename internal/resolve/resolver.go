// Package resolve gathers what a Pod draws from its home cluster, as a kubelet would: its
// environment, its mounted files and its registry credentials.
package resolve

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

const (
	// MaxVariableBytes bounds one NAME=value with its final NUL. Linux starts no process with a longer one.
	MaxVariableBytes = 128 << 10
	// MaxPartBytes bounds one container's variables, one volume's files, and the registry credentials,
	// names included, so that a provider can keep each in a Secret.
	MaxPartBytes = corev1.MaxSecretSize
	// MaxInputBytes bounds all of a Pod's parts together.
	MaxInputBytes = 8 << 20
)

// +kubebuilder:rbac:groups="",resources=secrets;configmaps,verbs=get

// Resolver reads the objects that a Pod names, each once per call, and no others. It is safe for
// concurrent use. Its errors never hold a value from a Secret.
type Resolver struct {
	// Client must be uncached: a cache would list every Secret in the cluster.
	Client client.Client
	Policy podspec.Policy
	// Clock ages forwarded tokens. It defaults to the real one.
	Clock clock.PassiveClock

	tokens tokenCache
}

// Check returns the error that Inputs would, without minting a token, so that nothing is spent on a
// Pod that cannot start. It is stricter in one thing: a missing image pull Secret is a MissingError,
// where a kubelet would try the pull without it, because here that try is paid for.
func (r *Resolver) Check(ctx context.Context, pod *corev1.Pod) error {
	call := r.newCall(pod)
	call.checking = true
	_, err := call.inputs(ctx)
	return err
}

// Inputs returns the values that complete the Pod's portable form. The Pod should be bound, so that
// spec.nodeName has its value. Every container also gets the gang's variables, which its env can use and replace.
func (r *Resolver) Inputs(ctx context.Context, pod *corev1.Pod, gang ...providers.EnvVar) (providers.Inputs, error) {
	call := r.newCall(pod)
	call.gang = gang
	return call.inputs(ctx)
}

// Files returns the current content of the Pod's volumes, each sorted by path.
func (r *Resolver) Files(ctx context.Context, pod *corev1.Pod) (map[string][]providers.File, error) {
	return r.newCall(pod).files(ctx)
}

// RegistryAuth returns Inputs.RegistryAuth alone, for a provider that pulls the image at launch.
func (r *Resolver) RegistryAuth(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	return r.newCall(pod).registryAuth(ctx)
}

// Forget drops the tokens held for a Pod that has ended.
func (r *Resolver) Forget(pod types.UID) { r.tokens.forget(pod) }

// call is one pass over one Pod.
type call struct {
	*Resolver
	pod      *corev1.Pod
	checking bool
	gang     []providers.EnvVar
	// sources remembers each answer, including nil for an object that does not exist.
	sources map[sourceName]*source
	// size and partSize are the bytes gathered so far, in all and for the part in hand.
	size, partSize int
}

func (r *Resolver) newCall(pod *corev1.Pod) *call {
	return &call{Resolver: r, pod: pod, sources: map[sourceName]*source{}}
}

func (c *call) inputs(ctx context.Context) (providers.Inputs, error) {
	in := providers.Inputs{Env: map[string][]providers.EnvVar{}}
	var err error
	for path, container := range podspec.Containers(c.pod) {
		if in.Env[container.Name], err = c.env(ctx, path, container); err != nil {
			return providers.Inputs{}, err
		}
	}
	if in.Files, err = c.files(ctx); err != nil {
		return providers.Inputs{}, err
	}
	if in.RegistryAuth, err = c.registryAuth(ctx); err != nil {
		return providers.Inputs{}, err
	}
	return in, nil
}

// count adds to the size of the inputs. Replaced values count too, which bounds the work as well as the result.
func (c *call) count(path *field.Path, bytes int) error {
	const fix = "put large data in the image, or download it"
	c.size, c.partSize = c.size+bytes, c.partSize+bytes
	switch {
	case c.partSize > MaxPartBytes:
		return unusable(path, fmt.Sprintf("a volume, a container's variables and the pull Secrets may each hold %d MiB; %s", MaxPartBytes>>20, fix))
	case c.size > MaxInputBytes:
		return unusable(path, fmt.Sprintf("the Pod's variables, mounted files and pull Secrets exceed %d MiB in all; %s", MaxInputBytes>>20, fix))
	}
	return nil
}
