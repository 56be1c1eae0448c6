package chaos

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/nebula/nebula/cmd/manager/app"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/aws"
	"github.com/nebula/nebula/providers/modal"
	"github.com/nebula/nebula/tests/testenv"
	"github.com/nebula/nebula/tests/testenv/release"
)

const (
	// managerVariable holds the processSettings that turn this test's binary into a manager.
	managerVariable = "NEBULA_CHAOS_MANAGER"
	// callerHeader tells the gate which manager calls.
	callerHeader = "Chaos-Manager"
	managerLog   = "managers.log"
)

type processSettings struct {
	Name, Gate, Token, AgentDir string
	WebhookPort, KubeletPort    int
}

// process is a manager. It is a real process, so that a kill leaves it no last word and a pause stops all of it.
type process struct {
	*os.Process
	name string
	// Closing either of these brings on the next manager.
	exited, paused chan struct{}
	// leading is set once it has the Lease, and deposed once it is killed or paused. The managers' lock guards both.
	leading, deposed bool
}

func (w *world) spawn(name string, webhookPort int) (*process, error) {
	settings, err := json.Marshal(processSettings{
		Name: name, Gate: w.gate.url, Token: w.gate.token, AgentDir: w.dir, WebhookPort: webhookPort, KubeletPort: w.freePort(),
	})
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(filepath.Join(w.dir, managerLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.CommandContext(w.t.Context(), os.Args[0])
	// It inherits nothing, and so no developer's account or proxy.
	cmd.Env, cmd.Stderr = []string{managerVariable + "=" + string(settings), "AWS_EC2_METADATA_DISABLED=true", "GOGC=" + os.Getenv("GOGC")}, log
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{Process: cmd.Process, name: name, exited: make(chan struct{}), paused: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.Kill()
	<-p.exited
}

func (w *world) freePort() int {
	port, err := testenv.FreePort()
	w.must(err)
	return port
}

// runManager is the other side of spawn.
func runManager(encoded string) error {
	var s processSettings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the test, however that ends
		os.Exit(1)
	}()
	log := zap.New(zap.Level(zapcore.DebugLevel), zap.StacktraceLevel(zapcore.PanicLevel), func(o *zap.Options) {
		o.TimeEncoder = zapcore.RFC3339NanoTimeEncoder
	}).WithValues("manager", s.Name)
	ctrl.SetLogger(log)
	klog.SetLogger(log)

	o := app.DefaultOptions()
	o.Drivers = []providers.Driver{quickCloud{aws.Driver{AgentDir: s.AgentDir}}, quickCloud{modal.Driver{AgentDir: s.AgentDir}}}
	o.Namespace, o.NodeAddress, o.BindHost, o.ProbeAddress, o.LeaderElect = release.Namespace, "127.0.0.1", "127.0.0.1", "0", true
	o.WebhookPort, o.KubeletPort, o.WebhookExtraDNSNames = s.WebhookPort, s.KubeletPort, []string{"localhost"}
	o.SweepInterval, o.LostReplyDelay, o.Timeouts.Stop = 3*time.Second, visibilityDelay, 3*time.Second

	// With a dialer of its own, the client keeps its connections.
	config := &rest.Config{Host: s.Gate, BearerToken: s.Token, QPS: -1, Dial: (&net.Dialer{}).DialContext}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return signer{next, s.Name} })
	return app.Run(context.Background(), config, o)
}

// quickCloud is a real driver for a cloud that hides an instance only briefly.
type quickCloud struct{ providers.Driver }

func (d quickCloud) Capabilities() providers.Capabilities {
	capabilities := d.Driver.Capabilities()
	capabilities.VisibilityDelay = visibilityDelay
	return capabilities
}

type signer struct {
	next http.RoundTripper
	name string
}

func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set(callerHeader, s.name)
	return s.next.RoundTrip(req)
}
