package v1alpha1_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
)

const (
	selfManaged = "{provisioner: eks, eks: {maxSize: 3, configuration: {clusterName: a, image: latest, instanceType: m5.large, subnets: [a]}}}"
	managed     = "{provisioner: eks-managed, eks-managed: {maxSize: 3, configuration: {clusterName: a, subnets: [a]}}}"
	// everyField has the shapes and spellings of instance-manager's manifests.
	everyField = `{strategy: {type: rollingupdate, rollingUpdate: {maxUnavailable: 30%}}, eks: {type: LaunchConfiguration, configuration: {
	  keyPairName: ops, image: "ssm://amazon-eks-node-1.32-v20250915", securityGroups: [sg-04adb6343b07c7914, Nodes], spotPrice: "0.67",
	  volumes: [{name: /dev/xvda, type: io1, size: 50, iops: 1000, encrypted: true, deleteOnTermination: true},
	    {name: /dev/xvdb, type: gp2, size: 30, mountOptions: {fileSystem: xfs, mount: /data}}],
	  placement: {availabilityZone: us-west-2a, tenancy: host, hostResourceGroupArn: "arn:aws:resource-groups:us-west-2:123456789012:group/hosts"},
	  licenseSpecifications: ["arn:aws:license-manager:us-west-2:123456789012:license-configuration:lic-1"],
	  lifecycleHooks: [{name: drain, lifecycle: Terminate, defaultResult: continue, heartbeatTimeout: 60, metadata: a,
	    notificationArn: "arn:aws:sqs:us-west-2:123456789012:drains", roleArn: "arn:aws:iam::123456789012:role/hooks"}],
	  labels: {example.com/a: "", node.kubernetes.io/role: b}, taints: [{key: node-role.kubernetes.io/a, value: b, effect: NoSchedule}],
	  tags: [{key: Cost centre, value: "1"}], bootstrapArguments: "--eviction-hard=memory.available<300Mi,nodefs.available<10%\n  --v=2\n",
	  bootstrapOptions: {containerRuntime: containerd, maxPods: 58}, userData: [{name: a, stage: PreBootstrap, data: "echo a"}],
	  metadataOptions: {httpEndpoint: enabled, httpTokens: required, httpPutHopLimit: 1}, suspendProcesses: [AZRebalance], metricsCollection: [all],
	  managedPolicies: [AmazonS3ReadOnlyAccess, "arn:aws:iam::123456789012:policy/team/own"],
	  mixedInstancesPolicy: {strategy: LowestPrice, spotPools: 3, baseCapacity: 1, spotRatio: 50, instanceTypes: [{type: m5a.large, weight: 1}]}}}}`
)

func TestInstanceGroupValidation(t *testing.T) {
	c := client.WithFieldValidation(cluster, metav1.FieldValidationStrict)
	config := func(fields string) string { return "{eks: {configuration: {" + fields + "}}}" }
	managedConfig := func(fields string) string { return "{eks-managed: {configuration: {" + fields + "}}}" }
	mixed := func(fields string) string { return config("mixedInstancesPolicy: {" + fields + "}") }
	create := func(g Gomega, name, spec string) (*unstructured.Unstructured, error) {
		group := &unstructured.Unstructured{}
		manifest := fmt.Appendf(nil, "{apiVersion: %s, kind: InstanceGroup, metadata: {namespace: default, name: %s}, spec: %s}", v1alpha1.GroupVersion, name, spec)
		g.Expect(yaml.Unmarshal(manifest, group)).To(Succeed())
		return group, c.Create(t.Context(), group)
	}

	for i, tc := range []struct{ base, patch, refusal string }{
		{selfManaged, everyField, ""},
		{selfManaged, "{eks: {minSize: 4}}", "must not be above maxSize"},
		{selfManaged, "{eks: {minSize: -1}}", "spec.eks.minSize"},
		{selfManaged, "{eks: null}", "is required by provisioner eks"},
		{selfManaged, "{provisioner: eks-fargate}", "Unsupported value"},
		{selfManaged, "{eks-managed: {maxSize: 1, configuration: {clusterName: a, subnets: [a]}}}", "goes with no other"},
		{selfManaged, "{strategy: {type: blueGreen}}", "must be rollingUpdate, crd or managed"},
		{selfManaged, "{strategy: {type: managed}}", "for provisioner eks"},
		{selfManaged, "{strategy: {type: crd}}", "is required by type crd"},
		{selfManaged, "{strategy: {rollingUpdate: {maxUnavailable: 0}}}", "from 1 up"},
		{selfManaged, "{strategy: {rollingUpdate: {maxUnavailable: '2'}}}", "without quotes"},
		{selfManaged, "{strategy: {rollingUpdate: {maxUnavailable: 101%}}}", "to 100%"},
		{selfManaged, "{strategy: {rollingUpdate: {joinTimeout: 1d}}}", "such as 15m"},
		{selfManaged, config("clusterName: b"), "cannot be changed"},
		{selfManaged, config("image: ubuntu"), "must be an AMI ID"},
		{selfManaged, config("subnets: []"), "at least 1"},
		{selfManaged, config("roleName: a"), "give both"},
		{selfManaged, config("roleName: a, instanceProfileName: a, managedPolicies: [b]"), "attach them to roleName yourself"},
		{selfManaged, config("suspendProcesses: [All], metricsCollection: [All]"), ""},
		{selfManaged, config("spotPrice: $1"), "US dollars"},
		{selfManaged, config("spotPrice: ''"), ""},
		{selfManaged, config("labels: {node-role.kubernetes.io/gpu: ''}"), "a kubelet cannot set"},
		{selfManaged, config("labels: {nebula.inftyai.com/provider: aws}"), "Nebula's own"},
		{selfManaged, config("labels: {'a,b': c}"), "a label's name"},
		{selfManaged, config("labels: {a: 'b c'}"), "labels.a"},
		{selfManaged, config("taints: [{key: a, effect: Never}]"), "Unsupported value"},
		{selfManaged, config("tags: [{key: 'AWS:a'}]"), "reserved"},
		{selfManaged, config("tags: [{key: a}, {key: a}]"), "Duplicate"},
		{selfManaged, config("volumes: [{name: /dev/xvda}]"), "without a snapshotId"},
		{selfManaged, config("volumes: [{name: /dev/xvda, type: io2, size: 9}]"), "iops"},
		{selfManaged, config(`bootstrapArguments: "--v=$(id)"`), "kubelet flags"},
		{selfManaged, config(`bootstrapArguments: "--v='2'"`), "kubelet flags"},
		{selfManaged, config("bootstrapArguments: reboot"), "kubelet flags"},
		{selfManaged, config("volumes: [{name: xvdb, size: 1, mountOptions: {fileSystem: xfs, mount: '/my data'}}]"), "mountOptions.mount"},
		{selfManaged, config("placement: {tenancy: dedicated, hostResourceGroupArn: 'arn:aws:resource-groups:a'}"), "only with tenancy host"},
		{selfManaged, config("lifecycleHooks: [{name: a, lifecycle: launch, notificationArn: 'arn:a'}]"), "give both"},
		{selfManaged, "{eks: {warmPool: {}}}", "unknown field"},
		{selfManaged, mixed(""), "either instanceTypes or instancePool"},
		{selfManaged, mixed("instancePool: SubFamilyFlexible, spotRatio: 150%"), "from 0 to 100"},
		{selfManaged, mixed("instancePool: SubFamilyFlexible, spotPools: 2"), "only with strategy LowestPrice"},
		{managed, "{strategy: {type: managed}, eks-managed: {minSize: 1, configuration: {version: '1.34', labels: {a: b}, tags: [{key: a}]}}}", ""},
		{managed, "{eks-managed: {minSize: 4}}", "must not be above maxSize"},
		{managed, "{eks-managed: {maxSize: 0}}", "at least 1"},
		{managed, managedConfig("instanceType: m5.large"), "EKS cannot change it"},
		{managed, managedConfig("subnets: [b]"), "EKS cannot change it"},
		{managed, managedConfig("version: '1.34', releaseVersion: 1.33.5-20251108"), "another Kubernetes version"},
	} {
		t.Run(fmt.Sprintf("%.80s", tc.patch), func(t *testing.T) {
			g := NewWithT(t)
			group, err := create(g, fmt.Sprint("group-", i), tc.base)
			g.Expect(err).NotTo(HaveOccurred())
			patch, err := yaml.YAMLToJSON([]byte("spec: " + tc.patch))
			g.Expect(err).NotTo(HaveOccurred())
			if err := c.Patch(t.Context(), group, client.RawPatch(types.MergePatchType, patch)); tc.refusal == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(tc.refusal)))
			}
		})
	}
	g := NewWithT(t)
	_, err := create(g, strings.Repeat("a", 64), selfManaged)
	g.Expect(err).To(MatchError(ContainSubstring("at most 63")))
}
