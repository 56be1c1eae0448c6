package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	podA     = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n  labels: {nebula.inftyai.com/enabled: 'true'}\n"
	jsonPodB = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "b"}}`
)

var podB = strings.Replace(podA, "name: a", "name: b", 1)

func titles(objects []*unstructured.Unstructured, err error) (all []string, _ error) {
	for _, object := range objects {
		all = append(all, object.GetKind()+" "+object.GetName())
	}
	return all, err
}

func spellings() map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(podA + "---\n" + podB)
	jsonPodA := strings.Replace(jsonPodB, `"b"`, `"a"`, 1)
	return map[string]string{
		"documents":             podA + "---\n" + podB,
		"empty ones, comments":  "# hello\n---\n---\n" + podA + "--- # next\n# nothing\n---\n" + podB + "---\n",
		"no last newline":       podA + "---\n" + strings.TrimSpace(podB),
		"end markers":           podA + "...\n---\n" + podB + "...\n",
		"Notepad":               "\ufeff" + strings.ReplaceAll(podA+"---\n"+podB, "\n", "\r\n"),
		"joined Notepad files":  "\ufeff" + podA + "\ufeff---\n" + podB,
		"PowerShell":            utf16,
		"JSON values":           jsonPodA + "\n" + jsonPodB,
		"JSON with tabs":        strings.ReplaceAll(jsonPodA+jsonPodB, " ", "\n\t"),
		"JSON among YAML":       podA + "---\n" + jsonPodB,
		"flow style":            "{apiVersion: v1, kind: Pod, metadata: {name: a}}\n---\n" + podB,
		"a List in a List":      `{"apiVersion": "v1", "kind": "List", "items": [` + jsonPodA + `, {"apiVersion": "v1", "kind": "List", "items": [` + jsonPodB + `]}]}`,
		"a typed list, anchors": "apiVersion: v1\nkind: PodList\nitems:\n- &a {metadata: {name: a}}\n- {<<: *a, metadata: {name: b}}\n",
		"an empty List":         podA + "---\n{apiVersion: v1, kind: List, items: null}\n---\n" + podB,
	}
}

func TestReadTakesFilesAsPeopleWriteThem(t *testing.T) {
	for name, file := range spellings() {
		NewWithT(t).Expect(titles(Read(strings.NewReader(file)))).To(Equal([]string{"Pod a", "Pod b"}), name)
	}
}

func TestReadSaysWhereAFileIsWrong(t *testing.T) {
	for file, words := range map[string]string{
		podA + "---\nkind: [":                      "document 2: ",
		podA + "---\nname: a":                      "document 2: it needs both apiVersion and kind",
		"just words":                               "it is not a Kubernetes object",
		jsonPodB + `{"kind": `:                     "document 1: ",
		"{apiVersion: v1, kind: List, items: [7]}": "item 1: it is not a Kubernetes object",
		strings.Repeat("#", MaxBytes+1):            "larger than 16 MiB",
	} {
		NewWithT(t).Expect(Read(strings.NewReader(file))).Error().To(MatchError(ContainSubstring(words)))
	}
}

func TestReadPathsTakesFoldersAndStandardInput(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.Mkdir(filepath.Join(dir, "deep"), 0o700)).To(Succeed())
	for name, content := range map[string]string{"a.YML": podA, "README.md": "words", "deep/b.json": jsonPodB} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
	}
	g.Expect(titles(ReadPaths([]string{"-", dir}, false, strings.NewReader(podB)))).To(Equal([]string{"Pod b", "Pod a"}))
	g.Expect(titles(ReadPaths([]string{dir}, true, nil))).To(Equal([]string{"Pod a", "Pod b"}))
	g.Expect(ReadPaths([]string{"-"}, false, strings.NewReader("# nothing"))).Error().To(MatchError(ContainSubstring("no Kubernetes object")))
	g.Expect(ReadPaths([]string{filepath.Join(dir, "absent")}, false, nil)).Error().To(MatchError(os.ErrNotExist))
}

func TestABundleSendsNoSecretAndEachWorkloadOnce(t *testing.T) {
	g := NewWithT(t)
	sorted := func(file string, enforced bool) (*Bundle, error) {
		objects, err := Read(strings.NewReader(file))
		g.Expect(err).NotTo(HaveOccurred())
		return NewBundle(objects, "team", enforced)
	}
	bundle, err := sorted(podA+"---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hush}}\n---\n"+podA, false)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(bundle.Objects("team", nil)).To(ConsistOf(HaveField("Raw", ContainSubstring(`"kind":"Pod"`))))

	g.Expect(sorted(podA+"  namespace: other\n", true)).Error().To(MatchError(ContainSubstring("is for namespace other, not team")))
	g.Expect(sorted(podA+"spec: {containers: 3}", false)).Error().To(MatchError(ContainSubstring("Pod a: ")))
	g.Expect(sorted(podA+"spec: {overhead: {cpu: '1e-999999999'}}", false)).Error().To(MatchError(ContainSubstring("is out of range")))
	g.Expect(sorted(podA+"  annotations: {commit: '123e4567'}", false)).Error().NotTo(HaveOccurred())
	bundle, err = sorted(podA+"  annotations: {long: "+strings.Repeat("x", 512<<10)+"}", false)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(bundle.Objects("team", nil)).Error().To(MatchError(ContainSubstring("plan fewer at a time")))
}

func FuzzRead(f *testing.F) {
	for _, file := range spellings() {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		objects, _ := Read(strings.NewReader(file))
		NewWithT(t).Expect(objects).NotTo(ContainElement(HaveField("GetKind()", "")))
		if bundle, err := NewBundle(objects, "team", false); err == nil {
			NewWithT(t).Expect(bundle.Workloads).NotTo(ContainElement(HaveField("Pods", BeNumerically("<", 0))))
		}
	})
}
