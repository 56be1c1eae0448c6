//go:build e2e

package kubelet_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/internal/vm"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds/ec2/machine"
)

var agent string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "nebula-agent-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	agent = filepath.Join(dir, "agent")
	build := exec.Command("go", "build", "-o", agent, "-ldflags", "-s -w", "../../../cmd/agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the agent: %v: %s", err, output))
	}
	m.Run()
}

// instance is a machine with the real user data and agent.
type instance struct {
	*WithT
	*agentclient.Client
	t  *testing.T
	ip string
}

// boot runs the script prepare ahead of the user data, as the builder of an image would have.
func boot(t *testing.T, prepare string) *instance {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(90 * time.Second)
	g.SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	id := vm.NewIdentity([]byte("install key"), providers.Key{Install: "test", Claim: uuid.NewUUID(), Attempt: 1})
	userData := append([]byte("#!/bin/bash\n"+prepare+"\n"), id.UserData(vm.Options{})...)
	m, err := machine.Start(t.Context(), machine.Options{InstanceID: "i-1", UserData: userData})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		g.Expect(m.Stop()).To(Succeed())
		if t.Failed() {
			t.Log(m.Console())
		}
	})
	client := agentclient.New(id.Dialer(m.IP(), agent, nil), nil)
	go client.Run(t.Context())
	g.Eventually(client.Connect).WithArguments(t.Context()).Should(Succeed())
	return &instance{WithT: g, Client: client, t: t, ip: m.IP()}
}

func shell(name, script string) corev1.Container {
	return corev1.Container{Name: name, Image: "localhost/busybox:lab", Command: []string{"sh", "-c", script}}
}

func (in *instance) start(spec corev1.PodSpec, inputs providers.Inputs) {
	in.t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: "trainer", UID: uuid.NewUUID()}, Spec: spec}
	in.Expect(in.Start(in.t.Context(), pod, inputs, agentclient.Host{PullsImages: true})).To(Succeed())
}

func (in *instance) await(condition func(providers.Status) bool) (status providers.Status) {
	in.t.Helper()
	in.Eventually(func() (_ providers.Status, err error) {
		status, err = in.Status()
		return status, err
	}).Should(Satisfy(condition))
	return status
}

func (in *instance) run(container, script string) (string, error) {
	var out bytes.Buffer
	err := in.Exec(in.t.Context(), container, []string{"sh", "-c", "exec 2>&1; " + script}, providers.Streams{Stdout: &out})
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &out)
	}
	return out.String(), err
}

func (in *instance) log(container string) (string, error) {
	return text(in.Logs(in.t.Context(), corev1.PodLogOptions{Container: container}))
}

// statusWithoutCertificate asks the kubelet for its Pods as the workload could.
func (in *instance) statusWithoutCertificate(port uint16) int {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			remote, err := in.Dial(ctx, int32(port))
			if err != nil {
				return nil, err
			}
			near, far := net.Pipe()
			go io.Copy(far, remote) //nolint:errcheck // The request reports a failure.
			go io.Copy(remote, far) //nolint:errcheck // The request reports a failure.
			return near, nil
		},
	}
	response, err := (&http.Client{Transport: transport}).Get("https://localhost/pods")
	in.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	return response.StatusCode
}

func text(stream io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer stream.Close()
	data, err := io.ReadAll(stream)
	return string(data), err
}

func exitedWith(code int32) OmegaMatcher {
	return HaveField("State.Terminated", HaveValue(HaveField("ExitCode", code)))
}
