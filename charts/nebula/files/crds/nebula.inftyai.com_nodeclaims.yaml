---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeclaims.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    shortNames:
    - nc
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.podRef.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.podRef.name
      name: Pod
      type: string
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .spec.region
      name: Region
      type: string
    - jsonPath: .spec.accelerator
      name: Accelerator
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.hourlyPrice
      name: Hourly
      type: string
    - jsonPath: .status.billing.spent
      name: Spent
      type: string
    - jsonPath: .spec.queueRef
      name: Queue
      priority: 1
      type: string
    - jsonPath: .spec.poolRef
      name: Pool
      priority: 1
      type: string
    - jsonPath: .spec.capacityType
      name: Capacity
      priority: 1
      type: string
    - jsonPath: .spec.instanceType
      name: Type
      priority: 1
      type: string
    - jsonPath: .status.instanceID
      name: Instance
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeClaim is the only record of an instance. Nebula creates and
          removes it; deleting it ends the instance.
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
            description: NodeClaimSpec is the intent to hold an instance for a Pod.
              It is saved before a provider is called.
            properties:
              accelerator:
                description: Accelerator is the GPU type and count, such as H100:8.
                  It is empty for a CPU-only Pod.
                type: string
              account:
                description: Account is the cloud account or member cluster that is
                  asked. Its credentials are kept while the claim lasts.
                maxLength: 253
                minLength: 1
                type: string
              attempt:
                description: Attempt numbers the current attempt, from 1. With the
                  install ID and the claim's UID it is the instance's key.
                format: int32
                minimum: 1
                type: integer
              attemptTime:
                description: AttemptTime is when the current attempt was decided.
                format: date-time
                type: string
              capacityType:
                description: CapacityType is Spot or OnDemand.
                enum:
                - Spot
                - OnDemand
                type: string
              clusterAccess:
                description: ClusterAccess is the pool's list when the attempt was
                  decided.
                items:
                  description: ServiceReference names a Service of this cluster.
                  properties:
                    name:
                      description: Name of the Service.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: Namespace of the Service.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  - namespace
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              disks:
                description: Disks names the Disks that the Pod mounts, in its namespace.
                items:
                  maxLength: 253
                  type: string
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              egress:
                description: Egress is the pool's policy when the attempt was decided.
                properties:
                  mode:
                    default: Open
                    description: Mode is Open, Blocked or Allowlist.
                    enum:
                    - Open
                    - Blocked
                    - Allowlist
                    type: string
                  targets:
                    description: Targets are the CIDRs, IP addresses and domains (example.com,
                      *.example.com) that an Allowlist admits.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR, an IP address or a domain such as
                          *.example.com, with no scheme or port
                        rule: isCIDR(self) || isIP(self) || self.matches('^([*][.])?([A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?[.])+[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$')
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
                x-kubernetes-validations:
                - message: mode Allowlist needs targets, and no other mode takes them
                  rule: (self.mode == 'Allowlist') == (has(self.targets) && size(self.targets)
                    > 0)
              failover:
                default: {}
                description: Failover is the pool's setting when the attempt was decided.
                properties:
                  blocklistTTL:
                    default: 30s
                    description: BlocklistTTL is how long an offer is avoided after
                      a refusal. Up to a fifth is added as jitter.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h, such as 30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1s') && duration(self) <= duration('24h')
                  capacityTimeout:
                    default: 2m0s
                    description: |-
                      CapacityTimeout is how long a provider may keep a request in its queue before the next offer is tried.
                      It is also how long a gang keeps a partial set of instances.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h, such as 2m
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('1s') && duration(self) <= duration('24h')
                type: object
              gang:
                description: Gang is the Pod's place in its gang, if it has one.
                properties:
                  launch:
                    description: Launch is shared by the claims that succeed or fail
                      together.
                    maxLength: 63
                    type: string
                  members:
                    description: Members is how many claims the launch has. It is
                      less than Size if some Pods of the gang had succeeded before.
                    format: int32
                    type: integer
                  name:
                    description: Name of the gang, in the Pod's namespace.
                    maxLength: 253
                    type: string
                  rank:
                    description: Rank numbers the Pod in its gang, from 0.
                    format: int32
                    minimum: 0
                    type: integer
                  size:
                    description: Size of the gang.
                    format: int32
                    maximum: 256
                    type: integer
                required:
                - launch
                - members
                - name
                - rank
                - size
                type: object
              hourlyPrice:
                description: HourlyPrice is the offer's list price in US dollars.
                  It is empty when unknown.
                type: string
              instanceType:
                description: InstanceType, in the provider's own words.
                maxLength: 253
                type: string
              note:
                description: Note says how the offer differs from what the Pod asked
                  for.
                maxLength: 1024
                type: string
              podRef:
                description: PodRef is the Pod that the instance is for.
                properties:
                  name:
                    description: Name of the Pod.
                    type: string
                  namespace:
                    description: Namespace of the Pod.
                    type: string
                  uid:
                    description: UID of the Pod.
                    type: string
                required:
                - name
                - namespace
                - uid
                type: object
                x-kubernetes-validations:
                - message: podRef is immutable
                  rule: self == oldSelf
              poolRef:
                description: PoolRef names the NodePool that allowed the attempt.
                type: string
              provider:
                description: Provider that is asked.
                maxLength: 32
                minLength: 1
                type: string
              queueRef:
                description: QueueRef names the Queue that admitted the attempt, if
                  one did.
                type: string
              region:
                description: Region, in the provider's own words.
                maxLength: 63
                type: string
              requests:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Requests is what the Pod takes from its queue's capability,
                  or from a real node.
                maxProperties: 5
                type: object
              sharedVolumes:
                description: SharedVolumes is the pool's list when the attempt was
                  decided.
                items:
                  maxLength: 63
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              spareGPUs:
                description: SpareGPUs counts the instance's GPUs beyond those that
                  the Pod asked for.
                format: int64
                type: integer
            required:
            - account
            - attempt
            - attemptTime
            - capacityType
            - instanceType
            - podRef
            - poolRef
            - provider
            - region
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-validations:
            - message: the spec changes only with a new attempt
              rule: self.attempt > oldSelf.attempt || self == oldSelf
          status:
            default: {}
            description: NodeClaimStatus is what is known of a claim's instance.
            properties:
              attempts:
                description: Attempts are the most recent answers, oldest first.
                items:
                  description: Attempt records how a provider answered one request
                    for an instance.
                  properties:
                    account:
                      description: Account is the cloud account or member cluster
                        that is asked. Its credentials are kept while the claim lasts.
                      maxLength: 253
                      minLength: 1
                      type: string
                    blockedUntil:
                      description: BlockedUntil is when that may be tried again.
                      format: date-time
                      type: string
                    capacityType:
                      description: CapacityType is Spot or OnDemand.
                      enum:
                      - Spot
                      - OnDemand
                      type: string
                    instanceType:
                      description: InstanceType, in the provider's own words.
                      maxLength: 253
                      type: string
                    message:
                      description: Message is the provider's explanation of a refusal.
                      type: string
                    number:
                      description: Number of the attempt.
                      format: int32
                      type: integer
                    provider:
                      description: Provider that is asked.
                      maxLength: 32
                      minLength: 1
                      type: string
                    region:
                      description: Region, in the provider's own words.
                      maxLength: 63
                      type: string
                    result:
                      description: Result is Held, or the kind of refusal.
                      enum:
                      - Held
                      - NoCapacity
                      - Quota
                      - Credentials
                      - InvalidRequest
                      - Unreachable
                      type: string
                    scope:
                      description: Scope is how much a refusal rules out.
                      enum:
                      - Claim
                      - Offer
                      - Region
                      - Account
                      type: string
                    time:
                      description: Time is when the answer came.
                      format: date-time
                      type: string
                  required:
                  - account
                  - capacityType
                  - instanceType
                  - number
                  - provider
                  - region
                  - result
                  - time
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              billing:
                description: Billing is the time for which the instance is paid.
                properties:
                  from:
                    description: From is when the instance was first held.
                    format: date-time
                    type: string
                  spent:
                    description: Spent is the cost up to SpentTime, in US dollars
                      at list price. It is empty when the price is unknown.
                    type: string
                  spentTime:
                    description: SpentTime is when Spent was last brought up to date.
                    format: date-time
                    type: string
                  until:
                    description: Until is when an instance that ended under its Pod
                      was seen to be gone.
                    format: date-time
                    type: string
                required:
                - from
                type: object
              expiryTime:
                description: ExpiryTime is when the provider may end the instance
                  for its age. It is empty if it never does.
                format: date-time
                type: string
              gang:
                description: Gang is how far the Pod has come as a member of its gang.
                properties:
                  address:
                    description: Address is the IP address at which the other members
                      reach this one.
                    type: string
                  peers:
                    description: Peers are the members' addresses, by rank. No member
                      starts until every one has them.
                    items:
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  succeeded:
                    description: Succeeded means that the Pod did its part, so its
                      end does not stop the others.
                    type: boolean
                type: object
              hourlyPrice:
                description: HourlyPrice is the list price of the held instance in
                  US dollars. It is empty when unknown.
                type: string
              instanceID:
                description: InstanceID is the provider's name for the current attempt's
                  instance.
                type: string
              launchTime:
                description: LaunchTime is when the provider accepted the current
                  attempt.
                format: date-time
                type: string
              message:
                description: Message says what the claim is waiting for, or why its
                  instance ended.
                type: string
              phase:
                default: Provisioning
                description: Phase is Provisioning, Bound, Terminating or Terminated.
                enum:
                - Provisioning
                - Bound
                - Terminating
                - Terminated
                type: string
              revocation:
                description: Revocation is set when Nebula takes the instance away
                  from a Pod that still wants it.
                properties:
                  message:
                    description: Message becomes the Pod's.
                    type: string
                  reason:
                    description: Reason is BudgetExhausted, GangMemberFailed, GangIncomplete,
                      GangTimeout or LocalRoomLost. A Pod that is stopped gets it.
                    type: string
                required:
                - message
                - reason
                type: object
              routes:
                description: Routes lead to the ports of the Pod that Services select.
                items:
                  description: Route has the gateway relay one of its ports to a port
                    of a claim's Pod.
                  properties:
                    gatewayPort:
                      description: GatewayPort is the port of every gateway replica
                        that leads to it.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                    port:
                      description: Port of the Pod.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                  required:
                  - gatewayPort
                  - port
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
