package chart

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
)

func TestProviderSecretsHoldOnlyWhatWasSet(t *testing.T) {
	on, off := map[string]string{"enabled": "true"}, map[string]string{"enabled": "false"}
	for name, tc := range map[string]struct {
		flags flags
		want  secrets
	}{
		"nothing":         {flags{}, secrets{}},
		"an empty pair":   {set("providers.modal.tokenID=,providers.modal.tokenSecret="), secrets{}},
		"a null cluster":  {set("providers.kubernetes.clusters.east=null"), secrets{}},
		"fake on":         {set("providers.fake.enabled=true"), secrets{"nebula-fake-settings": on}},
		"fake off":        {set("providers.fake.enabled=false"), secrets{"nebula-fake-settings": off}},
		"only a location": {set("providers.aws.endpoint=http://127.0.0.1:1"), secrets{"nebula-aws-settings": {"endpoint": "http://127.0.0.1:1"}}},
		"an IRSA role": {
			flags{values: "serviceAccount: {annotations: {eks.amazonaws.com/role-arn: 'arn:aws:iam::1:role/a'}}"},
			secrets{"nebula-aws-settings": {"roleARN": "arn:aws:iam::1:role/a"}},
		},
		"a Modal pair": {set("providers.modal.tokenID=a,providers.modal.tokenSecret=b"), secrets{
			"nebula-modal-settings":    on,
			"nebula-modal-credentials": {"MODAL_TOKEN_ID": "a", "MODAL_TOKEN_SECRET": "b"},
		}},
		"a retired AWS pair": {set("providers.aws.accessKeyID=a,providers.aws.secretAccessKey=b/+,providers.aws.enabled=false"), secrets{
			"nebula-aws-settings":    off,
			"nebula-aws-credentials": {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b/+"},
		}},
		"a file with a numeric profile": {
			flags{values: "providers: {aws: {profile: 123456789012}}", setFile: map[string]string{"providers.aws.credentialsFile": "[123456789012]"}},
			secrets{
				"nebula-aws-settings":    {"enabled": "true", "profile": "123456789012"},
				"nebula-aws-credentials": {"credentialsFile": "[123456789012]\n", "fileProfile": "123456789012"},
			},
		},
		"Modal's own settings": {
			flags{
				values: "providers: {modal: {createsPerSecond: 2.5, trustedRegistries: [a.example, 'b.example:5000'], prices: {cpuCore: 0.1}}}",
				set:    []string{"providers.modal.environment=dev,providers.modal.maxLifetime=1h30m,providers.modal.prices.gpus.h100=3.5"},
			},
			secrets{"nebula-modal-settings": {
				"environment": "dev", "maxLifetime": "1h30m", "createsPerSecond": "2.5", "trustedRegistries": "a.example,b.example:5000",
				"prices": `{"cpuCore":"0.1","gpus":{"h100":"3.5"}}`,
			}},
		},
		"AWS's own settings": {
			flags{
				values: "providers: {aws: {regions: [us-east-1, eu-west-1], allowedCIDRs: [192.0.2.7, 198.51.100.0/24], kubernetesVersion: 1.33, " +
					"perRegion: {eu-west-1: {subnets: [subnet-1], privateAddress: true, tags: {spot: true}}}}}",
				set: []string{"providers.aws.instanceProfile=pull,providers.aws.silenceTimeout=1h30m,providers.aws.tags.centre=123456789"},
			},
			secrets{"nebula-aws-settings": {
				"regions": "us-east-1,eu-west-1", "allowedCIDRs": "192.0.2.7,198.51.100.0/24", "kubernetesVersion": "1.33",
				"instanceProfile": "pull", "silenceTimeout": "1h30m", "tags": `{"centre":"123456789"}`,
				"perRegion": `{"eu-west-1":{"privateAddress":true,"subnets":["subnet-1"],"tags":{"spot":"true"}}}`,
			}},
		},
		"someone else's Secret": {set("providers.modal.existingSecret=mine"), secrets{
			"nebula-modal-settings": {"enabled": "true", "existingSecret": "mine"},
		}},
		"two clusters": {
			flags{
				set:     []string{"providers.kubernetes.clusters.west.existingSecret=mine"},
				setFile: map[string]string{"providers.kubernetes.clusters.east.kubeconfig": kubeconfig},
			},
			secrets{
				"nebula-kubernetes-settings":     on,
				"nebula-kubernetes-cluster-east": {"enabled": "true", "kubeconfig": kubeconfig},
				"nebula-kubernetes-cluster-west": {"enabled": "true", "existingSecret": "mine"},
			},
		},
		"a cluster's prices and network": {
			flags{
				values: "providers: {kubernetes: {clusters: {east: {existingSecret: mine, prices: {cpuCore: 0, gpus: {t4: 0.00005, L4: null}}}}}}",
				set:    []string{"providers.kubernetes.clusters.east.prices.gpus.H100=2.50,providers.kubernetes.clusters.east.network=7"},
			},
			secrets{"nebula-kubernetes-settings": on, "nebula-kubernetes-cluster-east": {
				"enabled": "true", "existingSecret": "mine", "network": "7", "prices": `{"cpuCore":"0","gpus":{"H100":"2.50","T4":"0.00005"}}`,
			}},
		},
		"one cluster retired": {set("providers.kubernetes.clusters.east.enabled=false"), secrets{"nebula-kubernetes-cluster-east": off}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, render(t, tc.flags).secrets()); diff != "" {
				t.Errorf("Secrets (-want +got):\n%s", diff)
			}
		})
	}
}

func TestProviderSecretsAreLabelledAndKept(t *testing.T) {
	m := render(t, everything)
	rendered := objects[corev1.Secret](m, "Secret")
	m.Expect(rendered).To(HaveLen(8))
	for name, secret := range rendered {
		m.Expect(secret.Annotations).To(HaveKeyWithValue("helm.sh/resource-policy", "keep"), name)
		m.Expect(secret.Labels).To(HaveKeyWithValue("nebula.inftyai.com/provider", strings.Split(name, "-")[1]), name)
		_, region, _ := strings.Cut(name, "-cluster-")
		m.Expect(secret.Labels["nebula.inftyai.com/region"]).To(Equal(region), name)
	}
}

func TestFilesWorkAsTheyWereSaved(t *testing.T) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			return encoded
		}
	}
	const toml = "[café]\ntoken_id = \"{{ .Release.Name }} $1\"\n"
	for name, tc := range map[string]struct {
		save      func(string) string
		asciiOnly bool
	}{
		"with a final newline": {save: func(text string) string { return text }},
		"without one":          {save: strings.TrimSpace},
		"CRLF":                 {save: crlf},
		"CR":                   {save: func(text string) string { return strings.ReplaceAll(text, "\n", "\r") }},
		"a byte-order mark":    {save: func(text string) string { return "\uFEFF" + crlf(text) }},
		"blank lines around":   {save: func(text string) string { return "\n \n" + text + " \t\n\n" }},
		"a pasted space":       {save: func(text string) string { return "\uFEFF  " + text }},
		"UTF-16LE":             {save: utf16(unicode.LittleEndian), asciiOnly: true},
		"UTF-16BE":             {save: utf16(unicode.BigEndian), asciiOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			file := toml
			if tc.asciiOnly {
				file = strings.ReplaceAll(file, "é", "e")
			}
			m := render(t, flags{setFile: map[string]string{
				"providers.aws.accessKeyID":                     tc.save("AKID\n"),
				"providers.aws.secretAccessKey":                 tc.save("0123/+=\n"),
				"providers.modal.credentialsFile":               tc.save(file),
				"providers.kubernetes.clusters.east.kubeconfig": tc.save(kubeconfig),
			}})
			got := m.secrets()
			m.Expect(got["nebula-aws-credentials"]).To(Equal(map[string]string{"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "0123/+="}))
			m.Expect(got["nebula-modal-credentials"]["credentialsFile"]).To(Equal(file))
			m.Expect(got["nebula-kubernetes-cluster-east"]["kubeconfig"]).To(Equal(kubeconfig))
		})
	}
}

func TestAKubeconfigIndentedAsAWholeKeepsItsShape(t *testing.T) {
	indented := "    " + strings.ReplaceAll(strings.TrimSpace(kubeconfig), "\n", "\n    ")
	m := render(t, flags{setFile: map[string]string{"providers.kubernetes.clusters.east.kubeconfig": indented}})
	m.Expect(m.secrets()["nebula-kubernetes-cluster-east"]["kubeconfig"]).To(Equal(kubeconfig))
}

func TestCredentialSecretsAreOptionalForTheManager(t *testing.T) {
	optional := func(name string) corev1.EnvFromSource {
		return corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Optional: new(true)}}
	}
	m := render(t, set("providers.aws.existingSecret=mine"))
	m.Expect(m.container().EnvFrom).To(ConsistOf(optional("nebula-modal-credentials"), optional("mine")))
}
