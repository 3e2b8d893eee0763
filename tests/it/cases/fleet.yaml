# The format is explained in openstack.yaml.
bases:
  export: {apiVersion: networking.fleet.azure.com/v1beta1, kind: ServiceExport, metadata: &shop {name: shop, namespace: default}}
  profile: {apiVersion: networking.fleet.azure.com/v1beta1, kind: TrafficManagerProfile, metadata: *shop}
  backend: {apiVersion: networking.fleet.azure.com/v1alpha1, kind: TrafficManagerBackend, metadata: *shop}
  internal: {apiVersion: networking.fleet.azure.com/v1alpha1, kind: InternalServiceExport, metadata: *shop}
  multi: {apiVersion: networking.fleet.azure.com/v1alpha1, kind: MultiClusterService, metadata: *shop}
  import: {apiVersion: networking.fleet.azure.com/v1alpha1, kind: ServiceImport, metadata: *shop}
  service: {apiVersion: v1, kind: Service, metadata: *shop, spec: {type: LoadBalancer, ports: [{port: 80}]}}
cases:
  - {name: accepts the maximum weight, base: export, new: {metadata: {annotations: {networking.fleet.azure.com/weight: "+01000"}}}}
  - name: denies a non-numeric weight
    base: export
    new: {metadata: {annotations: {networking.fleet.azure.com/weight: half}}}
    expected: ["fleet/weight-syntax metadata.annotations[networking.fleet.azure.com/weight]"]
  - name: denies a change to another out-of-range weight
    base: export
    old: {metadata: {annotations: {networking.fleet.azure.com/weight: "-1"}}}
    new: {metadata: {annotations: {networking.fleet.azure.com/weight: "99999999999999999999"}}}
    expected: ["fleet/weight-range metadata.annotations[networking.fleet.azure.com/weight]"]
  - name: warns about weight zero
    base: export
    new: {metadata: {annotations: {networking.fleet.azure.com/weight: "-0"}}}
    expected: ["warn fleet/weight-zero metadata.annotations[networking.fleet.azure.com/weight]"]
  - name: warns if both profile finalizers are removed
    base: profile
    old: {metadata: {finalizers: [networking.fleet.azure.com/traffic-manager-profile-cleanup, networking.fleet.azure.com/metrics-cleanup]}}
    new: {}
    expected: [warn fleet/finalizer-removed metadata.finalizers]
  - name: allows finalizer removal during deletion
    base: backend
    old: {metadata: {finalizers: [networking.fleet.azure.com/traffic-manager-backend-cleanup]}}
    new: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}
  - name: warns if the export finalizer is removed
    base: internal
    old: {metadata: {finalizers: [networking.fleet.azure.com/internal-svc-export-cleanup]}}
    new: {}
    expected: [warn fleet/finalizer-removed metadata.finalizers]
  - {name: accepts the expected derived service, base: multi, new: {metadata: {labels: {networking.fleet.azure.com/derived-service: default-shop}}}}
  - name: warns about an unexpected derived service
    base: multi
    new: {metadata: {labels: {networking.fleet.azure.com/derived-service: dns}}}
    expected: ["warn fleet/derived-service metadata.labels[networking.fleet.azure.com/derived-service]"]
  - name: warns if service-in-use-by is a JSON array
    base: import
    old: {metadata: {annotations: {networking.fleet.azure.com/service-in-use-by: " {}"}}}
    new: {metadata: {annotations: {networking.fleet.azure.com/service-in-use-by: "[]"}}}
    expected: ["warn fleet/in-use-by metadata.annotations[networking.fleet.azure.com/service-in-use-by]"]
  - name: warns about a capitalized internal load balancer value
    base: service
    new: {metadata: {annotations: {service.beta.kubernetes.io/azure-load-balancer-internal: "True"}}}
    expected: ["warn fleet/internal-lb-value metadata.annotations[service.beta.kubernetes.io/azure-load-balancer-internal]"]
