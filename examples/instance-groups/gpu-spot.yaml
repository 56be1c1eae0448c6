# GPU nodes for a pool that lists provider local first: one On-Demand, and the rest Spot. See docs/instance-groups.md.
apiVersion: nebula.inftyai.com/v1alpha1
kind: InstanceGroup
metadata:
  name: gpus
  namespace: nebula-system
spec:
  provisioner: eks
  strategy:
    type: rollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
  eks:
    minSize: 2
    maxSize: 8
    configuration:
      clusterName: my-cluster
      # The AMI with NVIDIA's driver, because of the instance type. The device plugin is yours to install.
      image: latest
      instanceType: g5.xlarge
      subnets: [private-a, private-b]
      securityGroups: [my-nodes]
      mixedInstancesPolicy:
        baseCapacity: 1
        spotRatio: 100%
        instanceTypes:
          - type: g5.2xlarge
      volumes:
        - {name: /dev/xvda, type: gp3, size: 300}
      labels:
        nebula.inftyai.com/accelerator-type: a10g
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
      bootstrapArguments: --serialize-image-pulls=false
      managedPolicies: [AmazonSSMManagedInstanceCore]
