# values.schema.json and docs/reference/values.md are generated from this file
# by `go run ./tests/chart/gen`. A line that starts with "#>" shows a key that
# is unset by default; "@schema" adds JSON Schema keywords to the key below it.

# @section Providers

providers:
  kubernetes:
    # `false` retires the provider: it takes no new Pods, and still releases the instances it has.
    # Giving a cluster turns it on. Unset, an upgrade leaves it as it is.
    #> enabled: true
    clusters: {}
      # A member cluster. Its name is its region: up to 63 lower-case letters, digits and inner hyphens.
      # @schema propertyNames: {pattern: "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"}
      #> <name>:
        # A self-contained kubeconfig, for `--set-file`. At most 256 KiB.
        #> kubeconfig: ""
        # Instead of `kubeconfig`: a Secret in the release's namespace with the key `kubeconfig`.
        #> existingSecret: ""
        # `false` retires this cluster alone.
        #> enabled: true
        # Clusters with the same name here reach each other's Pod IPs, so a gang may be split across them.
        # @schema type: [string, integer]
        # @schema pattern: '^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$'
        #> network: ""
        # What a Pod's requests cost here, in US dollars an hour, each from 0 to 1000. Unset, the price is unknown.
        #> prices:
          # The price of one CPU.
          # @schema type: [number, string]
          #> cpuCore: "0.03"
          # The price of one GiB of memory.
          # @schema type: [number, string]
          #> memoryGiB: "0.004"
          # The price of one GPU, by the type that Pods ask for, such as `H100: 2.5`. Another type's price is unknown.
          # @schema patternProperties: {".": {type: [number, string, "null"]}}
          #> gpus: {}

  fake: {}
    # Turns on the simulated provider, which runs nothing and costs nothing. It is off until set to `true`;
    # unset, an upgrade leaves it as it is.
    #> enabled: true

  # Runs Pods in Modal Sandboxes. Give one source of credentials.
  # @schema dependencies: {tokenID: [tokenSecret], tokenSecret: [tokenID]}
  modal: {}
    # `false` retires the provider. Giving credentials turns it on. Unset, an upgrade leaves it as it is.
    #> enabled: true
    # The token's ID, for `--set-file`. Needs `tokenSecret`.
    #> tokenID: ""
    # The token's secret, for `--set-file`. Needs `tokenID`.
    #> tokenSecret: ""
    # Instead of the token pair: a whole `.modal.toml`, for `--set-file`. At most 64 KiB.
    #> credentialsFile: ""
    # The profile to use from the credentials file.
    # @schema type: [string, integer]
    #> profile: ""
    # Instead of the token pair: a Secret in the release's namespace with the keys `MODAL_TOKEN_ID` and
    # `MODAL_TOKEN_SECRET`, or `credentialsFile`.
    #> existingSecret: ""
    # Another API address, as an `http://` or `https://` URL.
    # @schema pattern: '^(https?://\S+)?$'
    #> endpoint: ""
    # The Modal environment to use. Unset, it is the profile's, or else the workspace's default.
    # @schema type: [string, integer]
    #> environment: ""
    # How long a sandbox may live, from `10s` to the default of `24h`.
    # @schema pattern: '^(\d+h)?(\d+m)?(\d+s)?$'
    #> maxLifetime: ""
    # How many sandboxes to create each second, from 0.1 to 1000. The default is 4; raise it with your workspace's limit.
    # @schema type: [number, string]
    #> createsPerSecond: 4
    # Registries, as `host` or `host:port`, that the manager may ask for an image's ENTRYPOINT although their address is not public.
    # @schema items: {type: string, pattern: '^[^\s/,@]+$'}
    #> trustedRegistries: []
    # Replaces built-in list prices, in US dollars an hour.
    #> prices:
      # The price of one GPU, by type, such as `H100: 3.5`.
      # @schema patternProperties: {".": {type: [number, string, "null"]}}
      #> gpus: {}
      # The price of one physical core, which is two vCPUs.
      # @schema type: [number, string]
      #> cpuCore: "0.14"
      # The price of one GiB of memory.
      # @schema type: [number, string]
      #> memoryGiB: "0.024"
      # What a broad region, such as `us`, multiplies the price by.
      # @schema type: [number, string]
      #> broadRegionFactor: "1.5"
      # What a narrow region, such as `us-east`, multiplies the price by.
      # @schema type: [number, string]
      #> narrowRegionFactor: "1.75"

  # Runs each Pod on its own EC2 instance. Give one source of credentials, or give the manager a role.
  # @schema dependencies: {accessKeyID: [secretAccessKey], secretAccessKey: [accessKeyID]}
  aws: {}
    # `false` retires the provider. Giving credentials turns it on. Unset, an upgrade leaves it as it is.
    #> enabled: true
    # The access key's ID, for `--set-file`. Needs `secretAccessKey`. Leave both out for IRSA or Pod Identity; for the node's instance role, also set `enabled`.
    #> accessKeyID: ""
    # The access key's secret, for `--set-file`. Needs `accessKeyID`.
    #> secretAccessKey: ""
    # Instead of the key pair: a whole AWS credentials file, for `--set-file`. At most 64 KiB.
    #> credentialsFile: ""
    # The profile to use from the credentials file.
    # @schema type: [string, integer]
    #> profile: ""
    # Instead of the key pair: a Secret in the release's namespace with the keys `AWS_ACCESS_KEY_ID` and
    # `AWS_SECRET_ACCESS_KEY`, or `credentialsFile`.
    #> existingSecret: ""
    # Another API address, as an `http://` or `https://` URL.
    # @schema pattern: '^(https?://\S+)?$'
    #> endpoint: ""
    # The regions that take new Pods. Unset, they are all that the account has enabled.
    # @schema items: {type: string, pattern: '^[a-z]{2,4}(-[a-z]+)+-\d{1,2}$'}
    #> regions: []
    # The IPv4 ranges that may reach the agent's port, such as the cluster's egress addresses. Unset, any may try.
    # @schema items: {type: string, pattern: '^(\d{1,3}\.){3}\d{1,3}(/\d{1,2})?$'}
    #> allowedCIDRs: []
    # The name or ARN of the instances' IAM instance profile, which pulls from ECR. Unset, they have none.
    #> instanceProfile: ""
    # More tags for all that Nebula creates. At most 45.
    # @schema patternProperties: {".": {type: [string, number, boolean, "null"]}}
    #> tags: {}
    # The version of the EKS-optimized AMI, and so of its kubelet: 1.31 or later. The default is 1.34.
    # @schema type: [string, number]
    # @schema pattern: '^(1\.\d\d)?$'
    #> kubernetesVersion: "1.34"
    # How long an instance runs on without hearing from the manager before it terminates itself. The default is `6h`.
    # @schema pattern: '^(\d+h)?(\d+m)?(\d+s)?$'
    #> silenceTimeout: ""
    # Networks, images and tags by region.
    #> perRegion:
      # The settings of one region, such as `us-east-1`.
      # @schema propertyNames: {pattern: '^[a-z]{2,4}(-[a-z]+)+-\d{1,2}$'}
      #> <name>:
        # Subnets of one VPC. Unset, they are the default VPC's.
        # @schema items: {type: string, pattern: '^subnet-[0-9a-z]+$'}
        #> subnets: []
        # Security groups to use in place of Nebula's own. They must let the manager reach the agent's port.
        # @schema items: {type: string, pattern: '^sg-[0-9a-z]+$'}
        #> securityGroups: []
        # Gives instances no public address, and has the manager dial their private one.
        #> privateAddress: false
        # Replaces `instanceProfile` in this region.
        #> instanceProfile: ""
        # The AMI of CPU-only instances, built on the EKS-optimized AL2023 AMI.
        # @schema pattern: '^(ami-[0-9a-z]+)?$'
        #> ami: ""
        # The AMI of GPU instances, built on its NVIDIA variant.
        # @schema pattern: '^(ami-[0-9a-z]+)?$'
        #> gpuAMI: ""
        # Adds to `tags` in this region.
        # @schema patternProperties: {".": {type: [string, number, boolean, "null"]}}
        #> tags: {}

# @section Image

image:
  # The manager's image, without a tag. A released chart names its own; with the source tree, build one and name it here.
  # @schema pattern: '^([^\s@/]+/)*[^\s@/:]+$'
  repository: localhost/nebula
  # The image's tag. Empty means the chart's `appVersion`. In a values file, quote a tag such as `"1.0"`.
  # @schema type: [string, integer]
  # @schema pattern: '^(\w[\w.-]{0,127})?$'
  tag: ""
  # Pins the image, as `sha256:...`. It wins over the tag.
  # @schema pattern: '^(sha256:[0-9a-f]{64})?$'
  digest: ""
  # When the kubelet pulls the image.
  # @schema enum: [Always, IfNotPresent, Never]
  pullPolicy: IfNotPresent

# Secrets for pulling the manager's image, each as `{name: ...}`.
# @schema items: {type: object}
imagePullSecrets: []

# @section Behaviour

kubelet:
  # Authenticates and authorizes callers of the kubelet API, as a real kubelet does. With `false`, anything
  # that can reach the manager can read the logs of Nebula's Pods and run commands in them.
  auth: true
  certificate:
    # Has each replica ask the cluster to sign the kubelet API's certificate, for an API server that verifies
    # kubelets. Until a request is approved and signed, the certificate is self-signed.
    request: false
    # Who signs it. On EKS, `beta.eks.amazonaws.com/app-serving`.
    # @schema pattern: '^[a-z0-9-]+(\.[a-z0-9-]+)+/[a-z0-9][a-z0-9.-]*$'
    signerName: kubernetes.io/kubelet-serving
    # Has each replica approve its own requests. It gives the manager the right to approve any request to that signer.
    selfApprove: false

metrics:
  # Serves `/metrics` over HTTPS, with a self-signed certificate, to a bearer token that is bound to the ClusterRole
  # `nebula-metrics-reader`. Scrape every endpoint of the Service `nebula-metrics`: only the leader reports on Pods and costs.
  enabled: true
  # The port of each replica, and of the Service.
  port: 8443
  serviceMonitor:
    # Has the Prometheus Operator, which must be installed, scrape every replica with a token that has only that role.
    enabled: false
    # How often, such as `30s`. Unset, it is Prometheus's own interval.
    # @schema pattern: '^([1-9][0-9]*(s|m))?$'
    #> interval: ""
    # More labels, such as those by which your Prometheus selects ServiceMonitors.
    labels: {}
  prometheusRule:
    # Gives the Prometheus Operator, which must be installed, Nebula's alerts.
    enabled: false
    # The names of alerts to leave out.
    # @schema items: {type: string}
    disabled: []
    # More labels, such as those by which your Prometheus selects PrometheusRules.
    labels: {}
  dashboard:
    # Puts the Grafana dashboard in the ConfigMap `nebula-dashboard`, with the label `grafana_dashboard: "1"`.
    enabled: false
    # More labels, or another value for that one.
    labels: {}

certManager:
  # Has cert-manager, which must be installed, issue the webhooks' certificate in place of the manager.
  enabled: false
  issuerRef: {}
    # Your issuer, which must put its CA in `ca.crt`. Unset, the chart makes a self-signed Issuer.
    #> name: ""
    # The issuer's kind, such as `ClusterIssuer`. The default is `Issuer`, in the release's namespace.
    #> kind: ""
    # The issuer's API group. The default is `cert-manager.io`.
    #> group: ""

# Sends Pods' service-account tokens to their instances, outside the cluster. It also gives the manager
# the right to create a token for any service account.
forwardServiceAccountTokens: false

timeouts:
  # How long an instance is held for a Pod that the scheduler has not bound. A duration such as `90s` or `1h30m`.
  bind: 5m
  # How long an instance may take to boot and pull its images.
  start: 15m

# How often providers are searched for instances that no NodeClaim records.
sweepInterval: 1m

# How much the manager logs.
# @schema enum: [debug, info, error]
logLevel: info

# More flags for the manager. They come last, so they win.
# @schema items: {type: string}
extraArgs: []

# More environment variables for the manager, such as `HTTPS_PROXY`, in a container's `env` form.
# @schema items: {type: object}
extraEnv: []

# More volumes for the manager's Pods, such as a private CA for `SSL_CERT_FILE`, in a Pod's `volumes` form.
# @schema items: {type: object}
extraVolumes: []

# Where the manager mounts them, in a container's `volumeMounts` form.
# @schema items: {type: object}
extraVolumeMounts: []

# @section The gateway

# Relays the traffic of Services to and from Nebula's Pods. Its Pods take the manager's image, service account,
# `extraEnv`, `extraVolumes`, `extraVolumeMounts`, labels, annotations and scheduling values.
gateway:
  # With `false`, Services do not reach Nebula's Pods, and `clusterAccess` does not work.
  enabled: true
  # Each Pod is served by one replica, and moves to another when that one stops.
  # @schema minimum: 0
  replicaCount: 2
  # How long a stopping replica keeps the connections that are open.
  # @schema minimum: 10
  drainSeconds: 300
  # The gateway's requests and limits.
  resources:
    # What the scheduler reserves.
    requests: {cpu: 100m, memory: 64Mi}
    # None by default, because memory grows with the number of connections.
    #> limits: {}

# The cluster's DNS domain, for the names in a pool's `clusterAccess`.
# @schema pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
clusterDomain: cluster.local

# @section Exposing Sandboxes

expose:
  # With `false`, a Sandbox's `expose` is refused. Its `ports` still get a Service.
  enabled: true
  # The domain under which `expose` may be a bare name, such as `sandboxes.example.com`. Point its wildcard at your ingress.
  # @schema pattern: '^((\*?\.)?[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?(\.[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?)*\.?)?$'
  domain: ""
  # Gives Sandboxes `https` URLs, and their Ingresses a `tls` section.
  tls: false
  # Annotations for each Ingress or HTTPRoute, such as those that ask for a login or a certificate.
  annotations: {}
  # The class of the Ingresses. Empty means the cluster's default.
  ingressClassName: ""
  gateway: {}
    # A Gateway of the Gateway API. With one, Sandboxes get HTTPRoutes in place of Ingresses.
    #> name: ""
    # The Gateway's namespace. The default is the release's.
    #> namespace: ""
    # One of the Gateway's listeners. The default is all that match the host.
    #> sectionName: ""

# @section InstanceGroups

# Creates and upgrades this EKS cluster's worker nodes. Its Pod takes the manager's image, `extraEnv`, `extraVolumes`,
# `extraVolumeMounts`, labels, annotations and scheduling values.
instanceGroups:
  # Runs the controller, which can create IAM roles and admit nodes. Without it, groups run on and nothing about them changes.
  enabled: false
  # The namespaces whose InstanceGroups are honoured. Whoever may write one there controls nodes of the cluster.
  # @schema items: {type: [string, integer], pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'}
  namespaces: []
  # The CRDs that strategy `crd` may create, such as `rollingupgrades.upgrademgr.keikoproj.io`. With any, the `namespaces` must exist.
  # @schema items: {type: string, pattern: '^[a-z][-a-z0-9]*(\.[a-z0-9][-a-z0-9]*){2,}$'}
  strategyResources: []
  serviceAccount:
    # Annotations for its ServiceAccount, such as IRSA's `eks.amazonaws.com/role-arn`.
    annotations: {}
  # Give one source of credentials, or give its ServiceAccount a role. With neither, it signs in with the keys of `providers.aws`.
  # @schema dependencies: {accessKeyID: [secretAccessKey], secretAccessKey: [accessKeyID]}
  aws: {}
    # The cluster's region. Unset, it is the one that IRSA or the credentials name, or else `us-east-1`.
    # @schema pattern: '^([a-z]{2,4}(-[a-z]+)+-\d{1,2})?$'
    #> region: ""
    # The access key's ID, for `--set-file`. Needs `secretAccessKey`.
    #> accessKeyID: ""
    # The access key's secret, for `--set-file`. Needs `accessKeyID`.
    #> secretAccessKey: ""
    # Instead of the key pair: a whole AWS credentials file, for `--set-file`. At most 64 KiB.
    #> credentialsFile: ""
    # The profile to use from the credentials file.
    # @schema type: [string, integer]
    #> profile: ""
    # Instead of the key pair: a Secret in the release's namespace with the keys `AWS_ACCESS_KEY_ID` and
    # `AWS_SECRET_ACCESS_KEY`, or `credentialsFile`.
    #> existingSecret: ""
    # Another API address, as an `http://` or `https://` URL.
    # @schema pattern: '^(https?://\S+)?$'
    #> endpoint: ""
  # Its requests and limits.
  resources:
    # What the scheduler reserves.
    requests: {cpu: 10m, memory: 64Mi}
    # None by default, because memory grows with the number of nodes.
    #> limits: {}

# @section The manager's Pods

# Every replica serves admission; the leader runs the controllers.
# @schema minimum: 0
replicaCount: 2

podDisruptionBudget:
  # Lets a drain evict one replica at a time. It never blocks the eviction of a single replica.
  enabled: true

# The manager's requests and limits.
resources:
  # What the scheduler reserves. It is enough for about 4,000 Pods; add 40 MiB for each further 1,000.
  requests: {cpu: 100m, memory: 256Mi}
  # None by default, because memory grows with the number of Pods.
  #> limits: {}

# Labels of the nodes that may run the manager.
nodeSelector: {}

# The taints that the manager tolerates.
# @schema items: {type: object}
tolerations: []

# The manager's affinity. The chart adds a requirement to every node term that rules out Nebula's virtual nodes.
affinity: {}

# How replicas spread. A constraint without a `labelSelector` gets the manager's.
# @schema items: {type: object}
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}

# The manager's priority class.
priorityClassName: ""

# More annotations for the manager's Pods.
podAnnotations: {}

# More labels for the manager's Pods. They cannot replace the chart's own.
podLabels: {}

serviceAccount:
  # Annotations for the manager's ServiceAccount, such as IRSA's `eks.amazonaws.com/role-arn`.
  annotations: {}

# @section Packaging

crds:
  # Installs the CustomResourceDefinitions and upgrades them with the chart.
  enabled: true
  # Keeps them at uninstall, and with them your NodePools and Sandboxes.
  keep: true

uninstall:
  # Renders the pre-delete hook. Without it, removing the release neither checks for instances nor cleans up.
  hook: true
  # Lets `helm uninstall` end running instances. By default it refuses while there are any.
  drain: false
  # How long it waits for them to be confirmed gone. Give `helm uninstall` a `--timeout` that is a minute longer.
  timeout: 4m

# For a parent chart's `condition: nebula.enabled`. This chart does not read it.
#> enabled: true

# Values that Helm shares with subcharts. This chart accepts any and reads none.
global: {}
