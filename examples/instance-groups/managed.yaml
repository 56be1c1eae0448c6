# An EKS managed node group, whose nodes EKS replaces. See docs/instance-groups.md.
apiVersion: nebula.inftyai.com/v1alpha1
kind: InstanceGroup
metadata:
  name: managed
  namespace: nebula-system
spec:
  provisioner: eks-managed
  strategy:
    type: managed
  eks-managed:
    minSize: 2
    maxSize: 6
    configuration:
      clusterName: my-cluster
      version: "1.34"
      instanceType: m6i.large
      volSize: 50
      subnets: [private-a, private-b]
      nodeLabels:
        example.com/team: platform
