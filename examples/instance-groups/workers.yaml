# Three general nodes that an autoscaler may grow to ten. See docs/instance-groups.md.
# Put in your cluster's name, and the IDs or Name tags of its subnets.
apiVersion: nebula.inftyai.com/v1alpha1
kind: InstanceGroup
metadata:
  name: workers
  namespace: nebula-system
  annotations:
    instancemgr.keikoproj.io/cluster-autoscaler-enabled: "true"
spec:
  provisioner: eks
  strategy:
    type: rollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  eks:
    minSize: 3
    maxSize: 10
    configuration:
      clusterName: my-cluster
      # Each new EKS-optimized AMI starts an upgrade. An AMI ID stays as it is.
      image: latest
      instanceType: m6i.xlarge
      subnets: [private-a, private-b]
      volumes:
        - {name: /dev/xvda, type: gp3, size: 100}
      # Rebalancing terminates nodes without draining them.
      suspendProcesses: [AZRebalance]
      tags:
        - {key: team, value: platform}
