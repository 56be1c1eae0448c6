package app

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/nebula/nebula/controllers/expose"
	"github.com/nebula/nebula/controllers/instancegroup"
	"github.com/nebula/nebula/controllers/workload"
	"github.com/nebula/nebula/internal/nodegroup"
	"github.com/nebula/nebula/internal/podspec"
	"github.com/nebula/nebula/providers"
)

var errNoNamespace = errors.New("set --namespace or $POD_NAMESPACE to the release's namespace")

// Options configure the manager. The chart sets the flags; the other fields exist for tests.
type Options struct {
	Drivers []providers.Driver
	// AgentDir holds the agent's binaries, which providers deliver to their instances.
	AgentDir string

	Namespace, ReleaseName, PodName, NodeAddress string
	LeaderElect                                  bool
	ClusterDomain                                string

	BindHost                                   string
	ProbeAddress, MetricsAddress, PprofAddress string
	SecureMetricsAddress                       string
	WebhookPort, KubeletPort                   int
	WebhookExtraDNSNames                       []string
	KubeletAuth, KubeletSelfApprove            bool
	KubeletSigner                              string

	Policy         podspec.Policy
	Expose         expose.Config
	Timeouts       workload.Timeouts
	SweepInterval  time.Duration
	LostReplyDelay time.Duration
	// StatusDelay gathers changes to a pool or queue into one write. SpendInterval is how often spend is saved while nothing changes.
	StatusDelay, SpendInterval time.Duration

	// Groups and OpenGroups are for RunInstanceGroups.
	Groups     instancegroup.Config
	OpenGroups nodegroup.Opener
}

// DefaultOptions returns the options of a manager that is given no flags.
func DefaultOptions() Options {
	return Options{
		Namespace:      os.Getenv("POD_NAMESPACE"),
		PodName:        os.Getenv("POD_NAME"),
		NodeAddress:    os.Getenv("POD_IP"),
		AgentDir:       "/agent",
		ReleaseName:    "nebula",
		ClusterDomain:  "cluster.local",
		ProbeAddress:   ":8081",
		MetricsAddress: "0",
		WebhookPort:    9443,
		KubeletPort:    10260,
		KubeletAuth:    true,
		Timeouts: workload.Timeouts{
			Bind: 5 * time.Minute, Start: 15 * time.Minute, Stop: 30 * time.Second, Blind: time.Minute, Files: time.Minute,
		},
		SweepInterval:  time.Minute,
		LostReplyDelay: 30 * time.Second,
		StatusDelay:    time.Second,
		SpendInterval:  time.Minute,
		Groups:         instancegroup.Config{Poll: 5 * time.Second, Resync: time.Minute, VisibilityDelay: 30 * time.Second, UpdateRetry: 30 * time.Minute},
	}
}

// BindFlags defines the flags, with the options' current values as their defaults.
func (o *Options) BindFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.Namespace, "namespace", o.Namespace, "The release's namespace. Defaults to $POD_NAMESPACE.")
	flags.StringVar(&o.ReleaseName, "release-name", o.ReleaseName, "The release's name, which is part of the install ID.")
	flags.StringVar(&o.NodeAddress, "node-address", o.NodeAddress, "The IP address at which the API server reaches the kubelet API. Defaults to $POD_IP.")
	flags.StringVar(&o.ClusterDomain, "cluster-domain", o.ClusterDomain, "The cluster's DNS domain.")
	flags.StringVar(&o.AgentDir, "agent-dir", o.AgentDir, "The folder that holds the agent's binaries.")
	flags.BoolVar(&o.LeaderElect, "leader-elect", o.LeaderElect, "Run the controllers on one replica at a time.")
	flags.StringVar(&o.BindHost, "bind-host", o.BindHost, "The host that the webhooks and the kubelet API listen on. Defaults to all.")
	flags.StringVar(&o.ProbeAddress, "health-probe-bind-address", o.ProbeAddress, "Where /healthz and /readyz are served.")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", o.MetricsAddress, "Where /metrics is served over plain HTTP to anyone, or 0 for nowhere.")
	flags.StringVar(&o.SecureMetricsAddress, "metrics-secure-bind-address", o.SecureMetricsAddress,
		"Where /metrics is served over HTTPS to callers that the cluster authorizes. Defaults to nowhere.")
	flags.StringVar(&o.PprofAddress, "pprof-bind-address", o.PprofAddress, "Where profiles are served. Defaults to nowhere.")
	flags.IntVar(&o.WebhookPort, "webhook-port", o.WebhookPort, "The port of the admission webhooks.")
	flags.Func("webhook-extra-dns-names", "More names for the webhook certificate, separated by commas.", listFlag(&o.WebhookExtraDNSNames))
	flags.IntVar(&o.KubeletPort, "kubelet-port", o.KubeletPort, "The port of the kubelet API.")
	flags.BoolVar(&o.KubeletAuth, "kubelet-auth", o.KubeletAuth, "Authenticate and authorize callers of the kubelet API.")
	flags.StringVar(&o.KubeletSigner, "kubelet-certificate-signer", o.KubeletSigner,
		"The signer to ask for the kubelet API's certificate. Without one, it is self-signed.")
	flags.BoolVar(&o.KubeletSelfApprove, "kubelet-certificate-self-approve", o.KubeletSelfApprove, "Approve this replica's own requests to that signer.")
	flags.BoolVar(&o.Policy.ForwardServiceAccountTokens, "forward-service-account-tokens", o.Policy.ForwardServiceAccountTokens,
		"Send Pods' service-account tokens to their providers.")
	flags.DurationVar(&o.Timeouts.Bind, "bind-timeout", o.Timeouts.Bind, "How long an instance is held for a Pod that the scheduler does not bind.")
	flags.DurationVar(&o.Timeouts.Start, "start-timeout", o.Timeouts.Start, "How long a container may take to start, boot and image pull included.")
	flags.DurationVar(&o.SweepInterval, "sweep-interval", o.SweepInterval, "How often each account is searched for instances that no claim wants.")
	o.Expose.BindFlags(flags)
}

// BindGroupFlags defines the flags that only RunInstanceGroups has.
func (o *Options) BindGroupFlags(flags *flag.FlagSet) {
	flags.Func("namespaces", "The namespaces whose InstanceGroups are honoured, separated by commas.", listFlag(&o.Groups.Namespaces))
	flags.Func("strategy-resources", "The CRDs that strategy crd may create, as plural.group, separated by commas.", listFlag(&o.Groups.StrategyResources))
}

func listFlag(list *[]string) func(string) error {
	return func(names string) error {
		*list = strings.FieldsFunc(names, func(r rune) bool { return r == ',' || r == ' ' })
		return nil
	}
}

func (o *Options) validate() error {
	var errs []error
	if o.Namespace == "" {
		errs = append(errs, errNoNamespace)
	}
	if net.ParseIP(o.NodeAddress) == nil {
		errs = append(errs, fmt.Errorf("set --node-address or $POD_IP to this replica's IP address, not %q", o.NodeAddress))
	}
	if min(o.Timeouts.Bind, o.Timeouts.Start, o.SweepInterval) <= 0 {
		errs = append(errs, errors.New("--bind-timeout, --start-timeout and --sweep-interval must be positive"))
	}
	return errors.Join(errs...)
}
