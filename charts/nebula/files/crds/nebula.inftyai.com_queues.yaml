---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: queues.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: Queue
    listKind: QueueList
    plural: queues
    shortNames:
    - nq
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .status.pending
      name: Pending
      type: integer
    - jsonPath: .status.running
      name: Running
      type: integer
    - jsonPath: .status.cost.hourly
      name: Hourly
      type: string
    - jsonPath: .status.cost.spent
      name: Spent
      type: string
    - jsonPath: .spec.budget.amount
      name: Budget
      type: string
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Queue is one quota across every provider and member cluster,
          for the Pods that name it.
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
            default: {}
            description: QueueSpec is a quota, and a place in the order of admission.
            properties:
              budget:
                description: Budget bounds what the queue's Pods spend, in all pools.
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
              capability:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: |-
                  Capability is the most that the queue's Pods may request together, on all providers: pods, cpu, memory,
                  ephemeral-storage and nvidia.com/gpu. What it does not name is unlimited.
                maxProperties: 5
                type: object
                x-kubernetes-validations:
                - message: may name only pods, cpu, memory, ephemeral-storage and
                    nvidia.com/gpu
                  rule: self.all(name, name in ['pods', 'cpu', 'memory', 'ephemeral-storage',
                    'nvidia.com/gpu'])
                - message: each amount must be a quantity, such as 2, 500m or 16Gi
                  rule: self.all(name, type(self[name]) == int || isQuantity(self[name]))
                - message: no amount may be negative
                  rule: 'self.all(name, type(self[name]) == int ? self[name] >= 0
                    : !self[name].startsWith(''-''))'
              namespaceSelector:
                description: NamespaceSelector says who may use the queue. Omitted,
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
              priority:
                description: Priority puts the queue's Pods ahead of those of every
                  queue with a lower one. Pods with no queue have 0.
                format: int32
                type: integer
              state:
                default: Open
                description: State is Open, or Closed to keep new Pods waiting. Running
                  ones go on.
                enum:
                - Open
                - Closed
                type: string
              weight:
                default: 1
                description: Weight is the queue's share among the queues of its priority.
                format: int32
                maximum: 1000000
                minimum: 1
                type: integer
            type: object
          status:
            description: QueueStatus is what a queue holds now.
            properties:
              allocated:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: Allocated is how much of the capability is taken, by
                  Pods that have capacity or have asked a provider for it.
                type: object
              conditions:
                description: Conditions holds Ready, with reason Open or Closed, and
                  BudgetExhausted while the budget is spent.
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
              pending:
                description: Pending counts the Pods that wait to be placed.
                format: int32
                type: integer
              running:
                description: Running counts the Pods that hold capacity.
                format: int32
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: 'the name must fit in a Pod label: at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
