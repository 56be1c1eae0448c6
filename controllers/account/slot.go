package account

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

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
	faulty   bool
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

// settle opens the account that the Secrets ask for, and keeps or closes the others. An open one runs until life ends.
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
	s.problem, s.faulty = s.describe(err), err != nil && !unwanted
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
// justFailed means that adopt has tried its settings in this step, so they are not tried again.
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

// connect opens a provider, and asks the cloud for its account's ID.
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
