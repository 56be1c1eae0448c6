//go:build e2e

package e2e

import (
	_ "embed"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
)

// describeInputs prints a container's arguments, variables and files. The API server's address is
// left out, because Nebula sets no Service variables. So are the IDs that Modal adds.
const describeInputs = `
printf 'argument %s\n' "$0" "$@"
env | grep -v -e ^KUBERNETES_ -e '^MODAL_[A-Z]*_ID=' -e '^NVIDIA_VISIBLE_DEVICES=void$' | sort
for file in $(find -L /in -type f | grep -v '/\.\.' | sort); do
  echo "$file $(stat -Lc '%a %u:%g' $file) $(base64 $file | tr -d '\n')"
done
`

const describeWritability = `for dir in /in/*/; do
  touch $dir/probe 2>/dev/null && echo "$dir writable" || echo "$dir read-only"
done`

//go:embed testdata/inputs.yaml
var inputsPod []byte

func TestEnvAndVolumesMatchARealKubelet(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		u.create(
			&corev1.Secret{ObjectMeta: u.meta("secret"), Data: map[string][]byte{
				"password": []byte(`p@ss "$(PLAIN)" $$ 'é'`), "lines": []byte("one\ntwo"),
			}},
			&corev1.ConfigMap{
				ObjectMeta: u.meta("config"),
				Data:       map[string]string{"mode": "fast", "app.conf": "a = 1\r\n", "empty": ""},
				BinaryData: map[string][]byte{"blob": {0, 0xff, 0xfe}},
			},
		)
		remote, local := u.pod("twin-remote", ""), u.pod("twin-local", "")
		delete(local.Labels, v1alpha1.LabelEnabled)
		for _, pod := range []*corev1.Pod{remote, local} {
			u.Expect(yaml.UnmarshalStrict(inputsPod, pod)).To(Succeed())
			pod.Spec.InitContainers[0].Image, pod.Spec.Containers[0].Image = home.WorkloadImage, home.WorkloadImage
			pod.Spec.Containers[0].Command = []string{"sh", "-c", describeInputs + describeWritability}
			if u.provider.sandboxed {
				pod.Spec.Containers[0].Command[2] = describeInputs
				pod.Spec.InitContainers, pod.Spec.SecurityContext = nil, nil
				pod.Spec.Volumes[len(pod.Spec.Volumes)-1].EmptyDir.Medium = corev1.StorageMediumDefault
			}
			u.create(pod)
		}
		describe := func(pod *corev1.Pod) string {
			u.awaitEnd(pod, corev1.PodSucceeded)
			return strings.NewReplacer(pod.Name, "NAME", string(pod.UID), "UID").Replace(u.must("logs", pod.Name))
		}
		got, want := describe(remote), describe(local)

		u.Expect(remote.Spec.NodeName).To(Equal(v1alpha1.VirtualNodeName(u.provider.name)))
		u.Expect(local.Spec.NodeName).NotTo(HavePrefix(v1alpha1.VirtualNodePrefix))
		u.Expect(cmp.Diff(want, got)).To(BeEmpty(), "-real kubelet +Nebula")
		lines := strings.Split(got, "\n")
		u.Expect(lines).To(ContainElements(
			"argument hello-fast", "EXPANDED=hello fast $(LATER) $(PLAIN)", "POD=NAME", HavePrefix("/in/projected/namespace "),
		), "the comparison must cover something")
		if u.provider.sandboxed {
			u.Expect(lines).To(ContainElement(HavePrefix("/in/secret/nested/password 400 ")))
		} else {
			u.Expect(lines).To(ContainElements("/in/scratch/ writable", HavePrefix("/in/secret/nested/password 440 "), HavePrefix("/in/scratch/from-init ")))
		}
	})
}

func TestAMountedFileFollowsItsSource(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		pod := u.pod("watcher", idle)
		pod.Annotations = map[string]string{"mode": "old"}
		mount(pod, "info", corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
			{Path: "mode", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['mode']"}},
		}}})
		u.Expect(u.shell(u.start(pod), "cat /info/mode")).To(Equal("old"))

		u.patch(pod, `{"metadata":{"annotations":{"mode":"new"}}}`)
		u.Expect(u.shell(pod, "until grep new /info/mode; do sleep 0.3; done")).To(Equal("new\n"))
	})
}

func TestTheServiceAccountTokenStaysAtHome(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		pod := u.start(u.pod("curious", idle))
		u.Expect(pod.Spec.Volumes).To(ContainElement(HaveField("Name", HavePrefix("kube-api-access-"))), "at home it has one")
		u.Expect(u.shell(pod, "cat /proc/mounts")).To(And(ContainSubstring(" /proc "), Not(ContainSubstring("serviceaccount"))))
		u.Expect(u.try("exec", pod.Name, "--", "ls", "/var/run/secrets")).Error().To(MatchError(ContainSubstring("No such file")))
	})
}
