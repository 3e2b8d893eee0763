# The format is explained in openstack.yaml.
bases:
  flat:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMPowerVSCluster
    metadata: {name: ledger, namespace: default, annotations: {powervs.cluster.x-k8s.io/create-infra: "true"}}
    spec: {zone: dal10, vpc: {region: us-south}, resourceGroup: {name: payments}}
  topology:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
    kind: IBMPowerVSCluster
    metadata: {name: ledger, namespace: default}
    spec: {topology: LoadBalancer, zone: dal10, vpc: {region: us-south}, resourceGroup: {type: Reference}}
cases:
  - {name: accepts a valid flat cluster, base: flat, new: {spec: {network: {regex: "^DHCPSERVER.*_Private$"}}}}
  - {name: accepts a valid topology cluster, base: topology, new: {spec: {transitGateway: {provision: {globalRouting: Local}}}}}
  - name: denies two network references and a DHCP server name
    base: flat
    new: {spec: {network: {id: "", regex: "("}, dhcpServer: {name: lan}}}
    expected: [powervs/network-reference spec.network, powervs/network-dhcp spec.dhcpServer.name]
  - {name: denies an invalid regex, base: flat, new: {spec: {network: {regex: "*lan"}}}, expected: [powervs/network-regex spec.network.regex]}
  - {name: denies a non-matching regex, base: flat, new: {spec: {network: {regex: lan}}}, expected: [powervs/network-regex-match spec.network.regex]}
  - name: warns if the regex matches only the DHCP server name
    base: flat
    new: {spec: {network: {regex: ^lan$}, dhcpServer: {name: lan}}}
    expected: [warn powervs/network-regex-bare spec.network.regex]
  - name: denies a regex if the cluster has no name
    base: flat
    new: {metadata: {name: null}, spec: {network: {regex: lan}}}
    expected: [powervs/network-regex-match metadata.name]
  - name: denies a non-boolean create-infra annotation
    base: flat
    new: {metadata: {annotations: {powervs.cluster.x-k8s.io/create-infra: "yes"}}, spec: {zone: null}}
    expected: ["powervs/create-infra metadata.annotations[powervs.cluster.x-k8s.io/create-infra]"]
  - name: reports missing fields when an update enables create-infra
    base: flat
    old: {metadata: {annotations: null}, spec: &incomplete {zone: "", vpc: null, resourceGroup: null}}
    new: {metadata: {annotations: {powervs.cluster.x-k8s.io/create-infra: "True"}}, spec: *incomplete}
    expected:
      - powervs/infra-required spec.zone
      - powervs/infra-required spec.vpc
      - powervs/infra-required spec.resourceGroup
      - warn powervs/create-infra-spelling metadata.annotations[powervs.cluster.x-k8s.io/create-infra]
  - name: denies an unknown zone and region
    base: flat
    new: {spec: {zone: LON04, vpc: {region: wdc06}, transitGateway: {globalRouting: false}}}
    expected: [powervs/zone spec.zone, powervs/vpc-region spec.vpc.region]
  - name: reports invalid subnets, load balancers and routing in the flat schema
    base: flat
    new:
      spec:
        zone: mon01
        transitGateway: {globalRouting: false}
        vpcSubnets: [{name: a}, {}, {}, {name: a}]
        loadBalancers: [{name: a, public: false, additionalListeners: [{port: 6443}]}]
    expected:
      - powervs/subnet-name spec.vpcSubnets[3].name
      - powervs/load-balancer-public spec.loadBalancers
      - powervs/gateway-routing spec.transitGateway.globalRouting
      - warn powervs/listener-port spec.loadBalancers[0].additionalListeners[0].port
  - name: denies invalid load balancers and routing in the topology schema
    base: topology
    new:
      spec:
        zone: tok04
        transitGateway: {provision: {globalRouting: Local}}
        loadBalancers: [{type: Provision, provision: {name: a}}, {type: Reference, reference: {name: a}}]
    expected:
      - powervs/load-balancer-name spec.loadBalancers[1].reference.name
      - powervs/gateway-routing spec.transitGateway.provision.globalRouting
  - name: denies a selector change in a reordered load balancer
    base: flat
    old:
      spec:
        loadBalancers:
          - {name: a, additionalListeners: [{port: 22, selector: {matchLabels: {role: ""}}}, {port: 23}]}
          - {name: b, additionalListeners: [{port: 22}]}
    new:
      spec:
        loadBalancers:
          - {name: b, additionalListeners: [{port: 22, selector: {matchLabels: {}}}]}
          - {name: a, additionalListeners: [{port: 22, protocol: tcp}, {port: 23, protocol: udp, selector: {matchLabels: {x: z}}}]}
    expected: ["powervs/listener-selector spec.loadBalancers[1].additionalListeners[0].selector"]
  - name: warns about a changed zone and region
    base: flat
    old: {}
    new: {spec: {zone: wdc06, vpc: {region: us-east}}}
    expected: [warn powervs/location spec.zone, warn powervs/location spec.vpc.region]
  - name: warns about ignored load balancer security groups
    base: topology
    new: {spec: {loadBalancers: [{type: Provision, provision: {securityGroups: [{name: office}]}}]}}
    expected: ["warn powervs/load-balancer-groups spec.loadBalancers[0].provision.securityGroups"]
  - name: enforces only upstream rules on an update of an externally managed cluster
    base: flat
    old: {}
    new: {metadata: {annotations: {cluster.x-k8s.io/managed-by: ""}}, spec: {network: {regex: ^shared$}, resourceGroup: null}}
    expected: [powervs/infra-required spec.resourceGroup, warn powervs/network-regex-match spec.network.regex]
  - name: enforces all rules if an externally managed cluster has the provider's finalizer
    base: flat
    old: {}
    new:
      metadata: {annotations: {cluster.x-k8s.io/managed-by: ""}, finalizers: [ibmpowervscluster.infrastructure.cluster.x-k8s.io]}
      spec: {network: {regex: ^shared$}}
    expected: [powervs/network-regex-match spec.network.regex]
  - name: requires no public load balancer if one is in route mode
    base: topology
    new:
      spec:
        loadBalancers:
          - {type: Provision, provision: {name: inner, type: Private}}
          - {type: Provision, provision: {name: next-hop, type: Private, routeMode: Enabled}}
  - name: ignores route mode unless a provisioned load balancer enables it
    base: topology
    new:
      spec:
        loadBalancers:
          - {type: Provision, provision: {type: Private, routeMode: Disabled}}
          - {type: Reference, provision: {routeMode: Enabled}}
    expected: [powervs/load-balancer-public spec.loadBalancers]
