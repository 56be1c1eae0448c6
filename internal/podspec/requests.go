package podspec

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// What a Pod can ask of a provider beyond what it could ask of a kubelet.

var (
	connectPath = annotationPath(v1alpha1.AnnotationConnectPort)
	volumeName  = regexp.MustCompile(`^[A-Za-z0-9][-A-Za-z0-9._]{0,62}$`)
)

// ConnectPort returns the port that a Pod asks to have published, or zero.
func ConnectPort(pod *corev1.Pod) (int32, *field.Error) {
	value, asked := pod.Annotations[v1alpha1.AnnotationConnectPort]
	if !asked {
		return 0, nil
	}
	port, err := strconv.ParseUint(strings.TrimSpace(value), 10, 16)
	if err != nil || port == 0 {
		return 0, field.Invalid(connectPath, value, `give one port number from 1 to 65535, such as "8080"`)
	}
	if len(ConnectSecretName(pod)) > validation.DNS1123SubdomainMaxLength {
		return 0, field.Invalid(connectPath, value, "the Pod's name is too long for its Secret, <pod>-connect; shorten it")
	}
	return int32(port), nil
}

// ConnectSecretName names the Secret that holds the URL and token of a Pod's published port.
func ConnectSecretName(pod *corev1.Pod) string { return pod.Name + "-connect" }

// LifetimeUse is a deadline's demand on a provider whose instances have a limited life. Only a Pod
// that cannot restart in a new instance makes one.
func LifetimeUse(pod *corev1.Pod, path *field.Path, seconds *int64) []Use {
	if seconds == nil || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return nil
	}
	const century = 100 * 365 * 24 * 60 * 60 // keeps the product from overflowing
	return []Use{{Feature: "UnlimitedLifetime", Path: path, Lifetime: time.Duration(min(*seconds, century)) * time.Second}}
}

func (c *checker) requests(pod *corev1.Pod) {
	port, err := ConnectPort(pod)
	if err != nil {
		c.report.Errors = append(c.report.Errors, err)
	}
	c.useIf(port != 0, connectPath, providers.FeatureConnect)
	c.report.Uses = append(c.report.Uses, LifetimeUse(pod, specPath.Child("activeDeadlineSeconds"), pod.Spec.ActiveDeadlineSeconds)...)
}

func (c *checker) modalVolume(path *field.Path, csi *corev1.CSIVolumeSource) {
	c.useIf(true, path, providers.FeatureModalVolumes)
	attributes := path.Child("volumeAttributes")
	c.refuseIf(!volumeName.MatchString(csi.VolumeAttributes[v1alpha1.ModalVolumeAttribute]), attributes.Key(v1alpha1.ModalVolumeAttribute),
		"name the Modal Volume, in up to 63 letters, digits, '-', '_' and '.'")
	for _, key := range slices.Sorted(maps.Keys(csi.VolumeAttributes)) {
		c.refuseIf(key != v1alpha1.ModalVolumeAttribute, attributes.Key(key), "a Modal Volume has only the attribute "+v1alpha1.ModalVolumeAttribute)
	}
	c.refuseIf(csi.FSType != nil, path.Child("fsType"), "a Modal Volume has its own file system")
	c.refuseIf(csi.NodePublishSecretRef != nil, path.Child("nodePublishSecretRef"), "a Modal Volume is reached with the provider's credentials")
}
