# The format is explained in openstack.yaml. `related` has other objects, each as a base with a merge patch.
bases:
  cluster:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    metadata: {name: edge, namespace: default}
    spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerCluster, name: edge}}
  topology-cluster:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    metadata: {name: edge, namespace: default}
    spec: {topology: {classRef: {name: small}, version: v1.33.4}}
  class:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: ClusterClass
    metadata: {name: small, namespace: default}
    spec:
      infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerClusterTemplate, name: small}}
      controlPlane: {templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: small}}
      workers: {machineDeployments: [{class: default}]}
  class-v1beta1:
    apiVersion: cluster.x-k8s.io/v1beta1
    kind: ClusterClass
    metadata: {name: large, namespace: default}
    spec:
      infrastructure: {ref: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: DevClusterTemplate, name: large}}
cases:
  - name: CIDR blocks
    base: cluster
    new: {spec: {clusterNetwork: {pods: {cidrBlocks: [10.0.0.1/08, "fd00::/128", 10.00.0.0/8]}, services: {cidrBlocks: [10.0.0.0/33]}}}}
    expected: ["capi/cidr spec.clusterNetwork.pods.cidrBlocks[2]", "capi/cidr spec.clusterNetwork.services.cidrBlocks[0]"]
  - {name: no reference, base: cluster, new: {spec: {infrastructureRef: null}}, expected: [capi/cluster-references spec]}
  - {name: removed reference, base: cluster, old: {}, new: {spec: {infrastructureRef: null}}, expected: [capi/cluster-references spec.infrastructureRef]}
  - {name: topology omits its references, base: topology-cluster, old: {spec: {controlPlaneRef: {name: edge-x7k2p}}}, new: {}}
  - {name: added topology, base: cluster, old: {}, new: {spec: {topology: {classRef: {name: small}, version: v1.33.4}}}, expected: [capi/topology-transition spec.topology]}
  - name: added topology with the annotation
    base: cluster
    old: {}
    new:
      metadata: {annotations: {unsafe.topology.cluster.x-k8s.io/disable-update-class-name-check: ""}}
      spec: {topology: {classRef: {name: small}, version: v1.33.4}}
  - {name: invalid topology version, base: topology-cluster, new: {spec: {topology: {version: latest}}}, expected: [topology/variable spec.topology.version]}
  - {name: topology downgrade, base: topology-cluster, old: {}, new: {spec: {topology: {version: v1.33.3}}}, expected: [capi/version-downgrade spec.topology.version]}
  - {name: lower pre-release tag, base: topology-cluster, old: {}, new: {spec: {topology: {version: v1.33.4-rc.1}}}}
  - name: downgrade with the annotation
    base: topology-cluster
    old: {}
    new: {metadata: {annotations: {unsafe.topology.cluster.x-k8s.io/disable-update-version-check: "false"}}, spec: {topology: {version: v1.30.0}}}
  - {name: skipped minor with class, base: topology-cluster, related: {class: {}}, old: {}, new: {spec: {topology: {version: v1.35.0}}}, expected: [capi/version-skip spec.topology.version]}
  - {name: skipped minor without class, base: topology-cluster, old: {}, new: {spec: {topology: {version: v1.35.0}}}, expected: [warn capi/version-skip spec.topology.version]}
  - {name: chained upgrade, base: topology-cluster, related: {class: {spec: {kubernetesVersions: [v1.33.4, v1.34.0, v1.35.0]}}}, old: {}, new: {spec: {topology: {version: 1.35.0}}}}
  - {name: unlisted version, base: topology-cluster, related: {class: {spec: {kubernetesVersions: [v1.33.5]}}}, new: {}, expected: [capi/version-listed spec.topology.version]}
  - name: zero concurrency
    base: topology-cluster
    new: {metadata: {annotations: {topology.cluster.x-k8s.io/upgrade-concurrency: "0"}}}
    expected: ["capi/upgrade-concurrency metadata.annotations[topology.cluster.x-k8s.io/upgrade-concurrency]"]
  - name: replicas with an autoscaled worker class
    base: topology-cluster
    related:
      class: {spec: {workers: {machineDeployments: [{class: default, metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "5"}}}]}}}
    new: {spec: {topology: {workers: {machineDeployments: [{name: a, class: default}, {name: b, class: default, replicas: 0}]}}}}
    expected: ["capi/autoscaler-replicas spec.topology.workers.machineDeployments[1].replicas"]
  - name: health checks without a source
    base: topology-cluster
    related: {class: {}}
    new:
      spec:
        topology:
          controlPlane: {healthCheck: {checks: {nodeStartupTimeoutSeconds: 0}}}
          workers: {machineDeployments: [{name: a, class: default, healthCheck: {enabled: true}}]}
    expected:
      - capi/health-check-source spec.topology.controlPlane.healthCheck
      - capi/health-check-source spec.topology.workers.machineDeployments[0].healthCheck.enabled
  - name: denials that only release 1.15 has
    base: topology-cluster
    new:
      spec:
        topology:
          controlPlane: {healthCheck: {checks: {nodeStartupTimeoutSeconds: 5}}}
          workers: {machinePools: [{name: a, class: default, taints: [{key: node-role.kubernetes.io/control-plane}]}]}
    expected:
      - warn capi/startup-timeout spec.topology.controlPlane.healthCheck.checks.nodeStartupTimeoutSeconds
      - warn capi/taint-key spec.topology.workers.machinePools[0].taints[0].key
      - warn capi/pool-taints spec.topology.workers.machinePools[0].taints
  - name: change to an incompatible class
    base: topology-cluster
    related: {class: {}, class-v1beta1: {}}
    old: {}
    new: {spec: {topology: {classRef: {name: large}}}}
    expected: [capi/class-compatible spec.topology.classRef.name]
  - name: changed template group
    base: class-v1beta1
    old: {}
    new: {spec: {infrastructure: {ref: {apiVersion: example.com/v1}}}}
    expected: [capi/class-compatible spec.infrastructure.ref]
  - name: added machine infrastructure
    base: class
    old: {}
    new: {spec: {controlPlane: {machineInfrastructure: {templateRef: {apiVersion: example.com/v1, kind: MachineTemplate, name: a}}}}}
    expected: [warn capi/class-compatible spec.controlPlane.machineInfrastructure]
  - {name: ascending versions, base: class, new: {spec: {kubernetesVersions: ["1.32", v1.33.0+b, v1.33.0+a, v1.33.0+a.2, v1.33.0+a.10]}}}
  - name: invalid version list
    base: class
    new: {spec: {kubernetesVersions: [v1.32.1, v1.32.1, latest, v1.34.0]}}
    expected: ["capi/class-versions spec.kubernetesVersions[1]", "capi/class-versions spec.kubernetesVersions[2]", "capi/class-versions spec.kubernetesVersions[3]"]
  - name: class naming
    base: class
    new:
      spec:
        controlPlane: {naming: {template: "{{ .cluster.name }}_cp"}}
        workers: {machineDeployments: [{class: default, naming: {template: "{{ .machineDeployment.topologyName }}"}}]}
    expected: [capi/class-naming spec.controlPlane.naming.template]
  - name: removed worker class and version in use
    base: class
    related: {topology-cluster: {spec: {topology: {workers: {machineDeployments: [{name: a, class: default}]}}}}}
    old: {}
    new: {spec: {workers: null, kubernetesVersions: [v1.34.0]}}
    expected: [capi/class-in-use spec.workers.machineDeployments, capi/class-in-use spec.kubernetesVersions]
  - name: removed worker class of another namespace
    base: class
    related: {topology-cluster: {metadata: {namespace: other}, spec: {topology: {workers: {machineDeployments: [{name: a, class: default}]}}}}}
    old: {}
    new: {spec: {workers: null}}
  - name: removed health check and added autoscaler annotation
    base: class
    related: {topology-cluster: {spec: {topology: {workers: {machineDeployments: [{name: a, class: default, replicas: 1, healthCheck: {enabled: true}}]}}}}}
    old: {spec: {workers: {machineDeployments: [{class: default, healthCheck: {remediation: {maxInFlight: 1}}}]}}}
    new: {spec: {workers: {machineDeployments: [{class: default, metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1"}}}]}}}
    expected:
      - capi/class-in-use spec.workers.machineDeployments[0].healthCheck
      - capi/autoscaler-replicas spec.workers.machineDeployments[0].metadata.annotations
