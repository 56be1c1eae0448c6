package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/nebula/nebula/internal/agent/podnet"
)

const kubeletTemplate = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: %q
containerRuntimeEndpoint: unix://` + containerdSocket + `
cgroupDriver: %s
featureGates: %s
makeIPTablesUtilChains: false
failCgroupV1: false
failSwapOn: false
serializeImagePulls: false

# The workload shares the machine's network.
readOnlyPort: 0
healthzPort: 0
enableProfilingHandler: false
enableSystemLogHandler: false
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: %q}
authorization: {mode: AlwaysAllow}
tlsCertFile: %[5]q
tlsPrivateKeyFile: %[5]q

# There is no other Pod to make room for, and nowhere to pull the pause image from.
evictionHard: {memory.available: "0%%", nodefs.available: "0%%", nodefs.inodesFree: "0%%", imagefs.available: "0%%"}
imageGCHighThresholdPercent: 100

# A Pod that takes all memory is killed before the agent and the kubelet are starved.
systemReserved: {memory: 256Mi}
`

const credentialConfig = `apiVersion: kubelet.config.k8s.io/v1
kind: CredentialProviderConfig
providers:
- name: ecr-credential-provider
  apiVersion: credentialprovider.kubelet.k8s.io/v1
  defaultCacheDuration: 1h
  matchImages:
  - "*.dkr.ecr.*.amazonaws.com"
  - "*.dkr.ecr.*.amazonaws.com.cn"
  - "*.dkr.ecr-fips.*.amazonaws.com"
  - "*.dkr-ecr.*.on.aws"
`

// configureKubelet writes the kubelet's files and returns its arguments.
func (r *Runtime) configureKubelet(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	port, err := r.api.choosePort(ctx)
	if err != nil {
		return nil, err
	}
	gates, err := json.Marshal(featureGates(pod))
	if err != nil {
		return nil, err
	}
	driver := "cgroupfs"
	if systemdOwnsCgroups() {
		driver = "systemd"
	}
	path := r.memory.path
	config, client, serving, credentials := path("kubelet.yaml"), path("client.crt"), path("serving.pem"), path("credential-providers.yaml")
	args := []string{
		"--config=" + config, "--hostname-override=" + nodeName,
		// As flags, these are beyond the reach of a drop-in.
		"--address=" + loopback.String(), fmt.Sprint("--port=", port),
	}
	if address := podnet.Address(); !address.IsLoopback() {
		args = append(args, "--node-ip="+address.String())
	}
	if exists(kubeletDropIns) {
		args = append(args, "--config-dir="+kubeletDropIns)
	}
	if exists(credentialProvider) {
		args = append(args, "--image-credential-provider-config="+credentials, "--image-credential-provider-bin-dir="+filepath.Dir(credentialProvider))
	}
	return args, errors.Join(
		replaceFile(config, fmt.Appendf(nil, kubeletTemplate, filepath.Dir(path(manifestFile)), driver, gates, client, serving)),
		replaceFile(client, r.api.clientCertificate),
		replaceFile(serving, r.api.servingPair),
		replaceFile(credentials, []byte(credentialConfig)),
	)
}

// featureGates names only the gates that the Pod needs, since a kubelet does not start with one that it does not know.
func featureGates(pod *corev1.Pod) map[string]bool {
	gates := map[string]bool{}
	for _, v := range pod.Spec.Volumes {
		if v.Image != nil {
			gates["ImageVolume"] = true
		}
	}
	for i, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for _, c := range list {
			sidecar := i == 0 && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
			if c.RestartPolicy != nil && !sidecar {
				gates["ContainerRestartRules"] = true
			}
		}
	}
	return gates
}
