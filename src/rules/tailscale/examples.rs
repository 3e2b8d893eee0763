//! Manifest headers for the rule examples.

pub const EXAMPLE_INGRESS: &str = "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  name: shop\n  annotations: {tailscale.com/proxy-group: front}\nspec:\n  ingressClassName: tailscale";
pub const EXAMPLE_EXPOSED_SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata:\n  name: shop\n  annotations:\n    tailscale.com/expose: \"true\"";
pub const EXAMPLE_EGRESS_SERVICE: &str = "apiVersion: v1\nkind: Service\nspec: {type: ExternalName, externalName: unused, ports: [{port: 5432}]}\nmetadata:\n  name: db\n  annotations:\n    tailscale.com/proxy-group: out";
