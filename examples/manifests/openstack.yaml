apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackCluster
metadata:
  name: edge
  namespace: default
spec:
  identityRef:
    name: edge-credentials
    cloudName: production
  apiServerLoadBalancer:
    enabled: true
    allowedCIDRs: [192.0.2.0/24]
  managedSubnets:
    - cidr: 10.6.0.0/24
      dnsNameservers: [192.0.2.53]
  managedSecurityGroups:
    workerNodesSecurityGroupRules:
      - name: node-ports
        direction: ingress
        etherType: IPv4
        protocol: tcp
        portRangeMin: 30000
        portRangeMax: 32767
        remoteIPPrefix: 198.51.100.0/24
