// Package kubernetes runs Pods in member clusters. Each cluster is a region, and an instance is a
// Pod there, called the remote Pod.
package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	networkingv1client "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/rest"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// Name is what NodePools call the provider.
const Name = "kubernetes"

// The keys of a member's Secrets, beside kubeconfigKeys.
const (
	settingPrices  = "prices"
	settingNetwork = "network"
)

// callTimeout bounds each operation on a member, and the wait for a stream to open. A create whose
// reply was lost can land until it passes, so it must not exceed the manager's wait for a lost reply.
const callTimeout = 30 * time.Second

// What Nebula keeps on a remote Pod. It is all the state there is, so any process can carry on.
const (
	// finalizer keeps a started Pod's result until Terminate, whoever deletes the Pod.
	finalizer = v1alpha1.Group + "/keep-result"
	// annotationHomePod tells the member's administrator whose Pod this is.
	annotationHomePod = v1alpha1.Group + "/home-pod"
	// annotationGate names the Secret whose creation lets the Pod run.
	annotationGate = v1alpha1.Group + "/gate"
	// annotationAddressed is set once Address has created the gate. The Pod then waits for its variables instead.
	annotationAddressed = v1alpha1.Group + "/addressed"
	// annotationStarted is set once the Pod has all that it waits for.
	annotationStarted = v1alpha1.Group + "/started"
	// annotationStopBy is set by Stop, to the time at which the grace ends.
	annotationStopBy = v1alpha1.Group + "/stop-by"
	// annotationFiles changes with the Pod's files, which makes the kubelet refresh them at once.
	annotationFiles = v1alpha1.Group + "/files-version"
)

// Driver opens member clusters.
type Driver struct{}

var (
	_ providers.Driver      = Driver{}
	_ providers.Tunneler    = Driver{}
	_ providers.FileUpdater = (*member)(nil)
	_ providers.Attacher    = (*member)(nil)
	_ providers.Addresser   = (*member)(nil)
	_ providers.Meter       = (*member)(nil)
	_ providers.DiskKeeper  = (*member)(nil)
	_ providers.Cleaner     = (*member)(nil)
	_ room.Reporter         = (*member)(nil)
)

// Name implements providers.Driver.
func (Driver) Name() string { return Name }

// Capabilities implements providers.Driver.
func (Driver) Capabilities() providers.Capabilities {
	return providers.Capabilities{
		Features: []providers.Feature{
			providers.FeatureMultipleContainers,
			providers.FeatureInitContainers,
			providers.FeatureSidecars,
			providers.FeatureContainerRestartRules,
			providers.FeatureLifecycleHooks,
			providers.FeatureGRPCProbes,
			providers.FeatureStdin,
			providers.FeatureSecurityContext,
			providers.FeatureUserNamespaces,
			providers.FeatureSharedProcessNamespace,
			providers.FeatureCustomDNS,
			providers.FeatureMemoryVolumes,
			providers.FeatureImageVolumes,
			providers.FeatureGang,
			providers.FeatureDisks,
		},
	}
}

// Open implements providers.Driver.
func (Driver) Open(cfg providers.Config) (providers.Provider, error) {
	config, err := restConfig(cfg.Settings)
	if err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return answerWithin{next, callTimeout} })

	m := &member{install: cfg.InstallID, region: cfg.Region, log: cfg.Log, config: config, networkName: cfg.Settings.Text(settingNetwork)}
	if m.networkName != "" && len(validation.IsDNS1123Label(m.networkName)) > 0 {
		return nil, fmt.Errorf("%s must be up to 63 lower-case letters, digits and inner hyphens", settingNetwork)
	}
	if m.prices, err = parsePrices(cfg.Settings.Text(settingPrices)); err != nil {
		return nil, err
	}
	if err := m.connect(); err != nil {
		return nil, fmt.Errorf("the kubeconfig's certificates or key cannot be used: %w", err)
	}
	return m, nil
}

// member is one member cluster.
type member struct {
	install, region string
	log             logr.Logger
	prices          prices
	networkName     string

	config  *rest.Config
	core    corev1client.CoreV1Interface
	network networkingv1client.NetworkingV1Interface
	watch   *watcher
	meter   meter
}

func (m *member) connect() (err error) {
	if m.core, err = corev1client.NewForConfig(m.config); err != nil {
		return err
	}
	if m.network, err = networkingv1client.NewForConfig(m.config); err != nil {
		return err
	}
	m.watch, err = newWatcher(m.config, m.selector(), m.guest)
	return err
}

// selector matches this install's Pods and namespaces.
func (m *member) selector() string { return providers.TagInstall + "=" + m.install }

func (m *member) Identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ns, err := m.core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", classify(err)
	}
	return string(ns.UID), nil
}
