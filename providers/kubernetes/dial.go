package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/nebula/nebula/providers"
)

const (
	maxFailureBytes = 4 << 10
	// failureWait is how long the reason for a connection's end may trail the end itself.
	failureWait = time.Second
)

// Dial opens a port-forward. The member reports a closed port only afterwards, so Read does too.
func (m *member) Dial(ctx context.Context, ref providers.Ref, port int32) (io.ReadWriteCloser, error) {
	target, err := m.streamURL(ctx, ref, "portforward", &corev1.PodPortForwardOptions{})
	if err != nil {
		return nil, err
	}
	return m.dial(ctx, target, port)
}

func (m *member) dial(ctx context.Context, target *url.URL, port int32) (io.ReadWriteCloser, error) {
	// The dialers take no context, so it is given to their requests.
	config := rest.CopyConfig(m.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(req *http.Request) (*http.Response, error) { return next.RoundTrip(req.WithContext(ctx)) })
	})
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	direct := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	tunnel, _, err := portforward.NewFallbackDialerForStreaming(websocket, direct, refusedWebSocket).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = tunnel.Close() })()
	conn, err := forward(tunnel, port)
	if err != nil {
		return nil, errors.Join(err, tunnel.Close())
	}
	return conn, nil
}

func forward(tunnel httpstream.Connection, port int32) (*forwardedConn, error) {
	open := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(headers)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	if err := failures.Close(); err != nil {
		return nil, err
	}
	conn := &forwardedConn{tunnel: tunnel, ended: make(chan struct{})}
	go func() {
		defer close(conn.ended)
		if message, _ := io.ReadAll(io.LimitReader(failures, maxFailureBytes)); len(message) > 0 {
			conn.failure = fmt.Errorf("forwarding port %d: %s", port, message)
		}
	}()
	conn.data, err = open(corev1.StreamTypeData)
	return conn, err
}

type forwardedConn struct {
	tunnel httpstream.Connection
	data   httpstream.Stream
	// failure may be read once ended is closed.
	failure error
	ended   chan struct{}
}

func (c *forwardedConn) Read(p []byte) (int, error) {
	n, err := c.data.Read(p)
	if err == nil {
		return n, nil
	}
	select {
	case <-c.ended:
		if c.failure != nil {
			return n, c.failure
		}
	case <-time.After(failureWait):
	}
	return n, err
}

func (c *forwardedConn) Write(p []byte) (int, error) { return c.data.Write(p) }

func (c *forwardedConn) CloseWrite() error { return c.data.Close() }

func (c *forwardedConn) Close() error {
	// Unread data would block the tunnel's shutdown.
	_ = c.data.Reset()
	return c.tunnel.Close()
}
