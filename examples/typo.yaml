apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: IBMPowerVSCluster
metadata:
  name: ledger
  namespace: default
  annotations:
    powervs.cluster.x-k8s.io/create-infra: "true"
spec:
  zone: dal1O
  resourceGroup:
    name: payments
  vpc:
    name: ledger
    region: us-south
  loadBalancers:
    - name: ledger-api
