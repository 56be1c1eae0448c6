// Package account turns the provider Secrets in the manager's namespace into open accounts.
package account

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nebula/nebula/internal/lanes"
	"github.com/nebula/nebula/providers"
)

// +kubebuilder:rbac:groups="",namespace=system,resources=secrets,verbs=get;list;watch;create;update;delete

// helmRelease is the type of the Secrets that hold Helm's history. They are large and never ours.
const helmRelease = "helm.sh/release.v1"

// Reconciler keeps the registry in step with the Secrets. A request names a provider.
type Reconciler struct {
	Cache client.Reader
	// Live is uncached: a stale copy of a record would reopen an account that was just closed.
	Live      client.Client
	Registry  *providers.Registry
	Clock     clock.Clock
	Namespace string
	InstallID string

	lanes *lanes.Runner
	key   installKey
	// slots is by provider, then region. Only that provider's step touches the inner map.
	slots map[string]map[string]*slot
}

// SetupWithManager registers the controller.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	r.lanes = lanes.New()
	r.slots = map[string]map[string]*slot{}
	var everyProvider []ctrl.Request
	for _, name := range r.Registry.Names() {
		r.slots[name] = map[string]*slot{}
		everyProvider = append(everyProvider, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
	return ctrl.NewControllerManagedBy(mgr).Named("account").
		// Any Secret may be some provider's existingSecret.
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
			return everyProvider
		})).
		WatchesRawSource(source.Func(func(_ context.Context, queue lanes.Queue) error {
			for _, req := range everyProvider {
				queue.Add(req)
			}
			return nil
		})).
		WatchesRawSource(r.lanes).
		Complete(r)
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if !r.lanes.Busy(req) {
		life := ctx // an account runs for as long as the controller, not the step
		r.lanes.Go(ctx, req, req.Name, func(ctx context.Context) (time.Duration, error) {
			return r.sync(ctx, life, req.Name)
		})
	}
	return ctrl.Result{}, nil
}

// sync settles a provider's regions side by side, so that one dead member cluster delays no other.
func (r *Reconciler) sync(ctx, life context.Context, provider string) (time.Duration, error) {
	var secrets corev1.SecretList
	notHelm := client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("type", helmRelease)}
	if err := r.Live.List(ctx, &secrets, client.InNamespace(r.Namespace), notHelm); err != nil {
		return 0, err
	}
	wished := wishes(provider, secrets.Items)
	for region := range wished {
		r.slot(provider, region)
	}
	for id, stored := range records(provider, secrets.Items) {
		if s := r.slot(provider, stored.region); s.accounts[id] == nil {
			s.accounts[id] = &account{record: stored}
		}
	}

	slots := r.slots[provider]
	regions := slices.Sorted(maps.Keys(slots))
	errs := make([]error, len(regions))
	var wg sync.WaitGroup
	for i, region := range regions {
		want, ok := wished[region]
		if !ok {
			want.err = errWithdrawn
		}
		wg.Go(func() { errs[i] = slots[region].settle(ctx, life, want) })
	}
	wg.Wait()

	var (
		problems []string
		faulty   bool
		after    time.Duration
	)
	for _, region := range regions {
		if problem := slots[region].problem; problem != "" {
			problems, faulty = append(problems, problem), faulty || slots[region].faulty
		}
		if slots[region].draining() {
			after = drainInterval
		}
	}
	r.report(ctx, provider, providers.Health{Checked: true, Problem: strings.Join(problems, "; "), Faulty: faulty})
	return after, errors.Join(errs...)
}

func (r *Reconciler) slot(provider, region string) *slot {
	if r.slots[provider][region] == nil {
		driver, _ := r.Registry.Driver(provider)
		r.slots[provider][region] = &slot{Reconciler: r, driver: driver, region: region, accounts: map[string]*account{}}
	}
	return r.slots[provider][region]
}

// report publishes a change of health. Runbooks search the log for these words.
func (r *Reconciler) report(ctx context.Context, provider string, health providers.Health) {
	if r.Registry.Health(provider) == health {
		return
	}
	if health.Problem != "" {
		log.FromContext(ctx).Info("skipping "+provider+" provider registration", "reason", health.Problem)
	}
	r.Registry.SetHealth(provider, health)
}
