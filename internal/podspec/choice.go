package podspec

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

// MaxAlternatives bounds the GPU types that a Pod may accept besides its own.
const MaxAlternatives = 8

func annotationPath(key string) *field.Path { return field.NewPath("metadata", "annotations").Key(key) }

// Alternatives returns the other GPU types that a Pod accepts, in upper case and in its order.
func Alternatives(pod *corev1.Pod) ([]string, *field.Error) {
	path, value := annotationPath(v1alpha1.AnnotationAcceleratorAlternatives), pod.Annotations[v1alpha1.AnnotationAcceleratorAlternatives]
	own := strings.ToUpper(pod.Labels[v1alpha1.LabelAcceleratorType])
	var types []string
	for _, name := range strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		switch upper := strings.ToUpper(name); {
		case own == "":
			return nil, field.Invalid(path, value, "name the first choice in the label "+v1alpha1.LabelAcceleratorType)
		case len(validation.IsValidLabelValue(name)) > 0:
			return nil, field.Invalid(path, value, `list GPU types with commas between them, such as "H200,A100-80GB"; the count is the `+string(v1alpha1.ResourceGPU)+" limit")
		case upper == own || slices.Contains(types, upper):
		case len(types) == MaxAlternatives:
			return nil, field.Invalid(path, value, fmt.Sprintf("list at most %d GPU types", MaxAlternatives))
		default:
			types = append(types, upper)
		}
	}
	return types, nil
}

// MaxPrice returns the most that a Pod's instance may cost, or nil.
func MaxPrice(pod *corev1.Pod) (*providers.Price, *field.Error) {
	value, capped := pod.Annotations[v1alpha1.AnnotationMaxPrice]
	if !capped {
		return nil, nil
	}
	price, err := providers.ParsePrice(strings.TrimPrefix(strings.TrimSpace(value), "$"))
	if err != nil {
		return nil, field.Invalid(annotationPath(v1alpha1.AnnotationMaxPrice), value, err.Error())
	}
	return &price, nil
}

func (c *checker) choice(pod *corev1.Pod) {
	_, alternatives := Alternatives(pod)
	_, price := MaxPrice(pod)
	gang, membership := GangOf(pod)
	for _, err := range []*field.Error{alternatives, price, membership} {
		if err != nil {
			c.report.Errors = append(c.report.Errors, err)
		}
	}
	c.useIf(gang.Name != "", LabelPath(v1alpha1.LabelGang), providers.FeatureGang)
}
