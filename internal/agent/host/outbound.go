package host

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/server"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/splice"
)

const (
	aliasChain = "NEBULA-SERVICES"
	// gatewayPatience is how long a call waits for a gateway to take it.
	gatewayPatience = 30 * time.Second
	// soOriginalDst is netfilter's SO_ORIGINAL_DST, which package syscall lacks.
	soOriginalDst = 80
)

// outbound catches the Pod's calls to Services at home. They are redirected to one port, rather than listened
// for, because the Pod shares the machine's network and may serve on the same ports itself.
type outbound struct {
	calls chan *net.TCPConn

	mu     sync.Mutex
	opened bool
}

func callsHome(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.HostAliases, func(alias corev1.HostAlias) bool {
		address, _ := netip.ParseAddr(alias.IP)
		return wire.ServiceAliases.Contains(address)
	})
}

// open begins to catch calls, for the life of the process.
func (o *outbound) open(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.opened {
		return nil
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	redirect := fmt.Sprintf("-p tcp -j REDIRECT --to-ports %d", listener.Addr().(*net.TCPAddr).Port)
	if err := divert(ctx, "iptables", "nat", aliasChain, []string{"-d", wire.ServiceAliases.String()}, redirect); err != nil {
		return errors.Join(fmt.Errorf("cannot catch the Pod's calls to the cluster: %w", err), listener.Close())
	}
	o.opened = true
	go func() {
		for {
			if conn, err := listener.AcceptTCP(); err == nil {
				go o.offer(conn)
			} else {
				time.Sleep(time.Second) // out of files, most likely, which passes
			}
		}
	}()
	return nil
}

func (o *outbound) offer(conn *net.TCPConn) {
	select {
	case o.calls <- conn:
	case <-time.After(gatewayPatience):
		splice.Abort(conn)
	}
}

// Accept implements server.Accepter.
func (o *outbound) Accept(ctx context.Context) (server.Conn, netip.AddrPort, error) {
	if err := o.open(ctx); err != nil {
		return nil, netip.AddrPort{}, err
	}
	for {
		select {
		case <-ctx.Done():
			return nil, netip.AddrPort{}, ctx.Err()
		case conn := <-o.calls:
			if called, err := destination(conn); err == nil {
				return conn, called, nil
			}
			splice.Abort(conn)
		}
	}
}

// destination returns where a connection was going before it was redirected.
func destination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	var (
		// This is the option's type only in being long enough for a sockaddr_in.
		option  *syscall.IPv6Mreq
		refused error
	)
	err = raw.Control(func(fd uintptr) {
		option, refused = syscall.GetsockoptIPv6Mreq(int(fd), syscall.IPPROTO_IP, soOriginalDst)
	})
	if err := errors.Join(err, refused); err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(option.Multiaddr[4:8])), binary.BigEndian.Uint16(option.Multiaddr[2:4])), nil
}
