# The format is explained in openstack.yaml.
bases:
  flat-machine:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMPowerVSMachine
    metadata: {name: worker, namespace: default}
    spec: {image: {name: centos}}
  typed-template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
    kind: IBMPowerVSMachineTemplate
    metadata: {name: workers, namespace: default}
    spec: {template: {spec: {image: {type: Reference, reference: {name: centos}}}}}
  flat-cluster-template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMPowerVSClusterTemplate
    metadata: {name: dallas, namespace: default}
    spec: {template: {spec: {zone: patched, dhcpServer: {}, loadBalancers: [{name: api}]}}}
  image:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMPowerVSImage
    metadata: {name: centos, namespace: default}
    spec: {bucket: images}
cases:
  - {name: accepts any image, base: image, new: {}}
  - {name: accepts zero values that have defaults, base: flat-machine, new: {spec: {memoryGiB: 0, processors: 0, processorType: Dedicated, systemType: ""}}}
  - name: denies ambiguous references and resources below the minimum
    base: flat-machine
    new: {spec: {network: {id: a, name: b}, image: {id: a}, memoryGiB: 1, processors: "0.2"}}
    expected: [powervs/network-reference spec.network, powervs/image-reference spec.image, powervs/memory spec.memoryGiB, powervs/processors spec.processors]
  - {name: denies image with imageRef, base: flat-machine, new: {spec: {imageRef: {}, processors: NaN}}, expected: [powervs/image-source spec.image, powervs/processors spec.processors]}
  - {name: denies a missing image, base: flat-machine, new: {spec: {image: null, processors: 0.5}}, expected: [powervs/image-source spec.image, object/type spec.processors]}
  - name: warns about failing lookups and fractional dedicated processors
    base: flat-machine
    new: {spec: {network: {regex: "("}, image: {name: null, regex: centos}, processorType: Dedicated, processors: "1.5"}}
    expected: [warn powervs/machine-lookup spec.network.regex, warn powervs/machine-lookup spec.image, warn powervs/processors-dedicated spec.processors]
  - name: denies fractional dedicated processors if image.type is set
    base: typed-template
    old: {spec: {template: {spec: {processors: "1.5"}}}}
    new: {spec: {template: {spec: {processors: "1.5", processorType: Dedicated, network: {id: a, name: b}}}}}
    expected: [powervs/processors spec.template.spec.processors]
  - name: treats explicit defaults in a cluster template as unchanged
    base: flat-cluster-template
    old: {}
    new: {spec: {template: {spec: {network: {}, dhcpServer: {snat: true, dnsServer: 1.1.1.1}, loadBalancers: [{name: api, public: true}]}}}}
  - name: denies adding metadata or an explicit false to a cluster template
    base: flat-cluster-template
    old: {}
    new: {spec: {template: {metadata: {labels: {a: b}}, spec: {transitGateway: {globalRouting: false}}}}}
    expected: [powervs/immutable spec.template.metadata.labels.a, powervs/immutable spec.template.spec.transitGateway.globalRouting]
