// Package forward opens one connection to a Pod's port through an API server, as kubectl port-forward does.
package forward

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
)

const (
	maxFailureBytes = 4 << 10
	// failureWait is how long the reason for a connection's end may trail the end itself.
	failureWait = time.Second
)

// Dial connects through target, the URL of a Pod's portforward. A closed port is reported only afterwards, by Read.
func Dial(ctx context.Context, config *rest.Config, target *url.URL, port int32) (*Conn, error) {
	// The dialers take no context, so it is given to their requests.
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return withContext{ctx, next} })
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(target, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	direct := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, target)
	refused := func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) }
	tunnel, _, err := portforward.NewFallbackDialerForStreaming(websocket, direct, refused).Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = tunnel.Close() })()
	conn, err := open(tunnel, port)
	if err != nil {
		return nil, errors.Join(err, tunnel.Close())
	}
	return conn, nil
}

type withContext struct {
	ctx  context.Context
	next http.RoundTripper
}

func (t withContext) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.WithContext(t.ctx))
}

func open(tunnel httpstream.Connection, port int32) (*Conn, error) {
	stream := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(headers)
	}
	failures, err := stream(corev1.StreamTypeError)
	if err != nil {
		return nil, err
	}
	if err := failures.Close(); err != nil {
		return nil, err
	}
	conn := &Conn{tunnel: tunnel, ended: make(chan struct{})}
	go func() {
		defer close(conn.ended)
		if message, _ := io.ReadAll(io.LimitReader(failures, maxFailureBytes)); len(message) > 0 {
			conn.failure = fmt.Errorf("forwarding port %d: %s", port, message)
		}
	}()
	conn.data, err = stream(corev1.StreamTypeData)
	return conn, err
}

// Conn is one forwarded connection.
type Conn struct {
	tunnel httpstream.Connection
	data   httpstream.Stream
	// failure may be read once ended is closed.
	failure error
	ended   chan struct{}
}

func (c *Conn) Read(p []byte) (int, error) {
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

func (c *Conn) Write(p []byte) (int, error) { return c.data.Write(p) }

// CloseWrite tells the Pod that no more is coming.
func (c *Conn) CloseWrite() error { return c.data.Close() }

// Close ends the connection and its tunnel.
func (c *Conn) Close() error {
	// Unread data would block the tunnel's shutdown.
	_ = c.data.Reset()
	return c.tunnel.Close()
}
