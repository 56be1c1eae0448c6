apiVersion: nebula.inftyai.com/v1alpha1
kind: InstanceGroup
metadata: {name: legacy}
spec:
  provisioner: eks
  eks:
    minSize: 1
    maxSize: 1
    configuration:
      clusterName: lab-aws-auth
      image: latest
      instanceType: m7i.large
      subnets: [lab-c]
      taints: [{key: example.com/dedicated, value: legacy, effect: NoSchedule}]
