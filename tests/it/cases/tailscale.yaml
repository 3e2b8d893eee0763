# The format is explained in openstack.yaml. The ProxyGroups are `edge`, for ingress, and `out`, for egress.
bases:
  ingress:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: shop, namespace: default, annotations: {tailscale.com/proxy-group: edge}}
    spec: {ingressClassName: tailscale, defaultBackend: {service: {name: shop, port: {number: 80}}}}
  exposed:
    apiVersion: v1
    kind: Service
    metadata: {name: shop, namespace: default, annotations: {tailscale.com/proxy-group: edge, tailscale.com/expose: "true"}}
    spec: {ports: [{port: 80}]}
  egress:
    apiVersion: v1
    kind: Service
    metadata: {name: db, namespace: default, annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-ip: "fe80::1%eth0"}}
    spec: {type: ExternalName, externalName: unused, ports: [{port: 5432}]}
cases:
  - {name: accepts a valid Ingress, base: ingress, new: {}}
  - {name: accepts a valid egress Service, base: egress, new: {}}
  - {name: ignores a Service that is not proxied, base: exposed, new: {metadata: {annotations: {tailscale.com/proxy-group: null, tailscale.com/expose: null, tailscale.com/tags: x}}}}
  - name: allows any type and padded tags for an egress with a standalone proxy
    base: egress
    new:
      metadata: {annotations: {tailscale.com/proxy-group: null, tailscale.com/tags: "tag:a, tag:b", tailscale.com/tailnet-ip: db}}
      spec: {type: ClusterIP, externalName: null}
    expected: ["tailscale/target-ip metadata.annotations[tailscale.com/tailnet-ip]"]
  - name: allows Funnel for an Ingress with a standalone proxy
    base: ingress
    new: {metadata: {annotations: {tailscale.com/proxy-group: null, tailscale.com/tags: web, tailscale.com/hostname: a, tailscale.com/funnel: "true"}}}
    expected:
      - tailscale/tag-syntax metadata.annotations[tailscale.com/tags]
      - warn tailscale/annotation-ignored metadata.annotations[tailscale.com/hostname]
  - name: warns about an exposed ExternalName Service
    base: exposed
    new: {spec: {type: ExternalName, externalName: shop.example.com}}
    expected: ["warn tailscale/group-unused metadata.annotations[tailscale.com/proxy-group]"]
  - name: warns about a numeric targetPort that differs from port
    base: egress
    new: {spec: {ports: [{name: a, port: 80, targetPort: 80}, {name: b, port: 81, targetPort: web}, {name: c, port: 82, targetPort: 8082}]}}
    expected: ["warn tailscale/egress-target-port spec.ports[2].targetPort"]
  - name: warns if a Service with a standalone proxy gets a proxy group
    base: exposed
    old: {metadata: {finalizers: [tailscale.com/finalizer], annotations: {tailscale.com/proxy-group: null}}}
    new: {metadata: {finalizers: [tailscale.com/finalizer]}}
    expected: ["warn tailscale/group-added metadata.annotations[tailscale.com/proxy-group]"]
  - name: allows adding a proxy group to an Ingress
    base: ingress
    old: {metadata: {finalizers: [tailscale.com/finalizer], annotations: null}}
    new: {metadata: {finalizers: [tailscale.com/finalizer]}}
  - name: denies an empty proxy group
    base: exposed
    new: {metadata: {annotations: {tailscale.com/proxy-group: ""}}}
    expected: ["tailscale/group-empty metadata.annotations[tailscale.com/proxy-group]"]
  - name: warns about a headless Service
    base: exposed
    new: {spec: {clusterIP: None}}
    expected: ["warn tailscale/group-unused metadata.annotations[tailscale.com/proxy-group]"]
  - {name: warns about another Ingress class, base: ingress, new: {spec: {ingressClassName: nginx}}, expected: [warn tailscale/ingress-class spec.ingressClassName]}
  - name: reports an invalid Ingress
    base: ingress
    new:
      metadata: {annotations: {tailscale.com/proxy-group: Edge, tailscale.com/funnel: "true"}}
      spec:
        tls: [{hosts: [shop.example.ts.net, store]}, {hosts: [more]}]
        rules: [{host: shop}, {host: shop.example.ts.net}]
    expected:
      - tailscale/group-name metadata.annotations[tailscale.com/proxy-group]
      - tailscale/tls-entries spec.tls
      - tailscale/tls-hosts spec.tls[0].hosts
      - warn tailscale/rule-host spec.rules[0].host
      - warn tailscale/rule-no-http spec.rules[1].http
      - warn tailscale/annotation-ignored metadata.annotations[tailscale.com/funnel]
  - name: reports an invalid exposed Service
    base: exposed
    new: {metadata: {annotations: {tailscale.com/proxy-group: out, tailscale.com/tags: "tag:a, tag:b,web,", tailscale.com/hostname: -shop}}}
    expected:
      - tailscale/tag-syntax metadata.annotations[tailscale.com/tags]
      - tailscale/hostname metadata.annotations[tailscale.com/hostname]
      - warn tailscale/tag-space metadata.annotations[tailscale.com/tags]
      - warn tailscale/group-type metadata.annotations[tailscale.com/proxy-group]
  - name: reports an invalid egress Service
    base: egress
    new:
      metadata: {annotations: {tailscale.com/proxy-group: gone, tailscale.com/tailnet-ip: "100.64.0.7:5432", tailscale.com/tailnet-fqdn: db.ts.net}}
      spec: {type: null, externalName: null, clusterIP: None, ports: null}
    expected:
      - tailscale/target-conflict metadata.annotations[tailscale.com/tailnet-fqdn]
      - tailscale/target-ip metadata.annotations[tailscale.com/tailnet-ip]
      - tailscale/target-fqdn metadata.annotations[tailscale.com/tailnet-fqdn]
      - tailscale/egress-type spec.type
      - tailscale/egress-ports spec.ports
      - warn tailscale/group-missing metadata.annotations[tailscale.com/proxy-group]
  - name: reports only the newly added invalid tag
    base: exposed
    old: {metadata: {annotations: {tailscale.com/tags: web}}}
    new: {metadata: {annotations: {tailscale.com/tags: "shop,web"}}}
    expected: ["tailscale/tag-syntax metadata.annotations[tailscale.com/tags]"]
  - name: warns if the proxy group is removed
    base: egress
    old: {metadata: {finalizers: [tailscale.com/finalizer]}}
    new: {metadata: {finalizers: [tailscale.com/finalizer], annotations: {tailscale.com/proxy-group: null}}}
    expected: ["warn tailscale/group-removed metadata.annotations[tailscale.com/proxy-group]"]
  - name: warns about a long default hostname of an egress
    base: egress
    new: {metadata: {name: &long postgres-primary-reporting-replica-of-payments-production-europe}}
    expected: [warn tailscale/hostname metadata.name]
  - name: warns about a long default hostname of an egress with a standalone proxy
    base: egress
    new: {metadata: {name: *long, annotations: {tailscale.com/proxy-group: null}}}
    expected: [warn tailscale/hostname metadata.name]
  - name: denies a long hostname annotation of an egress
    base: egress
    new: {metadata: {annotations: {tailscale.com/hostname: *long}}}
    expected: ["tailscale/hostname metadata.annotations[tailscale.com/hostname]"]
  - name: denies a long default hostname of an exposed Service
    base: exposed
    new: {metadata: {name: *long}}
    expected: [tailscale/hostname metadata.name]
