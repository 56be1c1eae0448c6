# A group whose nodes keikoproj's upgrade-manager replaces. See docs/instance-groups.md.
# It needs the Helm value instanceGroups.strategyResources={rollingupgrades.upgrademgr.keikoproj.io}.
apiVersion: nebula.inftyai.com/v1alpha1
kind: InstanceGroup
metadata:
  name: custom-upgrade
  namespace: nebula-system
spec:
  provisioner: eks
  strategy:
    type: crd
    crd:
      crdName: rollingupgrades
      statusJSONPath: .status.currentStatus
      statusSuccessString: completed
      statusFailureString: error
      spec: |
        apiVersion: upgrademgr.keikoproj.io/v1alpha1
        kind: RollingUpgrade
        metadata:
          generateName: {{ .InstanceGroup.Name }}-
        spec:
          asgName: {{ .InstanceGroup.Status.ActiveScalingGroupName }}
  eks:
    minSize: 1
    maxSize: 3
    configuration:
      clusterName: my-cluster
      image: latest
      instanceType: m6i.large
      subnets: [private-a, private-b]
