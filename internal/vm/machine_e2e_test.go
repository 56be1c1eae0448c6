//go:build e2e

package vm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/ec2/machine"
)

func TestE2EThePodIsATenantAndGetsItsGracePeriodOnARealMachine(t *testing.T) {
	g := NewWithT(t)
	agent := filepath.Join(t.TempDir(), "agent")
	build := exec.Command("go", "build", "-o", agent, "-ldflags", "-s -w", "../../cmd/agent")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	g.Expect(build.Run()).To(Succeed())

	id := identity("a")
	m, err := machine.Start(t.Context(), machine.Options{InstanceID: "i-1", UserData: id.UserData(Options{Silence: 10 * time.Second})})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		g.Expect(m.Stop()).To(Succeed())
		if t.Failed() {
			t.Log(m.Console())
		}
	})
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	client := agentclient.New(id.Dialer(m.IP(), agent, nil), nil)
	go client.Run(ctx)
	g.Eventually(client.Connect).WithArguments(ctx).Should(Succeed())

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "tenant", Namespace: "default", UID: "tenant"},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "main", Image: "localhost/busybox:lab", ImagePullPolicy: corev1.PullNever,
			Command: []string{"sh", "-c", `trap 'sleep 2; exit 7' TERM; while :; do sleep 1; done`},
		}}},
	}
	g.Expect(client.Start(ctx, pod, providers.Inputs{}, agentclient.Host{})).To(Succeed())
	g.Eventually(client.Status).Should(HaveField("Phase", corev1.PodRunning))
	for script, want := range map[string]string{
		"wget " + machine.MetadataEndpoint: "Connection refused",
		fmt.Sprintf("httpd -p %d", Port):   "Address already in use",
		"cat /var/lib/nebula/key.pem":      "No such file",
	} {
		var output bytes.Buffer
		err := client.Exec(ctx, "main", []string{"sh", "-c", script + " 2>&1"}, providers.Streams{Stdout: &output, Stderr: io.Discard})
		g.Expect(err).To(HaveOccurred(), script)
		g.Expect(output.String()).To(ContainSubstring(want), "%s: %v", script, err)
	}

	deadline := time.Now().Add(2 * time.Minute).Truncate(time.Second)
	m.SpotNotice(deadline)
	g.Eventually(client.Status).Should(HaveField("Notice", HaveValue(HaveField("Deadline", BeTemporally("==", deadline)))))
	g.Eventually(client.Status).Should(HaveField("Containers", ConsistOf(HaveField("State.Terminated", HaveValue(HaveField("ExitCode", int32(7)))))))

	leave()
	g.Eventually(m.Done()).Should(BeClosed())
}
