package sandbox

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestThePodIsWhatTheSandboxAsksForAndNoMore(t *testing.T) {
	limits := corev1.ResourceList{v1alpha1.ResourceGPU: resource.MustParse("2")}
	env := []corev1.EnvVar{{Name: "A", Value: "b"}}
	f := newFixture(t, v1alpha1.SandboxSpec{AcceleratorType: "h100", Env: env, Resources: v1alpha1.SandboxResources{Limits: limits}})
	sandbox := f.sandbox()
	sandbox.Labels = map[string]string{"trusted": "yes", v1alpha1.LabelQueue: "team"}
	sandbox.Annotations = map[string]string{"trusted": "yes", v1alpha1.AnnotationMaxPrice: "5"}
	f.Expect(api.Update(f.ctx, sandbox)).To(Succeed())
	f.reconcile()

	pod := f.pod()
	f.Expect(metav1.IsControlledBy(pod, sandbox)).To(BeTrue())
	f.Expect(pod.Annotations).To(Equal(map[string]string{v1alpha1.AnnotationMaxPrice: "5"}))
	f.Expect(pod.Labels).To(Equal(map[string]string{
		v1alpha1.LabelEnabled: "true", v1alpha1.LabelNodePool: "gpu", v1alpha1.LabelAcceleratorType: "h100", v1alpha1.LabelSandbox: "box",
		v1alpha1.LabelQueue: "team",
	}))
	f.Expect(pod.Spec.RestartPolicy).To(Equal(corev1.RestartPolicyNever))
	f.Expect(pod.Spec.AutomountServiceAccountToken).To(HaveValue(BeFalse()))
	f.Expect(pod.Spec.Containers).To(ConsistOf(And(
		HaveField("Name", "sandbox"), HaveField("Image", "ubuntu:24.04"), HaveField("Env", env), HaveField("Resources.Limits", limits),
	)))
}

func TestTheIdleCommandOutlivesItsSleepAndExitsOnSIGTERM(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	// This sleep says that it runs, then lasts until it is sent a line.
	g.Expect(os.WriteFile(filepath.Join(dir, "sleep"), []byte("#!/bin/sh\necho asleep; read -r _ <&3; exit 143\n"), 0o700)).To(Succeed())
	lines, wake, err := os.Pipe()
	g.Expect(err).NotTo(HaveOccurred())
	defer lines.Close()
	defer wake.Close()

	command := newPod(&v1alpha1.Sandbox{}).Spec.Containers[0].Command
	idle := exec.CommandContext(t.Context(), command[0], command[1:]...)
	idle.Env, idle.ExtraFiles = []string{"PATH=" + dir}, []*os.File{lines}
	stdout, err := idle.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(idle.Start()).To(Succeed())

	said := bufio.NewReader(stdout)
	g.Expect(said.ReadString('\n')).To(Equal("asleep\n"))
	g.Expect(wake.WriteString("\n")).To(Equal(1))
	g.Expect(said.ReadString('\n')).To(Equal("asleep\n"))
	g.Expect(idle.Process.Signal(syscall.SIGTERM)).To(Succeed())
	g.Expect(idle.Wait()).To(Succeed())
}
