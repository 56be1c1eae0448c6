package groups

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
	"github.com/nebula/nebula/providers"
)

// A change to what this file writes makes every node outdated. TestNamesAndTemplatesAreStable guards against one by accident.

const (
	maxUserData = 16 << 10
	shellScript = "text/x-shellscript"
	// labelRole is what instance-manager's users select their nodes by.
	labelRole = "node.kubernetes.io/role"
)

type part struct{ Type, Body string }

// userData joins either family, so that no image can be paired with the wrong kind. On AL2023 nodeadm reads the
// NodeConfig, and the script does nothing. On AL2 cloud-init passes over the NodeConfig, and the script runs bootstrap.sh.
func userData(object *v1alpha1.InstanceGroup, cluster nodegroup.Cluster) ([]byte, error) {
	c := &object.Spec.EKS.Configuration
	if family := strings.ToLower(object.Annotations[v1alpha1.AnnotationOSFamily]); !slices.Contains([]string{"", "amazonlinux2", "amazonlinux2023"}, family) {
		return nil, fmt.Errorf("annotation %s is %q, and only amazonlinux2023 and amazonlinux2 can be bootstrapped", v1alpha1.AnnotationOSFamily, family)
	}
	services, err := netip.ParsePrefix(cluster.ServiceCIDR)
	if err != nil || cluster.Endpoint == "" || cluster.CA == "" {
		return nil, fmt.Errorf("EKS gives cluster %s no endpoint, certificate or service range; wait until it is active", c.ClusterName)
	}
	flags := kubeletFlags(object)
	config, err := nodeConfig(string(c.ClusterName), cluster, flags)
	if err != nil {
		return nil, err
	}
	parts := append([]part{{"application/node.eks.aws", config}}, scripts(c.UserData, "PreBootstrap")...)
	parts = append(parts, mounts(c.Volumes)...)
	parts = append(parts, part{shellScript, bootstrapScript(c, cluster, services, flags)})
	data := multipart(append(parts, scripts(c.UserData, "PostBootstrap")...))
	if len(data) > maxUserData {
		return nil, fmt.Errorf("the user data has %d bytes, and EC2 takes %d; shorten userData, labels or bootstrapArguments", len(data), maxUserData)
	}
	return data, nil
}

func nodeLabels(object *v1alpha1.InstanceGroup) v1alpha1.NodeLabels {
	labels := v1alpha1.NodeLabels{v1alpha1.LabelInstanceGroup: v1alpha1.LabelValue(object.Name)}
	if managed := object.Spec.EKSManaged; managed != nil {
		maps.Copy(labels, managed.Configuration.Labels)
		maps.Copy(labels, managed.Configuration.NodeLabels)
	} else {
		labels[labelRole] = v1alpha1.LabelValue(object.Name)
		maps.Copy(labels, object.Spec.EKS.Configuration.Labels)
	}
	return labels
}

func kubeletFlags(object *v1alpha1.InstanceGroup) []string {
	c, labels := &object.Spec.EKS.Configuration, nodeLabels(object)
	var pairs, taints, others []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+string(labels[key]))
	}
	for _, taint := range c.Taints {
		taints = append(taints, fmt.Sprintf("%s=%s:%s", taint.Key, taint.Value, taint.Effect))
	}
	// nodeadm joins flags with spaces, so "--flag value" may be two words. A second --register-with-taints would replace the first.
	const taintFlag = "--register-with-taints="
	arguments := strings.ReplaceAll(strings.Join(strings.Fields(c.BootstrapArguments), " "), "--register-with-taints ", taintFlag)
	for word := range strings.FieldsSeq(arguments) {
		if more, ok := strings.CutPrefix(word, taintFlag); ok {
			taints = append(taints, strings.FieldsFunc(more, func(r rune) bool { return r == ',' })...)
		} else {
			others = append(others, word)
		}
	}
	flags := []string{"--node-labels=" + strings.Join(pairs, ",")}
	if len(taints) > 0 {
		flags = append(flags, taintFlag+strings.Join(distinct(taints), ","))
	}
	if c.BootstrapOptions.MaxPods > 0 {
		flags = append(flags, fmt.Sprint("--max-pods=", c.BootstrapOptions.MaxPods))
	}
	return append(flags, others...)
}

func nodeConfig(name string, cluster nodegroup.Cluster, flags []string) (string, error) {
	var config struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       struct {
			Cluster struct {
				Name     string `json:"name"`
				Endpoint string `json:"apiServerEndpoint"`
				CA       string `json:"certificateAuthority"`
				CIDR     string `json:"cidr"`
			} `json:"cluster"`
			Kubelet struct {
				Flags []string `json:"flags"`
			} `json:"kubelet"`
		} `json:"spec"`
	}
	config.APIVersion, config.Kind, config.Spec.Kubelet.Flags = "node.eks.aws/v1alpha1", "NodeConfig", flags
	to := &config.Spec.Cluster
	to.Name, to.Endpoint, to.CA, to.CIDR = name, cluster.Endpoint, cluster.CA, cluster.ServiceCIDR
	text, err := yaml.Marshal(config)
	return string(text), err
}

func bootstrapScript(c *v1alpha1.EKSConfiguration, cluster nodegroup.Cluster, services netip.Prefix, flags []string) string {
	// Without this, bootstrap.sh guesses one of EKS's two default ranges.
	dns := services.Masked().Addr()
	for range 10 {
		dns = dns.Next()
	}
	words := []string{string(c.ClusterName), "--apiserver-endpoint", cluster.Endpoint, "--b64-cluster-ca", cluster.CA, "--dns-cluster-ip", dns.String()}
	if dns.Is6() {
		words = append(words, "--ip-family", "ipv6", "--service-ipv6-cidr", cluster.ServiceCIDR)
	}
	if c.BootstrapOptions.MaxPods > 0 {
		words = append(words, "--use-max-pods", "false")
	}
	words = append(words, "--kubelet-extra-args", strings.Join(flags, " "))
	for i, word := range words {
		words[i] = quote(word)
	}
	return "#!/bin/bash\nif ! command -v nodeadm >/dev/null; then\n  /etc/eks/bootstrap.sh " + strings.Join(words, " ") + "\nfi\n"
}

func quote(word string) string {
	if strings.ContainsFunc(word, func(r rune) bool { return r != '-' && (r < 'a' || r > 'z') && !unicode.IsDigit(r) }) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}

// mounts has a script for each volume to mount, parents first. Amazon Linux links an NVMe device to its name in the template.
func mounts(volumes []v1alpha1.NodeVolume) (parts []part) {
	volumes = slices.DeleteFunc(slices.Clone(volumes), func(v v1alpha1.NodeVolume) bool { return v.MountOptions == nil })
	slices.SortStableFunc(volumes, func(a, b v1alpha1.NodeVolume) int { return strings.Compare(a.MountOptions.Mount, b.MountOptions.Mount) })
	for _, v := range volumes {
		script := fmt.Sprintf(`#!/bin/bash -e
device=%s directory=%s
udevadm settle || true
blkid "$device" >/dev/null || mkfs -t %s "$device"
mkdir -p "$directory"
mount "$device" "$directory"
`, quote("/dev/"+strings.TrimPrefix(v.Name, "/dev/")), quote(v.MountOptions.Mount), quote(v.MountOptions.FileSystem))
		if ptr.Deref(v.MountOptions.Persistent, true) {
			script += `echo "$device $directory auto defaults,nofail 0 2" >>/etc/fstab` + "\n"
		}
		parts = append(parts, part{shellScript, script})
	}
	return parts
}

func scripts(all []v1alpha1.UserDataScript, stage string) (parts []part) {
	for _, script := range all {
		if script.Stage != stage {
			continue
		}
		data := []byte(script.Data)
		// A short command such as "sync" is also base64, but not of text.
		if decoded, err := base64.StdEncoding.DecodeString(script.Data); err == nil && utf8.Valid(decoded) && bytes.ContainsAny(decoded, " \n") {
			data = decoded
		}
		text := providers.PlainText(data) + "\n"
		if !strings.HasPrefix(text, "#!") {
			text = "#!/bin/bash\n" + text
		}
		parts = append(parts, part{shellScript, text})
	}
	return parts
}

// multipart is written by hand, with plain line ends, so that its bytes do not depend on Go's version.
func multipart(parts []part) []byte {
	boundary := "nebula-" + digest(parts) // which no part can contain
	data := fmt.Appendf(nil, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n", boundary)
	for _, p := range parts {
		data = fmt.Appendf(data, "\n--%s\nContent-Type: %s\n", boundary, p.Type)
		// A part that declares no encoding is ASCII.
		if strings.ContainsFunc(p.Body, func(r rune) bool { return r > unicode.MaxASCII }) {
			data, p.Body = append(data, "Content-Transfer-Encoding: base64\n"...), base64.StdEncoding.EncodeToString([]byte(p.Body))+"\n"
		}
		data = append(append(data, '\n'), p.Body...)
	}
	return fmt.Appendf(data, "\n--%s--\n", boundary)
}
