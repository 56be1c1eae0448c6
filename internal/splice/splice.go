// Package splice makes two connections behave as one.
package splice

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// lastWords is how long an end that has stopped listening may go on talking, as a server does that refuses an upload.
const lastWords = 5 * time.Second

// Join copies both ways until both ends have finished, and closes them. It passes on a half-close. If either
// end breaks the other is reset, so that nothing which was cut short looks complete.
func Join(a, b io.ReadWriteCloser) {
	abort := func() {
		Abort(a)
		Abort(b)
	}
	deaf := time.AfterFunc(lastWords, abort)
	deaf.Stop()
	defer deaf.Stop()
	pump := func(to, from io.ReadWriteCloser) {
		source := newSource(from)
		for {
			data, err := source.next()
			if len(data) > 0 {
				if err := write(to, data); err != nil {
					deaf.Reset(lastWords)
					return
				}
			}
			if half, ok := to.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) {
				_ = half.CloseWrite() // the other pump hears of a broken end
				return
			} else if err != nil {
				abort()
				return
			}
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pump(a, b) })
	pump(b, a)
	other.Wait()
	a.Close()
	b.Close()
}

// Abort closes a connection, with a reset if it is TCP or TLS.
func Abort(conn io.Closer) {
	if layer, ok := conn.(interface{ NetConn() net.Conn }); ok {
		Abort(layer.NetConn()) // its own Close would announce a proper end
		return
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	conn.Close()
}
