package chart

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"helm.sh/helm/v3/pkg/action"
)

func TestBadValuesAreRefusedByName(t *testing.T) {
	const east = "providers.kubernetes.clusters.east"
	token := func(id string) flags {
		return flags{setFile: map[string]string{"providers.modal.tokenID": id, "providers.modal.tokenSecret": "hunter2"}}
	}
	file := func(key, content string, assignments ...string) flags {
		return flags{setFile: map[string]string{key: content}, set: assignments}
	}
	member := func(assignment string) flags { return set(east+".existingSecret=mine", east+"."+assignment) }
	for name, tc := range map[string]struct {
		flags flags
		want  string
	}{
		"a typo at the top":       {set("replicacount=1"), "'replicacount' not allowed"},
		"a typo in a provider":    {set("providers.modal.tokenId=a"), "'tokenId' not allowed"},
		"a typo in a cluster":     {set(east + ".kubeConfig=a"), "'kubeConfig' not allowed"},
		"an unknown provider":     {set("providers.gcp.enabled=true"), "'gcp' not allowed"},
		"a switch that is a word": {set("providers.fake.enabled=yes"), "/providers/fake/enabled"},

		"a typo in a price":       {set("providers.modal.prices.cpu=1"), "'cpu' not allowed"},
		"a typo in a GPU":         {set("providers.modal.prices.gpus.H10=1"), "providers.modal.prices.gpus.H10 is no GPU"},
		"a price with its unit":   {set("providers.modal.prices.gpus.H100=$3"), "providers.modal.prices.gpus.H100 must be a number"},
		"a rate of nothing":       {set("providers.modal.createsPerSecond=0"), "providers.modal.createsPerSecond must be a number"},
		"a lifetime beyond a day": {set("providers.modal.maxLifetime=25h"), "providers.modal.maxLifetime must be from 10s to 24h"},

		"a token ID alone":     {set("providers.modal.tokenID=hunter2"), "'tokenSecret' required"},
		"a token secret alone": {set("providers.modal.tokenSecret=hunter2"), "'tokenID' required"},
		"a key ID alone":       {set("providers.aws.accessKeyID=hunter2"), "'secretAccessKey' required"},
		"a key secret alone":   {set("providers.aws.secretAccessKey=hunter2"), "'accessKeyID' required"},
		"an empty half":        {token(""), "providers.modal.tokenID is empty"},
		"a blank half":         {token("\uFEFF \r\n\t\n"), "providers.modal.tokenID holds only white space"},
		"a token of two lines": {token("hunter2\nhunter3\n"), "providers.modal.tokenID must be one word"},
		"an invisible letter":  {token("hunter2\u200b"), "providers.modal.tokenID must be one word"},
		"a binary token":       {token("hunter2\x00\xff"), "providers.modal.tokenID is not UTF-8"},
		"a huge token":         {token(strings.Repeat("a", 4097)), "providers.modal.tokenID is larger than 4 KiB"},

		"an empty file":  {file("providers.aws.credentialsFile", ""), "providers.aws.credentialsFile is empty"},
		"a blank file":   {file("providers.aws.credentialsFile", " \n"), "providers.aws.credentialsFile holds only white space"},
		"a Latin-1 file": {file("providers.aws.credentialsFile", "[caf\xe9]"), "providers.aws.credentialsFile is not UTF-8"},
		"a huge file":    {file("providers.aws.credentialsFile", strings.Repeat("a", 65<<10)), "larger than 64 KiB"},
		"a file's path":  {set("providers.modal.credentialsFile=/home/me/.modal.toml"), "providers.modal.credentialsFile has no [profile]"},
		"a pair and a file": {
			file("providers.aws.credentialsFile", "[default]", "providers.aws.accessKeyID=a,providers.aws.secretAccessKey=hunter2"),
			"providers.aws.accessKeyID and providers.aws.credentialsFile are both set",
		},
		"a file and a Secret": {
			file("providers.modal.credentialsFile", "[default]", "providers.modal.existingSecret=mine"),
			"providers.modal.credentialsFile and providers.modal.existingSecret are both set",
		},
		"a pair and a profile": {
			set("providers.aws.accessKeyID=a,providers.aws.secretAccessKey=hunter2,providers.aws.profile=b"), "providers.aws.profile",
		},
		"a Secret in another namespace": {set("providers.aws.existingSecret=other/mine"), "providers.aws.existingSecret must be the name"},
		"an endpoint with no scheme":    {set("providers.aws.endpoint=localhost:4566"), "/providers/aws/endpoint"},
		"a reserved tag":                {set("providers.aws.perRegion.us-east-1.tags.AWS:a=b"), "providers.aws.perRegion.us-east-1.tags.AWS:a is reserved"},
		"a group for a subnet":          {set("providers.aws.perRegion.us-east-1.subnets={sg-1}"), "/providers/aws/perRegion/us-east-1/subnets/0"},
		"too short a silence":           {set("providers.aws.silenceTimeout=9s"), "providers.aws.silenceTimeout must be at least 10s"},

		"a kubeconfig and a Secret": {file(east+".kubeconfig", kubeconfig, east+".existingSecret=mine"), east + ".existingSecret are both set"},
		"an empty kubeconfig":       {file(east+".kubeconfig", ""), east + ".kubeconfig is empty"},
		"a kubeconfig's path":       {set(east + ".kubeconfig=/home/me/clusters/east"), "--set-file"},
		"a cluster with no source":  {set(east + ".enabled=true"), east + ".kubeconfig is empty"},
		"a cluster in upper case":   {set("providers.kubernetes.clusters.East.existingSecret=a"), "'East'"},
		"a cluster name too long":   {set("providers.kubernetes.clusters." + strings.Repeat("a", 64) + ".existingSecret=a"), "invalid propertyName"},

		"a member's price in words":  {member("prices.cpuCore=free"), east + ".prices.cpuCore must be US dollars"},
		"a member's price below 0":   {member("prices.gpus.T4=-1"), east + ".prices.gpus.T4 must be US dollars"},
		"a member's price too high":  {member("prices.memoryGiB=1001"), east + ".prices.memoryGiB must be US dollars"},
		"a member's GPU twice":       {member("prices.gpus.T4=1," + east + ".prices.gpus.t4=2"), east + ".prices.gpus.t4 is given twice"},
		"a typo in a member's price": {member("prices.gpu.T4=1"), "'gpu' not allowed"},
		"a network with a space":     {member("network=a b"), "/clusters/east/network"},

		"a tag in the repository":     {set("image.repository=localhost:5000/nebula:v1"), "/image/repository"},
		"a tag that YAML would round": {flags{values: "image: {tag: 1.10}"}, "/image/tag"},
		"a short digest":              {set("image.digest=sha256:abc"), "/image/digest"},
		"negative replicas":           {set("replicaCount=-1"), "/replicaCount"},
		"a duration in words":         {set("timeouts.bind=5 minutes"), "timeouts.bind is \"5 minutes\""},
		"a duration of zero":          {set("sweepInterval=0s"), "sweepInterval is \"0s\""},
		"a metrics port in use":       {set("metrics.port=9443"), "metrics.port is 9443"},
		"a metrics port of zero":      {set("metrics.port=0"), "metrics.port is 0"},
		"an unknown log level":        {set("logLevel=loud"), "/logLevel"},
		"a label of the selector":     {set("podLabels.control-plane=mine"), "podLabels.control-plane"},

		"a monitor of nothing": {set("metrics.enabled=false,metrics.serviceMonitor.enabled=true"), "metrics.serviceMonitor.enabled needs"},
		"an interval in words": {set("metrics.serviceMonitor.interval=often"), "/metrics/serviceMonitor/interval"},
		"a typo in an alert":   {set("metrics.prometheusRule.enabled=true,metrics.prometheusRule.disabled={NoLeader}"), "disabled has NoLeader"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			_, err := template(t, loadChart(t), tc.flags)
			g.Expect(err).To(MatchError(ContainSubstring(tc.want)))
			g.Expect(err.Error()).NotTo(ContainSubstring("hunter2"), "no message may hold a credential")
		})
	}
}

func TestRendersAreIdenticalAndHoldNoCertificate(t *testing.T) {
	first := render(t, everything)
	for range 5 {
		first.Expect(render(t, everything).Manifest).To(Equal(first.Manifest))
	}
	first.Expect(first.Manifest).NotTo(MatchRegexp(`caBundle|publishNotReadyAddresses|tls\.(crt|key)`))
	first.Expect(first.Hooks).To(ConsistOf(HaveField("Events", ConsistOf(BeEquivalentTo("pre-delete")))), "nothing may run before the manager does")
	// Without a cluster, lookup would return nothing and pass the comparison above.
	for _, file := range first.Chart.Templates {
		first.Expect(string(file.Data)).NotTo(MatchRegexp(`\blookup\b`), file.Name)
	}
}

// `helm upgrade --reuse-values` replaces the new chart's defaults with the old chart's.
func TestTheChartRendersWithoutAnyOneOfItsDefaults(t *testing.T) {
	for _, key := range slices.Sorted(maps.Keys(loadChart(t).Values)) {
		t.Run(key, func(t *testing.T) {
			chart := loadChart(t)
			delete(chart.Values, key)
			m := renderChart(t, chart, set("image.repository=localhost/mine"))
			m.Expect(m.Manifest).NotTo(ContainSubstring("<nil>"))
			m.Expect(m.container().Args).To(HaveEach(MatchRegexp(`^--[a-z-]+(=.+)?$`)))
			m.Expect(m.deployment().Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
		})
	}
}

func TestHelmLintHasNoComplaint(t *testing.T) {
	lint := action.NewLint()
	lint.Strict, lint.Namespace = true, "nebula-system"
	NewWithT(t).Expect(lint.Run([]string{chartDir}, everything.parse(t)).Errors).To(BeEmpty())
}

func TestTheRootSchemaIsTheCharts(t *testing.T) {
	NewWithT(t).Expect(os.ReadFile("../../values.schema.json")).To(Equal(loadChart(t).Schema))
}

func TestNotesSayWhatToDoNext(t *testing.T) {
	bare := render(t, flags{namespace: "gpus"})
	bare.Expect(bare.Info.Notes).To(And(ContainSubstring("-n gpus rollout status"), ContainSubstring("providers.fake.enabled=true")))

	member := render(t, everything)
	member.Expect(member.Info.Notes).To(And(ContainSubstring("- name: kubernetes"), Not(ContainSubstring("no provider"))))
}
