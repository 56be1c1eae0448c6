---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: disks.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: Disk
    listKind: DiskList
    plural: disks
    singular: disk
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.size
      name: Size
      type: string
    - jsonPath: .status.provider
      name: Provider
      type: string
    - jsonPath: .status.region
      name: Region
      type: string
    - jsonPath: .status.holder.pod
      name: Pod
      type: string
    - jsonPath: .status.volumeID
      name: Volume
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Disk is storage at a provider that outlives instances. Deleting
          it deletes its files.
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
            description: DiskSpec describes a Disk.
            properties:
              size:
                anyOf:
                - type: integer
                - type: string
                description: Size of the disk, from 1Gi to 16Ti. It cannot be changed.
                maxLength: 32
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be from 1Gi to 16Ti, with its unit, such as 100Gi
                  rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Gi'))
                    >= 0 && quantity(string(self)).compareTo(quantity('16Ti')) <=
                    0
                - message: a Disk cannot be resized; copy its files to a new one
                  rule: '!isQuantity(string(self)) || quantity(string(self)).compareTo(quantity(string(oldSelf)))
                    == 0'
            required:
            - size
            type: object
          status:
            default: {}
            description: DiskStatus is what is known of a Disk's volume. It is saved
              before a provider is called.
            properties:
              account:
                description: Account is the cloud account or member cluster. Its credentials
                  are kept while the Disk lasts.
                type: string
              holder:
                description: Holder is set from before a launch until its instance
                  is confirmed gone.
                properties:
                  attempt:
                    description: Attempt is the NodeClaim's attempt.
                    format: int32
                    type: integer
                  claim:
                    description: Claim names the Pod's NodeClaim.
                    type: string
                  claimUID:
                    description: ClaimUID identifies that NodeClaim.
                    type: string
                  pod:
                    description: Pod that the launch is for.
                    type: string
                required:
                - attempt
                - claim
                - claimUID
                - pod
                type: object
              message:
                description: Message says why the Disk is Lost, or what its deletion
                  waits for.
                type: string
              phase:
                default: Pending
                description: Phase is Pending, Provisioning, Bound or Lost.
                enum:
                - Pending
                - Provisioning
                - Bound
                - Lost
                type: string
              provider:
                description: Provider that has the volume.
                type: string
              region:
                description: Region is empty if every region of the account can mount
                  the volume.
                type: string
              serial:
                description: Serial counts the volumes that launches have asked for.
                  With the Disk's UID it is the current one's key.
                format: int32
                type: integer
              volumeID:
                description: 'VolumeID is the provider''s name for the volume. It
                  is output: a volume is only ever found by its key.'
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
