package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/internal/lanes"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps,verbs=create
// +kubebuilder:rbac:groups="",namespace=system,resources=configmaps,resourceNames=nebula-spend,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=system,resources=serviceaccounts,verbs=get,resourceNames=nebula-controller-manager

const (
	journalName, journalKey = "nebula-spend", "shares.json"
	// journalOwner is the ServiceAccount with which the journal goes at uninstall.
	journalOwner = "nebula-controller-manager"
	// maxShares is as many as fit in a ConfigMap with the longest names. The cheapest beyond it are not saved.
	maxShares = 3000
	// lastSave bounds the save that a stopping leader makes.
	lastSave = 2 * time.Second
)

// Journal is the ConfigMap in which the shares outlive a leader.
type Journal struct {
	// Client is uncached.
	Client    client.Client
	Namespace string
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
	var stored corev1.ConfigMap
	if err := l.Journal.Client.Get(ctx, client.ObjectKey{Namespace: l.Journal.Namespace, Name: journalName}, &stored); err != nil {
		return client.IgnoreNotFound(err)
	}
	var p page
	// No limit depends on the shares, so a damaged page must not hold up placement.
	if err := json.Unmarshal([]byte(stored.Data[journalKey]), &p); err != nil {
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
	c, namespace := l.Journal.Client, l.Journal.Namespace
	var owner corev1.ServiceAccount
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: journalOwner}, &owner); err != nil {
		return client.IgnoreNotFound(err)
	}
	journal := &corev1.ConfigMap{Data: map[string]string{journalKey: string(data)}, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: journalName,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: owner.Name, UID: owner.UID}},
	}}
	if err := c.Update(ctx, journal); !apierrors.IsNotFound(err) {
		return err
	}
	return c.Create(ctx, journal)
}
