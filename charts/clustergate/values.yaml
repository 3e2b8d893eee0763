image:
  # The repository to which you pushed the image that the Dockerfile builds.
  repository: clustergate
  # If empty, the chart's appVersion is used.
  tag: ""
  # If set, the digest is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 2
logLevel: info

# Allows the pods to read the objects that rules depend on, and to verify a user's permission to use an exception.
# The pods never read a Secret other than their own. If false, deletion protection, ClusterClass validation and
# exceptions are disabled.
lookups: true

# The content of the configuration file (docs/configuration.md). Changing it restarts the pods.
config:
  # enforce or warn. warn turns every denial into a warning, which is useful for the first rollout.
  mode: enforce
  # Maps a rule id to deny, warn or off.
  rules: {}
  openstack:
    # Additional fields of an OpenStackCluster that an update may change.
    mutableFields: []
    # Maps a kind to the additional fields that an update may change.
    mutableFieldsByKind: {}
  powervs:
    mutableFieldsByKind: {}
    # Maps a new or corrected PowerVS zone to its VPC region.
    zones: {}

# A disabled provider has no webhooks and no rules. Tailscale and Fleet share the webhook for Services, which fails
# closed only if each of the two that is enabled has failurePolicy Fail. The webhooks for machines and servers always
# fail open, so that workload clusters can replace machines and scale while clustergate is down.
providers:
  openstack:
    enabled: true
    failurePolicy: Fail
  powervs:
    enabled: true
    failurePolicy: Fail
  # Its failurePolicy defaults to that of powervs.
  vpc:
    enabled: true
  # Validates Cluster API's Clusters, kubeadm control planes and templates, MachineDeployments and MachinePools. It
  # always fails open. Without lookups, only the rules that read a single object run.
  capi:
    enabled: true
  # Validates the objects that Cluster API generates from a ClusterClass. It requires lookups, and always fails open.
  topology:
    enabled: true
  # Deletion protection. Its failurePolicy applies to the delete of a protected Cluster, and defaults to that of
  # openstack. The delete of an infrastructure cluster uses its provider's failurePolicy. In warn mode both are Ignore.
  cluster:
    enabled: true
  tailscale:
    enabled: true
    failurePolicy: Ignore
    # Watches ProxyGroups, to warn if a referenced group is missing or has the wrong type.
    proxyGroupLookup: false
  fleet:
    enabled: true
    failurePolicy: Ignore

webhook:
  # Lets the API server skip calls for requests that no rule applies to. Set it to false for Kubernetes before 1.30.
  matchConditions: true
  # Limits reviews to the matching namespaces. Tailscale's and Fleet's kinds are never reviewed in kube-system or in
  # the release's namespace.
  namespaceSelector: {}
  # Annotations for the validating and the mutating webhook configuration.
  annotations: {}

certificates:
  # selfManaged, certManager or existingSecret.
  source: selfManaged
  # The validity of the serving certificate and of the CA, for selfManaged and certManager.
  validity: 8760h
  caValidity: 87600h
  certManager:
    # An existing issuer, which must set ca.crt in the Secret. If empty, the chart creates its own CA.
    issuerRef: {}
  existingSecret:
    # The Secret must contain tls.crt and tls.key, valid for <service>.<namespace>.svc.
    name: ""
    # The CA certificate in PEM. Leave it empty only if webhook.annotations make another controller inject it.
    caBundle: ""

tls:
  minVersion: "1.2"
  # The name of a ConfigMap that contains ca.crt. If set, clients must present a certificate from that CA.
  clientCAConfigMap: ""

ports:
  service: 443
  # The control plane of a private GKE cluster can reach only ports 443 and 10250 on the nodes.
  webhook: 9443
  health: 9440
# Set it to true if the control plane cannot reach pod addresses, as on EKS with a custom CNI. Do not use port 10250
# with it, because the kubelet listens on that port.
hostNetwork: false

# How long a pod keeps serving after SIGTERM, while the Service's endpoints are updated.
shutdownDelaySeconds: 5

# These values are based on the measurements in docs/performance.md. A CPU limit would only add latency.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 256Mi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  # The target CPU usage per pod. A percentage of the small CPU request would scale up too early.
  targetCPU: 500m

networkPolicy:
  enabled: false
  # The NetworkPolicy peers that may connect to each port. An empty list allows all peers.
  webhookFrom: []
  metricsFrom: []

# serviceMonitor and alerts require the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
