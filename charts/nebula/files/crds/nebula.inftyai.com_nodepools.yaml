---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodepools.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    shortNames:
    - np
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.providers[*].name
      name: Providers
      type: string
    - jsonPath: .spec.strategy
      name: Strategy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.cost.hourly
      name: Hourly
      type: string
    - jsonPath: .status.cost.spent
      name: Spent
      type: string
    - jsonPath: .spec.budget.amount
      name: Budget
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodePool says where the Pods that name it may run.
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
            description: NodePoolSpec is the policy for placing Pods.
            properties:
              allowPrivileged:
                description: |-
                  AllowPrivileged lets Pods use what the baseline Pod Security Standard forbids, such as privileged
                  containers, NET_ADMIN and host paths. Such a Pod controls its instance, and can use the instance's role.
                type: boolean
              budget:
                description: Budget bounds what the pool spends. An offer with no
                  known price cannot pass it.
                properties:
                  amount:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'Amount in US dollars. Quote a decimal: "12.50".'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be US dollars below a billion, with at most six
                        decimals, such as 50 or '12.50'
                      rule: 'type(self) == int ? self >= 0 && self < 1000000000 :
                        self.matches(''^[0-9]{1,9}([.][0-9]{1,6})?$'')'
                  onExhaustion:
                    default: Hold
                    description: OnExhaustion is Hold, which keeps new Pods waiting,
                      or Stop, which also stops running ones.
                    enum:
                    - Hold
                    - Stop
                    type: string
                  period:
                    description: Period is a calendar Day, Week (from Monday) or Month,
                      in UTC.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                required:
                - amount
                - period
                type: object
              capacityTypes:
                default:
                - OnDemand
                - Spot
                description: CapacityTypes that may be bought, in order of preference.
                items:
                  description: CapacityType is a way of buying an instance.
                  enum:
                  - Spot
                  - OnDemand
                  type: string
                maxItems: 2
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a capacity type may be listed only once
                  rule: size(self) < 2 || self[0] != self[1]
              clusterAccess:
                description: |-
                  ClusterAccess lists the Services of this cluster that the pool's Pods may call by their DNS names.
                  A provider that cannot carry such calls is passed over.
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
                x-kubernetes-list-map-keys:
                - namespace
                - name
                x-kubernetes-list-type: map
              egress:
                description: Egress limits where the pool's Pods may connect to. A
                  provider that cannot enforce it is passed over.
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
                description: Failover tunes how a Pod moves on from an offer that
                  has no capacity.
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
              limits:
                description: Limits bound what the pool rents at one time. An offer
                  with no known price cannot pass one in dollars.
                properties:
                  gpus:
                    description: GPUs is the most that its instances have in all,
                      including any that their Pods did not ask for.
                    format: int32
                    minimum: 0
                    type: integer
                  hourlyCost:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'HourlyCost is the most that its instances cost together,
                      in US dollars an hour. Quote a decimal: "12.50".'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be US dollars below a billion, with at most six
                        decimals, such as 50 or '12.50'
                      rule: 'type(self) == int ? self >= 0 && self < 1000000000 :
                        self.matches(''^[0-9]{1,9}([.][0-9]{1,6})?$'')'
                  instances:
                    description: Instances is the most that the pool holds at once.
                    format: int32
                    minimum: 0
                    type: integer
                  maxInstancePrice:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'MaxInstancePrice is the most that one instance costs,
                      in US dollars an hour. Quote a decimal: "12.50".'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be US dollars below a billion, with at most six
                        decimals, such as 50 or '12.50'
                      rule: 'type(self) == int ? self >= 0 && self < 1000000000 :
                        self.matches(''^[0-9]{1,9}([.][0-9]{1,6})?$'')'
                type: object
              namespaceSelector:
                description: NamespaceSelector says who may use the pool. Omitted,
                  every namespace may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: an expression is In or NotIn with values, or Exists or
                    DoesNotExist with none
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && size(e.values) > 0 ? e.operator == ''In'' ||
                    e.operator == ''NotIn'' : e.operator == ''Exists'' || e.operator
                    == ''DoesNotExist'')'
              providers:
                description: Providers that may run the pool's Pods, in order of preference.
                items:
                  description: PoolProvider admits one provider to a pool.
                  properties:
                    name:
                      description: Name of the provider, such as aws, modal or kubernetes;
                        or local, for this cluster's real nodes.
                      maxLength: 32
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    regions:
                      description: 'Regions, in order of preference: the provider''s
                        own names, or the groups us, eu, ap, ca and sa. None means
                        all.'
                      items:
                        maxLength: 63
                        minLength: 1
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    weight:
                      description: Weight is the provider's share of Pods under strategy
                        Weighted.
                      format: int32
                      maximum: 1000000
                      minimum: 1
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 8
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a provider may be listed only once; put all its regions
                    in one entry
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              requireQueue:
                description: RequireQueue refuses the Pods that name no Queue.
                type: boolean
              sharedVolumes:
                description: |-
                  SharedVolumes are the Modal Volumes that every namespace of the pool mounts under the same name.
                  Any other name gives each namespace a Volume of its own.
                items:
                  pattern: ^[A-Za-z0-9][-A-Za-z0-9._]{0,62}$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              strategy:
                default: Ordered
                description: Strategy ranks offers within a capacity type.
                enum:
                - Ordered
                - LowestPrice
                - Weighted
                type: string
            required:
            - providers
            type: object
            x-kubernetes-validations:
            - message: strategy Weighted needs a weight on every provider
              rule: self.strategy != 'Weighted' || self.providers.all(p, has(p.weight)
                || p.name == 'local' && self.providers[0].name == 'local')
          status:
            description: NodePoolStatus is what a pool runs now.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready, with reason Valid or UnknownProvider; BudgetExhausted while the budget is spent; and
                  BillingLimited while a spending limit at a provider stops launches.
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
              cost:
                description: Cost is the hourly cost and the spend so far.
                properties:
                  day:
                    description: Day is the spend in the day of Through.
                    type: string
                  hourly:
                    description: Hourly is the sum of the prices of the instances
                      that it holds or has asked for.
                    type: string
                  month:
                    description: Month is the spend in the month of Through.
                    type: string
                  spent:
                    description: Spent is the spend in the budget's period, or this
                      month if there is no budget, in whole cents.
                    type: string
                  through:
                    description: Through is the moment up to which spend is counted.
                      A new manager goes on from there.
                    format: date-time
                    type: string
                  week:
                    description: Week is the spend in the week of Through.
                    type: string
                required:
                - day
                - hourly
                - month
                - spent
                - through
                - week
                type: object
              placed:
                additionalProperties:
                  format: int32
                  type: integer
                description: Placed counts the instances that the pool holds, by provider.
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name must fit in a Pod label: at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
