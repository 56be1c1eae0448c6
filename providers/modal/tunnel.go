package modal

import (
	"context"
	"io"

	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
)

// OpenTunnels implements providers.Tunneler.
func (d Driver) OpenTunnels(ctx context.Context, cfg providers.Config) (providers.Tunnels, error) {
	opened, err := d.Open(cfg)
	if err != nil {
		return nil, err
	}
	account := opened.(*provider)
	context.AfterFunc(ctx, account.end)
	return tunnels{account}, nil
}

type tunnels struct{ account *provider }

func (t tunnels) To(ctx context.Context, ref providers.Ref) providers.Tunnel {
	return agentclient.NewTunnel(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) {
		// An ID alone does not show that the sandbox is the claim's.
		if _, err := t.account.lookUp(ctx, ref); err != nil {
			return nil, err
		}
		c, err := t.account.connect(ctx, &t.account.calls)
		if err != nil {
			return nil, err
		}
		return t.account.dialAgent(ctx, c, ref.ID)
	})
}
