package memory

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/nebula/nebula/providers"
)

// OpenTunnels implements providers.Tunneler.
func (d Driver) OpenTunnels(_ context.Context, config providers.Config) (providers.Tunnels, error) {
	return tunnel{provider: &provider{Cloud: d.Cloud, account: config.Settings.Text(SettingAccount)}}, nil
}

type tunnel struct {
	provider *provider
	ref      providers.Ref
}

func (t tunnel) To(_ context.Context, ref providers.Ref) providers.Tunnel {
	return tunnel{t.provider, ref}
}

// Dial reaches a server that says its instance and port on one line, and then echoes.
func (t tunnel) Dial(ctx context.Context, port int32) (io.ReadWriteCloser, error) {
	if err := t.provider.with(ctx, t.ref, "Dial", func(*Instance, Faults) error { return nil }); err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		fmt.Fprintf(far, "%s:%d\n", t.ref.ID, port)
		_, _ = io.Copy(far, far)
	}()
	return near, nil
}
