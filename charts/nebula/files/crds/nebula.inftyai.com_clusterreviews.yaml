---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterreviews.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    kind: ClusterReview
    listKind: ClusterReviewList
    plural: clusterreviews
    singular: clusterreview
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ClusterReview is a Review of every namespace.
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
            description: ReviewSpec is a question.
            properties:
              accelerators:
                description: Accelerators are the GPUs to list offers for, such as
                  H100, H100:8 or CPU. None means one of each type.
                items:
                  maxLength: 80
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              cheapest:
                description: Cheapest keeps one offer of each accelerator, provider
                  and capacity type.
                type: boolean
              nodePool:
                description: NodePool narrows the offers to one pool's.
                maxLength: 63
                type: string
              objects:
                description: |-
                  Objects are the manifests to plan: workloads, and their PodGroups, Disks and ServiceAccounts. In a ClusterReview they may include
                  NodePools, Queues and Namespaces, which stand in for the cluster's.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              topic:
                description: Topic is Plan, Offers, Cost or Health.
                enum:
                - Plan
                - Offers
                - Cost
                - Health
                type: string
            required:
            - topic
            type: object
          status:
            description: ReviewStatus is the answer. Amounts are in US dollars at
              list prices, and empty when unknown.
            properties:
              answered:
                description: Answered is set when the rest is.
                type: boolean
              costs:
                description: Costs answer Cost.
                items:
                  description: Spend is what a pool, a queue or a namespace costs.
                    In a Review it counts only that namespace's Pods.
                  properties:
                    budget:
                      description: Budget is the whole pool's or queue's, such as
                        500.00/Month.
                      type: string
                    day:
                      description: Day is the spend today, in UTC.
                      type: string
                    hourly:
                      description: Hourly is the price of the instances that are held.
                      type: string
                    kind:
                      description: Kind is NodePool, Queue or Namespace.
                      type: string
                    month:
                      description: Month is the spend this month.
                      type: string
                    name:
                      description: Name of the pool, queue or namespace.
                      type: string
                    week:
                      description: Week is the spend since Monday.
                      type: string
                  required:
                  - day
                  - hourly
                  - kind
                  - month
                  - name
                  - week
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              error:
                description: Error says why there is no answer.
                type: string
              findings:
                description: Findings answer Health.
                items:
                  description: Finding is the outcome of a check.
                  properties:
                    check:
                      description: Check names what was looked at.
                      type: string
                    fix:
                      description: Fix says what to do, unless the verdict is OK.
                      type: string
                    message:
                      description: Message says what was found.
                      type: string
                    verdict:
                      description: Verdict is OK, Skipped, Warning or Failed.
                      enum:
                      - OK
                      - Skipped
                      - Warning
                      - Failed
                      type: string
                  required:
                  - check
                  - message
                  - verdict
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodePools:
                description: NodePools are those that the namespace may use, whatever
                  the topic.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              offers:
                description: Offers answer Offers.
                items:
                  description: Offer is something that a provider rents.
                  properties:
                    accelerator:
                      description: Accelerator is the GPU type and count, such as
                        H100:8, or empty for CPU only.
                      type: string
                    capacityType:
                      description: CapacityType is Spot or OnDemand.
                      enum:
                      - Spot
                      - OnDemand
                      type: string
                    hourlyPrice:
                      description: HourlyPrice is for one instance.
                      type: string
                    instanceType:
                      description: InstanceType, in the provider's own words. On provider
                        local it is the node.
                      type: string
                    nodePools:
                      description: NodePools are those that may take it.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    note:
                      description: Note says how the offer differs from what was asked
                        for.
                      type: string
                    provider:
                      description: Provider of the instance.
                      type: string
                    region:
                      description: Region, in the provider's own words.
                      type: string
                    unavailable:
                      description: Unavailable says why it cannot be taken now.
                      type: string
                  required:
                  - provider
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              warnings:
                description: Warnings say what the answer leaves out.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              workloads:
                description: Workloads answer Plan.
                items:
                  description: WorkloadPlan is what would become of a workload's Pods
                    if it were created now.
                  properties:
                    hourlyCost:
                      description: HourlyCost is that of the Pods that would start.
                      type: string
                    kind:
                      description: Kind of the workload.
                      type: string
                    losers:
                      description: Losers are the pool's other offers, the best first,
                        and its providers that have none.
                      items:
                        description: Loser is an offer that would not be taken.
                        properties:
                          accelerator:
                            description: Accelerator is the GPU type and count, such
                              as H100:8, or empty for CPU only.
                            type: string
                          capacityType:
                            description: CapacityType is Spot or OnDemand.
                            enum:
                            - Spot
                            - OnDemand
                            type: string
                          hourlyPrice:
                            description: HourlyPrice is for one instance.
                            type: string
                          instanceType:
                            description: InstanceType, in the provider's own words.
                              On provider local it is the node.
                            type: string
                          note:
                            description: Note says how the offer differs from what
                              was asked for.
                            type: string
                          provider:
                            description: Provider of the instance.
                            type: string
                          region:
                            description: Region, in the provider's own words.
                            type: string
                          why:
                            description: Why it loses.
                            type: string
                        required:
                        - provider
                        - why
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    moreLosers:
                      description: MoreLosers counts those that are not listed.
                      format: int32
                      type: integer
                    name:
                      description: Name of the workload.
                      type: string
                    namespace:
                      description: Namespace of the workload.
                      type: string
                    placements:
                      description: Placements say where Pods would be tried first.
                      items:
                        description: Placement is an offer that some Pods would take.
                        properties:
                          accelerator:
                            description: Accelerator is the GPU type and count, such
                              as H100:8, or empty for CPU only.
                            type: string
                          capacityType:
                            description: CapacityType is Spot or OnDemand.
                            enum:
                            - Spot
                            - OnDemand
                            type: string
                          hourlyPrice:
                            description: HourlyPrice is for one instance.
                            type: string
                          instanceType:
                            description: InstanceType, in the provider's own words.
                              On provider local it is the node.
                            type: string
                          note:
                            description: Note says how the offer differs from what
                              was asked for.
                            type: string
                          pods:
                            description: Pods that would take it.
                            format: int32
                            type: integer
                          provider:
                            description: Provider of the instance.
                            type: string
                          region:
                            description: Region, in the provider's own words.
                            type: string
                        required:
                        - pods
                        - provider
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    pods:
                      description: Pods is how many it runs at one time.
                      format: int32
                      type: integer
                    waits:
                      description: Waits say why the other Pods would not start.
                      items:
                        description: Wait is why some Pods would not start.
                        properties:
                          message:
                            description: Message explains it.
                            type: string
                          pods:
                            description: Pods that it holds back.
                            format: int32
                            type: integer
                          reason:
                            description: Reason is one of the condition Placed, or
                              PodRefused.
                            type: string
                        required:
                        - message
                        - pods
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    warnings:
                      description: Warnings are what creating the Pods would print.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - kind
                  - name
                  - namespace
                  - pods
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
