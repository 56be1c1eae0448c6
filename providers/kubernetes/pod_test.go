package kubernetes

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

func request(change func(*corev1.Pod)) providers.LaunchRequest {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "train"},
		Spec:       corev1.PodSpec{InitContainers: []corev1.Container{{Name: "init"}}, Containers: []corev1.Container{{Name: "main"}}},
	}
	change(pod)
	return providers.LaunchRequest{Key: providers.Key{Install: "install", Claim: "claim", Attempt: 1}, Pod: pod}
}

func TestNoneOfTheMembersRightsAreLent(t *testing.T) {
	g := NewWithT(t)
	req := request(func(p *corev1.Pod) {
		p.Labels, p.Annotations = map[string]string{v1alpha1.LabelEnabled: "true"}, map[string]string{"example.com/role": "admin"}
		s := &p.Spec
		s.ServiceAccountName, s.PriorityClassName, s.NodeName, s.SchedulerName = "admin", "high", "control-plane", "mine"
		s.AutomountServiceAccountToken, s.EnableServiceLinks, s.RuntimeClassName = new(true), new(true), new("special")
		s.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		s.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "theirs"}}
		s.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: s.ImagePullSecrets[0]}}}
		s.Volumes = []corev1.Volume{{Name: "token", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}},
		}}}}
	})
	before := req.Pod.DeepCopy()
	pod, err := remotePod(req, "remote")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(req.Pod).To(Equal(before))

	gate := pod.Annotations[annotationGate]
	g.Expect(pod.Labels).To(Equal(req.Key.Tags()))
	g.Expect(pod.Annotations).To(Equal(map[string]string{annotationGate: gate, annotationHomePod: "team/train"}))
	g.Expect(pod.Spec.Volumes[0].Projected.Sources).To(HaveEach(HaveField("Secret.Name", HavePrefix(gate))))
	g.Expect(pod.Spec.Containers[0].EnvFrom).To(ConsistOf(HaveField("SecretRef.Name", gate+"-env-main")))
	pod.Spec.Volumes, pod.Spec.InitContainers, pod.Spec.Containers = nil, nil, nil
	g.Expect(pod.Spec).To(BeComparableTo(corev1.PodSpec{
		Hostname:                     "train",
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		ImagePullSecrets:             []corev1.LocalObjectReference{{Name: gate}},
	}))
}

func TestPrivilegeIsRefusedByName(t *testing.T) {
	volume := func(source corev1.VolumeSource) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
	}
	for want, change := range map[string]func(*corev1.Pod){
		"hostPID":     func(p *corev1.Pod) { p.Spec.HostPID = true },
		"hostPort":    func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} },
		"hostPath":    volume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}}),
		"volume data": volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}),
		"privileged": func(p *corev1.Pod) {
			p.Spec.InitContainers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		},
		"example.com/fuse": func(p *corev1.Pod) {
			p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/fuse": resource.MustParse("1")}
		},
		"variable KEY": func(p *corev1.Pod) {
			p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KEY", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{}}}}
		},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := remotePod(request(change), "remote")
			NewWithT(t).Expect(err).To(And(MatchError(providers.ErrInvalidRequest), MatchError(ContainSubstring(want))))
		})
	}
}

func TestInputsThatAMemberCannotTakeAreRefusedByName(t *testing.T) {
	req := request(func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			Secret: &corev1.SecretVolumeSource{Items: []corev1.KeyToPath{{Key: "a", Path: "./dir/a"}}},
		}}}
	})
	remote, err := remotePod(req, "remote")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	huge, listed := make([]byte, corev1.MaxSecretSize+1), []providers.File{{Path: "dir/a"}}
	for want, tc := range map[string]struct {
		env   []providers.EnvVar
		files []providers.File
	}{
		`rename the variable "a:b"`:  {[]providers.EnvVar{{Name: "a:b"}}, listed},
		"over 1 MiB of variables":    {[]providers.EnvVar{{Name: "A", Value: string(huge)}}, listed},
		"data holds over 1 MiB":      {nil, []providers.File{{Path: "dir/a", Data: huge}}},
		`"dir/a" has no content`:     {nil, nil},
		`lists the file "dir/other"`: {nil, []providers.File{{Path: "dir/other"}}},
	} {
		t.Run(want, func(t *testing.T) {
			_, _, err := inputSecrets(remote, req.Pod, providers.Inputs{
				Env: map[string][]providers.EnvVar{"main": tc.env}, Files: map[string][]providers.File{"data": tc.files},
			})
			NewWithT(t).Expect(err).To(And(MatchError(providers.ErrInvalidRequest), MatchError(ContainSubstring(want))))
		})
	}
}

func TestTenantCannotChooseItsOwnGPUs(t *testing.T) {
	g := NewWithT(t)
	all := []corev1.EnvVar{{Name: envVisibleGPUs, Value: "all"}}
	oneGPU := corev1.ResourceRequirements{Limits: corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("1")}}
	home := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "gpu", Env: all, Resources: oneGPU}, {Name: "cpu", Env: all}}}}
	remote, err := remotePod(providers.LaunchRequest{Pod: home, Needs: providers.Needs{Accelerator: "T4", GPUs: 1}}, "tenant")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(remote.Spec.Containers[0].Env).To(BeEmpty())
	g.Expect(remote.Spec.Containers[1].Env).To(ConsistOf(corev1.EnvVar{Name: envVisibleGPUs, Value: "void"}))
}
