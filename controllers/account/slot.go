package account

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/claims"
	"github.com/nebula/nebula/internal/disks"
	"github.com/nebula/nebula/internal/metrics"
	"github.com/nebula/nebula/internal/text"
	"github.com/nebula/nebula/providers"
)

const (
	// callTimeout bounds a call that only checks on an account.
	callTimeout = 10 * time.Second
	// drainInterval is how often a retired account is checked for claims. The first check also waits
	// this long, for a placement that chose the account just before it retired.
	drainInterval = 5 * time.Second
	// streamPatience is how long replaced settings stay in use for the logs and exec sessions that began under them.
	streamPatience = time.Hour
)

// errWithdrawn is the wish of a region whose Secret is gone. It is nobody's problem.
var errWithdrawn = fmt.Errorf("%w: its settings were removed", providers.ErrNotConfigured)

// slot is one region's Secret, or a provider's only one, with every account it has named that is
// still needed. At most one of them takes new Pods.
type slot struct {
	*Reconciler
	driver   providers.Driver
	region   string
	accounts map[string]*account
	problem  string
}

type account struct {
	record
	// provider is nil until the cloud has confirmed that the settings belong to this account.
	provider  providers.Provider
	stop      context.CancelFunc
	streams   sync.WaitGroup
	retiredAt time.Time
}

// stopAfterStreams ends a provider that has been replaced in the registry.
func (a *account) stopAfterStreams() {
	defer time.AfterFunc(streamPatience, a.stop).Stop()
	a.streams.Wait()
	a.stop()
}

// settle opens the account that the Secrets ask for, and keeps or closes the others.
func (s *slot) settle(ctx, life context.Context, want wish) error {
	var current *account
	err := want.err
	if err == nil {
		current, err = s.adopt(ctx, life, want.settings)
	}
	unwanted := errors.Is(err, providers.ErrNotConfigured)

	var errs []error
	if !unwanted {
		errs = append(errs, err)
	}
	for _, other := range s.accounts {
		if other == current {
			continue
		}
		// After a bad replacement the last good account stays in use.
		retired := other.retired || current != nil || unwanted
		justFailed := current == nil && !unwanted && other.has(want.settings)
		errs = append(errs, s.keep(ctx, life, other, retired, justFailed))
	}
	s.problem = s.describe(err)
	return errors.Join(errs...)
}

func (s *slot) describe(err error) string {
	if err == nil || errors.Is(err, errWithdrawn) {
		return ""
	}
	problem := text.Message(err.Error())
	if s.region != "" {
		problem = s.region + ": " + problem
	}
	for _, a := range s.accounts {
		if a.provider != nil && !a.retired {
			return problem + " (the last good settings stay in use)"
		}
	}
	return problem
}

// adopt makes the account behind some settings the one that takes new Pods.
func (s *slot) adopt(ctx, life context.Context, settings providers.Settings) (*account, error) {
	for _, a := range s.accounts {
		if a.provider != nil && !a.retired && a.has(settings) {
			// Put back what someone may have deleted.
			_, err := s.key.get(ctx, s.Live, s.Namespace)
			return a, errors.Join(err, a.save(ctx, s.Live, s.Namespace))
		}
	}
	provider, id, err := s.connect(ctx, settings)
	if err != nil {
		return nil, err
	}
	next := &account{record: record{
		ref: providers.AccountRef{Provider: s.driver.Name(), ID: id}, region: s.region, settings: settings,
	}}
	// The record is saved before any claim can name the account.
	if err := next.save(ctx, s.Live, s.Namespace); err != nil {
		return nil, err
	}
	s.run(life, next, provider)
	if previous := s.accounts[id]; previous != nil && previous.provider != nil {
		go previous.stopAfterStreams()
	}
	s.accounts[id] = next
	log.FromContext(ctx).Info("registered provider", "provider", s.driver.Name(), "account", id)
	return next, nil
}

// keep holds open an account that the Secrets do not name now, until it is retired and empty.
func (s *slot) keep(ctx, life context.Context, a *account, retired, justFailed bool) error {
	if retired && a.retiredAt.IsZero() {
		a.retired, a.retiredAt = true, s.Clock.Now()
		s.publish(a)
		log.FromContext(ctx).Info("account takes no new Pods, and closes when its instances and disks are gone", "account", a.ref)
	}
	if retired && s.Clock.Since(a.retiredAt) >= drainInterval {
		if empty, err := s.empty(ctx, a); err != nil {
			return err
		} else if empty {
			return s.close(ctx, a)
		}
	}
	if err := a.save(ctx, s.Live, s.Namespace); err != nil || a.provider != nil || justFailed {
		return err
	}

	provider, id, err := s.connect(ctx, a.settings)
	if err != nil {
		return fmt.Errorf("reopening account %s: %w", a.ref, err)
	}
	// Seen through another account's credentials, all of this one's instances would look gone.
	if id != a.ref.ID {
		return fmt.Errorf("reopening account %s: its credentials now lead to account %s", a.ref, id)
	}
	s.run(life, a, provider)
	return nil
}

func (s *slot) connect(ctx context.Context, settings providers.Settings) (providers.Provider, string, error) {
	key, err := s.key.get(ctx, s.Live, s.Namespace)
	if err != nil {
		return nil, "", err
	}
	provider, err := s.driver.Open(providers.Config{
		InstallID:  s.InstallID,
		InstallKey: key,
		Region:     s.region,
		Settings:   settings,
		Home:       s.Cache,
		Log:        log.Log.WithName(s.driver.Name()),
	})
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	id, err := provider.Identify(ctx)
	// Two regions may be the same cluster, and each still has its own settings to keep.
	if s.region != "" {
		id = s.region + "/" + id
	}
	return provider, id, err
}

func (s *slot) run(life context.Context, a *account, provider providers.Provider) {
	ctx, stop := context.WithCancel(life)
	a.provider, a.stop = provider, stop
	// Published with no offers yet, the account would be passed over for a dearer one.
	offered, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	go provider.Run(ctx, func(event providers.Event) {
		if event.Kind == providers.OffersChanged {
			cancel()
		}
		s.Registry.Notify(event)
	})
	<-offered.Done()
	s.publish(a)
}

func (s *slot) publish(a *account) {
	if a.provider == nil {
		return
	}
	capabilities := s.driver.Capabilities()
	if limiter, ok := a.provider.(providers.LifetimeLimiter); ok && limiter.MaxLifetime() > 0 {
		capabilities.MaxLifetime = min(capabilities.MaxLifetime, limiter.MaxLifetime())
	}
	s.Registry.Put(providers.Account{
		Provider: a.provider, Ref: a.ref, Capabilities: capabilities, Retired: a.retired, Streams: &a.streams, Observer: metrics.Calls(a.ref.Provider),
	})
}

// empty reports whether an account has no claim or Disk, and no orphan that a sweep has yet to end.
func (s *slot) empty(ctx context.Context, a *account) (bool, error) {
	cached, err := claims.ByProvider.List(ctx, s.Cache, a.ref.Provider)
	uses := func(claim v1alpha1.NodeClaim) bool { return claims.Account(&claim) == a.ref }
	if err != nil || slices.ContainsFunc(cached, uses) {
		return false, err
	}
	var live v1alpha1.NodeClaimList
	if err := s.Live.List(ctx, &live); err != nil || slices.ContainsFunc(live.Items, uses) {
		return false, err
	}
	var stored v1alpha1.DiskList
	stores := func(disk v1alpha1.Disk) bool { return disks.Account(&disk) == a.ref }
	for _, reader := range []client.Reader{s.Cache, s.Live} {
		if err := reader.List(ctx, &stored); err != nil || slices.ContainsFunc(stored.Items, stores) {
			return false, err
		}
	}
	if a.provider == nil {
		return true, nil
	}
	// An account that no longer answers may have been deleted; with no claim, it is not worth keeping forever.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	instances, _ := providers.ListReachable(ctx, a.provider)
	if keeper, ok := a.provider.(providers.DiskKeeper); ok {
		if volumes, _ := keeper.ListDisks(ctx); len(disks.Discarded(volumes, stored.Items...)) > 0 {
			return false, nil
		}
	}
	// Under another region's name, the same cluster may go on running claimed instances.
	claimed := sets.New[types.UID]()
	for _, claim := range live.Items {
		claimed.Insert(claim.UID)
	}
	return !slices.ContainsFunc(instances, func(i providers.Instance) bool { return !claimed.Has(i.Key.Claim) }), nil
}

func (s *slot) close(ctx context.Context, a *account) error {
	if cleaner, ok := a.provider.(providers.Cleaner); ok {
		// What it removes costs nothing, so a failure does not keep the credentials around.
		if err := cleaner.CleanUp(ctx); err != nil {
			log.FromContext(ctx).Error(err, "could not tidy up the account", "account", a.ref)
		}
	}
	if err := s.Live.Delete(ctx, a.secret(s.Namespace)); client.IgnoreNotFound(err) != nil {
		return err
	}
	if a.provider != nil {
		s.Registry.Remove(a.ref)
		a.stop()
	}
	delete(s.accounts, a.ref.ID)
	log.FromContext(ctx).Info("closed account", "account", a.ref)
	return nil
}

func (s *slot) draining() bool {
	for _, a := range s.accounts {
		if a.retired {
			return true
		}
	}
	return false
}
