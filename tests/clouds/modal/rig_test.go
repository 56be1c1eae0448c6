package modal_test

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/tests/clouds/modal"
)

// rig is the unmodified SDK, talking to a stand-in of its own.
type rig struct {
	*WithT
	t      *testing.T
	ctx    context.Context
	server *modal.Server
	client *sdk.Client
	app    *sdk.App
	image  *sdk.Image
}

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{WithT: NewWithT(t), t: t, ctx: ctx, server: modal.New(t)}
	r.SetDefaultEventuallyTimeout(30 * time.Second)
	t.Setenv("MODAL_SERVER_URL", r.server.URL())
	t.Setenv("MODAL_CONFIG_PATH", filepath.Join(t.TempDir(), "absent.toml"))
	r.client = r.connect(modal.DefaultToken)
	var err error
	r.app, err = r.client.Apps.FromName(ctx, "test", &sdk.AppFromNameParams{CreateIfMissing: true})
	r.Expect(err).NotTo(HaveOccurred())
	r.image = r.client.Images.FromRegistry("busybox:1.37", nil)
	return r
}

func (r *rig) connect(token modal.Token) *sdk.Client {
	client, err := sdk.NewClientWithOptions(&sdk.ClientParams{TokenID: token.ID, TokenSecret: token.Secret, Logger: slog.New(slog.DiscardHandler)})
	r.Expect(err).NotTo(HaveOccurred())
	r.t.Cleanup(client.Close)
	return client
}

func (r *rig) try(params sdk.SandboxCreateParams) (*sdk.Sandbox, error) {
	sb, err := r.client.Sandboxes.Create(r.ctx, r.app, r.image, &params)
	if err == nil {
		r.t.Cleanup(func() { _ = sb.Detach() })
	}
	return sb, err
}

func (r *rig) create(params sdk.SandboxCreateParams) *sdk.Sandbox {
	r.t.Helper()
	sb, err := r.try(params)
	r.Expect(err).NotTo(HaveOccurred())
	return sb
}

func (r *rig) read(from io.Reader) string {
	r.t.Helper()
	data, err := io.ReadAll(from)
	r.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// run returns all the output of a script.
func (r *rig) run(sb *sdk.Sandbox, script string) string {
	r.t.Helper()
	p, err := sb.Exec(r.ctx, shell(script), nil)
	r.Expect(err).NotTo(HaveOccurred())
	return r.read(p.Stdout) + r.read(p.Stderr)
}

func (r *rig) list(client *sdk.Client, tags map[string]string) (ids []string) {
	all, err := client.Sandboxes.List(r.ctx, &sdk.SandboxListParams{Tags: tags})
	r.Expect(err).NotTo(HaveOccurred())
	for sb, err := range all {
		r.Expect(err).NotTo(HaveOccurred())
		ids = append(ids, sb.SandboxID)
	}
	return ids
}

func shell(script string) []string { return []string{"sh", "-c", script} }

// onBothBackends runs a test with a GPU, which selects V1, and without.
func onBothBackends(t *testing.T, test func(r *rig, gpu string)) {
	t.Run("V1", func(t *testing.T) { test(newRig(t), "T4") })
	t.Run("V2", func(t *testing.T) { test(newRig(t), "") })
}
