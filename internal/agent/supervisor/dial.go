package supervisor

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/nebula/nebula/internal/agent/server"
)

// Dial connects to a TCP port on loopback.
func (s *Supervisor) Dial(ctx context.Context, port int32) (server.Conn, error) {
	return dialLoopback(ctx, int(port))
}

func dialLoopback(ctx context.Context, port int) (*net.TCPConn, error) {
	if port < 1 || port > 65535 {
		return nil, fmt.Errorf("port %d is not between 1 and 65535", port)
	}
	var first error
	for _, host := range []string{"127.0.0.1", "::1"} {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if err == nil {
			return conn.(*net.TCPConn), nil
		} else if first == nil {
			first = err
		}
	}
	return nil, first
}
