package host

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"

	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/internal/splice"
)

// direct serves a wire.Direct connection. The gateway opens some ahead of need, so the port may be long in coming.
func (d *door) direct(ctx context.Context, conn *tls.Conn) {
	defer context.AfterFunc(ctx, func() { splice.Abort(conn) })()
	var port [2]byte
	if _, err := io.ReadFull(conn, port[:]); err != nil {
		return
	}
	pod, err := d.runtime.Dial(ctx, int32(binary.BigEndian.Uint16(port[:])))
	if err != nil {
		_, _ = conn.Write([]byte{wire.Refused})
		return
	}
	_, _ = conn.Write([]byte{wire.Connected}) // Join hears of a failure
	splice.Join(conn, pod)
}
