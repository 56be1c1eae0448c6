package podspec

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
)

const (
	noDevices     = "a provider cannot reach this cluster's devices; ask for GPUs with the label " + v1alpha1.LabelAcceleratorType
	oneNode       = "all of a provider's Pods share one virtual node, though each has its own instance"
	noAddress     = "the Pod has no address in this cluster, so its name does not resolve"
	behindFeature = "takes effect only if the provider's kubelet has the feature gate for it on"
)

var knownResources = []corev1.ResourceName{
	corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, v1alpha1.ResourceGPU,
}

// Check sorts the Pod's fields by who can honour them. What the API server fills in by default is
// never refused or warned about.
func (p Policy) Check(pod *corev1.Pod) Report {
	c := checker{policy: p, pod: pod}
	c.runtime(&pod.Spec)
	c.network(&pod.Spec)
	c.scheduling(&pod.Spec)
	c.podSecurity(&pod.Spec)
	c.containers(&pod.Spec)
	c.requests(pod)
	c.choice(pod)
	for path, volume := range p.Volumes(pod) {
		c.volume(path, volume)
	}
	return c.report
}

type checker struct {
	policy Policy
	pod    *corev1.Pod
	report Report
}

func (c *checker) useIf(set bool, path *field.Path, feature providers.Feature) {
	if set {
		c.report.Uses = append(c.report.Uses, Use{Feature: feature, Path: path})
	}
}

func (c *checker) refuseIf(set bool, path *field.Path, why string) {
	if set {
		c.report.Errors = append(c.report.Errors, field.Forbidden(path, why))
	}
}

func (c *checker) warnIf(set bool, path *field.Path, why string) {
	if set {
		c.report.Warnings = append(c.report.Warnings, path.String()+": "+why)
	}
}

func (c *checker) runtime(spec *corev1.PodSpec) {
	c.refuseIf(spec.OS != nil && spec.OS.Name != corev1.Linux, specPath.Child("os", "name"), "providers run only Linux")
	c.refuseIf(ptr.Deref(spec.RuntimeClassName, "") != "", specPath.Child("runtimeClassName"), "the provider chooses the container runtime; remove it")
	c.refuseIf(len(spec.Overhead) > 0, specPath.Child("overhead"), "it belongs to a RuntimeClass, and the provider chooses the container runtime")
	c.refuseIf(len(spec.ResourceClaims) > 0, specPath.Child("resourceClaims"), noDevices)
	if spec.Resources != nil {
		c.resources(specPath.Child("resources"), spec.Resources)
	}
	c.useIf(ptr.Deref(spec.ShareProcessNamespace, false), specPath.Child("shareProcessNamespace"), providers.FeatureSharedProcessNamespace)
	c.warnIf(len(spec.EphemeralContainers) > 0, specPath.Child("ephemeralContainers"), "they are not started; use kubectl exec")
	c.warnIf(ptr.Deref(spec.AutomountServiceAccountToken, false) && !c.policy.ForwardServiceAccountTokens,
		specPath.Child("automountServiceAccountToken"), "no token is mounted, because "+TokensStayHome)
}

func (c *checker) resources(path *field.Path, resources *corev1.ResourceRequirements) {
	const why = "providers offer only cpu, memory, ephemeral-storage and " + string(v1alpha1.ResourceGPU)
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		c.refuseIf(!slices.Contains(knownResources, name), path.Child("limits").Key(string(name)), why)
	}
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		// The API server copies limits to requests; the user wrote only one of them.
		_, limited := resources.Limits[name]
		c.refuseIf(!limited && !slices.Contains(knownResources, name), path.Child("requests").Key(string(name)), why)
	}
	c.refuseIf(len(resources.Claims) > 0, path.Child("claims"), noDevices)
}

func (c *checker) network(spec *corev1.PodSpec) {
	c.useIf(spec.DNSPolicy == corev1.DNSNone, specPath.Child("dnsPolicy"), providers.FeatureCustomDNS)
	c.useIf(isSet(spec.DNSConfig), specPath.Child("dnsConfig"), providers.FeatureCustomDNS)
	c.useIf(len(spec.HostAliases) > 0, specPath.Child("hostAliases"), providers.FeatureCustomDNS)
	c.warnIf(spec.Subdomain != "", specPath.Child("subdomain"), noAddress)
	c.warnIf(ptr.Deref(spec.SetHostnameAsFQDN, false), specPath.Child("setHostnameAsFQDN"), noAddress)
	c.warnIf(ptr.Deref(spec.HostnameOverride, "") != "", specPath.Child("hostnameOverride"), behindFeature)
}

// scheduling refuses the constraints that could keep a Pod from binding after its instance is paid for.
func (c *checker) scheduling(spec *corev1.PodSpec) {
	const (
		required  = "requiredDuringSchedulingIgnoredDuringExecution"
		preferred = "preferredDuringSchedulingIgnoredDuringExecution"
		cannot    = oneNode + ", so this cannot be met; remove it"
		ignored   = "has no effect: the NodePool chooses where the Pod runs"
	)
	affinity, path := ptr.Deref(spec.Affinity, corev1.Affinity{}), specPath.Child("affinity")
	if a := affinity.NodeAffinity; a != nil {
		c.warnIf(len(a.PreferredDuringSchedulingIgnoredDuringExecution) > 0, path.Child("nodeAffinity", preferred), ignored)
	}
	if a := affinity.PodAffinity; a != nil {
		c.refuseIf(len(a.RequiredDuringSchedulingIgnoredDuringExecution) > 0, path.Child("podAffinity", required), cannot)
		c.warnIf(len(a.PreferredDuringSchedulingIgnoredDuringExecution) > 0, path.Child("podAffinity", preferred), ignored)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		c.refuseIf(len(a.RequiredDuringSchedulingIgnoredDuringExecution) > 0, path.Child("podAntiAffinity", required), cannot)
		c.warnIf(len(a.PreferredDuringSchedulingIgnoredDuringExecution) > 0, path.Child("podAntiAffinity", preferred), ignored)
	}
	for i, spread := range spec.TopologySpreadConstraints {
		path := specPath.Child("topologySpreadConstraints").Index(i)
		c.refuseIf(spread.WhenUnsatisfiable == corev1.DoNotSchedule, path, cannot)
		c.warnIf(spread.WhenUnsatisfiable != corev1.DoNotSchedule, path, ignored)
	}
	c.warnIf(spec.SchedulingGroup != nil, specPath.Child("schedulingGroup"),
		"instances are held one by one, and each is paid for while its Pod waits for the group")
}
