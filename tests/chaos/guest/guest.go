// Package guest simulates the inside of the stand-in clouds' instances, and keeps a ledger of what ran there.
//
// The agent's protocol and server are the real ones. Its runtime is not: a container's command is only read.
package guest

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nebula/nebula/internal/agent/server"
	"github.com/nebula/nebula/internal/agent/wire"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/tests/clouds"
	"github.com/nebula/nebula/tests/clouds/modal"
)

// Run is the record of one workload on one instance.
type Run struct {
	Instance       string
	Pod            types.UID
	Started, Ended time.Time
	// Cut means that it was stopped, or lost its instance, before it exited by itself.
	Cut      bool
	ExitCode int32
	// Env holds the values of its variables, which shows that a secret was there to be leaked.
	Env []string
}

// Fleet is all the guests of a test.
type Fleet struct {
	around clouds.Around

	mu        sync.Mutex
	live      []*Guest
	runs      []*Run
	pods      sets.Set[types.UID]
	addresses int
}

// Guest is one instance. Its fleet's lock guards it.
type Guest struct {
	ID, Provider string
	Key          providers.Key
	Spot         bool

	fleet  *Fleet
	agent  *server.Server
	life   context.Context
	end    context.CancelFunc
	status wire.Status
	stale  chan struct{}
	run    *Run
}

// NewFleet returns a fleet that gives around each Start and Stop.
func NewFleet(around clouds.Around) *Fleet {
	return &Fleet{around: around, pods: sets.New[types.UID]()}
}

func (f *Fleet) boot(g *Guest) *Guest {
	g.fleet, g.agent, g.stale, g.status.Phase = f, server.New(runtime{g}), make(chan struct{}), corev1.PodPending
	g.life, g.end = context.WithCancel(context.Background())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.live = append(f.live, g)
	return g
}

// BootSandbox is for modal.Options.
func (f *Fleet) BootSandbox(box modal.Sandbox) modal.Guest {
	return f.boot(&Guest{ID: box.ID, Provider: "modal", Key: SandboxKey(box)})
}

// SandboxKey reads the ownership tags, whose names have '_' for '/' at Modal.
func SandboxKey(box modal.Sandbox) providers.Key {
	tags := map[string]string{}
	for name := range (providers.Key{}).Tags() {
		tags[name] = box.Tags[strings.Replace(name, "/", "_", 1)]
	}
	key, _ := providers.KeyFromTags(tags)
	return key
}

// Live returns the guests whose instances are up.
func (f *Fleet) Live() []*Guest {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.live)
}

// Runs returns every workload that was ever started, oldest first.
func (f *Fleet) Runs() []Run {
	f.mu.Lock()
	defer f.mu.Unlock()
	runs := make([]Run, len(f.runs))
	for i, run := range f.runs {
		runs[i] = *run
	}
	return runs
}

// Started counts the Pods that have had a Run.
func (f *Fleet) Started() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.pods)
}

// Exec answers the one command that Nebula runs in a sandbox, as one that already has the agent would.
func (g *Guest) Exec(stdin io.Reader, stdout io.Writer) {
	if _, err := io.WriteString(stdout, "A"); err == nil {
		_ = g.agent.Serve(g.life, stdio{io.NopCloser(stdin), stdout})
	}
}

type stdio struct {
	io.ReadCloser
	io.Writer
}

// Stop ends the instance. Nobody hears what became of its workload.
func (g *Guest) Stop() error {
	g.fleet.mu.Lock()
	defer g.fleet.mu.Unlock()
	g.end()
	if g.running() {
		g.run.Ended, g.run.Cut = time.Now(), true
	}
	g.fleet.live = slices.DeleteFunc(g.fleet.live, func(other *Guest) bool { return other == g })
	return nil
}

func (g *Guest) running() bool { return g.run != nil && g.run.Ended.IsZero() }
