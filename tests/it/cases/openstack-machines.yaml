# The format is explained in openstack.yaml.
bases:
  machine:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: OpenStackMachine
    metadata: {name: worker, namespace: default}
    spec: &machine {flavor: m1.small, image: {filter: {name: ubuntu}}}
  machine-template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: OpenStackMachineTemplate
    metadata: {name: workers, namespace: default}
    spec: {template: {spec: *machine}}
  server:
    apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
    kind: OpenStackServer
    metadata: {name: worker, namespace: default}
    spec: *machine
  cluster-template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: OpenStackClusterTemplate
    metadata: {name: small, namespace: default}
    spec: {template: {spec: {identityRef: {name: credentials, cloudName: production}, managedSubnets: [{cidr: patched}]}}}
cases:
  - name: reports invalid devices and ports of a machine
    base: machine
    new:
      spec: &invalid
        providerID: "openstack:///a"
        rootVolume: {sizeGiB: 50}
        additionalBlockDevices: [{name: root, storage: {type: Volume}}, {name: etcd, storage: {type: local}}]
        ports:
          - {disablePortSecurity: true, securityGroups: [{id: a}]}
          - {enablePortSecurity: false, securityGroups: [{id: a}], fixedIPs: [{ipAddress: 10.6.0.9}]}
          - {network: {id: a}, fixedIPs: [{ipAddress: 10.6.0.9}]}
    expected:
      - openstack/root-device spec.additionalBlockDevices[0].name
      - openstack/port-security spec.ports[0].securityGroups
      - warn openstack/block-device spec.additionalBlockDevices[1].storage.type
      - warn openstack/port-fixed-ips spec.ports[1].fixedIPs
  - name: reports invalid devices and ports of a server
    base: server
    new: {spec: *invalid}
    expected:
      - openstack/root-device spec.additionalBlockDevices[0].name
      - openstack/port-security spec.ports[0].securityGroups
      - openstack/port-security spec.ports[1].securityGroups
      - warn openstack/block-device spec.additionalBlockDevices[1].storage.type
  - name: reports invalid devices, ports and providerID of a v1beta2 template
    base: machine-template
    new:
      apiVersion: &v1beta2 infrastructure.cluster.x-k8s.io/v1beta2
      spec:
        template:
          spec:
            <<: *invalid
            flavor: {id: a}
            ports:
              - {securityGroups: [{id: a}]}
              - {enablePortSecurity: false, securityGroups: [{id: a}], fixedIPs: [{ipAddress: 10.6.0.9}]}
              - {network: {id: a}, fixedIPs: [{ipAddress: 10.6.0.9}]}
    expected:
      - openstack/template-provider-id spec.template.spec.providerID
      - warn openstack/block-device spec.template.spec.additionalBlockDevices[0].name
      - warn openstack/block-device spec.template.spec.additionalBlockDevices[1].storage.type
      - warn openstack/port-groups spec.template.spec.ports[1]
      - warn openstack/port-fixed-ips spec.template.spec.ports[1].fixedIPs
  - name: warns if a port without port security inherits security groups
    base: machine
    new: {spec: {securityGroups: [{id: a}], ports: [{}, {disablePortSecurity: true}]}}
    expected: ["warn openstack/port-groups spec.ports[1]"]
  - name: allows the initial providerID and explicit defaults
    base: machine
    old: {spec: {rootVolume: {availabilityZone: {name: a}}, tags: [a, b]}}
    new: {spec: {providerID: a, identityRef: {name: other}, rootVolume: {availabilityZone: {name: a, from: Name}}, tags: [b, a], trunk: false}}
  - name: denies changes to the immutable fields of v1beta1
    base: machine
    old: {spec: &old-spec {providerID: a, ports: [{}]}}
    new: {spec: &new-spec {providerID: b, ports: [{allowedAddressPairs: [{ipAddress: 10.6.0.9}], trunk: false}]}}
    expected: ["openstack/immutable spec.ports[0].allowedAddressPairs", "openstack/immutable spec.ports[0].trunk", openstack/immutable spec.providerID]
  - name: denies changes to the immutable fields of v1beta2
    base: machine
    old: {apiVersion: *v1beta2, spec: {<<: *old-spec, flavor: {id: a}}}
    new: {apiVersion: *v1beta2, spec: {<<: *new-spec, flavor: {id: a}}}
    expected: ["openstack/immutable spec.ports[0].trunk"]
  - name: denies a template change with the dry-run annotation but without dryRun
    base: machine-template
    old: {}
    new: {metadata: {annotations: {topology.cluster.x-k8s.io/dry-run: ""}}, spec: {template: {spec: {flavor: m1.large}}}}
    expected: [openstack/immutable spec.template.spec.flavor]
  - name: denies changing identityRef of a server
    base: server
    old: {spec: {identityRef: {name: a}}}
    new: {spec: {identityRef: {name: b, type: Secret}}}
    expected: [openstack/immutable spec.identityRef.name]
  - name: allows metadata changes and explicit defaults in a cluster template
    base: cluster-template
    old: {spec: {template: {spec: {bastion: {spec: {ports: [{}]}}}}}}
    new: {spec: {template: {metadata: {labels: {a: b}}, spec: {bastion: {enabled: true, spec: {ports: [{}], trunk: false}}}}}}
  - name: denies template changes to fields that are mutable in a cluster
    base: cluster-template
    old: {}
    new: {spec: {template: {spec: {bastion: {}, managedSecurityGroups: {}}}}}
    expected: [openstack/immutable spec.template.spec.bastion.enabled, openstack/immutable spec.template.spec.managedSecurityGroups]
