# In each change, `old` has merge patches on the objects in `bases`, and `new` has merge patches on the result. An object
# that is only in `new` is created, and a null patch removes one. A finding is "<object> [warn ]<rule id> <field>".
# `expected` is for manifests. In `admission`, each object is applied alone to the old state. `audit` reads the new state.
bases:
  cluster:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    metadata: &edge {name: edge, namespace: default}
    spec:
      controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: edge}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackCluster, name: edge}
  cluster-v1beta1:
    apiVersion: cluster.x-k8s.io/v1beta1
    kind: Cluster
    metadata: *edge
    spec:
      controlPlaneRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: KubeadmControlPlane, name: edge}
  topology:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    metadata: *edge
    spec: {topology: {classRef: {name: edge}, version: v1.33.4, workers: {machineDeployments: [{class: default, name: gpu}]}}}
  class:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: ClusterClass
    metadata: *edge
    spec:
      infrastructure: {templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: DockerClusterTemplate, name: edge}}
      controlPlane: {templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: edge}}
      workers: {machineDeployments: [{class: default, metadata: {labels: {tier: batch}}}]}
  infrastructure:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: OpenStackCluster
    metadata: *edge
    spec: {managedSubnets: [{cidr: 10.6.0.0/24}]}
  control-plane:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta2
    kind: KubeadmControlPlane
    metadata: *edge
    spec:
      version: v1.33.4
      machineTemplate: {spec: {infrastructureRef: &machine {apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackMachineTemplate, name: edge}}}
  control-plane-v1beta1:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    metadata: *edge
    spec:
      version: 1.33.4
      machineTemplate: {infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: IBMPowerVSMachineTemplate, name: edge}}
  control-plane-template:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta2
    kind: KubeadmControlPlaneTemplate
    metadata: *edge
    spec: {template: {spec: {}}}
  workers:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachineDeployment
    metadata: &workers {name: workers, namespace: default}
    spec: &pool
      clusterName: edge
      template:
        metadata: {labels: {pool: general}}
        spec:
          clusterName: edge
          version: v1.33.4
          bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: workers}}
          infrastructureRef: *machine
  machine-pool: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachinePool, metadata: *workers, spec: *pool}
  bootstrap: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, metadata: *workers, spec: {template: {spec: {}}}}
  bootstrap-v1beta1: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta1, kind: KubeadmConfigTemplate, metadata: *workers, spec: {template: {spec: {}}}}
  machine:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: OpenStackMachineTemplate
    metadata: *edge
    spec: {template: {spec: {flavor: m1.large, image: {filter: {name: ubuntu-kube-v1.33.4}}}}}
  powervs-machine:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMPowerVSMachineTemplate
    metadata: *edge
    spec: {template: {spec: {image: {name: centos-v1.32}}}}
  health-check:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachineHealthCheck
    metadata: *workers
    spec: {clusterName: edge}
changes:
  # capi/worker-skew
  - name: workers ahead of the control plane
    old: &three {cluster: {}, control-plane: {}, workers: {}}
    new: {workers: &workers-1-34 {spec: {template: {spec: {version: v1.34.0}}}}}
    expected: &skew [workers capi/worker-skew spec.template.spec.version]
    admission: &skew-warning [workers warn capi/worker-skew spec.template.spec.version]
    audit: *skew
  - {name: both upgraded, old: *three, new: {workers: *workers-1-34, control-plane: &plane-1-34 {spec: {version: v1.34.0}}}, admission: *skew-warning}
  - {name: skewed v1beta1 cluster created, new: {cluster-v1beta1: {}, control-plane-v1beta1: {}, workers: *workers-1-34}, expected: *skew}
  - {name: skew appears with the Cluster, old: {control-plane: {}, workers: *workers-1-34}, new: {cluster: {}}, expected: *skew}
  - {name: three minor versions behind, old: *three, new: {workers: &workers-1-30 {spec: {template: {spec: {version: v1.30.9}}}}}}
  - name: control plane four minor versions ahead
    old: {cluster: {}, control-plane: {}, workers: *workers-1-30}
    new: {control-plane: *plane-1-34}
    expected: [control-plane capi/worker-skew spec.version]
    admission: [control-plane warn capi/worker-skew spec.version]
    audit: *skew
  - name: upgrade reduces an existing skew
    old: {cluster: {}, control-plane: {}, workers: {spec: {template: {spec: {version: v1.35.0}}}}}
    new: {control-plane: *plane-1-34}
  - name: bootstrap template skips the preflight check
    old: {<<: *three, bootstrap: {metadata: {annotations: {machineset.cluster.x-k8s.io/skip-preflight-checks: "KubeadmVersionSkew, KubernetesVersionSkew"}}}}
    new: {workers: *workers-1-34}
    expected: *skew-warning
  - name: another preflight check is skipped
    old: {<<: *three, workers: {metadata: {annotations: {machineset.cluster.x-k8s.io/skip-preflight-checks: ControlPlaneIsStable}}}}
    new: {workers: *workers-1-34}
    expected: *skew
  - {name: hosted control plane, old: {<<: *three, cluster: &hosted {spec: {controlPlaneRef: {kind: KamajiControlPlane}}}}, new: {workers: *workers-1-34}}
  - {name: workers in another namespace, old: {<<: *three, workers: {<<: *workers-1-30, metadata: {namespace: other}}}, new: {control-plane: *plane-1-34}}
  - {name: placeholder version, old: *three, new: {workers: {spec: {template: {spec: {version: "v1.34.${PATCH}"}}}}}}

  # capi/image-version
  - name: image has another patch version
    old: {control-plane: {}, machine: {}}
    new: {control-plane: {spec: {version: v1.33.5}}}
    expected: &image [control-plane warn capi/image-version spec.version]
    admission: []
    audit: *image
  - {name: only the image changes, old: {control-plane: {}, machine: {}}, new: {machine: {spec: {template: {spec: {image: {filter: {name: kube-v1.32}}}}}}}, expected: *image}
  - {name: version and image change together, old: {control-plane: {}, machine: {}}, new: {control-plane: *plane-1-34, machine: {spec: {template: {spec: {image: {filter: {name: os-v1.21-kube-v1.34}}}}}}}}
  - name: minor version changes and the image does not
    old: {control-plane: {}, machine: &unversioned {spec: {template: {spec: {image: {filter: {name: talos-v1.9.2}}}}}}}
    new: {control-plane: *plane-1-34}
    expected: *image
    audit: []
  - {name: patch version changes and the image does not, old: {control-plane: {}, machine: *unversioned}, new: {control-plane: {spec: {version: v1.33.5}}}}
  - {name: placeholder image, old: {control-plane: {}, machine: {spec: {template: {spec: {image: {filter: {name: "${OS}-v1.33"}}}}}}}, new: {control-plane: *plane-1-34}}
  - {name: PowerVS image, new: {control-plane-v1beta1: {}, powervs-machine: {}}, expected: [control-plane-v1beta1 warn capi/image-version spec.version]}
  - {name: other bootstrap provider, old: {machine: {}, workers: {spec: {template: {spec: {bootstrap: {configRef: {kind: TalosConfigTemplate}}}}}}}, new: {workers: *workers-1-34}}
  - name: rendered image
    old: {workers: &owned {metadata: {labels: {topology.cluster.x-k8s.io/owned: ""}}}, machine: *owned}
    new: {workers: *workers-1-34}
    expected: [machine warn capi/image-version spec.template.spec.image.filter.name]

  # capi/template-in-place
  - name: bootstrap template edited
    old: &bootstrapped {workers: {}, bootstrap: {}}
    new: {bootstrap: &edit {spec: {template: {spec: {preKubeadmCommands: [sync]}}}}}
    expected: &in-place [bootstrap warn capi/template-in-place spec.template.spec.preKubeadmCommands]
    admission: []
  - {name: edit with a scale-up, old: *bootstrapped, new: {bootstrap: *edit, workers: {spec: {replicas: 5}}}, expected: *in-place}
  - {name: edit with an upgrade, old: *bootstrapped, new: {bootstrap: *edit, workers: *workers-1-34}}
  - {name: edit with rollout.after, old: *bootstrapped, new: {bootstrap: *edit, workers: {spec: {rollout: {after: "2027-01-01T00:00:00Z"}}}}}
  - {name: edit with a new pool, old: {bootstrap: {}}, new: {bootstrap: *edit, workers: {}}}
  - {name: default made explicit, old: *bootstrapped, new: {bootstrap: {spec: {template: {spec: {format: cloud-config}}}}}}

  # The autoscaler and replicas
  - name: inverted bounds
    new:
      machine-pool: &inverted {metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "10", cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "9"}}}
    expected: &bounds ["machine-pool capi/autoscaler-bounds metadata.annotations[cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size]"]
    admission: *bounds
  - name: inverted bounds of a worker entry
    old: {topology: {}, class: {}}
    new: {topology: {spec: {topology: {workers: {machineDeployments: [{<<: *inverted, class: default, name: gpu}]}}}}}
    expected: &entry-bounds ["topology capi/autoscaler-bounds spec.topology.workers.machineDeployments[0].metadata.annotations.cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"]
    admission: *entry-bounds
  - name: class lowers the maximum below the minimum of an entry
    old: {class: {}, topology: {spec: {topology: {workers: {machineDeployments: [{class: default, name: gpu, metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "5"}}}]}}}}}
    new: {class: {spec: {workers: {machineDeployments: [{class: default, metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"}}}]}}}}
    expected: *entry-bounds
  - name: replicas with the autoscaler
    old: &five {workers: {spec: {replicas: 5}}}
    new: {workers: &autoscaled {metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "9", cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "9"}}}}
    expected: [workers warn capi/autoscaler-conflict spec.replicas]
    admission: []
    audit: []
  - {name: autoscaler replaces replicas, old: *five, new: {workers: {<<: *autoscaled, spec: {replicas: null}}}}
  - {name: replicas removed, old: *five, new: {workers: {spec: {replicas: null}}}, expected: [workers warn capi/replicas-removed spec.replicas], admission: []}
  - {name: one replica removed, old: {workers: {spec: {replicas: 1}}}, new: {workers: {spec: {replicas: null}}}}
  - name: replicas of a topology removed
    old: {class: {}, topology: {spec: {topology: {controlPlane: {replicas: 3}, workers: {machineDeployments: [{class: default, name: gpu, replicas: 2}]}}}}}
    new: {topology: {spec: {topology: {controlPlane: null, workers: {machineDeployments: [{class: default, name: new}, {class: default, name: gpu}]}}}}}
    expected:
      - topology warn capi/replicas-removed spec.topology.controlPlane.replicas
      - topology warn capi/replicas-removed spec.topology.workers.machineDeployments[1].replicas

  # capi/cidr-overlap and capi/network-change
  - name: pods overlap the default services
    new: {cluster: &pods-in-default {spec: {clusterNetwork: {pods: {cidrBlocks: [10.100.0.1/16]}}}}}
    expected: &pods ["cluster warn capi/cidr-overlap spec.clusterNetwork.pods.cidrBlocks[0]"]
    admission: *pods
  - {name: hosted control plane has no default, new: {cluster: {spec: {controlPlaneRef: {kind: KamajiControlPlane}, clusterNetwork: {pods: {cidrBlocks: [10.100.0.0/16]}}}}}}
  - {name: control plane sets the services, new: {cluster: *pods-in-default, control-plane-v1beta1: {spec: {kubeadmConfigSpec: {clusterConfiguration: {networking: {serviceSubnet: 10.0.0.0/16}}}}}}}
  - {name: topology has the default services, new: {topology: *pods-in-default, class: {}}, expected: ["topology warn capi/cidr-overlap spec.clusterNetwork.pods.cidrBlocks[0]"]}
  - name: added service block overlaps the pods
    old: {cluster: &pods-10-6 {spec: {clusterNetwork: {pods: {cidrBlocks: [10.6.0.0/16]}}}}}
    new: {cluster: {spec: {clusterNetwork: {services: {cidrBlocks: ["fd00::/108", 10.6.8.0/24]}}}}}
    expected: ["cluster warn capi/cidr-overlap spec.clusterNetwork.services.cidrBlocks[1]"]
  - {name: pods and subnet created together, new: {cluster: *pods-10-6, infrastructure: {}}, expected: *pods, audit: *pods}
  - name: new subnet overlaps the pods
    old: {cluster: *pods-10-6}
    new: {infrastructure: {}}
    expected: &subnet ["infrastructure warn capi/cidr-overlap spec.managedSubnets[0].cidr"]
    admission: *subnet
  - {name: adjacent blocks, new: {infrastructure: {}, cluster: {spec: {clusterNetwork: {pods: {cidrBlocks: [10.6.1.0/24]}, services: {cidrBlocks: [10.6.2.0/24]}}}}}}
  - name: pod block changed
    old: {cluster: *pods-10-6}
    new: {cluster: {spec: {clusterNetwork: {pods: {cidrBlocks: [10.7.0.0/16]}}}}}
    expected: &changed ["cluster warn capi/network-change spec.clusterNetwork.pods.cidrBlocks[0]"]
    admission: *changed
  - {name: pod block removed, old: {cluster: *pods-10-6}, new: {cluster: {spec: {clusterNetwork: null}}}, expected: [cluster warn capi/network-change spec.clusterNetwork.pods.cidrBlocks]}
  - {name: pod block added, old: {cluster: *pods-10-6}, new: {cluster: {spec: {clusterNetwork: {pods: {cidrBlocks: [10.6.0.0/16, "fd00::/56"]}}}}}}
  - {name: pod block becomes a placeholder, old: {cluster: *pods-10-6}, new: {cluster: {spec: {clusterNetwork: {pods: {cidrBlocks: ["${PODS}"]}}}}}}

  # capi/health-check-selector
  - name: pool label renamed
    old: {<<: *three, health-check: &general {spec: {selector: {matchLabels: {pool: general}}}}}
    new: {workers: {spec: {template: {metadata: {labels: {pool: gpu}}}}}}
    expected: &no-pool [health-check warn capi/health-check-selector spec.selector]
    audit: *no-pool
  - {name: selected pool removed, old: {<<: *three, health-check: *general}, new: {workers: null}, expected: *no-pool}
  - {name: no pool is found, new: {cluster: {}, health-check: *general}}
  - {name: machine pool selected, old: *three, new: {machine-pool: {}, health-check: {spec: {selector: {matchLabels: {cluster.x-k8s.io/pool-name: workers}}}}}}
  - {name: set name is unknown, old: *three, new: {health-check: {spec: {selector: {matchLabels: {cluster.x-k8s.io/set-name: a, cluster.x-k8s.io/deployment-name: workers}}}}}}
  - {name: other deployment name, old: *three, new: {health-check: {spec: {selector: {matchExpressions: [{key: cluster.x-k8s.io/deployment-name, operator: In, values: [gpu]}]}}}}, expected: *no-pool}
  - {name: unknown control plane selected, new: {workers: {}, health-check: {spec: {selector: {matchLabels: {cluster.x-k8s.io/control-plane: ""}}}}}}
  - {name: topology pool selected, new: {class: {}, topology: {}, health-check: {spec: {selector: {matchLabels: {tier: batch, topology.cluster.x-k8s.io/deployment-name: gpu}}}}}}
  - {name: no topology pool selected, new: {class: {}, topology: {}, health-check: *general}, expected: *no-pool}
  - {name: class is unknown, new: {topology: {}, health-check: *general}}

  # kubeadm/removed-flag
  - name: upgrade keeps a removed flag
    old: {control-plane-v1beta1: {spec: {version: v1.32.8, kubeadmConfigSpec: {clusterConfiguration: {apiServer: {extraArgs: {audit-log-maxage: "1", cloud-provider: external}}}}}}}
    new: {control-plane-v1beta1: {spec: {version: v1.33.0}}}
    expected: &api-server [control-plane-v1beta1 kubeadm/removed-flag spec.kubeadmConfigSpec.clusterConfiguration.apiServer.extraArgs.cloud-provider]
    admission: *api-server
  - name: removed flag at the first start
    new: {control-plane: &init {spec: {kubeadmConfigSpec: {initConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: iptables-drop-bit, value: "15"}]}}}}}}
    expected: ["control-plane kubeadm/removed-flag spec.kubeadmConfigSpec.initConfiguration.nodeRegistration.kubeletExtraArgs[0]"]
    audit: []
  - {name: upgrade ignores initConfiguration, old: {control-plane: *init}, new: {control-plane: *plane-1-34}, admission: []}
  - name: worker upgrade keeps a removed flag
    old: {workers: {}, bootstrap-v1beta1: {spec: {template: {spec: {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: {cloud-config: /etc/cloud.conf, cloud-provider: external}}}}}}}}
    new: {workers: *workers-1-34}
    expected: [workers kubeadm/removed-flag spec.template.spec.version]
    admission: [workers warn kubeadm/removed-flag spec.template.spec.version]
    audit: [bootstrap-v1beta1 kubeadm/removed-flag spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs.cloud-config]
  - name: template with a removed flag
    old: {workers: *workers-1-34}
    new: {bootstrap: &cloud-config {spec: {template: {spec: {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: cloud-config, value: /etc/cloud.conf}]}}}}}}}
    expected: &kubelet-flag ["bootstrap kubeadm/removed-flag spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs[0]"]
    admission: ["bootstrap warn kubeadm/removed-flag spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs[0]"]
  - {name: flag exists in the version, new: {workers: {}, bootstrap: *cloud-config}}
  - {name: upgrade removes the flag, old: {workers: {}, bootstrap: *cloud-config}, new: {workers: *workers-1-34, bootstrap: {spec: {template: {spec: {joinConfiguration: null}}}}}}
  - {name: rendered pool upgraded, old: {workers: *owned, bootstrap: {<<: [*owned, *cloud-config]}}, new: {workers: *workers-1-34}, expected: *kubelet-flag}

  # kubeadm/node-label, moves and admission
  - name: reserved label in a new template
    new: {bootstrap: &role {spec: {template: {spec: {joinConfiguration: &role-labels {nodeRegistration: {kubeletExtraArgs: [{name: node-labels, value: "a=b, node-role.kubernetes.io/gpu,k8s.io/a=b"}]}}}}}}}
    expected: &label ["bootstrap kubeadm/node-label spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs[0].value"]
    admission: &label-warning ["bootstrap warn kubeadm/node-label spec.template.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs[0].value"]
  - {name: reserved label added, old: {bootstrap: {}}, new: {bootstrap: *role}, expected: *label, admission: *label}
  - {name: owned template updated, old: {bootstrap: *owned}, new: {bootstrap: *role}, expected: *label, admission: *label-warning}
  - {name: template moved, new: {bootstrap: {<<: *role, metadata: {ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: edge}]}}}, expected: *label-warning, audit: *label}
  - name: allowed labels
    new: {bootstrap: {spec: {template: {spec: {initConfiguration: *role-labels, joinConfiguration: {nodeRegistration: {kubeletExtraArgs: [{name: node-labels, value: "a.node.kubernetes.io/b=c,topology.kubernetes.io/zone=a,cluster.x-k8s.io/a=b,kubernetes.io=a"}]}}}}}}}
  - name: control plane moved
    new: {control-plane: {metadata: {finalizers: [kubeadm.controlplane.cluster.x-k8s.io]}, spec: {kubeadmConfigSpec: {joinConfiguration: *role-labels}}}}
    expected: &moved ["control-plane warn kubeadm/node-label spec.kubeadmConfigSpec.joinConfiguration.nodeRegistration.kubeletExtraArgs[0].value"]
    admission: *moved
  - name: finalizer of another project
    new: {machine-pool: {metadata: {finalizers: [foregroundDeletion], annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "10", cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "9"}}}}
    expected: *bounds
  - name: reserved label in a control plane template
    new: {control-plane-template: {spec: {template: {spec: {kubeadmConfigSpec: {initConfiguration: *role-labels}}}}}}
    expected: ["control-plane-template kubeadm/node-label spec.template.spec.kubeadmConfigSpec.initConfiguration.nodeRegistration.kubeletExtraArgs[0].value"]

  # openstack/endpoint
  - name: no endpoint
    old: {cluster: {}}
    new: {infrastructure: &no-floating-ip {spec: {disableAPIServerFloatingIP: true, apiServerLoadBalancer: {enabled: false}}}}
    expected: &endpoint [infrastructure warn openstack/endpoint spec.disableAPIServerFloatingIP]
    admission: []
    audit: *endpoint
  - {name: hosted endpoint, new: {cluster: *hosted, infrastructure: *no-floating-ip}}
  - {name: control plane becomes kubeadm, old: {cluster: *hosted, infrastructure: *no-floating-ip}, new: {cluster: {spec: {controlPlaneRef: {kind: KubeadmControlPlane}}}}, expected: *endpoint}
  - {name: load balancer enabled by default, new: {cluster: {}, infrastructure: {spec: {disableAPIServerFloatingIP: true, apiServerLoadBalancer: {}}}}}
  - {name: fixed IP, new: {cluster: {}, infrastructure: {spec: {disableAPIServerFloatingIP: true, apiServerFixedIP: 10.6.0.9}}}}
  - {name: externally managed, new: {cluster: {}, infrastructure: {<<: *no-floating-ip, metadata: {annotations: {cluster.x-k8s.io/managed-by: ""}}}}}
  - name: no endpoint in v1beta2
    new: {cluster: {}, infrastructure: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, spec: {apiServer: {enableFloatingIP: false}}}}
    expected: [infrastructure warn openstack/endpoint spec.apiServer.enableFloatingIP]
