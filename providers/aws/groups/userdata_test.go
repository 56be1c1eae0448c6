package groups

import (
	"bytes"
	"encoding/base64"
	"io"
	"mime"
	mimeparts "mime/multipart"
	"net/mail"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/nodegroup"
)

var cluster = nodegroup.Cluster{Endpoint: "https://lab.example", CA: "Q0E=", ServiceCIDR: "172.20.0.0/16"}

func workers() *v1alpha1.InstanceGroup {
	return &v1alpha1.InstanceGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: "infra", Name: "workers"},
		Spec: v1alpha1.InstanceGroupSpec{EKS: &v1alpha1.EKSGroup{Configuration: v1alpha1.EKSConfiguration{
			ClusterName: "lab", InstanceType: "m5.large", Labels: v1alpha1.NodeLabels{"team": "ml"},
			Taints:             []v1alpha1.NodeTaint{{Key: "gpu", Effect: "NoSchedule"}},
			BootstrapArguments: "--register-with-taints a=b:NoExecute\r\n --eviction-hard=memory.available<1Gi",
			BootstrapOptions:   v1alpha1.BootstrapOptions{MaxPods: 58},
			Volumes:            []v1alpha1.NodeVolume{{Name: "/dev/xvdb", Type: "gp3", Size: new(int32(100))}},
		}}},
	}
}

func partsOf(g Gomega, group *v1alpha1.InstanceGroup, cluster nodegroup.Cluster) (parts []part) {
	data, err := userData(group, cluster)
	g.Expect(err).NotTo(HaveOccurred())
	message, err := mail.ReadMessage(bytes.NewReader(data))
	g.Expect(err).NotTo(HaveOccurred())
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	g.Expect(err).NotTo(HaveOccurred())
	for reader := mimeparts.NewReader(message.Body, parameters["boundary"]); ; {
		next, err := reader.NextPart()
		if err != nil {
			g.Expect(err).To(MatchError(io.EOF))
			return parts
		}
		var body io.Reader = next
		if next.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, next)
		}
		text, err := io.ReadAll(body)
		g.Expect(err).NotTo(HaveOccurred())
		parts = append(parts, part{next.Header.Get("Content-Type"), string(text)})
	}
}

// bootstrapArguments runs the script, and returns what bootstrap.sh would be given.
func bootstrapArguments(g Gomega, script string) []string {
	output, err := exec.Command("bash", "-c", strings.Replace(script, "/etc/eks/bootstrap.sh", `printf '%s\n'`, 1)).Output()
	g.Expect(err).NotTo(HaveOccurred())
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestBothFamiliesGetTheSameFlags(t *testing.T) {
	g := NewWithT(t)
	flags := []string{
		"--node-labels=nebula.inftyai.com/instance-group=workers,node.kubernetes.io/role=workers,team=ml",
		"--register-with-taints=a=b:NoExecute,gpu=:NoSchedule", "--max-pods=58", "--eviction-hard=memory.available<1Gi",
	}
	parts := partsOf(g, workers(), cluster)
	g.Expect(parts).To(HaveExactElements(HaveField("Type", "application/node.eks.aws"), HaveField("Type", shellScript)))
	g.Expect(parts[0].Body).To(MatchYAML(`{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {kubelet: {flags: ["` + strings.Join(flags, `","`) +
		`"]}, cluster: {name: lab, apiServerEndpoint: "https://lab.example", certificateAuthority: Q0E=, cidr: 172.20.0.0/16}}}`))
	g.Expect(bootstrapArguments(g, parts[1].Body)).To(HaveExactElements("lab", "--apiserver-endpoint", cluster.Endpoint, "--b64-cluster-ca", cluster.CA,
		"--dns-cluster-ip", "172.20.0.10", "--use-max-pods", "false", "--kubelet-extra-args", strings.Join(flags, " ")))
	g.Expect(bootstrapArguments(g, "nodeadm() { :; }\n"+parts[1].Body)).To(ConsistOf(""), "AL2023's bootstrap.sh only fails")

	v6 := cluster
	v6.ServiceCIDR = "fd00:1::/108"
	g.Expect(bootstrapArguments(g, partsOf(g, workers(), v6)[1].Body)).To(ContainElements("fd00:1::a", "ipv6", "fd00:1::/108"))
}

func TestArgumentsStayText(t *testing.T) {
	g, group := NewWithT(t), workers()
	const text = "--a=b;echo&&$(echo)`echo`'|*"
	group.Spec.EKS.Configuration.BootstrapArguments = text
	g.Expect(bootstrapArguments(g, partsOf(g, group, cluster)[1].Body)).To(ContainElement(HaveSuffix(" " + text)))
}

func TestScriptsRunInOrderHoweverTheyWereSaved(t *testing.T) {
	g, group := NewWithT(t), workers()
	c := &group.Spec.EKS.Configuration
	c.UserData = []v1alpha1.UserDataScript{
		{Stage: "PostBootstrap", Data: "sync"},
		{Stage: "PreBootstrap", Data: "\uFEFF#!/bin/sh\r\necho é\r\n"},
		{Stage: "PreBootstrap", Data: base64.StdEncoding.EncodeToString([]byte("echo a")) + "\n"},
	}
	g.Expect(partsOf(g, group, cluster)[1:]).To(HaveExactElements(
		part{shellScript, "#!/bin/sh\necho é\n"}, part{shellScript, "#!/bin/bash\necho a\n"},
		HaveField("Body", ContainSubstring("bootstrap.sh")), part{shellScript, "#!/bin/bash\nsync\n"}))

	c.UserData[0].Data = strings.Repeat("# ", maxUserData/2)
	g.Expect(userData(group, cluster)).Error().To(MatchError(ContainSubstring("EC2 takes 16384")))
	group.Annotations = map[string]string{v1alpha1.AnnotationOSFamily: "windows"}
	g.Expect(userData(group, cluster)).Error().To(MatchError(ContainSubstring("only amazonlinux2023 and amazonlinux2")))
}

func TestVolumesAreMountedParentsFirstAndASnapshotIsNotFormatted(t *testing.T) {
	g, object := NewWithT(t), workers()
	object.Spec.EKS.Configuration.Volumes = []v1alpha1.NodeVolume{
		{Name: "/dev/xvdb", MountOptions: &v1alpha1.MountOptions{FileSystem: "xfs", Mount: "/data/models", Persistent: new(false)}},
		{Name: "xvdc", MountOptions: &v1alpha1.MountOptions{FileSystem: "ext4", Mount: "/data"}},
	}
	// With no PATH, only these can run. xvdb has a file system.
	const machine = `PATH=; udevadm() { :; }; blkid() { [[ $1 = /dev/xvdb ]]; }; mkfs() { echo mkfs "$@"; }; mkdir() { :; }; mount() { echo mount "$@"; }`
	parts := partsOf(g, object, cluster)
	g.Expect(parts).To(HaveLen(4))
	output, err := exec.Command("bash", "-ec", machine+"\n"+strings.ReplaceAll(parts[1].Body+parts[2].Body, ">>/etc/fstab", "")).Output()
	g.Expect(string(output), err).To(Equal("mkfs -t ext4 /dev/xvdc\nmount /dev/xvdc /data\n/dev/xvdc /data auto defaults,nofail 0 2\nmount /dev/xvdb /data/models\n"))

	_, err = (&group{object: object}).launch(nodegroup.Inputs{Resolved: nodegroup.Resolved{RootDevice: "/dev/xvdc"}})
	g.Expect(err).To(MatchError(ContainSubstring("remove its mountOptions")))
}

// If this fails, an upgrade of Nebula would replace every node, or lose track of every group.
func TestNamesAndTemplatesAreStable(t *testing.T) {
	g := NewWithT(t)
	own := (&cloud{install: "0123456789abcdef"}).Group(workers(), nil).(*group)
	l, err := own.launch(nodegroup.Inputs{
		Cluster: cluster, Role: nodegroup.Role{ProfileARN: "profile"},
		Resolved: nodegroup.Resolved{Image: "ami-1", RootDevice: "/dev/xvda", RootGiB: 20, SecurityGroups: []string{"sg-1"}},
	})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(own.name + " " + own.description() + " " + digest(l)).To(Equal(
		"nebula-ig-infra-workers-c5910fa554 Nebula InstanceGroup 0123456789abcdef/infra/workers b8b5cd79f80ffc9a"))

	long := workers()
	long.Name = strings.Repeat("a.", 31) + "a"
	g.Expect(own.Group(long, nil).(*group).name).To(MatchRegexp(`^[-a-z0-9]{63}$`))
}

func TestTheParameterFollowsTheMachine(t *testing.T) {
	for want, got := range map[string]string{
		"amazon-linux-2023/arm64/nvidia": parameter(v1alpha1.AL2023, machine{architecture: arm, variant: nvidia}, "1.32", "recommended"),
		"amazon-linux-2":                 parameter(v1alpha1.AL2, machine{architecture: x86, variant: standard}, "1.32", "recommended"),
		"amazon-linux-2-gpu":             parameter(v1alpha1.AL2, machine{architecture: x86, variant: neuron}, "1.32", "recommended"),
		"amazon-linux-2-arm64":           parameter(v1alpha1.AL2, machine{architecture: arm, variant: standard}, "1.32", "recommended"),
	} {
		NewWithT(t).Expect(got).To(Equal("/aws/service/eks/optimized-ami/1.32/" + want + "/recommended/image_id"))
	}
}
