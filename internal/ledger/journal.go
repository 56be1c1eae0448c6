package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/internal/notebook"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps,resourceNames=nebula-spend,verbs=get;update

const (
	journalName, journalKey = "nebula-spend", "shares.json"
	// maxShares is as many as fit in a ConfigMap with the longest names. The cheapest beyond it are not saved.
	maxShares = 3000
	// lastSave bounds the save that a stopping leader makes.
	lastSave = 2 * time.Second
)

// Journal is the ConfigMap in which the shares outlive a leader.
type Journal struct {
	notebook.Notebook
	// Pause is the least time between two writes.
	Pause time.Duration
}

type page struct {
	Through time.Time `json:"through"`
	Shares  []Share   `json:"shares"`
}

func (l *Ledger) loadShares(ctx context.Context) error {
	if l.Journal == nil {
		return nil
	}
	stored, err := l.Journal.Read(ctx, journalName)
	if stored == nil {
		return err
	}
	var p page
	// No limit depends on the shares, so a damaged page must not hold up placement.
	if err := json.Unmarshal([]byte(stored[journalKey]), &p); err != nil {
		lanes.Report(ctx, fmt.Errorf("counting spend by namespace afresh, because ConfigMap %s is damaged: %w", journalName, err))
		return nil
	}
	l.inherit(p)
	return nil
}

// keepShares saves after each instance's end, until ctx ends.
func (l *Ledger) keepShares(ctx context.Context) {
	for l.Journal != nil && ctx.Err() == nil {
		select {
		case <-ctx.Done():
			continue
		case <-l.shares.unsaved:
		}
		if err := l.saveShares(ctx); err != nil {
			lanes.Report(ctx, fmt.Errorf("saving spend by namespace: %w", err))
			l.shares.touch()
		}
		select {
		case <-ctx.Done():
		case <-time.After(l.Journal.Pause):
		}
	}
	if l.Journal != nil && len(l.shares.unsaved) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSave)
		defer cancel()
		if l.Leading(ctx) == nil {
			_ = l.saveShares(ctx) // there is no time for another try
		}
	}
}

func (l *Ledger) saveShares(ctx context.Context) error {
	all, through := l.Shares()
	data, err := json.Marshal(page{Through: through, Shares: all[:min(len(all), maxShares)]})
	if err != nil {
		return err
	}
	return l.Journal.Edit(ctx, journalName, func(stored map[string]string) { stored[journalKey] = string(data) })
}
