---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: sandboxes.nebula.inftyai.com
spec:
  group: nebula.inftyai.com
  names:
    categories:
    - nebula
    kind: Sandbox
    listKind: SandboxList
    plural: sandboxes
    shortNames:
    - sb
    singular: sandbox
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.nodePoolRef
      name: Pool
      type: string
    - jsonPath: .spec.acceleratorType
      name: Accelerator
      type: string
    - jsonPath: .status.expiryTime
      name: Expires
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .spec.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.endpoint
      name: Endpoint
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Sandbox is one interactive machine, backed by a Pod of the same
          name.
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
            description: SandboxSpec describes one interactive machine. In a Sandbox,
              its pool, image, GPUs, resources, env and disks cannot be changed.
            properties:
              acceleratorType:
                description: AcceleratorType is the GPU type, in any letter case.
                  It is required with a GPU count.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a GPU type such as A100-80GB; the count goes in
                    the nvidia.com/gpu limit
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              disks:
                description: Disks keep files while the Sandbox is suspended. They
                  cannot be changed.
                items:
                  description: SandboxDisk asks for storage that outlives a Sandbox's
                    instance.
                  properties:
                    mountPath:
                      description: MountPath is where the container sees it.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must be an absolute path such as /workspace, with
                          no ':', '.' or '..', and not /, /dev, /proc or /sys
                        rule: self.matches('^(/[^/:[:cntrl:]]+)+/?$') && !self.matches('/[.][.]?(/|$)|^/(dev|proc|sys)(/|$)')
                    name:
                      description: Name of the Disk in the Sandbox's namespace. It
                        is created unless it exists.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    reclaimPolicy:
                      default: Retain
                      description: ReclaimPolicy is Retain, which keeps the Disk when
                        the Sandbox is deleted, or Delete.
                      enum:
                      - Retain
                      - Delete
                      type: string
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Size of the disk, from 1Gi to 16Ti. A Disk that
                        exists must be at least as large.
                      maxLength: 32
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be from 1Gi to 16Ti, with its unit, such as
                          100Gi
                        rule: isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Gi'))
                          >= 0 && quantity(string(self)).compareTo(quantity('16Ti'))
                          <= 0
                  required:
                  - mountPath
                  - name
                  - size
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: each disk needs a mountPath of its own
                  rule: self.all(a, self.exists_one(b, a.mountPath == b.mountPath))
              env:
                description: Env is the container's environment. Like a Pod's, it
                  can read any Secret in the namespace.
                items:
                  description: EnvVar represents an environment variable present in
                    a Container.
                  properties:
                    name:
                      description: |-
                        Name of the environment variable.
                        May consist of any printable ASCII characters except '='.
                      type: string
                    value:
                      description: |-
                        Variable references $(VAR_NAME) are expanded
                        using the previously defined environment variables in the container and
                        any service environment variables. If a variable cannot be resolved,
                        the reference in the input string will be unchanged. Double $$ are reduced
                        to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                        "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                        Escaped references will never be expanded, regardless of whether the variable
                        exists or not.
                        Defaults to "".
                      type: string
                    valueFrom:
                      description: Source for the environment variable's value. Cannot
                        be used if value is not empty.
                      properties:
                        configMapKeyRef:
                          description: Selects a key of a ConfigMap.
                          properties:
                            key:
                              description: |-
                                The key to select from the ConfigMap's Data field.
                                Keys in the BinaryData field are not currently propagated to container env vars.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the ConfigMap or its key
                                must be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                        fieldRef:
                          description: |-
                            Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                            spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                          properties:
                            apiVersion:
                              description: Version of the schema the FieldPath is
                                written in terms of, defaults to "v1".
                              type: string
                            fieldPath:
                              description: Path of the field to select in the specified
                                API version.
                              type: string
                          required:
                          - fieldPath
                          type: object
                          x-kubernetes-map-type: atomic
                        fileKeyRef:
                          description: |-
                            FileKeyRef selects a key of the env file.
                            Requires the EnvFiles feature gate to be enabled.
                          properties:
                            key:
                              description: |-
                                The key within the env file. An invalid key will prevent the pod from starting.
                                The keys defined within a source may consist of any printable ASCII characters except '='.
                                During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                              type: string
                            optional:
                              default: false
                              description: |-
                                Specify whether the file or its key must be defined. If the file or key
                                does not exist, then the env var is not published.
                                If optional is set to true and the specified key does not exist,
                                the environment variable will not be set in the Pod's containers.

                                If optional is set to false and the specified key does not exist,
                                an error will be returned during Pod creation.
                              type: boolean
                            path:
                              description: |-
                                The path within the volume from which to select the file.
                                Must be relative and may not contain the '..' path or start with '..'.
                              type: string
                            volumeName:
                              description: The name of the volume mount containing
                                the env file.
                              type: string
                          required:
                          - key
                          - path
                          - volumeName
                          type: object
                          x-kubernetes-map-type: atomic
                        resourceFieldRef:
                          description: |-
                            Selects a resource of the container: only resources limits and requests
                            (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                          properties:
                            containerName:
                              description: 'Container name: required for volumes,
                                optional for env vars'
                              type: string
                            divisor:
                              anyOf:
                              - type: integer
                              - type: string
                              description: Specifies the output format of the exposed
                                resources, defaults to "1"
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            resource:
                              description: 'Required: resource to select'
                              type: string
                          required:
                          - resource
                          type: object
                          x-kubernetes-map-type: atomic
                        secretKeyRef:
                          description: Selects a key of a secret in the pod's namespace
                          properties:
                            key:
                              description: The key of the secret to select from.  Must
                                be a valid secret key.
                              type: string
                            name:
                              default: ""
                              description: |-
                                Name of the referent.
                                This field is effectively required, but due to backwards compatibility is
                                allowed to be empty. Instances of this type with an empty value here are
                                almost certainly wrong.
                                More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                              type: string
                            optional:
                              description: Specify whether the Secret or its key must
                                be defined
                              type: boolean
                          required:
                          - key
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a divisor must be one unit, such as 1, 1m or 1Mi
                  rule: self.all(e, !e.?valueFrom.?resourceFieldRef.?divisor.hasValue()
                    || type(e.valueFrom.resourceFieldRef.divisor) == int || e.valueFrom.resourceFieldRef.divisor
                    in ['0', '1', '1m', '1k', '1M', '1G', '1T', '1P', '1E', '1Ki',
                    '1Mi', '1Gi', '1Ti', '1Pi', '1Ei'])
              expose:
                description: |-
                  Expose publishes the first of ports over HTTP, to anyone who can reach the cluster's ingress. It is a name
                  under the install's domain, such as notebook, or a full host name, such as notebook.example.com.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be a name such as notebook or notebook.example.com:
                    lower case, and no scheme, port, path, wildcard or IP address'
                  rule: self.matches('^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?[.])*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
                    && !self.matches('[.][0-9]+$')
              idleTimeout:
                description: IdleTimeout has Nebula set suspend once the Sandbox has
                  had no open connection, traffic or compute for this long.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of 1s or more, such as 30m or 2h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1s')
              image:
                default: ubuntu:24.04
                description: Image is the container image. It needs /bin/sh and sleep.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must be an image reference with no spaces, such as ubuntu:24.04
                  rule: self.matches('^[!-~]+$')
              nodePoolRef:
                description: NodePoolRef names the NodePool that places the Sandbox.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a NodePool: lower-case letters, digits,
                    ''-'' and ''.'''
                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
              ports:
                description: Ports are the TCP ports of a Service that has the Sandbox's
                  name.
                items:
                  description: SandboxPort is a TCP port on which a Sandbox listens.
                  properties:
                    name:
                      description: Name of the port in the Service. It is tcp-PORT
                        by default.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    port:
                      description: Port is the number, in the Sandbox and in the Service
                        alike.
                      format: int32
                      maximum: 65535
                      minimum: 1
                      type: integer
                  required:
                  - port
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - port
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: two ports have the same name
                  rule: self.all(p, !has(p.name) || self.exists_one(q, has(q.name)
                    && q.name == p.name))
              resources:
                description: Resources of the container. The nvidia.com/gpu limit
                  is the GPU count, 1 by default.
                properties:
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Limits are the most that the container may use.
                    maxProperties: 8
                    type: object
                    x-kubernetes-validations:
                    - message: each amount must be a quantity, such as 2, 500m or
                        16Gi
                      rule: self.all(k, type(self[k]) == int || isQuantity(self[k]))
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Requests are the least that the instance must have.
                    maxProperties: 8
                    type: object
                    x-kubernetes-validations:
                    - message: each amount must be a quantity, such as 2, 500m or
                        16Gi
                      rule: self.all(k, type(self[k]) == int || isQuantity(self[k]))
                type: object
              sshKeys:
                description: SSHKeys are the public keys that may log in, each as
                  a line of authorized_keys without options.
                items:
                  description: SSHKey is a public key, as a line of authorized_keys.
                  maxLength: 4096
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a private key was given; keep it secret, and give the line
                    in its .pub file
                  rule: self.all(k, !k.contains('PRIVATE KEY') && !k.contains('PuTTY-User-Key-File'))
                - message: 'each item must be one public key with no options, as in
                    ~/.ssh/id_ed25519.pub: ssh-ed25519 AAAA... comment'
                  rule: self.all(k, k.matches(r'^[\s\x{feff}]*(ssh-ed25519[ \t]+AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}|(ssh-rsa|(sk-)?ecdsa-sha2-nistp\S+|sk-ssh-ed25519\S+)[
                    \t]+AAAA[A-Za-z0-9+/]{90,}=*)([ \t].*)?\s*$'))
              suspend:
                description: Suspend releases the instance and keeps the disks; all
                  other files are lost. Clearing it resumes the Sandbox.
                type: boolean
              ttl:
                description: |-
                  TTL is how long the Sandbox lives, counted from when it is first Ready. Omitted, it lives until
                  deleted. It can be changed until the Sandbox has ended.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration of 1s or more, such as 90m or 48h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                    >= duration('1s')
            required:
            - nodePoolRef
            type: object
            x-kubernetes-validations:
            - message: the machine cannot be changed; create a new Sandbox
              rule: 'self.nodePoolRef == oldSelf.nodePoolRef && self.image == oldSelf.image
                && (has(self.acceleratorType) ? has(oldSelf.acceleratorType) && self.acceleratorType
                == oldSelf.acceleratorType : !has(oldSelf.acceleratorType))'
            - fieldPath: .env
              message: the machine cannot be changed; create a new Sandbox
              rule: 'has(self.env) && has(oldSelf.env) ? self.env == oldSelf.env :
                size(self.?env.orValue([])) == size(oldSelf.?env.orValue([]))'
            - fieldPath: .resources
              message: the machine cannot be changed; create a new Sandbox
              rule: size(self.?resources.?limits.orValue({})) == size(oldSelf.?resources.?limits.orValue({}))
                && size(self.?resources.?requests.orValue({})) == size(oldSelf.?resources.?requests.orValue({}))
            - fieldPath: .resources.limits
              message: the machine cannot be changed; create a new Sandbox
              rule: '!self.?resources.?limits.hasValue() || self.resources.limits.all(k,
                oldSelf.?resources.?limits[?k].hasValue() && (type(self.resources.limits[k])
                == int ? dyn(string(self.resources.limits[k])) : self.resources.limits[k])
                == (type(oldSelf.resources.limits[k]) == int ? dyn(string(oldSelf.resources.limits[k]))
                : oldSelf.resources.limits[k]))'
            - fieldPath: .resources.requests
              message: the machine cannot be changed; create a new Sandbox
              rule: '!self.?resources.?requests.hasValue() || self.resources.requests.all(k,
                oldSelf.?resources.?requests[?k].hasValue() && (type(self.resources.requests[k])
                == int ? dyn(string(self.resources.requests[k])) : self.resources.requests[k])
                == (type(oldSelf.resources.requests[k]) == int ? dyn(string(oldSelf.resources.requests[k]))
                : oldSelf.resources.requests[k]))'
            - fieldPath: .disks
              message: disks cannot be changed; create a new Sandbox
              rule: 'has(self.disks) && has(oldSelf.disks) ? size(self.disks) == size(oldSelf.disks)
                && self.disks.all(d, oldSelf.disks.exists(o, d.name == o.name && d.mountPath
                == o.mountPath && d.reclaimPolicy == o.reclaimPolicy && quantity(string(d.size)).compareTo(quantity(string(o.size)))
                == 0)) : size(self.?disks.orValue([])) == size(oldSelf.?disks.orValue([]))'
            - fieldPath: .ports
              message: expose leads to the first of ports, so list one
              reason: FieldValueRequired
              rule: '!has(self.expose) || has(self.ports) && size(self.ports) > 0'
            - fieldPath: .acceleratorType
              message: a GPU count needs an acceleratorType, such as H100
              reason: FieldValueRequired
              rule: has(self.acceleratorType) || [self.?resources.?limits[?'nvidia.com/gpu'],
                self.?resources.?requests[?'nvidia.com/gpu']].all(n, n.orValue(0)
                == 0 || n.orValue(0) == '0')
          status:
            description: SandboxStatus is what a Sandbox is doing.
            properties:
              conditions:
                description: Conditions holds Ready, and Exposed if the Sandbox has
                  ports.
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
              endpoint:
                description: Endpoint is a URL that reaches the Sandbox, if its provider
                  gives one.
                type: string
              expiryTime:
                description: 'ExpiryTime is when the Sandbox gives up its instance:
                  at its TTL, or sooner if its provider limits an instance''s life.'
                format: date-time
                type: string
              phase:
                description: Phase is Pending, Provisioning, Initializing, Ready,
                  Suspending, Suspended, Failed or Expired.
                enum:
                - Pending
                - Provisioning
                - Initializing
                - Ready
                - Suspending
                - Suspended
                - Failed
                - Expired
                type: string
              podName:
                description: PodName names the Pod, once there is one.
                type: string
              podUID:
                description: PodUID identifies the Sandbox's one Pod. Only a suspension
                  makes way for another.
                type: string
              readyTime:
                description: ReadyTime is when the Sandbox was first Ready.
                format: date-time
                type: string
              sshHostKey:
                description: SSHHostKey is the public key by which the Sandbox identifies
                  itself to SSH clients. It lasts as long as the Sandbox.
                type: string
              url:
                description: URL is where expose has published the Sandbox.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name must fit in a Pod label: at most 63 characters'
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.ttl
          message: the Sandbox has ended, so its ttl cannot be changed; create a new
            one
          rule: '!(oldSelf.?status.?phase.orValue(''Pending'') in [''Expired'', ''Failed''])
            || duration(self.spec.?ttl.orValue(''0s'')) == duration(oldSelf.spec.?ttl.orValue(''0s''))'
        - fieldPath: .spec.ports
          message: the Sandbox's name becomes its Service's, so it must start with
            a letter and have no dots
          rule: '!has(self.spec.ports) || size(self.spec.ports) == 0 || self.metadata.name.matches(''^[a-z][-a-z0-9]*$'')'
        - fieldPath: .spec.suspend
          message: the Sandbox has ended, so it cannot be resumed; create a new one
          rule: '!(oldSelf.?status.?phase.orValue(''Pending'') in [''Expired'', ''Failed''])
            || self.spec.?suspend.orValue(false) || !oldSelf.spec.?suspend.orValue(false)'
    served: true
    storage: true
    subresources:
      status: {}
