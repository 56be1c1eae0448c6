apiVersion: nebula.inftyai.com/v1alpha1
kind: InstanceGroup
metadata: {name: web}
spec:
  provisioner: eks
  strategy:
    type: rollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  eks:
    minSize: 3
    maxSize: 5
    configuration:
      clusterName: lab
      image: latest
      instanceType: m7i.large
      subnets: [lab-a, lab-b]
      securityGroups: [lab-nodes]
      labels: {example.com/team: web}
      taints: [{key: example.com/dedicated, value: web, effect: NoSchedule}]
      bootstrapArguments: --max-pods=42
