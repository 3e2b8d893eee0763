apiVersion: v2
name: clustergate
description: An admission webhook for Cluster API management clusters that names the exact field that is wrong
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
keywords: [admission, webhook, cluster-api]
