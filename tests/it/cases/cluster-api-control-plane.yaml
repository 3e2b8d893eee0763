# The format is explained in openstack.yaml.
bases:
  control-plane:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta2
    kind: KubeadmControlPlane
    metadata: {name: edge, namespace: default}
    spec:
      version: v1.33.4
      machineTemplate: {spec: {infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DockerMachineTemplate, name: edge}}}
  control-plane-v1beta1:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    metadata: {name: edge, namespace: default}
    spec:
      version: v1.33.4
      machineTemplate: {infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: DockerMachineTemplate, name: edge}}
  control-plane-template:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta2
    kind: KubeadmControlPlaneTemplate
    metadata: {name: small, namespace: default}
    spec: {template: {spec: {}}}
  config-template:
    apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
    kind: KubeadmConfigTemplate
    metadata: {name: workers, namespace: default}
    spec: {template: {spec: {}}}
cases:
  - {name: version without prefix, base: control-plane, new: {spec: {version: 1.33.4+k3s1}}}
  - {name: version without patch, base: control-plane, new: {spec: {version: v1.33}}, expected: [capi/version-format spec.version]}
  - {name: version accepted up to 1.13, base: control-plane, new: {spec: {version: v1.33.04}}, expected: [warn capi/version-format spec.version]}
  - {name: upgrade by one minor version, base: control-plane, old: {}, new: {spec: {version: v1.34.9}}}
  - {name: control plane downgrade, base: control-plane, old: {}, new: {spec: {version: v1.30.0}}}
  - {name: skipped minor version, base: control-plane, old: {}, new: {spec: {version: v1.35.0-rc.0}}, expected: [capi/version-skip spec.version]}
  - {name: zero replicas, base: control-plane, new: {spec: {replicas: 0}}, expected: [capi/replicas spec.replicas]}
  - {name: even replicas, base: control-plane, new: {spec: {replicas: 4}}, expected: [capi/replicas spec.replicas]}
  - {name: even replicas are ratcheted, base: control-plane, old: {spec: {replicas: 4}}, new: {spec: {replicas: 4, version: v1.33.5}}}
  - name: even replicas with external etcd
    base: control-plane
    new: {spec: {replicas: 2, kubeadmConfigSpec: {clusterConfiguration: {etcd: {local: {}, external: {endpoints: [etcd]}}}}}}
  - name: percentage surge counts as zero
    base: control-plane
    new: {spec: {rollout: {strategy: {rollingUpdate: {maxSurge: 25%}}}}}
    expected: [capi/max-surge spec.rollout.strategy.rollingUpdate.maxSurge]
  - {name: zero surge with three replicas, base: control-plane, new: {spec: {replicas: 3, rollout: {strategy: {rollingUpdate: {maxSurge: "0"}}}}}}
  - name: v1beta1 paths of a control plane
    base: control-plane-v1beta1
    new:
      spec:
        machineTemplate: {infrastructureRef: {apiVersion: v1}}
        rolloutStrategy: {rollingUpdate: {maxSurge: 2}}
        machineNamingStrategy: {template: "{{.random}}"}
    expected:
      - capi/reference spec.machineTemplate.infrastructureRef
      - capi/max-surge spec.rolloutStrategy.rollingUpdate.maxSurge
      - capi/machine-naming spec.machineNamingStrategy.template
  - name: invalid duration
    base: control-plane-v1beta1
    new: {spec: {machineTemplate: {nodeDrainTimeout: "300"}}}
    expected: [capi/duration spec.machineTemplate.nodeDrainTimeout]
  - {name: name template with builtin function, base: control-plane, new: {spec: {machineNaming: {template: '{{ printf "%.4s" .kubeadmControlPlane.name }}-{{ .random }}'}}}}
  - {name: name template with Sprig function, base: control-plane, new: {spec: {machineNaming: {template: "{{ .cluster.name | lower }}-{{ .random }}"}}}, expected: [capi/machine-naming spec.machineNaming.template]}
  - {name: name template with missing key, base: control-plane, new: {spec: {machineNaming: {template: "{{ if .machineSet }}a{{ end }}{{ .random }}"}}}, expected: [capi/machine-naming spec.machineNaming.template]}
  - name: invalid cluster configuration
    base: control-plane
    new:
      spec:
        rollout: {before: {certificatesExpiryDays: 4000}}
        kubeadmConfigSpec:
          initConfiguration: {timeouts: {controlPlaneComponentHealthCheckSeconds: 0}}
          clusterConfiguration:
            certificateValidityPeriodDays: 3651
            dns: {imageTag: latest}
            etcd: {local: {imageTag: 3.5+1}, external: {endpoints: [etcd]}}
    expected:
      - capi/certificate-validity spec.kubeadmConfigSpec.clusterConfiguration.certificateValidityPeriodDays
      - capi/certificate-validity spec.kubeadmConfigSpec.clusterConfiguration.certificateValidityPeriodDays
      - capi/health-timeout spec.kubeadmConfigSpec.initConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds
      - capi/image-tag spec.kubeadmConfigSpec.clusterConfiguration.dns.imageTag
      - capi/image-tag spec.kubeadmConfigSpec.clusterConfiguration.etcd.local.imageTag
      - capi/etcd-both spec.kubeadmConfigSpec.clusterConfiguration.etcd
  - name: changed endpoint and removed init configuration
    base: control-plane
    old: {spec: {kubeadmConfigSpec: {initConfiguration: {nodeRegistration: {taints: []}}}}}
    new: {spec: {kubeadmConfigSpec: {clusterConfiguration: {controlPlaneEndpoint: api.example.com}}}}
    expected:
      - capi/control-plane-immutable spec.kubeadmConfigSpec.initConfiguration
      - capi/control-plane-immutable spec.kubeadmConfigSpec.clusterConfiguration.controlPlaneEndpoint
  - {name: removed empty configuration, base: control-plane-v1beta1, old: {spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {}}}}}, new: {spec: {kubeadmConfigSpec: {}}}}
  - name: external etcd added
    base: control-plane
    old: {}
    new: {spec: {kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {endpoints: [etcd]}}}}}}
    expected: [capi/etcd-mode spec.kubeadmConfigSpec.clusterConfiguration.etcd.external]
  - name: external etcd added in v1beta1
    base: control-plane-v1beta1
    old: {}
    new: {spec: {kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {endpoints: [etcd]}}}}}}
    expected: [warn capi/etcd-mode spec.kubeadmConfigSpec.clusterConfiguration.etcd.external]
  - name: unlisted CoreDNS version
    base: control-plane
    old: {spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.11.1}}}}}
    new: {spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.11.2_vendor.1}}}}}
    expected: [capi/coredns-migration spec.kubeadmConfigSpec.clusterConfiguration.dns.imageTag]
  - name: future CoreDNS version
    base: control-plane
    old: {spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.11.1}}}}}
    new: {spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.20.0}}}}}
  - name: CoreDNS downgrade with the annotation
    base: control-plane
    old: {spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.12.1}}}}}
    new:
      metadata: {annotations: {controlplane.cluster.x-k8s.io/skip-coredns: ""}}
      spec: {kubeadmConfigSpec: {clusterConfiguration: {dns: {imageTag: v1.11.1}}}}
  - {name: template without strategy skips certificate validity, base: control-plane-template, new: {spec: {template: {spec: {kubeadmConfigSpec: {clusterConfiguration: {certificateValidityPeriodDays: 4000}}}}}}}
  - name: template with removed defaults
    base: control-plane-template
    old: {spec: {template: {spec: {rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}, kubeadmConfigSpec: {format: cloud-config}}}}}
    new: {}
  - name: template with added strategy
    base: control-plane-template
    old: {}
    new: {spec: {template: {spec: {rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}}}}}
    expected: [capi/template-immutable spec.template.spec.rollout.strategy.rollingUpdate.maxSurge]
  - name: template with changed file content
    base: control-plane-template
    old: {spec: {template: {spec: {kubeadmConfigSpec: {files: [{path: /etc/key, content: old-secret}]}}}}}
    new: {spec: {template: {spec: {kubeadmConfigSpec: {files: [{path: /etc/key, content: new-secret}]}}}}}
    expected: ["capi/template-immutable spec.template.spec.kubeadmConfigSpec.files[0].content"]
  - name: conflicting sources
    base: config-template
    new:
      spec:
        template:
          spec:
            files:
              - {path: /etc/key, content: inline-secret, contentFrom: {secret: {name: key, key: key}}}
              - {path: /etc/key, append: true}
            users: [{name: admin, passwd: inline-secret, passwdFrom: {secret: {name: admin, key: hash}}}]
            ignition: {containerLinuxConfig: {strict: true}}
            diskSetup: {partitions: [{device: /dev/sdb, diskLayout: [{percentage: 51}, {percentage: 50}]}]}
            joinConfiguration: {discovery: {file: {kubeConfig: {user: {exec: {command: login}, authProvider: {name: oidc}}}}}}
    expected:
      - capi/file-source spec.template.spec.files[0].contentFrom
      - capi/file-path spec.template.spec.files[1].path
      - capi/user-password spec.template.spec.users[0].passwdFrom
      - capi/ignition spec.template.spec.format
      - capi/disk-layout spec.template.spec.diskSetup.partitions[0].diskLayout
      - capi/discovery-user spec.template.spec.joinConfiguration.discovery.file.kubeConfig.user
  - name: files of the wrong type are not quoted
    base: config-template
    new: {spec: {template: {spec: {files: {content: inline-secret}}}}}
    expected: [object/type spec.template.spec.files]
  - name: fields that Ignition lacks
    base: config-template
    new:
      spec:
        template:
          spec:
            format: ignition
            files: [{path: /etc/a, encoding: gzip+base64}, {path: /etc/b, encoding: base64}]
            users: [{name: a, inactive: true}, {name: b, inactive: false}]
            bootCommands: [swapoff -a]
            diskSetup: {partitions: [{tableType: mbr}, {tableType: gpt}], filesystems: [{replaceFS: ntfs}]}
    expected:
      - capi/ignition spec.template.spec.files[0].encoding
      - capi/ignition spec.template.spec.users[0].inactive
      - capi/ignition spec.template.spec.bootCommands
      - capi/ignition spec.template.spec.diskSetup.partitions[0].tableType
      - capi/ignition spec.template.spec.diskSetup.filesystems[0].replaceFS
