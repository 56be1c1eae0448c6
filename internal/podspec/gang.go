package podspec

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Volcano's two spellings of the annotation that names a Pod's PodGroup.
const (
	annotationPodGroup        = "scheduling.k8s.io/group-name"
	annotationVolcanoPodGroup = "scheduling.volcano.sh/group-name"
)

// A member of a gang that runs on a real node takes the gang's variables from a Secret. Its kubelet starts
// no container until that exists, yet gives the Pod an address, so every member can be told the others'.
var gangSecretName = regexp.MustCompile(`^nebula-gang-[0-9a-f]{32}$`)

// NewGangSecretName returns a name for that Secret, which cannot be taken for one of a user's.
func NewGangSecretName() string {
	return "nebula-gang-" + strings.ReplaceAll(string(uuid.NewUUID()), "-", "")
}

// Gang is what a Pod says of its gang. The zero value means none.
type Gang struct {
	Name  string
	Size  int32
	Split bool
}

// GangOf returns the gang that a Pod's label names. Split is set for a Pod in a PodGroup too.
func GangOf(pod *corev1.Pod) (Gang, *field.Error) {
	gang := Gang{Name: pod.Labels[v1alpha1.LabelGang]}
	if value, set := pod.Annotations[v1alpha1.AnnotationGangSplit]; set {
		word := strings.ToLower(strings.TrimSpace(value))
		if gang.Split = word == "true"; !gang.Split && word != "false" {
			return Gang{}, field.NotSupported(annotationPath(v1alpha1.AnnotationGangSplit), value, []string{"true", "false"})
		}
	}

	path := annotationPath(v1alpha1.AnnotationGangSize)
	value, sized := pod.Annotations[v1alpha1.AnnotationGangSize]
	size, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32)
	switch {
	case gang.Name == "" && !sized:
		return gang, nil
	case gang.Name == "":
		return Gang{}, field.Required(LabelPath(v1alpha1.LabelGang), "name the gang, or remove the annotation "+v1alpha1.AnnotationGangSize)
	case !sized:
		return Gang{}, field.Required(path, `say how many Pods the gang has, such as "8"`)
	case err != nil || size < 1 || size > v1alpha1.MaxGangSize:
		return Gang{}, field.Invalid(path, value, fmt.Sprintf("give a whole number from 1 to %d", v1alpha1.MaxGangSize))
	}
	gang.Size = int32(size)
	return gang, nil
}

// PodGroup returns the name of a Pod's Volcano PodGroup, if it has one.
func PodGroup(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[annotationPodGroup], pod.Annotations[annotationVolcanoPodGroup])
}

// GangName returns the name that a Pod shares with those that it may have to start with.
func GangName(pod *corev1.Pod) string { return cmp.Or(pod.Labels[v1alpha1.LabelGang], PodGroup(pod)) }

// GangSecret returns the name of the Secret that admission added for a Pod's gang, or nothing.
func GangSecret(pod *corev1.Pod) string {
	for _, c := range Containers(pod) {
		for _, from := range c.EnvFrom {
			if IsGangSecret(from) {
				return from.SecretRef.Name
			}
		}
	}
	return ""
}

// IsGangSecret recognizes the reference that admission added.
func IsGangSecret(from corev1.EnvFromSource) bool {
	return from.SecretRef != nil && gangSecretName.MatchString(from.SecretRef.Name)
}

// NewGangSecret returns that Secret, with no variables yet. It goes with the Pod.
func NewGangSecret(pod *corev1.Pod) *corev1.Secret {
	return &corev1.Secret{Immutable: new(true), ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: GangSecret(pod),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
	}}
}
