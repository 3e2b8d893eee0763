# In each case, `old` and `new` are JSON merge patches on the object named by `base`. A case with `old` is an update,
# and one without is a create. `expected` lists the findings as "<rule id> <field>", prefixed with "warn " for a warning.
bases:
  v1beta1:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: OpenStackCluster
    metadata: {name: edge, namespace: default}
    spec:
      identityRef: {name: credentials, cloudName: production}
      apiServerLoadBalancer: {enabled: true}
      managedSubnets: [{cidr: 10.6.0.0/24}]
      tags: [red, green]
  v1beta2:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: OpenStackCluster
    metadata: {name: edge, namespace: default}
    spec:
      identityRef: {name: credentials, cloudName: production}
      apiServer: {managedLoadBalancer: {}}
cases:
  - {name: accepts a valid cluster, base: v1beta1, new: {}}
  - name: reports invalid security group rules
    base: v1beta1
    new:
      spec:
        managedSecurityGroups:
          workerNodesSecurityGroupRules:
            - {name: two, etherType: IPv4, remoteIPPrefix: 10.0.0.0/8, remoteManagedGroups: [worker]}
            - {name: blank, etherType: IPv4, remoteGroupID: "", remoteManagedGroups: [worker]}
            - {name: zeros, etherType: IPv4, remoteIPPrefix: 010.0.0.0/8}
            - {name: six, etherType: IPv4, remoteIPPrefix: "2001:db8::/32"}
            - {name: bare, remoteManagedGroups: [bastion]}
            - {name: fine, etherType: IPv4, remoteGroupID: "", remoteIPPrefix: 10.0.0.7/24}
            - {name: again, description: Other words, etherType: IPv4, remoteIPPrefix: 10.0.0.7/24}
    expected:
      - openstack/rule-remote spec.managedSecurityGroups.workerNodesSecurityGroupRules[0]
      - openstack/rule-remote spec.managedSecurityGroups.workerNodesSecurityGroupRules[1]
      - openstack/rule-prefix spec.managedSecurityGroups.workerNodesSecurityGroupRules[2].remoteIPPrefix
      - openstack/rule-family spec.managedSecurityGroups.workerNodesSecurityGroupRules[3].etherType
      - warn openstack/rule-ether-type spec.managedSecurityGroups.workerNodesSecurityGroupRules[4].etherType
      - warn openstack/rule-bastion spec.managedSecurityGroups.workerNodesSecurityGroupRules[4].remoteManagedGroups
      - warn openstack/rule-duplicate spec.managedSecurityGroups.workerNodesSecurityGroupRules[6]
  - name: denies invalid port ranges
    base: v1beta2
    new:
      spec:
        managedSecurityGroups:
          clusterNodesSecurityGroupRules:
            - {name: a, etherType: IPv4, portRangeMin: 22, portRangeMax: 22}
            - {name: b, etherType: IPv4, protocol: TCP, portRangeMin: 22}
            - {name: c, etherType: IPv4, protocol: "17", portRangeMin: 1, portRangeMax: 65536}
            - {name: d, etherType: IPv4, protocol: sctp, portRangeMin: 90, portRangeMax: 80}
            - {name: echo, etherType: IPv4, protocol: icmp, portRangeMin: 8, portRangeMax: 0}
    expected:
      - openstack/rule-ports spec.managedSecurityGroups.clusterNodesSecurityGroupRules[0].protocol
      - openstack/rule-ports spec.managedSecurityGroups.clusterNodesSecurityGroupRules[1].portRangeMax
      - openstack/rule-ports spec.managedSecurityGroups.clusterNodesSecurityGroupRules[2].portRangeMax
      - openstack/rule-ports spec.managedSecurityGroups.clusterNodesSecurityGroupRules[3].portRangeMin
  - name: reports invalid CIDRs, allocation pools and name servers
    base: v1beta1
    new:
      spec:
        apiServerLoadBalancer: {allowedCIDRs: [192.0.2.1, office, "::/0"]}
        managedSubnets:
          - {cidr: 10.6.0.0, dnsNameservers: [192.0.2.53, dns.example.com]}
          - cidr: 10.7.0.0/24
            allocationPools: [{start: 10.7.0.9, end: 10.7.0.2}, {start: 10.7.0.2, end: 10.7.1.2}, {start: 10.7.0.2, end: 10.7.0.2}]
    expected:
      - openstack/allowed-cidr spec.apiServerLoadBalancer.allowedCIDRs[1]
      - openstack/subnet-cidr spec.managedSubnets[0].cidr
      - openstack/subnet-dns spec.managedSubnets[0].dnsNameservers[1]
      - openstack/subnet-pool spec.managedSubnets[1].allocationPools[0]
      - openstack/subnet-pool spec.managedSubnets[1].allocationPools[1]
      - warn openstack/allowed-cidr-ipv6 spec.apiServerLoadBalancer.allowedCIDRs[2]
  - name: enforces only upstream rules during a move
    base: v1beta1
    new:
      metadata: {finalizers: [openstackcluster.infrastructure.cluster.x-k8s.io]}
      spec:
        managedSecurityGroups:
          allNodesSecurityGroupRules: [&two-remotes {name: two, etherType: IPv4, remoteGroupID: g, remoteIPPrefix: 10.0.0.0/8}]
          workerNodesSecurityGroupRules: [*two-remotes]
    expected:
      - openstack/rule-remote spec.managedSecurityGroups.allNodesSecurityGroupRules[0]
      - warn openstack/rule-remote spec.managedSecurityGroups.workerNodesSecurityGroupRules[0]
  - name: ratchets one finding per existing violation at any index
    base: v1beta1
    old: {spec: {apiServerLoadBalancer: {allowedCIDRs: [office]}}}
    new: {spec: {apiServerLoadBalancer: {allowedCIDRs: [home, office, office]}}}
    expected:
      - openstack/allowed-cidr spec.apiServerLoadBalancer.allowedCIDRs[0]
      - openstack/allowed-cidr spec.apiServerLoadBalancer.allowedCIDRs[2]
  - name: skips only the rules that read a field with a type error
    base: v1beta1
    new:
      spec:
        bastion: on request
        managedSecurityGroups:
          workerNodesSecurityGroupRules:
            - {name: a, etherType: IPv4, protocol: tcp, portRangeMin: "22", portRangeMax: 22, remoteManagedGroups: [bastion]}
        managedSubnets: [{cidr: any}]
    expected:
      - object/type spec.bastion
      - object/type spec.managedSecurityGroups.workerNodesSecurityGroupRules[0].portRangeMin
      - openstack/subnet-cidr spec.managedSubnets[0].cidr
  - name: denies changes to immutable fields
    base: v1beta1
    old: {spec: {managedSecurityGroups: {}, bastion: {}}}
    new: {spec: {managedSubnets: [{cidr: 10.7.0.0/24}], tags: [red], tomorrow: {size: 2}}}
    expected:
      - openstack/bastion-removal spec.bastion
      - openstack/immutable spec.managedSecurityGroups
      - openstack/immutable spec.managedSubnets[0].cidr
      - openstack/immutable spec.tags
      - openstack/immutable spec.tomorrow.size
  - name: allows changes to mutable fields
    base: v1beta1
    old: {spec: {bastion: {enabled: false}}}
    new:
      spec:
        identityRef: {name: other}
        tags: [green, red]
        controlPlaneEndpoint: {host: 192.0.2.9, port: 6443}
        apiServerLoadBalancer: {enabled: null, monitor: {delay: 5}}
        managedSubnets: [{cidr: 10.6.0.0/24, dnsNameservers: [192.0.2.53]}]
        managedSecurityGroups: {allowAllInClusterTraffic: true}
  - name: treats explicit defaults as unchanged
    base: v1beta2
    old: {}
    new: {spec: {enableExternalNetwork: true, apiServer: {enableFloatingIP: true, managedLoadBalancer: {enabled: true}}}}
  - name: denies disabling a field that defaults to true
    base: v1beta2
    old: {}
    new: {spec: {managedNetwork: {enablePortSecurity: false}}}
    expected: [openstack/immutable spec.managedNetwork.enablePortSecurity]
  - name: allows setting the fixed IP and port only once
    base: v1beta2
    old: {spec: {apiServer: {enableFloatingIP: false, port: 6443}}}
    new: {spec: {apiServer: {enableFloatingIP: false, port: 443, fixedIP: 10.6.0.9}}}
    expected: [openstack/immutable spec.apiServer.port]
  - name: allows only the IDs and IP address that the status reports
    base: v1beta1
    old:
      spec: {network: {filter: {name: lan}}, subnets: [{filter: {name: a}}, {filter: {name: b}}]}
      status:
        apiServerLoadBalancer: {ip: 192.0.2.9}
        network: {id: n1, subnets: [{name: a, id: s1}, {name: b, id: s2}]}
    new: {spec: {apiServerFloatingIP: 192.0.2.9, network: {id: n1}, subnets: [{id: s1}, {id: s1}]}}
    expected: ["openstack/immutable spec.subnets[1].filter.name", "openstack/immutable spec.subnets[1].id"]
  - name: reports invalid ICMP values and a duplicate of a built-in rule
    base: v1beta1
    new:
      spec:
        managedSecurityGroups:
          allNodesSecurityGroupRules:
            - {name: echo, etherType: IPv4, protocol: icmp, portRangeMin: 8}
            - {name: all, etherType: IPv4, protocol: ICMP, portRangeMin: 1, portRangeMax: 65535}
            - {name: type, etherType: IPv6, protocol: "58", portRangeMin: 256, portRangeMax: -1}
            - &node-ports {name: apps, direction: ingress, etherType: IPv4, protocol: udp, portRangeMin: 30000, portRangeMax: 32767, remoteIPPrefix: 10.6.0.0/24}
          controlPlaneNodesSecurityGroupRules: [*node-ports]
    expected:
      - openstack/rule-ports spec.managedSecurityGroups.allNodesSecurityGroupRules[1].portRangeMax
      - openstack/rule-ports spec.managedSecurityGroups.allNodesSecurityGroupRules[2].portRangeMin
      - warn openstack/rule-built-in spec.managedSecurityGroups.allNodesSecurityGroupRules[3]
  - name: allows changing primarySubnet in v1beta1
    base: v1beta1
    old: {spec: {primarySubnet: {filter: {name: a}}}}
    new: {spec: {primarySubnet: {id: s2}}}
  - name: allows adding primarySubnet in v1beta2
    base: v1beta2
    old: {}
    new: {spec: {primarySubnet: {id: s2}}}
  - name: denies empty and duplicate failure domains, and their use with managed subnets
    base: v1beta1
    new: {spec: {failureDomainSubnets: [{failureDomain: az1}, {failureDomain: ""}, {}, {failureDomain: az2}, {failureDomain: az1}]}}
    expected:
      - openstack/failure-domain spec.failureDomainSubnets[1].failureDomain
      - openstack/failure-domain spec.failureDomainSubnets[2].failureDomain
      - openstack/failure-domain spec.failureDomainSubnets[4].failureDomain
      - openstack/failure-domain spec.failureDomainSubnets
  - name: denies duplicate failure domains in a cluster template
    base: v1beta2
    new:
      kind: OpenStackClusterTemplate
      spec: {identityRef: null, apiServer: null, template: {spec: {failureDomainSubnets: [{failureDomain: az1}, {failureDomain: az1}]}}}
    expected: ["openstack/failure-domain spec.template.spec.failureDomainSubnets[1].failureDomain"]
  - name: allows only the subnet ID in the status, and only for an unchanged failure domain
    base: v1beta2
    old:
      spec:
        failureDomainSubnets:
          - {failureDomain: az1, subnet: {filter: {name: a}}}
          - {failureDomain: az2, subnet: {filter: {name: b}}}
          - {failureDomain: az3, subnet: {filter: {name: c}}}
      status: {network: {id: n1, subnets: [{name: a, id: s1}, {name: b, id: s2}, {name: c, id: s3}]}}
    new:
      spec:
        failureDomainSubnets:
          - {failureDomain: az1, subnet: {id: s1}}
          - {failureDomain: az2, subnet: {id: s1}}
          - {failureDomain: az4, subnet: {id: s3}}
    expected:
      - openstack/immutable spec.failureDomainSubnets[1].subnet.filter.name
      - openstack/immutable spec.failureDomainSubnets[1].subnet.id
      - openstack/immutable spec.failureDomainSubnets[2].failureDomain
      - openstack/immutable spec.failureDomainSubnets[2].subnet.filter.name
      - openstack/immutable spec.failureDomainSubnets[2].subnet.id
