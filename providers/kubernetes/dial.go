package kubernetes

import (
	"context"
	"io"
	"net/url"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/forward"
	"github.com/nebula/nebula/providers"
)

// Dial opens a port-forward. The member reports a closed port only afterwards, so Read does too.
func (m *member) Dial(ctx context.Context, ref providers.Ref, port int32) (io.ReadWriteCloser, error) {
	target, err := m.streamURL(ctx, ref, "portforward", &corev1.PodPortForwardOptions{})
	if err != nil {
		return nil, err
	}
	return m.dial(ctx, target, port)
}

// dial keeps a nil *forward.Conn from becoming a connection that is not nil.
func (m *member) dial(ctx context.Context, target *url.URL, port int32) (io.ReadWriteCloser, error) {
	conn, err := forward.Dial(ctx, m.config, target, port)
	if err != nil {
		return nil, err
	}
	return conn, nil
}
