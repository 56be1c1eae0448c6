package sshd

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/crypto/ssh"
)

// endpoint is a host and a port, as the protocol writes them.
type endpoint struct {
	Host string
	Port uint32
}

func (e endpoint) String() string {
	return net.JoinHostPort(e.Host, strconv.FormatUint(uint64(e.Port), 10))
}

// route describes one forwarded TCP connection (RFC 4254, section 7.2).
type route struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

// forwardToPort serves ssh -L, -D and -W.
func forwardToPort(request ssh.NewChannel) {
	var to route
	if err := ssh.Unmarshal(request.ExtraData(), &to); err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	forward(request, "tcp", endpoint{to.Host, to.Port}.String())
}

// forwardToSocket serves ssh -L with a Unix socket.
func forwardToSocket(request ssh.NewChannel) {
	var to struct {
		Path     string
		Reserved []byte `ssh:"rest"`
	}
	if err := ssh.Unmarshal(request.ExtraData(), &to); err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	forward(request, "unix", to.Path)
}

func forward(request ssh.NewChannel, network, address string) {
	conn, err := net.Dial(network, address)
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer conn.Close()
	if channel, requests, err := request.Accept(); err == nil {
		relay(conn, channel, requests)
	}
}

// relay copies both ways, passing on half-closes, until both have ended or the client has closed the channel.
func relay(conn net.Conn, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	uploaded := make(chan struct{})
	go func() {
		_, _ = io.Copy(conn, channel)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		close(uploaded)
	}()
	go func() {
		ssh.DiscardRequests(requests)
		<-uploaded
		_ = conn.Close()
	}()
	_, _ = io.Copy(channel, conn)
	_ = channel.CloseWrite()
	<-uploaded
}

// answerRequests serves ssh -R. Any other request, such as a keep-alive, is refused, which is answer enough.
func (c *connection) answerRequests(requests <-chan *ssh.Request) {
	for request := range requests {
		var at endpoint
		valid := ssh.Unmarshal(request.Payload, &at) == nil
		switch {
		case valid && request.Type == "tcpip-forward":
			c.listen(request, at)
		case valid && request.Type == "cancel-tcpip-forward" && c.listeners[at] != nil:
			_ = request.Reply(c.listeners[at].Close() == nil, nil)
			delete(c.listeners, at)
		default:
			_ = request.Reply(false, nil)
		}
	}
}

// listen binds loopback whatever was asked for, as OpenSSH does by default.
func (c *connection) listen(request *ssh.Request, at endpoint) {
	listener, err := net.Listen("tcp", endpoint{"127.0.0.1", at.Port}.String())
	if err != nil {
		_ = request.Reply(false, nil)
		return
	}
	var chosen []byte
	if at.Port == 0 {
		at.Port = uint32(listener.Addr().(*net.TCPAddr).Port)
		chosen = ssh.Marshal(struct{ Port uint32 }{at.Port})
	}
	c.listeners[at] = listener
	_ = request.Reply(true, chosen)
	go c.forwardToClient(listener, "forwarded-tcpip", func(conn net.Conn) []byte {
		return ssh.Marshal(route{at.Host, at.Port, "127.0.0.1", uint32(conn.RemoteAddr().(*net.TCPAddr).Port)})
	})
}

// forwardAgent serves ssh -A, at a socket that only this user can reach.
func (c *connection) forwardAgent() (socket string, stop func(), err error) {
	dir, err := os.MkdirTemp("", "ssh-")
	if err != nil {
		return "", nil, err
	}
	socket = filepath.Join(dir, "agent")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	go c.forwardToClient(listener, "auth-agent@openssh.com", func(net.Conn) []byte { return nil })
	return socket, func() { _, _ = listener.Close(), os.Remove(dir) }, nil
}

// forwardToClient opens a channel for each connection, until the listener is closed.
func (c *connection) forwardToClient(listener net.Listener, kind string, describe func(net.Conn) []byte) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			if channel, requests, err := c.OpenChannel(kind, describe(conn)); err == nil {
				relay(conn, channel, requests)
			}
		}()
	}
}
