package instancegroup

import (
	"sync"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/nebula/nebula/internal/nodegroup"
)

// memo is a cache. Without it a group costs more reads, and its deletion takes longer.
type memo struct {
	inputs nodegroup.Inputs
	// subject is the version of the group that inputs belong to.
	subject string
	turn    int
	turnDue time.Time
	// hooksDue carries a turn's last read over to when the group is known to exist.
	hooksDue bool

	deletingSince time.Time
}

func (m *memo) forget() { m.subject = "" }

// memos has a memo for each group. No two workers have the same group, so a memo needs no lock of its own.
type memos struct {
	mu      sync.Mutex
	byGroup map[ctrl.Request]*memo
}

func (m *memos) of(group ctrl.Request) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byGroup == nil {
		m.byGroup = map[ctrl.Request]*memo{}
	}
	if m.byGroup[group] == nil {
		m.byGroup[group] = &memo{}
	}
	return m.byGroup[group]
}

func (m *memos) drop(group ctrl.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byGroup, group)
}
