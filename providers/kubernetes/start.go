package kubernetes

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

const parallelWrites = 8

// Start creates the Secrets that the remote Pod is waiting for.
func (m *member) Start(ctx context.Context, ref providers.Ref, pod *corev1.Pod, in providers.Inputs) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	remote, err := m.get(ctx, ref)
	if err != nil || !startable(remote) {
		return err
	}
	first, variables, err := inputSecrets(remote, pod, in)
	if err != nil {
		return err
	}
	if err := m.admitPeers(ctx, remote, in.Peers); err != nil {
		return err
	}
	if addressed(remote) {
		// The gate is open already, and it is the variables that let the Pod run.
		return m.unblock(ctx, ref, remote, first, variables, annotationStarted)
	}
	for _, secret := range variables {
		first = append(first, []*corev1.Secret{secret})
	}
	return m.unblock(ctx, ref, remote, first, []*corev1.Secret{gateSecret(remote, in.RegistryAuth)}, annotationStarted)
}

// unblock adds the finalizer and the first Secrets, and then, unless the Pod was stopped meanwhile, the last.
// It writes in parallel, because the kubelet doubles its pause each time it finds a volume missing. The
// annotation records that all is there, and makes the kubelet look again at once.
func (m *member) unblock(ctx context.Context, ref providers.Ref, remote *corev1.Pod, first [][]*corev1.Secret, last []*corev1.Secret, annotation string) error {
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	var latest *corev1.Pod
	writes.Go(func() (err error) {
		latest, err = m.patchPod(ctx, remote, patch{Metadata: metadataPatch{AddFinalizers: []string{finalizer}}})
		if apierrors.IsInvalid(err) {
			// A Pod that has just been deleted takes no finalizer.
			if now, getErr := m.get(ctx, ref); getErr != nil || !startable(now) {
				latest, err = now, getErr
			}
		}
		return err
	})
	for _, batch := range first {
		writes.Go(func() error { return m.putSecrets(ctx, batch...) })
	}
	if err := writes.Wait(); err != nil || !startable(latest) {
		return err
	}
	if err := m.putSecrets(ctx, last...); err != nil {
		return err
	}
	return m.annotate(ctx, latest, annotation, "true")
}

func startable(pod *corev1.Pod) bool {
	return !metav1.HasAnnotation(pod.ObjectMeta, annotationStarted) && !stopped(pod) && pod.DeletionTimestamp == nil && !podspec.Finished(pod)
}

func (m *member) putSecrets(ctx context.Context, secrets ...*corev1.Secret) error {
	for _, secret := range secrets {
		_, err := m.core.Secrets(secret.Namespace).Create(ctx, secret, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) && secret.Immutable == nil {
			// Files may have changed at home since Address sent them.
			_, err = m.core.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return classify(err)
		}
	}
	return nil
}

func (m *member) UpdateFiles(ctx context.Context, ref providers.Ref, pod *corev1.Pod, files map[string][]providers.File) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	remote, err := m.get(ctx, ref)
	if err != nil {
		return err
	}
	var versions []string
	for _, volume := range pod.Spec.Volumes {
		l, fromHome := layoutOf(volume)
		content, given := files[volume.Name]
		if !fromHome || !given {
			continue
		}
		secrets, err := l.secrets(remote, volume.Name, content)
		if err != nil {
			return err
		}
		for _, secret := range secrets {
			updated, err := m.core.Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
			if err != nil {
				return fmt.Errorf("updating volume %s: %w", volume.Name, classify(err))
			}
			versions = append(versions, updated.ResourceVersion)
		}
	}
	return m.annotate(ctx, remote, annotationFiles, strings.Join(versions, ","))
}

// inputSecrets returns a batch for each volume, which is ordered within, and a Secret for each container.
func inputSecrets(remote, pod *corev1.Pod, in providers.Inputs) (volumes [][]*corev1.Secret, variables []*corev1.Secret, _ error) {
	for _, volume := range pod.Spec.Volumes {
		if l, fromHome := layoutOf(volume); fromHome {
			secrets, err := l.secrets(remote, volume.Name, in.Files[volume.Name])
			if err != nil {
				return nil, nil, err
			}
			volumes = append(volumes, secrets)
		}
	}
	for _, c := range podspec.Containers(pod) {
		secret := newSecret(remote, envSecret(remote.Annotations[annotationGate], c.Name))
		secret.Immutable = new(true)
		for _, env := range in.Env[c.Name] {
			if len(validation.IsConfigMapKey(env.Name)) > 0 {
				return nil, nil, invalid("container %s: rename the variable %q; in a member cluster a name has only letters, digits, '-', '_' and '.'", c.Name, env.Name)
			}
			secret.Data[env.Name] = []byte(env.Value)
		}
		delete(secret.Data, envVisibleGPUs)
		if tooLarge(secret) {
			return nil, nil, invalid("container %s has over 1 MiB of variables, the most that a member cluster takes; move some to a volume", c.Name)
		}
		variables = append(variables, secret)
	}
	return volumes, variables, nil
}

func envSecret(gate, container string) string { return gate + "-env-" + container }

func gateSecret(remote *corev1.Pod, registryAuth []byte) *corev1.Secret {
	if len(registryAuth) == 0 {
		registryAuth = []byte(`{"auths":{}}`)
	}
	secret := newSecret(remote, remote.Annotations[annotationGate])
	secret.Type, secret.Immutable = corev1.SecretTypeDockerConfigJson, new(true)
	secret.Data = map[string][]byte{gateKey: {}, corev1.DockerConfigJsonKey: registryAuth}
	return secret
}

func newSecret(owner *corev1.Pod, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: ownedBy(owner, name), Type: corev1.SecretTypeOpaque, Data: map[string][]byte{}}
}

// ownedBy names an object that the member removes with the remote Pod.
func ownedBy(owner *corev1.Pod, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:       owner.Namespace,
		Name:            name,
		Labels:          map[string]string{providers.TagInstall: owner.Labels[providers.TagInstall]},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: owner.Name, UID: owner.UID}},
	}
}

func tooLarge(secret *corev1.Secret) bool {
	size := 0
	for _, value := range secret.Data {
		size += len(value)
	}
	return size > corev1.MaxSecretSize
}
