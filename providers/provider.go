// Package providers defines what Nebula asks of a place that runs Pods.
package providers

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Driver is a kind of provider. It needs no credentials, so every replica can consult it at admission.
type Driver interface {
	// Name is what NodePools call the provider.
	Name() string

	// Capabilities never change.
	Capabilities() Capabilities

	// Open returns the provider for one account without calling the cloud, so that an account can be
	// reopened during an outage. It returns ErrNotConfigured when the settings name no account, and
	// for malformed settings an error that names the key and quotes no secret.
	Open(Config) (Provider, error)
}

// Config is what a Driver needs to open an account.
type Config struct {
	// InstallID tags every instance. A provider sees and ends no instance that carries another.
	InstallID string
	// InstallKey is 32 secret bytes that outlive restarts, upgrades and changes of credentials.
	// A provider derives from it the identities of its instances.
	InstallKey []byte
	// Region is set when the settings describe one region, as a member cluster's do.
	Region string
	// Settings are the merged keys of the provider's Secrets.
	Settings Settings
	// Home reads NodeClaims and opted-in Pods from the manager's cache.
	Home client.Reader
	Log  logr.Logger
}

// Provider is one account at a cloud. Its methods are safe for concurrent use and return when their
// context ends. They may be called before Run, and on a fresh Provider for instances that an earlier
// process launched.
type Provider interface {
	// Identify checks the credentials and returns the account's ID, which is the same for all
	// credentials that see the same instances. It returns ErrCredentials when they are refused.
	Identify(ctx context.Context) (string, error)

	// Run keeps offers and statuses current until ctx ends, and calls notify, which does not block,
	// for each change. Its first OffersChanged says that Offers is complete. It rides out outages,
	// and its calls do not grow with the number of instances.
	Run(ctx context.Context, notify func(Event))

	Instances
	Workloads
}

// Instances holds and releases capacity. Only the NodeClaim controller launches or terminates.
type Instances interface {
	// Offers returns, from memory, what could run a Pod with these needs. Within a region the best comes first.
	Offers(Needs) []Offer

	// Launch asks for capacity and runs nothing on it. Repeating a key returns the same instance.
	// It answers within a minute: rather than wait for room, it returns a Queued instance.
	// An error that Refusal recognizes promises that this call left no instance behind; after any
	// other error but ErrThrottled, one may exist.
	Launch(ctx context.Context, req LaunchRequest) (Instance, error)

	// Find asks the cloud, never a cache, for one instance: by ID when the Ref has one, otherwise by
	// key. It returns ErrNotFound when the cloud knows of none.
	Find(ctx context.Context, ref Ref) (Instance, error)

	// List returns this install's instances that are not Gone. If part of the cloud does not answer
	// it returns an error, never a shorter list.
	List(ctx context.Context) ([]Instance, error)

	// Terminate asks for an instance to end now, with all that was made for it, and need not wait.
	// A missing instance is not an error. One whose tags do not match the key is left alone, with ErrNotOwned.
	Terminate(ctx context.Context, ref Ref) error
}

// LaunchRequest asks for one instance.
type LaunchRequest struct {
	Key   Key
	Offer Offer
	Needs Needs
	// Pod is the portable form of the user's Pod; see Inputs.
	Pod *corev1.Pod
	// Egress restricts the workload only if the provider declares FeatureEgress.
	Egress *v1alpha1.Egress
	// SharedVolumes are the named volumes that the pool shares between namespaces. All others are
	// private to the Pod's namespace.
	SharedVolumes []string
	// Disks are the volumes behind the Pod's Disks, in the Pod's order. The instance must be where it can mount them.
	Disks []Disk
	// Gang is shared by the instances of one launch of a gang, which must reach each other on every port and
	// gain no other visitor. It is 32 hexadecimal digits, or empty for a Pod that is in no gang.
	Gang string
	// RegistryAuth is Inputs.RegistryAuth, for a provider that declares PullsAtLaunch. It is the
	// request's only secret.
	RegistryAuth []byte
}

// Capabilities declare what a provider can do.
type Capabilities struct {
	// Features are the optional parts of a Pod that the provider honours.
	Features []Feature
	// VisibilityDelay is how long after a launch the cloud may still deny that the instance exists.
	VisibilityDelay time.Duration
	// MaxLifetime is the longest that an instance can live, or zero for no limit.
	MaxLifetime time.Duration
	// PullsAtLaunch means that the image is fetched before there is an instance to Start.
	PullsAtLaunch bool
	// RegionalDisks means that only the instances of a volume's own region can mount it.
	RegionalDisks bool
}

// LifetimeLimiter is a provider whose settings can shorten its driver's MaxLifetime.
type LifetimeLimiter interface {
	// MaxLifetime returns the longest that this account's instances live. Zero leaves the driver's.
	MaxLifetime() time.Duration
}

// BillingReporter is a provider whose account can run into a spending limit.
type BillingReporter interface {
	// BillingLimit returns, from memory, the cloud's words while a limit stops launches, and otherwise
	// nothing. Run announces each change with OffersChanged.
	BillingLimit() string
}

// EventKind says what changed.
type EventKind int

const (
	// InstanceChanged means that an instance's State may have changed, or that it may have vanished.
	InstanceChanged EventKind = iota
	// WorkloadChanged means that Status may give a new answer.
	WorkloadChanged
	// OffersChanged means that Offers may give a new answer. The event has no key.
	OffersChanged
)

// Event is a hint to look again. A spurious one is harmless.
type Event struct {
	Kind EventKind
	Key  Key
}
