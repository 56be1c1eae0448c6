---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: instancegroups.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: InstanceGroup
    listKind: InstanceGroupList
    plural: instancegroups
    shortNames:
    - ig
    singular: instancegroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.currentState
      name: State
      type: string
    - jsonPath: .status.currentMin
      name: Min
      type: integer
    - jsonPath: .status.currentMax
      name: Max
      type: integer
    - jsonPath: .status.activeScalingGroupName
      name: Group Name
      type: string
    - jsonPath: .spec.provisioner
      name: Provisioner
      type: string
    - jsonPath: .status.strategy
      name: Strategy
      type: string
    - jsonPath: .status.lifecycle
      name: Lifecycle
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.desiredNodes
      name: Desired
      priority: 1
      type: integer
    - jsonPath: .status.readyNodes
      name: Ready
      priority: 1
      type: integer
    - jsonPath: .status.outdatedNodes
      name: Outdated
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: InstanceGroup is a group of EKS worker nodes of this cluster.
          Deleting it drains and terminates them.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: InstanceGroupSpec describes a group of EKS worker nodes.
            properties:
              eks:
                description: EKS describes a group of provisioner eks.
                properties:
                  configuration:
                    description: Configuration describes the instances.
                    properties:
                      amiFamily:
                        description: 'AMIFamily chooses the AMI of image latest: AL2023
                          (the default) or AL2. An image of either joins whatever
                          this says.'
                        enum:
                        - AL2023
                        - AL2
                        type: string
                      bootstrapArguments:
                        description: BootstrapArguments are more flags for the kubelet,
                          separated by white space.
                        maxLength: 4096
                        type: string
                        x-kubernetes-validations:
                        - message: must be kubelet flags such as --v=2, in ASCII,
                            with no quote, backslash or $
                          rule: self.matches('^\\s*(-[\\s!#%&(-\\[\\]-_a-~]*)?$')
                      bootstrapOptions:
                        description: BootstrapOptions tune the kubelet.
                        properties:
                          containerRuntime:
                            description: ContainerRuntime can only be containerd.
                            enum:
                            - containerd
                            type: string
                          maxPods:
                            description: MaxPods replaces the limit that the image
                              works out from the instance's network interfaces.
                            format: int32
                            minimum: 0
                            type: integer
                        type: object
                      clusterName:
                        description: ClusterName is the EKS name of this cluster.
                          It cannot be changed.
                        maxLength: 100
                        pattern: ^[0-9A-Za-z][-\w]*$
                        type: string
                        x-kubernetes-validations:
                        - message: cannot be changed; create another InstanceGroup
                          rule: self == oldSelf
                      image:
                        description: Image is an AMI ID, latest, ssm://RELEASE for
                          a release of the EKS-optimized AMI, or ssm:///PATH for any
                          parameter.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be an AMI ID, latest, or ssm:// and a release
                            or parameter
                          rule: self.matches('^(ami-[0-9a-zA-Z]+|(?i:latest)|ssm://[-\\w./:]+)$')
                      instanceProfileName:
                        description: InstanceProfileName is the instance profile that
                          holds roleName.
                        pattern: ^[-\w+=,.@]{1,128}$
                        type: string
                      instanceType:
                        description: InstanceType is an EC2 instance type.
                        maxLength: 64
                        pattern: ^[-a-z0-9]+\.[-a-z0-9]+$
                        type: string
                      keyPairName:
                        description: KeyPairName is an EC2 key pair, for SSH.
                        maxLength: 255
                        type: string
                      labels:
                        additionalProperties:
                          description: LabelValue is the value of a label or a taint.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: Labels of each Node.
                        maxProperties: 50
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label's name, such as example.com/team
                          rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        - message: a kubelet cannot set labels under kubernetes.io
                            or k8s.io, except under node.kubernetes.io; use another
                            prefix
                          rule: self.all(k, !k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/')
                            || k.matches('^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/'))
                        - message: nebula.inftyai.com/provider and nebula.inftyai.com/instance-group
                            are Nebula's own; remove them
                          rule: '!(''nebula.inftyai.com/provider'' in self) && !(''nebula.inftyai.com/instance-group''
                            in self)'
                      licenseSpecifications:
                        description: LicenseSpecifications are the ARNs of License
                          Manager's configurations that the instances count against.
                        items:
                          maxLength: 255
                          pattern: ^arn:[-a-z]+:license-manager:\S+$
                          type: string
                        maxItems: 16
                        type: array
                      lifecycleHooks:
                        description: LifecycleHooks are the Auto Scaling group's.
                          Any other is removed.
                        items:
                          description: LifecycleHook holds an instance that is launching
                            or terminating until something else lets it go on.
                          properties:
                            defaultResult:
                              description: 'DefaultResult is what a timeout means:
                                abandon (the default) or continue.'
                              pattern: ^(?i:abandon|continue)$
                              type: string
                            heartbeatTimeout:
                              description: HeartbeatTimeout in seconds. The default
                                is 300.
                              format: int32
                              maximum: 7200
                              minimum: 30
                              type: integer
                            lifecycle:
                              description: Lifecycle is launch or terminate.
                              pattern: ^(?i:launch|terminate)$
                              type: string
                            metadata:
                              description: Metadata is added to each notification.
                              maxLength: 1023
                              type: string
                            name:
                              description: Name of the hook.
                              pattern: ^[-\w/]{1,255}$
                              type: string
                            notificationArn:
                              description: NotificationARN is an SNS topic or SQS
                                queue to tell.
                              pattern: ^arn:\S{1,251}$
                              type: string
                            roleArn:
                              description: RoleARN is the role with which Auto Scaling
                                tells it.
                              pattern: ^arn:\S{1,251}$
                              type: string
                          required:
                          - lifecycle
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: give both notificationArn and roleArn, or neither
                            rule: has(self.notificationArn) == has(self.roleArn)
                        maxItems: 50
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      managedPolicies:
                        description: 'ManagedPolicies are added to the role that Nebula
                          creates: ARNs, or the names of AWS''s own.'
                        items:
                          maxLength: 700
                          pattern: ^(arn:[-a-z]+:iam::(aws|\d{12}):policy/)?[-\w+=,.@/]+$
                          type: string
                        maxItems: 17
                        type: array
                      metadataOptions:
                        description: MetadataOptions restrict instance metadata. By
                          default it needs a token, and is two hops away.
                        properties:
                          httpEndpoint:
                            description: HTTPEndpoint can only be enabled, since a
                              node needs it to join.
                            enum:
                            - enabled
                            type: string
                          httpPutHopLimit:
                            description: HTTPPutHopLimit of 1 keeps the node's role
                              from Pods that are not on the host's network.
                            format: int32
                            maximum: 64
                            minimum: 1
                            type: integer
                          httpTokens:
                            description: HTTPTokens is required or optional.
                            enum:
                            - required
                            - optional
                            type: string
                        type: object
                      metricsCollection:
                        description: MetricsCollection are the Auto Scaling metrics
                          to send to CloudWatch, such as GroupInServiceInstances,
                          or all.
                        items:
                          pattern: ^([Aa]ll|(Group|WarmPool)[A-Za-z]{1,48})$
                          type: string
                        maxItems: 32
                        type: array
                      mixedInstancesPolicy:
                        description: MixedInstancesPolicy spreads the group over instance
                          types, and over On-Demand and Spot.
                        properties:
                          baseCapacity:
                            description: BaseCapacity is how many instances are On-Demand,
                              whatever spotRatio says.
                            format: int32
                            minimum: 0
                            type: integer
                          instancePool:
                            description: InstancePool SubFamilyFlexible uses every
                              type of instanceType's family and generation with its
                              CPUs, memory and GPUs.
                            enum:
                            - SubFamilyFlexible
                            type: string
                          instanceTypes:
                            description: InstanceTypes are the types to use beside
                              the configuration's instanceType, in order of preference.
                            items:
                              description: WeightedType is an instance type of a mixed
                                group.
                              properties:
                                type:
                                  description: Type is an EC2 instance type.
                                  maxLength: 64
                                  pattern: ^[-a-z0-9]+\.[-a-z0-9]+$
                                  type: string
                                weight:
                                  description: Weight is how much of the group's size
                                    one instance counts for. The default is 1.
                                  format: int32
                                  maximum: 999
                                  minimum: 1
                                  type: integer
                              required:
                              - type
                              type: object
                            maxItems: 39
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - type
                            x-kubernetes-list-type: map
                          spotPools:
                            description: SpotPools is how many of the cheapest pools
                              LowestPrice uses. The default is 2.
                            format: int32
                            maximum: 20
                            minimum: 1
                            type: integer
                          spotRatio:
                            anyOf:
                            - type: integer
                            - type: string
                            description: SpotRatio is the percentage of the others
                              that are Spot. The default is 0.
                            maxLength: 4
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: must be from 0 to 100, with or without %
                              rule: string(self).matches('^([1-9]?[0-9]|100)%?$')
                          strategy:
                            description: 'Strategy chooses Spot pools: CapacityOptimized
                              (the default), PriceCapacityOptimized or LowestPrice.'
                            enum:
                            - CapacityOptimized
                            - PriceCapacityOptimized
                            - LowestPrice
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: give either instanceTypes or instancePool
                          rule: has(self.instanceTypes) != has(self.instancePool)
                        - fieldPath: .spotPools
                          message: goes only with strategy LowestPrice
                          rule: '!has(self.spotPools) || has(self.strategy) && self.strategy
                            == ''LowestPrice'''
                      placement:
                        description: Placement keeps instances to a zone, or to hardware
                          of their own.
                        properties:
                          availabilityZone:
                            description: AvailabilityZone leaves out the subnets of
                              other zones.
                            maxLength: 64
                            type: string
                          hostResourceGroupArn:
                            description: HostResourceGroupARN is the group of Dedicated
                              Hosts to launch on.
                            maxLength: 1600
                            pattern: ^arn:[-a-z]+:resource-groups:\S+$
                            type: string
                          tenancy:
                            description: Tenancy is default, dedicated or host.
                            enum:
                            - default
                            - dedicated
                            - host
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - fieldPath: .hostResourceGroupArn
                          message: goes only with tenancy host
                          rule: '!has(self.hostResourceGroupArn) || self.?tenancy.orValue(''host'')
                            == ''host'''
                      roleName:
                        description: RoleName is an IAM role of your own for the nodes.
                          Unset, Nebula creates one.
                        pattern: ^[-\w+=,.@]{1,64}$
                        type: string
                      securityGroups:
                        description: SecurityGroups by ID, Name tag or group name.
                          The default is the cluster's own.
                        items:
                          description: AWSName is the ID or the name of something
                            in AWS.
                          maxLength: 255
                          minLength: 1
                          type: string
                        maxItems: 16
                        type: array
                      spotPrice:
                        description: SpotPrice buys Spot instances, for at most this
                          many US dollars an hour. Under a mixedInstancesPolicy it
                          only caps their price.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: must be US dollars an hour, above 0.001, such as
                            "0.67"
                          rule: size(self) == 0 || self.matches('^[0-9]*[.]?[0-9]+$')
                            && double(self) > 0.001
                      subnets:
                        description: Subnets of the cluster's VPC, by ID or Name tag.
                        items:
                          description: AWSName is the ID or the name of something
                            in AWS.
                          maxLength: 255
                          minLength: 1
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                      suspendProcesses:
                        description: SuspendProcesses are the Auto Scaling processes
                          to keep suspended, or all. While Launch is, no node is upgraded.
                        items:
                          enum:
                          - all
                          - All
                          - Launch
                          - Terminate
                          - AddToLoadBalancer
                          - AlarmNotification
                          - AZRebalance
                          - HealthCheck
                          - InstanceRefresh
                          - ReplaceUnhealthy
                          - ScheduledActions
                          type: string
                        maxItems: 10
                        type: array
                      tags:
                        description: Tags of the Auto Scaling group and of new instances.
                        items:
                          description: Tag is an AWS tag.
                          properties:
                            key:
                              description: Key of the tag.
                              maxLength: 128
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: 'is reserved; choose a key that starts with
                                  neither aws: nor nebula.inftyai.com/'
                                rule: '!self.matches(''^(?i:aws:|nebula[.]inftyai[.]com/)'')'
                            value:
                              description: Value of the tag.
                              maxLength: 256
                              type: string
                          required:
                          - key
                          type: object
                        maxItems: 40
                        type: array
                        x-kubernetes-list-map-keys:
                        - key
                        x-kubernetes-list-type: map
                      taints:
                        description: Taints of each Node.
                        items:
                          description: NodeTaint is a taint that a Node joins with.
                          properties:
                            effect:
                              description: Effect is NoSchedule, PreferNoSchedule
                                or NoExecute.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: Key of the taint.
                              pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            value:
                              description: Value of the taint.
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        maxItems: 50
                        type: array
                      userData:
                        description: UserData are scripts to run at boot. With Nebula's
                          own they must fit EC2's 16 KiB.
                        items:
                          description: UserDataScript is a script that root runs at
                            boot. Anyone who can describe the instance can read it.
                          properties:
                            data:
                              description: 'Data is the script, plain or in base64.
                                Without a #! line, bash runs it.'
                              maxLength: 16384
                              type: string
                            name:
                              description: Name is for the reader.
                              maxLength: 253
                              type: string
                            stage:
                              description: Stage is PreBootstrap or PostBootstrap.
                                On AL2023 both run before the kubelet starts.
                              enum:
                              - PreBootstrap
                              - PostBootstrap
                              type: string
                          required:
                          - data
                          - stage
                          type: object
                        maxItems: 16
                        type: array
                      volumes:
                        description: Volumes are the EBS volumes. Unless one is the
                          image's root device, that is an encrypted gp3 of at least
                          32 GiB.
                        items:
                          description: NodeVolume is an EBS volume of each instance.
                          properties:
                            deleteOnTermination:
                              description: DeleteOnTermination is true by default.
                                With false, each instance leaves a volume that is
                                yours to delete.
                              type: boolean
                            encrypted:
                              description: Encrypted is true by default.
                              type: boolean
                            iops:
                              description: IOPS to provision.
                              format: int32
                              minimum: 100
                              type: integer
                            mountOptions:
                              description: MountOptions mount a volume other than
                                the root at boot, after the PreBootstrap scripts.
                              properties:
                                fileSystem:
                                  description: 'FileSystem is made on a volume that
                                    has none: xfs or ext4.'
                                  enum:
                                  - xfs
                                  - ext4
                                  type: string
                                mount:
                                  description: Mount is the directory, such as /data.
                                  maxLength: 255
                                  pattern: ^(/\.?[-\w][-\w.]*)+/?$
                                  type: string
                                persistance:
                                  description: Persistent adds the mount to /etc/fstab,
                                    and is true by default. The key is spelled as
                                    in instance-manager.
                                  type: boolean
                              required:
                              - fileSystem
                              - mount
                              type: object
                            name:
                              description: Name is the device, such as /dev/xvda.
                              pattern: ^(/dev/)?[a-z0-9]{1,16}$
                              type: string
                            size:
                              description: Size in GiB.
                              format: int32
                              maximum: 65536
                              minimum: 1
                              type: integer
                            snapshotId:
                              description: SnapshotID is a snapshot to start from.
                              pattern: ^snap-[0-9a-z]{1,32}$
                              type: string
                            throughput:
                              description: Throughput to provision, in MiB/s.
                              format: int32
                              minimum: 125
                              type: integer
                            type:
                              default: gp3
                              description: Type of the volume.
                              enum:
                              - gp2
                              - gp3
                              - io1
                              - io2
                              - sc1
                              - st1
                              - standard
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .size
                            message: is required without a snapshotId
                            rule: has(self.size) || has(self.snapshotId)
                          - fieldPath: .iops
                            message: is required by types io1 and io2, optional for
                              gp3, and goes with no other
                            rule: 'has(self.iops) ? self.type in [''gp3'', ''io1'',
                              ''io2''] : !(self.type in [''io1'', ''io2''])'
                          - fieldPath: .throughput
                            message: goes only with type gp3
                            rule: '!has(self.throughput) || self.type == ''gp3'''
                        maxItems: 26
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    required:
                    - clusterName
                    - image
                    - instanceType
                    - subnets
                    type: object
                    x-kubernetes-validations:
                    - message: give both roleName and instanceProfileName, or neither
                        to have a role created
                      rule: has(self.roleName) == has(self.instanceProfileName)
                    - fieldPath: .managedPolicies
                      message: are only added to a role that Nebula creates; attach
                        them to roleName yourself
                      rule: '!has(self.roleName) || size(self.?managedPolicies.orValue([]))
                        == 0'
                  maxSize:
                    default: 0
                    description: MaxSize is the greatest number of nodes.
                    format: int32
                    maximum: 5000
                    minimum: 0
                    type: integer
                  minSize:
                    default: 0
                    description: MinSize is the least number of nodes, and the number
                      that a new group starts with.
                    format: int32
                    minimum: 0
                    type: integer
                  type:
                    description: Type is accepted for instance-manager's manifests.
                      Either value makes a launch template.
                    enum:
                    - LaunchTemplate
                    - LaunchConfiguration
                    type: string
                required:
                - configuration
                type: object
                x-kubernetes-validations:
                - fieldPath: .minSize
                  message: must not be above maxSize
                  rule: self.minSize <= self.maxSize
              eks-managed:
                description: EKSManaged describes a group of provisioner eks-managed.
                properties:
                  configuration:
                    description: Configuration describes the instances.
                    properties:
                      amiType:
                        description: AMIType is one of EKS's, such as AL2023_x86_64_NVIDIA.
                          The default is the AL2023 image for the instance type.
                        maxLength: 64
                        pattern: ^\w+$
                        type: string
                      capacityType:
                        description: CapacityType is ON_DEMAND (the default) or SPOT.
                        enum:
                        - ON_DEMAND
                        - SPOT
                        type: string
                      clusterName:
                        description: ClusterName is the EKS name of this cluster.
                        maxLength: 100
                        pattern: ^[0-9A-Za-z][-\w]*$
                        type: string
                        x-kubernetes-validations:
                        - message: cannot be changed; create another InstanceGroup
                          rule: self == oldSelf
                      instanceType:
                        description: InstanceType is an EC2 instance type. EKS's default
                          is t3.medium.
                        maxLength: 64
                        pattern: ^[-a-z0-9]+\.[-a-z0-9]+$
                        type: string
                      keyPairName:
                        description: KeyPairName is an EC2 key pair. With one, EKS
                          opens port 22.
                        maxLength: 255
                        type: string
                      labels:
                        additionalProperties:
                          description: LabelValue is the value of a label or a taint.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: Labels are added to nodeLabels.
                        maxProperties: 50
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label's name, such as example.com/team
                          rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        - message: a kubelet cannot set labels under kubernetes.io
                            or k8s.io, except under node.kubernetes.io; use another
                            prefix
                          rule: self.all(k, !k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/')
                            || k.matches('^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/'))
                        - message: nebula.inftyai.com/provider and nebula.inftyai.com/instance-group
                            are Nebula's own; remove them
                          rule: '!(''nebula.inftyai.com/provider'' in self) && !(''nebula.inftyai.com/instance-group''
                            in self)'
                      nodeLabels:
                        additionalProperties:
                          description: LabelValue is the value of a label or a taint.
                          maxLength: 63
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                          type: string
                        description: NodeLabels are the labels of each Node.
                        maxProperties: 50
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be a label's name, such as example.com/team
                          rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        - message: a kubelet cannot set labels under kubernetes.io
                            or k8s.io, except under node.kubernetes.io; use another
                            prefix
                          rule: self.all(k, !k.matches('^([^/]*[.])?(kubernetes|k8s)[.]io/')
                            || k.matches('^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/'))
                        - message: nebula.inftyai.com/provider and nebula.inftyai.com/instance-group
                            are Nebula's own; remove them
                          rule: '!(''nebula.inftyai.com/provider'' in self) && !(''nebula.inftyai.com/instance-group''
                            in self)'
                      nodeRole:
                        description: NodeRole is the ARN or name of the nodes' IAM
                          role. Unset, Nebula creates one.
                        maxLength: 700
                        pattern: ^(arn:[-a-z]+:iam::\d{12}:role/(\S+/)?)?[-\w+=,.@]{1,64}$
                        type: string
                      releaseVersion:
                        description: ReleaseVersion is a release of the AMI, such
                          as 1.34.1-20251108. Unset, it is the latest whenever version
                          changes.
                        maxLength: 64
                        pattern: ^[-\w.]+$
                        type: string
                      securityGroups:
                        description: SecurityGroups may reach port 22 if there is
                          a key pair. With none, anyone may.
                        items:
                          description: AWSName is the ID or the name of something
                            in AWS.
                          maxLength: 255
                          minLength: 1
                          type: string
                        maxItems: 16
                        type: array
                      subnets:
                        description: Subnets of the cluster's VPC, by ID or Name tag.
                        items:
                          description: AWSName is the ID or the name of something
                            in AWS.
                          maxLength: 255
                          minLength: 1
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                      tags:
                        description: Tags of the node group. EKS does not pass them
                          to instances.
                        items:
                          description: Tag is an AWS tag.
                          properties:
                            key:
                              description: Key of the tag.
                              maxLength: 128
                              minLength: 1
                              type: string
                              x-kubernetes-validations:
                              - message: 'is reserved; choose a key that starts with
                                  neither aws: nor nebula.inftyai.com/'
                                rule: '!self.matches(''^(?i:aws:|nebula[.]inftyai[.]com/)'')'
                            value:
                              description: Value of the tag.
                              maxLength: 256
                              type: string
                          required:
                          - key
                          type: object
                        maxItems: 40
                        type: array
                        x-kubernetes-list-map-keys:
                        - key
                        x-kubernetes-list-type: map
                      taints:
                        description: Taints of each Node.
                        items:
                          description: NodeTaint is a taint that a Node joins with.
                          properties:
                            effect:
                              description: Effect is NoSchedule, PreferNoSchedule
                                or NoExecute.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                            key:
                              description: Key of the taint.
                              pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            value:
                              description: Value of the taint.
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        maxItems: 50
                        type: array
                      version:
                        description: Version is the nodes' Kubernetes version. Unset,
                          a new group gets the cluster's and stays on it.
                        maxLength: 8
                        pattern: ^1\.\d+$
                        type: string
                      volSize:
                        description: VolSize is the root volume's size in GiB.
                        format: int32
                        minimum: 1
                        type: integer
                    required:
                    - clusterName
                    - subnets
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .instanceType
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.instanceType) ? has(oldSelf.instanceType) &&
                        self.instanceType == oldSelf.instanceType : !has(oldSelf.instanceType)'
                    - fieldPath: .amiType
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.amiType) ? has(oldSelf.amiType) && self.amiType
                        == oldSelf.amiType : !has(oldSelf.amiType)'
                    - fieldPath: .capacityType
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.capacityType) ? has(oldSelf.capacityType) &&
                        self.capacityType == oldSelf.capacityType : !has(oldSelf.capacityType)'
                    - fieldPath: .volSize
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.volSize) ? has(oldSelf.volSize) && self.volSize
                        == oldSelf.volSize : !has(oldSelf.volSize)'
                    - fieldPath: .subnets
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.subnets) ? has(oldSelf.subnets) && self.subnets
                        == oldSelf.subnets : !has(oldSelf.subnets)'
                    - fieldPath: .securityGroups
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.securityGroups) ? has(oldSelf.securityGroups)
                        && self.securityGroups == oldSelf.securityGroups : !has(oldSelf.securityGroups)'
                    - fieldPath: .keyPairName
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.keyPairName) ? has(oldSelf.keyPairName) && self.keyPairName
                        == oldSelf.keyPairName : !has(oldSelf.keyPairName)'
                    - fieldPath: .nodeRole
                      message: EKS cannot change it; create another InstanceGroup
                      rule: 'has(self.nodeRole) ? has(oldSelf.nodeRole) && self.nodeRole
                        == oldSelf.nodeRole : !has(oldSelf.nodeRole)'
                    - fieldPath: .releaseVersion
                      message: is a release of another Kubernetes version than version
                      rule: '!has(self.version) || !has(self.releaseVersion) || !self.?amiType.orValue(''AL'').startsWith(''AL'')
                        || self.releaseVersion.startsWith(self.version + ''.'')'
                  maxSize:
                    default: 0
                    description: MaxSize is the greatest number of nodes.
                    format: int32
                    maximum: 5000
                    minimum: 0
                    type: integer
                  minSize:
                    default: 0
                    description: MinSize is the least number of nodes, and the number
                      that a new group starts with.
                    format: int32
                    minimum: 0
                    type: integer
                required:
                - configuration
                type: object
                x-kubernetes-validations:
                - fieldPath: .minSize
                  message: must not be above maxSize
                  rule: self.minSize <= self.maxSize
                - fieldPath: .maxSize
                  message: must be at least 1 in a managed group
                  rule: self.maxSize >= 1
              provisioner:
                description: Provisioner is eks, for a launch template and an Auto
                  Scaling group, or eks-managed. It cannot be changed.
                enum:
                - eks
                - eks-managed
                type: string
                x-kubernetes-validations:
                - message: cannot be changed; create another InstanceGroup
                  rule: self == oldSelf
              strategy:
                description: Strategy says how outdated nodes are replaced.
                properties:
                  crd:
                    description: CRD describes the resource of that strategy.
                    properties:
                      concurrencyPolicy:
                        description: 'ConcurrencyPolicy says what to do while an earlier
                          upgrade''s resource runs: forbid (the default) waits, replace
                          deletes it, allow goes ahead.'
                        maxLength: 8
                        type: string
                        x-kubernetes-validations:
                        - message: must be forbid, replace or allow
                          rule: self.lowerAscii() in ['forbid', 'replace', 'allow']
                      crdName:
                        description: CRDName is the plural of the resource's kind,
                          with or without its API group.
                        maxLength: 253
                        minLength: 1
                        type: string
                      maxRetries:
                        description: MaxRetries is how often a failed resource is
                          made again, or -1 for no limit. The default is 3.
                        format: int32
                        minimum: -1
                        type: integer
                      spec:
                        description: Spec is the resource's manifest, as a Go template
                          over the fields of .InstanceGroup. It cannot call methods.
                        maxLength: 65536
                        minLength: 1
                        type: string
                      statusFailureString:
                        description: StatusFailureString is the state of a resource
                          that has failed, in any letter case.
                        maxLength: 256
                        minLength: 1
                        type: string
                      statusJSONPath:
                        description: StatusJSONPath finds the resource's state, such
                          as .status.phase.
                        maxLength: 256
                        minLength: 1
                        type: string
                      statusSuccessString:
                        description: StatusSuccessString is the state of a resource
                          that has succeeded, in any letter case.
                        maxLength: 256
                        minLength: 1
                        type: string
                    required:
                    - crdName
                    - spec
                    - statusFailureString
                    - statusJSONPath
                    - statusSuccessString
                    type: object
                  paused:
                    description: Paused starts no further replacement, and gives back
                      the nodes that are being drained.
                    type: boolean
                  rollingUpdate:
                    description: RollingUpdate tunes that strategy.
                    properties:
                      joinTimeout:
                        description: JoinTimeout is how long to wait for a node to
                          be Ready before that is an Error. The default is 10m.
                        maxLength: 16
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration above zero, such as 15m
                          rule: self.matches('^([0-9]{1,5}(h|m|s))+$') && duration(self)
                            > duration('0s')
                      maxUnavailable:
                        anyOf:
                        - type: integer
                        - type: string
                        description: 'MaxUnavailable is how many nodes may be out
                          at once: a number, or a percentage that is rounded down
                          to at least one. The default is 1.'
                        maxLength: 4
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a number from 1 up, without quotes, or
                            a percentage from 1% to 100%
                          rule: 'type(self) == int ? self >= 1 : self.matches(''^([1-9][0-9]?|100)%$'')'
                    type: object
                  type:
                    description: Type is rollingUpdate (the default) or crd. For provisioner
                      eks-managed it is managed, and EKS does the work.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be rollingUpdate, crd or managed
                      rule: self.lowerAscii() in ['rollingupdate', 'crd', 'managed']
                type: object
                x-kubernetes-validations:
                - fieldPath: .crd
                  message: is required by type crd
                  rule: '!has(self.type) || self.type.lowerAscii() != ''crd'' || has(self.crd)'
            required:
            - provisioner
            type: object
            x-kubernetes-validations:
            - fieldPath: .eks
              message: is required by provisioner eks, and goes with no other
              rule: has(self.eks) == (self.provisioner == 'eks')
            - message: spec.eks-managed is required by provisioner eks-managed, and
                goes with no other
              rule: has(self.eks__dash__managed) == (self.provisioner == 'eks-managed')
            - fieldPath: .strategy.type
              message: must be rollingUpdate or crd for provisioner eks, and managed
                for eks-managed
              rule: '!has(self.strategy) || !has(self.strategy.type) || self.strategy.type.lowerAscii()
                != (self.provisioner == ''eks'' ? ''managed'' : ''crd'')'
          status:
            description: InstanceGroupStatus is what a group has. It is saved before
              the step that it announces.
            properties:
              account:
                description: Account is the AWS account and region that have the group.
                  It is only ever changed, or taken for gone, there.
                type: string
              activeLaunchTemplateName:
                description: ActiveLaunchTemplateName names the launch template.
                type: string
              activeScalingGroupName:
                description: ActiveScalingGroupName names the Auto Scaling group,
                  or the managed node group.
                type: string
              conditions:
                description: Conditions are Provisioned, NodesReady, UpToDate, and
                  Ready, which sums them up.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentMax:
                description: CurrentMax is the greatest size that AWS has for the
                  group.
                format: int32
                type: integer
              currentMin:
                description: CurrentMin is the least size that AWS has for the group.
                format: int32
                type: integer
              currentState:
                description: CurrentState is ReconcileModifying, Ready, Deleting or
                  Error.
                enum:
                - ReconcileModifying
                - Ready
                - Deleting
                - Error
                type: string
              desiredNodes:
                description: DesiredNodes is the group's desired capacity, which an
                  autoscaler sets.
                format: int32
                type: integer
              image:
                description: Image is the AMI that the group launches, or the release
                  of a managed one.
                type: string
              latestTemplateVersion:
                description: LatestTemplateVersion is the version of it that the group
                  launches.
                type: string
              lifecycle:
                description: Lifecycle is normal, spot or mixed.
                enum:
                - normal
                - spot
                - mixed
                type: string
              nodesInstanceRoleArn:
                description: NodesInstanceRoleARN is the role of new nodes.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              outdatedNodes:
                description: OutdatedNodes counts the instances that an upgrade has
                  yet to replace.
                format: int32
                type: integer
              provisioner:
                description: Provisioner repeats the spec's.
                enum:
                - eks
                - eks-managed
                type: string
              readyNodes:
                description: ReadyNodes counts the instances that are Ready Nodes.
                format: int32
                type: integer
              roles:
                description: Roles are the roles that the group's instances may have.
                  Each stays admitted while a group lists it.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              strategy:
                description: Strategy is the strategy in effect.
                type: string
              strategyResourceName:
                description: StrategyResourceName names the latest resource of strategy
                  crd.
                type: string
              upgrade:
                description: Upgrade is set while nodes are outdated.
                properties:
                  draining:
                    description: Draining lists the instances that have been chosen
                      to go, and are not yet terminated.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  failureTime:
                    description: FailureTime is when that update was found to have
                      failed.
                    format: date-time
                    type: string
                  retries:
                    description: Retries counts the resources of strategy crd that
                      have failed.
                    format: int32
                    type: integer
                  revision:
                    description: Revision identifies what the nodes are upgraded to.
                    type: string
                  startTime:
                    description: StartTime is when this upgrade began.
                    format: date-time
                    type: string
                  succeeded:
                    description: Succeeded means that the resource of strategy crd
                      has.
                    type: boolean
                  unproven:
                    description: Unproven counts the instances that were terminated,
                      to be replaced, before any node of this revision was Ready.
                      It stops at one batch.
                    format: int32
                    type: integer
                  updateID:
                    description: UpdateID names EKS's update of a managed group.
                    type: string
                required:
                - revision
                - startTime
                type: object
              waitingSince:
                description: WaitingSince is when the wait for a node began, from
                  which the join timeout counts.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name labels the nodes, so it must be at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
