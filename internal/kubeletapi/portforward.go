package kubeletapi

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
)

// replyGrace is how long a Pod that cannot be told of the caller's half-close may go on replying.
const replyGrace = 30 * time.Second

func (s *Server) portForward(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	opts, err := portforward.NewV4Options(r)
	if err != nil {
		return badRequest(err.Error())
	}
	workloads, ref, err := s.locate(r.Context(), pod)
	if err != nil {
		return err
	}
	withSession(w, r, func(w http.ResponseWriter, r *http.Request) {
		// The library's own context for a connection never ends, so the session's is used.
		forward := forwarder(func(port int32, stream io.ReadWriteCloser) error {
			return forwardConnection(r.Context(), stream, func(ctx context.Context) (io.ReadWriteCloser, error) {
				if s.Dial != nil {
					return s.Dial(ctx, pod, workloads, ref, port)
				}
				return workloads.Dial(ctx, ref, port)
			})
		})
		portforward.ServePortForward(w, r, forward, pod.Name, string(pod.UID), opts,
			streamIdleTimeout, remotecommand.DefaultStreamCreationTimeout, portforward.SupportedProtocols)
	})
	return nil
}

type forwarder func(port int32, stream io.ReadWriteCloser) error

func (f forwarder) PortForward(_ context.Context, _, _ string, port int32, stream io.ReadWriteCloser) error {
	return f(port, stream)
}

// forwardConnection relays one connection until the Pod has no more to say. Only a failure to dial
// is an error, because kubectl answers any error by dropping all its other connections.
func forwardConnection(ctx context.Context, stream io.ReadWriteCloser, dial func(context.Context) (io.ReadWriteCloser, error)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	var upload sync.WaitGroup
	upload.Go(func() {
		_, _ = io.Copy(conn, stream)
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(replyGrace):
			cancel()
		}
	})
	_, _ = io.Copy(stream, conn)
	cancel()

	// Close ends only our half of a SPDY stream. Data left unread in the other would stall the
	// session's other connections, and Reset discards it.
	_ = stream.Close()
	if spdy, ok := stream.(interface{ Reset() error }); ok {
		_ = spdy.Reset()
	}
	upload.Wait()
	return nil
}
