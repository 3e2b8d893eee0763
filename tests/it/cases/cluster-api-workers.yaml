# The format is explained in openstack.yaml.
bases:
  deployment:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachineDeployment
    metadata: {name: workers, namespace: default}
    spec: {clusterName: edge, template: {spec: {clusterName: edge, version: 1.33.4, bootstrap: {dataSecretName: ""}}}}
  deployment-v1beta1:
    apiVersion: cluster.x-k8s.io/v1beta1
    kind: MachineDeployment
    metadata: {name: workers, namespace: default}
    spec: {clusterName: edge, template: {spec: {clusterName: edge, bootstrap: {dataSecretName: workers}}}}
  pool:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachinePool
    metadata: {name: workers, namespace: default}
    spec: {clusterName: edge, template: {spec: {clusterName: edge, bootstrap: {dataSecretName: workers}}}}
  health-check:
    apiVersion: cluster.x-k8s.io/v1beta2
    kind: MachineHealthCheck
    metadata: {name: workers, namespace: default}
    spec: {clusterName: edge, selector: {matchLabels: {pool: workers}}}
  resource-set:
    apiVersion: addons.cluster.x-k8s.io/v1beta2
    kind: ClusterResourceSet
    metadata: {name: cni, namespace: default}
    spec: {clusterSelector: {matchLabels: {cni: calico}}}
cases:
  - {name: worker version moves freely, base: deployment, old: {}, new: {spec: {template: {spec: {version: v1.36.0}}}}}
  - {name: long deployment name, base: deployment, new: {metadata: {name: payments-production-europe-west-general-purpose-workers-zone-a-v2}}, expected: [capi/name-length metadata.name]}
  - {name: long pool name, base: pool, new: {metadata: {name: payments-production-europe-west-general-purpose-workers-zone-a-v2}}}
  - name: invalid template metadata
    base: deployment
    new: {spec: {template: {metadata: {labels: {team: a b}, annotations: {Example.com/Owner: any text, a/b/c: x}}}}}
    expected: [capi/template-metadata spec.template.metadata.labels.team, capi/template-metadata spec.template.metadata.annotations.a/b/c]
  - name: number in quotes
    base: deployment
    new: {spec: {rollout: {strategy: {rollingUpdate: {maxSurge: 0%, maxUnavailable: "1"}}}}}
    expected: [capi/int-or-percent spec.rollout.strategy.rollingUpdate.maxUnavailable]
  - {name: zero surge with default unavailability, base: deployment, new: {spec: {rollout: {strategy: {rollingUpdate: {maxSurge: 0}}}}}, expected: [capi/rollout-zero spec.rollout.strategy.rollingUpdate]}
  - name: denials that release 1.10 lacks
    base: deployment-v1beta1
    new: {spec: {strategy: {rollingUpdate: {maxSurge: 0}}, template: {spec: {clusterName: core, bootstrap: null}}}}
    expected:
      - warn capi/cluster-name spec.template.spec.clusterName
      - warn capi/bootstrap spec.template.spec.bootstrap
      - warn capi/rollout-zero spec.strategy.rollingUpdate
  - name: old v1beta2 object excludes release 1.10
    base: deployment-v1beta1
    old: {apiVersion: cluster.x-k8s.io/v1beta2}
    new: {spec: {strategy: {rollingUpdate: {maxSurge: 0}}}}
    expected: [capi/rollout-zero spec.strategy.rollingUpdate]
  - name: worker taints
    base: deployment
    new:
      spec:
        template:
          spec:
            taints: [{key: node.kubernetes.io/out-of-service}, {key: node.kubernetes.io/gpu}, {key: node-role.kubernetes.io/control-plane}, {key: a b}]
    expected:
      - capi/taint-key spec.template.spec.taints[1].key
      - capi/taint-key spec.template.spec.taints[2].key
      - capi/taint-key spec.template.spec.taints[3].key
  - name: selector matches the defaulted labels
    base: deployment
    new: {spec: {selector: {matchLabels: {cluster.x-k8s.io/cluster-name: core}, matchExpressions: [{key: pool, operator: NotIn, values: [gpu]}]}}}
  - name: selector does not match
    base: deployment
    new: {spec: {selector: {matchLabels: {pool: ""}, matchExpressions: [{key: zone, operator: Exists}]}}}
    expected: [capi/selector-match spec.template.metadata.labels, capi/selector-match spec.template.metadata.labels]
  - name: invalid autoscaler size
    base: pool
    new:
      metadata:
        annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "1", cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: ten}
    expected: ["capi/autoscaler-size metadata.annotations[cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size]"]
  - {name: single autoscaler size is not read, base: pool, new: {metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: ten}}}}
  - name: unknown preflight check
    base: deployment
    new: {metadata: {annotations: {machineset.cluster.x-k8s.io/skip-preflight-checks: "KubeadmVersionSkew, all"}}}
    expected: ["capi/preflight-annotation metadata.annotations[machineset.cluster.x-k8s.io/skip-preflight-checks]"]
  - name: pool with taints and without bootstrap
    base: pool
    new: {spec: {template: {spec: {bootstrap: null, taints: [{key: gpu}]}}}}
    expected: [capi/bootstrap spec.template.spec.bootstrap, capi/pool-taints spec.template.spec.taints]
  - {name: changed cluster name, base: health-check, old: {}, new: {spec: {clusterName: core}}, expected: [capi/cluster-name spec.clusterName]}
  - {name: disabled startup timeout, base: health-check, new: {spec: {checks: {nodeStartupTimeoutSeconds: 0}}}}
  - name: short v1beta1 startup timeout
    base: health-check
    new: {apiVersion: cluster.x-k8s.io/v1beta1, spec: {nodeStartupTimeout: 29.9s, maxUnhealthy: half}}
    expected: [capi/startup-timeout spec.nodeStartupTimeout, capi/int-or-percent spec.maxUnhealthy]
  - {name: empty selector, base: health-check, new: {spec: {selector: {matchLabels: null}}}, expected: [capi/selector-empty spec.selector]}
  - name: invalid expressions
    base: resource-set
    new: {spec: {clusterSelector: {matchExpressions: [{key: a, operator: In}, {key: b, operator: Exists, values: [x]}, {key: c, operator: Equals}]}}}
    expected:
      - capi/selector-syntax spec.clusterSelector.matchExpressions[0].values
      - capi/selector-syntax spec.clusterSelector.matchExpressions[1].values
      - capi/selector-syntax spec.clusterSelector.matchExpressions[2].operator
  - {name: default strategy made explicit, base: resource-set, old: {}, new: {spec: {strategy: ApplyOnce}}}
  - name: changed strategy and selector
    base: resource-set
    old: {}
    new: {spec: {strategy: Reconcile, clusterSelector: {matchLabels: {tier: ""}}}}
    expected: [capi/resource-set-immutable spec.strategy, capi/resource-set-immutable spec.clusterSelector.matchLabels]
  - {name: no spec, base: deployment, new: {spec: null}, expected: [capi/spec-missing spec]}
