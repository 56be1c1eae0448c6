package providers

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
)

// AccountRef names an account. A NodeClaim records both parts.
type AccountRef struct{ Provider, ID string }

func (r AccountRef) String() string { return r.Provider + "/" + r.ID }

// Account is an open Provider.
type Account struct {
	Provider
	Ref          AccountRef
	Capabilities Capabilities
	// Retired accounts take no new Pods. They stay open so that their instances can be released.
	Retired bool
	// Streams, if set, counts the callers that Hold the account.
	Streams *sync.WaitGroup
	// Observer, if set, hears of the calls that are made on the Account rather than on its Provider.
	Observer Observer
}

// Health is the outcome of the last attempt to register a provider.
type Health struct {
	// Checked is false until the first attempt ends. Until then, having no account means nothing.
	Checked bool
	// Problem says why some or all of the provider's settings are not in use.
	Problem string
	// Faulty means that the Problem is more than settings which are absent or turned off.
	Faulty bool
}

// Listener receives the registry's news. Its functions may be nil and must not block.
type Listener struct {
	// Changed is called when a provider's accounts or health change.
	Changed func(provider string)
	// Event is called with each event of each account.
	Event func(Event)
}

// Registry holds the drivers that the binary was built with and the accounts that are open now.
type Registry struct {
	drivers []Driver

	mu        sync.RWMutex
	accounts  map[AccountRef]Account
	health    map[string]Health
	listeners []Listener
}

// NewRegistry returns a registry with no accounts.
func NewRegistry(drivers ...Driver) *Registry {
	return &Registry{drivers: drivers, accounts: map[AccountRef]Account{}, health: map[string]Health{}}
}

// Names returns the drivers' names.
func (r *Registry) Names() []string {
	names := make([]string, len(r.drivers))
	for i, driver := range r.drivers {
		names[i] = driver.Name()
	}
	return names
}

// Driver returns the driver with a name.
func (r *Registry) Driver(name string) (Driver, bool) {
	i := slices.IndexFunc(r.drivers, func(d Driver) bool { return d.Name() == name })
	if i < 0 {
		return nil, false
	}
	return r.drivers[i], true
}

// Account returns an open account, retired or not.
func (r *Registry) Account(ref AccountRef) (Account, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	account, ok := r.accounts[ref]
	return account, ok
}

// Hold is Account for a caller with a stream to keep open. If new settings replace the account's
// Provider, the one returned here goes on running until ctx ends.
func (r *Registry) Hold(ctx context.Context, ref AccountRef) (Account, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	account, ok := r.accounts[ref]
	if account.Streams != nil {
		// Under the lock, so that nothing is added once a Put has replaced the account.
		account.Streams.Add(1)
		context.AfterFunc(ctx, account.Streams.Done)
	}
	return account, ok
}

// Accounts returns a provider's open accounts in a stable order.
func (r *Registry) Accounts(provider string) []Account {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var accounts []Account
	for ref, account := range r.accounts {
		if ref.Provider == provider {
			accounts = append(accounts, account)
		}
	}
	slices.SortFunc(accounts, func(a, b Account) int { return cmp.Compare(a.Ref.ID, b.Ref.ID) })
	return accounts
}

// Active returns the accounts of a provider that take new Pods.
func (r *Registry) Active(provider string) []Account {
	return slices.DeleteFunc(r.Accounts(provider), func(a Account) bool { return a.Retired })
}

// Health returns how the registration of a provider, or of any other name, went.
func (r *Registry) Health(provider string) Health {
	if _, ok := r.Driver(provider); !ok {
		return Health{Checked: true, Problem: "no such provider; this release has " + strings.Join(r.Names(), ", ")}
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.health[provider]
}

// Put adds or replaces an account.
func (r *Registry) Put(account Account) {
	r.change(account.Ref.Provider, func() { r.accounts[account.Ref] = account })
}

// Remove forgets an account.
func (r *Registry) Remove(ref AccountRef) {
	r.change(ref.Provider, func() { delete(r.accounts, ref) })
}

// SetHealth records how the registration of a provider went.
func (r *Registry) SetHealth(provider string, health Health) {
	r.change(provider, func() { r.health[provider] = health })
}

// Listen subscribes for the life of the registry.
func (r *Registry) Listen(listener Listener) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(r.listeners, listener)
}

// Notify passes an account's event to the listeners.
func (r *Registry) Notify(event Event) {
	for _, listener := range r.listening() {
		if listener.Event != nil {
			listener.Event(event)
		}
	}
}

func (r *Registry) change(provider string, apply func()) {
	r.mu.Lock()
	apply()
	r.mu.Unlock()
	for _, listener := range r.listening() {
		if listener.Changed != nil {
			listener.Changed(provider)
		}
	}
}

func (r *Registry) listening() []Listener {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.listeners
}
