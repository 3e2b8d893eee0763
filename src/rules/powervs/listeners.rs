//! Validates the `additionalListeners` of the load balancers.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::examples::EXAMPLE_LOCATED_CLUSTER;
use super::schema_variant::ClusterView;
use crate::engine::{Field, FieldResult, FindingCollector, Rule, SemanticValue, rules};

rules! {
    LISTENER_PORT = Rule::warn("powervs/listener-port", "a listener's port", "An additional listener is on port 6443.")
        .with_details("The API server uses that port, unless the Cluster configures a different one.")
        .with_example(EXAMPLE_LOCATED_CLUSTER, "  loadBalancers: [{additionalListeners: [{port: 6443}]}]", "  loadBalancers: [{additionalListeners: [{port: 443}]}]");
    LISTENER_SELECTOR = Rule::deny("powervs/listener-selector", "a listener's selector", "An update changes the selector of a listener.")
        .with_details(
            "A listener is identified by its port, its protocol and its load balancer. A load balancer is \
             identified by its name, or by its ID if it has no name, or by its list index if it has neither.",
        )
        .with_old_example("  loadBalancers: [{additionalListeners: [{port: 443, selector: {matchLabels: {role: web}}}]}]")
        .with_example(
            EXAMPLE_LOCATED_CLUSTER,
            "  loadBalancers: [{additionalListeners: [{port: 443, selector: {matchLabels: {role: edge}}}]}]",
            "  loadBalancers: [{additionalListeners: [{port: 8443, selector: {matchLabels: {role: edge}}}]}]",
        );
}

pub fn validate_listener_ports(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    for load_balancer in cluster.get_load_balancers().iter_items()? {
        for listener in findings.ok_or_report(cluster.iter_listeners(&load_balancer)).into_iter().flatten() {
            findings.with_subject(&listener).run_check(validate_listener_port);
        }
    }
    Ok(())
}

fn validate_listener_port(listener: &Field, findings: &mut FindingCollector) -> FieldResult {
    let port = listener.as_object()?.get("port");
    if port.as_integer()? == Some(6443) {
        let message = "port 6443 is used by the API server; choose another port, unless the Cluster configures a different \
             API server port";
        findings.report_field(LISTENER_PORT, &port).emit_invalid(message);
    }
    Ok(())
}

pub fn validate_listener_selectors(cluster: &ClusterView, findings: &mut FindingCollector) -> FieldResult {
    let (mut old_selectors, mut old_listeners) = (HashMap::default(), HashSet::default());
    if let Some(Ok(old)) = cluster.context.old.map(|old| ClusterView::new(cluster.context, old)) {
        // If the old object has two listeners with the same key, the selector of either counts as unchanged.
        for listener in iter_listeners(&old).into_iter().flatten().flatten() {
            old_selectors.insert(listener.key, listener.selector.to_quoted());
            old_listeners.insert((listener.key, listener.parsed_selector));
        }
    }
    for listener in iter_listeners(cluster)? {
        if let Some(Listener { key, selector, parsed_selector }) = findings.ok_or_report(listener)
            && let Some(old_selector) =
                old_selectors.get(&key).filter(|_| !old_listeners.contains(&(key, parsed_selector)))
        {
            findings.report_field(LISTENER_SELECTOR, &selector).emit_forbidden(format_args!(
                "cannot change from {old_selector} to {} once the listener exists; restore the old value, or use another port",
                selector.to_quoted()
            ));
        }
    }
    Ok(())
}

struct Listener<'a> {
    key: ListenerKey<'a>,
    selector: Field<'a>,
    parsed_selector: LabelSelector<'a>,
}

/// Identifies a listener across an update.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ListenerKey<'a> {
    load_balancer: LoadBalancerKey<'a>,
    port: i64,
    protocol: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LoadBalancerKey<'a> {
    Name(&'a str),
    Id(&'a str),
    Index(usize),
}

#[derive(PartialEq, Eq, Hash)]
struct LabelSelector<'a> {
    /// Not normalized, because a label with an empty value differs from an absent label.
    labels: Vec<(&'a str, &'a str)>,
    expressions: SemanticValue<'a>,
}

fn iter_listeners<'a>(
    cluster: &ClusterView<'_, 'a>,
) -> FieldResult<impl Iterator<Item = FieldResult<Listener<'a>>>> {
    let parse_listeners = |(index, load_balancer)| -> FieldResult<_> {
        let listeners = cluster.iter_listeners(&load_balancer)?;
        let load_balancer_key = if listeners.len() == 0 {
            LoadBalancerKey::Index(index)
        } else {
            get_load_balancer_key(cluster, &load_balancer, index)?
        };
        Ok(listeners.map(move |entry| parse_listener(&entry, load_balancer_key)))
    };
    Ok(cluster
        .get_load_balancers()
        .iter_items()?
        .enumerate()
        .map(parse_listeners)
        .flatten_ok()
        .map(Result::flatten))
}

fn get_load_balancer_key<'a>(
    cluster: &ClusterView<'_, 'a>,
    load_balancer: &Field<'a>,
    index: usize,
) -> FieldResult<LoadBalancerKey<'a>> {
    if let Some((_, name)) = cluster.get_identifier(load_balancer, "name")? {
        return Ok(LoadBalancerKey::Name(name));
    }
    Ok(cluster
        .get_identifier(load_balancer, "id")?
        .map_or(LoadBalancerKey::Index(index), |(_, id)| LoadBalancerKey::Id(id)))
}

fn parse_listener<'a>(entry: &Field<'a>, load_balancer: LoadBalancerKey<'a>) -> FieldResult<Listener<'a>> {
    let entry = entry.as_object()?;
    let protocol = entry.get("protocol").as_str()?.filter(|name| !name.is_empty()).unwrap_or("tcp");
    let key = ListenerKey { load_balancer, port: entry.get("port").as_integer()?.unwrap_or(0), protocol };
    let selector = entry.get("selector").as_object()?;
    let labels = selector
        .get("matchLabels")
        .as_object()?
        .iter()
        .map(|(key, value)| Ok((key, value.as_str_or_empty()?)));
    let parsed_selector = LabelSelector {
        labels: labels.collect::<FieldResult<_>>()?,
        expressions: selector.get("matchExpressions").to_semantic()?,
    };
    Ok(Listener { key, selector: selector.as_field(), parsed_selector })
}
