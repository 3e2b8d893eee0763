# The format is explained in openstack.yaml.
bases:
  vpc-cluster:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMVPCCluster
    metadata: {name: edge, namespace: default}
    spec: {region: us-south, resourceGroup: payments}
  vpc-machine:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMVPCMachine
    metadata: {name: worker, namespace: default}
    spec: {image: {name: ubuntu}}
  vpc-template:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
    kind: IBMVPCMachineTemplate
    metadata: {name: workers, namespace: default}
    spec: {template: {spec: {image: {id: r006}, zone: us-south-1, profile: bx2-4x16}}}
cases:
  - {name: denies a missing endpoint, base: vpc-cluster, new: {spec: {controlPlaneEndpoint: {host: ""}}}, expected: [vpc/control-plane spec.controlPlaneLoadBalancer]}
  - {name: accepts a control plane load balancer, base: vpc-cluster, new: {spec: {controlPlaneLoadBalancer: {}, image: {resourceGroup: {name: a}}}}}
  - {name: accepts a control plane endpoint, base: vpc-cluster, new: {spec: {controlPlaneEndpoint: {host: 192.0.2.9}}}}
  - {name: accepts a network load balancer, base: vpc-cluster, new: {spec: {network: {loadBalancers: [{name: api}], resourceGroup: {}}}}}
  - name: accepts valid volumes
    base: vpc-machine
    new:
      spec:
        profile: ""
        bootVolume: {profile: custom, encryptionKeyCRN: "crn:v1:bluemix:public:kms:::::"}
        additionalVolumes:
          - {sizeGiB: 5, encryptionKeyCRN: "crn:v12:bluemix:public:kms:us-south:a/0b:1-c:key:A_b./c"}
          - {sizeGiB: 40000, profile: sdp, iops: 3000, bandwidth: 1000}
  - name: denies invalid volumes
    base: vpc-machine
    new:
      spec:
        bootVolume: {sizeGiB: 251, iops: 3000, encryptionKeyCRN: "crn:v1:bluemix:public:kms:us-south:a/:1:key:c"}
        additionalVolumes: [{profile: custom, bandwidth: 1000}]
    expected:
      - vpc/volume-size spec.bootVolume.sizeGiB
      - vpc/volume-iops spec.bootVolume.iops
      - vpc/volume-key spec.bootVolume.encryptionKeyCRN
      - vpc/volume-size spec.additionalVolumes[0].sizeGiB
      - vpc/volume-iops spec.additionalVolumes[0].iops
      - vpc/volume-bandwidth spec.additionalVolumes[0].bandwidth
  - name: reports an existing invalid size if the profile changes
    base: vpc-template
    old: {spec: {template: {spec: {bootVolume: {sizeGiB: 9}}}}}
    new: {spec: {template: {spec: {bootVolume: {sizeGiB: 9, profile: sdp}}}}}
    expected: [vpc/volume-size spec.template.spec.bootVolume.sizeGiB]
  - name: ratchets an invalid size if the default profile becomes explicit
    base: vpc-machine
    old: {spec: {bootVolume: {sizeGiB: 9}}}
    new: {spec: {bootVolume: {sizeGiB: 9, profile: general-purpose}, providerID: "ibm://a", primaryNetworkInterface: {subnet: s}}}
  - name: warns about an empty image and an ignored catalog offering
    base: vpc-template
    new: {spec: {template: {spec: {image: {id: null}, catalogOffering: {offeringCRN: a}}}}}
    expected: [warn vpc/image spec.template.spec.image, warn vpc/image spec.template.spec.catalogOffering]
