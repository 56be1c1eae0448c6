package podspec_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/podspec"
)

// marked returns a Pod with labels and annotations under Nebula's prefix.
func marked(labels, annotations map[string]string) *corev1.Pod {
	pod := &corev1.Pod{}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.Group+"/"+key, value)
	}
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.Group+"/"+key, value)
	}
	return pod
}

type marks = map[string]string

func TestChoicesReadTheSameHoweverTheyWereTyped(t *testing.T) {
	g := NewWithT(t)
	for _, typed := range []string{"H200,A100-80GB", " h200 , a100-80gb,\r\n", "H100\nH200\nh200\nA100-80GB\n"} {
		g.Expect(podspec.Alternatives(marked(marks{"accelerator-type": "h100"}, marks{"accelerator-alternatives": typed}))).To(Equal([]string{"H200", "A100-80GB"}))
	}
	for _, typed := range []string{"2.5", "2.50\n", "$2.500000"} {
		g.Expect(podspec.MaxPrice(marked(nil, marks{"max-price": typed}))).To(HaveValue(BeEquivalentTo(2_500_000)))
	}
	g.Expect(podspec.GangOf(marked(marks{"gang": "train"}, marks{"gang-size": " 256\n", "gang-split": "True"}))).
		To(Equal(podspec.Gang{Name: "train", Size: 256, Split: true}))
}

func TestMalformedChoicesAreRefusedWithTheirFix(t *testing.T) {
	gpu, gang := marks{"accelerator-type": "H100"}, marks{"gang": "train"}
	for _, tc := range []struct {
		labels, annotations marks
		refusal             string
	}{
		{nil, marks{"accelerator-alternatives": "L4"}, "name the first choice"},
		{gpu, marks{"accelerator-alternatives": "H200:8"}, "the count is the nvidia.com/gpu limit"},
		{gpu, marks{"accelerator-alternatives": `["H200"]`}, "with commas between them"},
		{gpu, marks{"accelerator-alternatives": "a,b,c,d,e,f,g,h,i"}, "at most 8"},
		{nil, marks{"max-price": ""}, "US dollars"},
		{nil, marks{"max-price": "-1"}, "US dollars"},
		{nil, marks{"max-price": "1e3"}, "US dollars"},
		{gang, nil, "say how many"},
		{nil, marks{"gang-size": "2"}, "name the gang"},
		{gang, marks{"gang-size": "0"}, "from 1 to 256"},
		{gang, marks{"gang-size": "eight"}, "from 1 to 256"},
		{gang, marks{"gang-size": "2", "gang-split": "yes"}, `"true", "false"`},
	} {
		errs := podspec.Policy{}.Check(marked(tc.labels, tc.annotations)).Errors
		NewWithT(t).Expect(errs.ToAggregate()).To(MatchError(ContainSubstring(tc.refusal)), "%v", tc.annotations)
	}
}

func FuzzAlternatives(f *testing.F) {
	f.Add("H200, l4,,\nh100")
	f.Fuzz(func(t *testing.T, typed string) {
		parse := func(text string) []string {
			types, _ := podspec.Alternatives(marked(marks{"accelerator-type": "H100"}, marks{"accelerator-alternatives": text}))
			return types
		}
		types := parse(typed)
		if len(types) > podspec.MaxAlternatives || slices.Contains(types, "H100") || !slices.Equal(parse(strings.Join(types, ",")), types) {
			t.Errorf("%q gave %q", typed, types)
		}
	})
}
