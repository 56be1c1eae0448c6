// Package sshgate is the manager's side of SSH: it puts Nebula's SSH server into a Sandbox, and runs it for each connection.
package sshgate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/exec"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/sshd"
	"github.com/nebula/nebula/providers"
)

// Binary is the name of the SSH server in the agent's directory.
const Binary = "sshd-linux-amd64"

// +kubebuilder:rbac:groups=nebula.inftyai.com,resources=sandboxes,verbs=get

// Gate opens connections to Pods' ports, and answers SSHPort itself for a Sandbox that has sshKeys.
type Gate struct {
	live     client.Reader
	hostKeys HostKeys
	path     string
	digest   func() (string, error)
}

// New returns a Gate that delivers the server in agentDir. The reader must not be cached, so that a change of keys applies at once.
func New(live client.Reader, hostKeys HostKeys, agentDir string) *Gate {
	path := filepath.Join(agentDir, Binary)
	return &Gate{live: live, hostKeys: hostKeys, path: path, digest: sync.OnceValues(func() (string, error) { return sshd.Digest(path) })}
}

// Dial connects to a port of a Pod. A connection to the SSH server ends with ctx.
func (g *Gate) Dial(ctx context.Context, pod *corev1.Pod, workloads providers.Workloads, ref providers.Ref, port int32) (io.ReadWriteCloser, error) {
	owner := metav1.GetControllerOf(pod)
	if port != v1alpha1.SSHPort || owner == nil || owner.Kind != "Sandbox" {
		return workloads.Dial(ctx, ref, port)
	}
	sandbox := &v1alpha1.Sandbox{}
	if err := g.live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, sandbox); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the Sandbox's sshKeys: %w", err)
	}
	// Anyone can write an owner reference, and a host key goes only to the Pod on the Sandbox's record.
	if sandbox.Status.PodUID != pod.UID || len(sandbox.Spec.SSHKeys) == 0 {
		return workloads.Dial(ctx, ref, port)
	}

	hostKey, err := g.hostKeys.seed(ctx, sandbox)
	if err != nil {
		return nil, err
	}
	config := sshd.Config{HostKey: hostKey}
	for _, key := range sandbox.Spec.SSHKeys {
		config.Keys = append(config.Keys, string(key))
	}
	conn, err := g.start(ctx, box{workloads, ref})
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(conn).Encode(config); err != nil {
		return nil, errors.Join(fmt.Errorf("giving the SSH server its keys: %w", err), conn.Close())
	}
	return conn, nil
}

// start runs the server, which it first delivers if the box has none that works.
func (g *Gate) start(ctx context.Context, b box) (*conn, error) {
	digest, err := g.digest()
	if err != nil {
		return nil, fmt.Errorf("the manager has no SSH server to deliver; check --agent-dir: %w", err)
	}
	conn, err := b.runServer(ctx, digest)
	if _, missing := errors.AsType[exec.ExitError](err); missing {
		if err := b.deliverServer(ctx, g.path, digest); err != nil {
			return nil, fmt.Errorf("delivering the SSH server: %w", err)
		}
		conn, err = b.runServer(ctx, digest)
	}
	if err != nil {
		return nil, fmt.Errorf("starting the SSH server: %w", err)
	}
	return conn, nil
}
