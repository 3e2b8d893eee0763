//! Field access for the two schema variants of an IBMPowerVSCluster.

use crate::engine::{Field, FieldResult, Json, ObjectView};
use crate::rules::RuleContext;

pub const CREATE_INFRA_ANNOTATION: &str = "powervs.cluster.x-k8s.io/create-infra";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SchemaVariant {
    /// v1beta2, and v1beta3 as it was first released.
    Flat,
    /// v1beta3 with `spec.topology`, where an entry is either provisioned or a reference.
    Topology,
}

pub struct ClusterView<'r, 'a> {
    pub context: &'r RuleContext<'a>,
    pub object: ObjectView<'a>,
    pub spec: ObjectView<'a>,
    pub variant: SchemaVariant,
}

/// Parses a boolean like Go's `strconv.ParseBool`.
pub fn parse_go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "TRUE" | "true" | "True" => Some(true),
        "0" | "f" | "F" | "FALSE" | "false" | "False" => Some(false),
        _ => None,
    }
}

impl<'r, 'a> ClusterView<'r, 'a> {
    pub fn new(context: &'r RuleContext<'a>, object: ObjectView<'a>) -> FieldResult<Self> {
        let spec = object.get("spec").as_object()?;
        let has_topology = context.gvk.version != "v1beta2" && spec.get("topology").is_present();
        Ok(Self {
            context,
            object,
            spec,
            variant: if has_topology { SchemaVariant::Topology } else { SchemaVariant::Flat },
        })
    }

    pub fn creates_infrastructure(&self) -> FieldResult<bool> {
        Ok(match self.variant {
            SchemaVariant::Flat => {
                parse_go_bool(self.object.get_annotation(CREATE_INFRA_ANNOTATION)?.as_str_or_empty()?)
                    == Some(true)
            }
            SchemaVariant::Topology => self.spec.get("topology").as_str_or_empty()? == "LoadBalancer",
        })
    }

    pub fn get_subnets(&self) -> Field<'a> {
        self.spec.get(if self.variant == SchemaVariant::Flat { "vpcSubnets" } else { "subnets" })
    }

    pub fn get_load_balancers(&self) -> Field<'a> {
        self.spec.get("loadBalancers")
    }

    /// Returns the field `key` (`name` or `id`) of a subnet or load balancer with its value, or `None` if it is empty.
    pub fn get_identifier(
        &self,
        entry: &Field<'a>,
        key: &'a str,
    ) -> FieldResult<Option<(Field<'a>, &'a str)>> {
        let entry = entry.as_object()?;
        let parent = match self.variant {
            SchemaVariant::Flat => entry,
            SchemaVariant::Topology => match entry.get("type").as_str_or_empty()? {
                "Provision" => entry.get("provision").as_object()?,
                "Reference" => entry.get("reference").as_object()?,
                _ => return Ok(None),
            },
        };
        let field = parent.get(key);
        Ok(field.as_str()?.filter(|text| !text.is_empty()).map(|text| (field, text)))
    }

    pub fn is_public(&self, load_balancer: &Field<'a>) -> FieldResult<bool> {
        let fields = load_balancer.as_object()?;
        Ok(match self.variant {
            SchemaVariant::Flat => fields.get("public").as_bool()?.unwrap_or(true),
            SchemaVariant::Topology => {
                fields.get("type").as_str_or_empty()? == "Provision"
                    && matches!(fields.get_path("provision.type")?.as_str_or_empty()?, "" | "Public")
            }
        })
    }

    /// Returns whether the controller provisions `load_balancer` as a next hop for outbound traffic.
    pub fn is_in_route_mode(&self, load_balancer: &Field<'a>) -> FieldResult<bool> {
        let fields = load_balancer.as_object()?;
        Ok(self.variant == SchemaVariant::Topology
            && fields.get("type").as_str_or_empty()? == "Provision"
            && fields.get_path("provision.routeMode")?.as_str_or_empty()? == "Enabled")
    }

    pub fn iter_listeners(
        &self,
        load_balancer: &Field<'a>,
    ) -> FieldResult<impl ExactSizeIterator<Item = Field<'a>> + use<'a>> {
        self.get_provision_spec(load_balancer)?.get("additionalListeners").iter_items()
    }

    /// Returns the object that contains the provisioning settings of `load_balancer`.
    pub fn get_provision_spec(&self, load_balancer: &Field<'a>) -> FieldResult<ObjectView<'a>> {
        let fields = load_balancer.as_object()?;
        if self.variant == SchemaVariant::Flat { Ok(fields) } else { fields.get("provision").as_object() }
    }

    /// If the transit gateway routes locally, returns its `globalRouting` field and the value that enables global
    /// routing.
    pub fn find_local_routing(&self) -> FieldResult<Option<(Field<'a>, Json<'static>)>> {
        Ok(match self.variant {
            SchemaVariant::Flat => {
                let field = self.spec.get_path("transitGateway.globalRouting")?;
                (field.as_bool()? == Some(false)).then_some((field, Json::Bool(true)))
            }
            SchemaVariant::Topology => {
                let field = self.spec.get_path("transitGateway.provision.globalRouting")?;
                (field.as_str_or_empty()? == "Local").then_some((field, Json::Str("Global")))
            }
        })
    }
}
