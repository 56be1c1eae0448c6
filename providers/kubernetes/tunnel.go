package kubernetes

import (
	"context"
	"io"
	"net/url"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/providers"
)

// OpenTunnels implements providers.Tunneler.
func (d Driver) OpenTunnels(_ context.Context, cfg providers.Config) (providers.Tunnels, error) {
	opened, err := d.Open(cfg)
	if err != nil {
		return nil, err
	}
	return tunnels{opened.(*member)}, nil
}

type tunnels struct{ member *member }

func (t tunnels) To(_ context.Context, ref providers.Ref) providers.Tunnel {
	return &tunnel{member: t.member, ref: ref}
}

// tunnel gives each connection a port-forward of its own. In a shared one, a slow reader would stall all the others.
type tunnel struct {
	member *member
	ref    providers.Ref
	// target is set once the remote Pod is known to be the claim's.
	target atomic.Pointer[url.URL]
}

func (t *tunnel) Dial(ctx context.Context, port int32) (io.ReadWriteCloser, error) {
	if t.target.Load() == nil {
		target, err := t.member.streamURL(ctx, t.ref, "portforward", &corev1.PodPortForwardOptions{})
		if err != nil {
			return nil, err
		}
		t.target.Store(target)
	}
	return t.member.dial(ctx, new(*t.target.Load()), port)
}
