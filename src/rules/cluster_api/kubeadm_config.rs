//! The kubeadm configuration of a KubeadmConfigTemplate, a KubeadmControlPlane or its template.
//!
//! Files and users hold secrets, so no message here quotes a whole entry or list.

use foldhash::HashSet;

use super::compare::is_defined;
use super::context::Context;
use super::examples::CONFIG_TEMPLATE;
use super::metadata::validate_template_metadata;
use crate::engine::{Field, FieldResult, FindingCollector, Json, OBJECT_TYPE, ObjectView, Rule, rules};

rules! {
    FILE_SOURCE = Rule::deny("capi/file-source", "files[].contentFrom", "A file has both `content` and `contentFrom`.")
        .with_example(
            CONFIG_TEMPLATE,
            "      files: [{path: /etc/motd, content: hello, contentFrom: {secret: {name: motd, key: text}}}]",
            "      files: [{path: /etc/motd, contentFrom: {secret: {name: motd, key: text}}}]",
        );
    FILE_PATH = Rule::deny("capi/file-path", "files[].path", "Two files have the same path.")
        .with_details("This applies with `append: true` too.")
        .with_example(
            CONFIG_TEMPLATE,
            "      files: [{path: /etc/motd, content: hello}, {path: /etc/motd, content: world, append: true}]",
            "      files: [{path: /etc/motd, content: hello world}]",
        );
    USER_PASSWORD = Rule::deny("capi/user-password", "users[].passwdFrom", "A user has both `passwd` and `passwdFrom`.")
        .with_example(
            CONFIG_TEMPLATE,
            "      users: [{name: admin, passwd: hash, passwdFrom: {secret: {name: admin, key: hash}}}]",
            "      users: [{name: admin, passwdFrom: {secret: {name: admin, key: hash}}}]",
        );
    IGNITION = Rule::deny("capi/ignition", "format, or the unsupported field", "A field does not agree with the bootstrap format.")
        .with_details(
            "`ignition` needs `format: ignition`. That format excludes `bootCommands`, inactive users, gzip encodings, \
             partition tables other than `gpt`, and a filesystem's `partition` and `replaceFS`.",
        )
        .with_example(CONFIG_TEMPLATE, "      format: ignition\n      bootCommands: [swapoff -a]", "      format: ignition\n      preKubeadmCommands: [swapoff -a]");
    DISK_LAYOUT = Rule::deny("capi/disk-layout", "diskSetup.partitions[].diskLayout", "The partitions of a device add up to more than 100 percent.")
        .with_example(
            CONFIG_TEMPLATE,
            "      diskSetup: {partitions: [{device: /dev/sdb, diskLayout: [{percentage: 60}, {percentage: 60}]}]}",
            "      diskSetup: {partitions: [{device: /dev/sdb, diskLayout: [{percentage: 60}, {percentage: 40}]}]}",
        );
    DISCOVERY_USER = Rule::deny("capi/discovery-user", "joinConfiguration.discovery.file.kubeConfig.user", "The discovery user has both `exec` and `authProvider`.")
        .with_example(
            CONFIG_TEMPLATE,
            "      joinConfiguration:
        discovery:
          file: {kubeConfigPath: /etc/join.conf, kubeConfig: {user: {exec: {command: login}, authProvider: {name: oidc}}}}",
            "      joinConfiguration:
        discovery:
          file: {kubeConfigPath: /etc/join.conf, kubeConfig: {user: {exec: {command: login}}}}",
        );
}

pub fn validate_config_template(context: &Context, collector: &mut FindingCollector) {
    collector
        .with_subject(&context.spec)
        .run_check(|spec, collector| {
            validate_template_metadata(&spec.get("template").as_object()?, collector)
        })
        .run_check(|spec, collector| {
            validate_kubeadm_config(&spec.get_path("template.spec")?.as_object()?, collector);
            Ok(())
        });
}

pub fn validate_kubeadm_config(config: &ObjectView, collector: &mut FindingCollector) {
    let is_ignition = config.get("format").as_json() == Json::Str("ignition");
    let mut paths = HashSet::default();
    for file in read_entries(&config.get("files"), collector) {
        collector
            .with_subject(&file)
            .run_check(|file, collector| {
                validate_source(FILE_SOURCE, file, ["path", "content", "contentFrom"], collector)
            })
            .run_check(|_, collector| validate_file_path(&file.get("path"), &mut paths, collector))
            .run_check(
                |file, collector| if is_ignition { validate_ignition_file(file, collector) } else { Ok(()) },
            );
    }
    for user in read_entries(&config.get("users"), collector) {
        collector
            .with_subject(&user)
            .run_check(|user, collector| {
                validate_source(USER_PASSWORD, user, ["name", "passwd", "passwdFrom"], collector)
            })
            .run_check(
                |user, collector| if is_ignition { validate_ignition_user(user, collector) } else { Ok(()) },
            );
    }
    collector
        .with_subject(config)
        .run_check(if is_ignition { validate_ignition_config } else { validate_cloud_config })
        .run_check(validate_disk_layout)
        .run_check(validate_discovery_user);
}

/// Returns the objects in a list, and reports a wrong type without the value.
fn read_entries<'a>(list: &Field<'a>, collector: &mut FindingCollector) -> Vec<ObjectView<'a>> {
    let mut report_type = |field: &Field, expected: &str| {
        if !field.is_unresolved() {
            let actual = field.as_json().get_type_name();
            collector
                .report_field(OBJECT_TYPE, field)
                .emit_invalid(format_args!("is {actual}, but must be {expected}"));
        }
    };
    let Ok(items) = list.iter_items() else {
        report_type(list, "a list");
        return Vec::new();
    };
    items.filter_map(|item| item.as_object().inspect_err(|_| report_type(&item, "an object")).ok()).collect()
}

/// Reports an entry that has both an inline value and a reference to a Secret.
fn validate_source(
    rule: &'static Rule,
    entry: &ObjectView,
    [name_key, inline_key, reference_key]: [&'static str; 3],
    collector: &mut FindingCollector,
) -> FieldResult {
    let (name, reference) = (entry.get(name_key), entry.get(reference_key));
    if is_defined(entry.get(inline_key).as_json()) && is_defined(reference.as_json()) {
        collector.report_field(rule, &reference).with_bad_fields([&name]).emit_forbidden(format_args!(
            "{} has both {inline_key} and {reference_key}; remove one of them",
            name.to_quoted()
        ));
    }
    Ok(())
}

fn validate_file_path<'a>(
    path: &Field<'a>,
    paths: &mut HashSet<&'a str>,
    collector: &mut FindingCollector,
) -> FieldResult {
    if path.as_raw_str()?.is_some_and(|text| !paths.insert(text)) {
        collector.report_field(FILE_PATH, path).emit_duplicate(format_args!(
            "an earlier file also has the path {}; merge the two entries, or change one path",
            path.to_quoted()
        ));
    }
    Ok(())
}

fn validate_cloud_config(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let format = config.get("format");
    if is_defined(config.get("ignition").as_json()) {
        format.as_str()?;
        collector.report_field(IGNITION, &format).emit_invalid(format_args!(
            "is {}, but the field ignition is set; set format to \"ignition\", or remove that field",
            format.to_quoted()
        ));
    }
    Ok(())
}

fn validate_ignition_file(file: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let encoding = file.get("encoding");
    if matches!(encoding.as_str_or_empty()?, "gzip" | "gzip+base64") {
        report_unsupported(&encoding, "use base64 or no encoding", collector);
    }
    Ok(())
}

fn validate_ignition_user(user: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let inactive = user.get("inactive");
    if inactive.as_bool()? == Some(true) {
        report_unsupported(&inactive, "remove the field", collector);
    }
    Ok(())
}

fn validate_ignition_config(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let commands = config.get("bootCommands");
    if !commands.as_json().as_items().is_empty() {
        collector.report_field(IGNITION, &commands).emit_forbidden(
            "the format \"ignition\" does not support bootCommands; move them to preKubeadmCommands",
        );
    }
    for partition in config.get_path("diskSetup.partitions")?.iter_items()? {
        let table_type = partition.as_object()?.get("tableType");
        if collector
            .ok_or_report(table_type.as_str_or_empty())
            .is_some_and(|name| !matches!(name, "" | "gpt"))
        {
            report_unsupported(&table_type, "use \"gpt\"", collector);
        }
    }
    for filesystem in config.get_path("diskSetup.filesystems")?.iter_items()? {
        for key in ["partition", "replaceFS"] {
            let field = filesystem.as_object()?.get(key);
            if field.is_non_empty_string()? {
                report_unsupported(&field, "remove the field", collector);
            }
        }
    }
    Ok(())
}

fn report_unsupported(field: &Field, remedy: &str, collector: &mut FindingCollector) {
    let value = field.to_quoted();
    collector
        .report_field(IGNITION, field)
        .emit_forbidden(format_args!("the format \"ignition\" does not support {value} here; {remedy}"));
}

fn validate_disk_layout(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    for partition in config.get_path("diskSetup.partitions")?.iter_items()? {
        let (layout, mut total) = (partition.as_object()?.get("diskLayout"), 0_i64);
        for entry in layout.iter_items()? {
            total = total.saturating_add(entry.as_object()?.get("percentage").as_integer()?.unwrap_or(0));
        }
        if total > 100 {
            collector
                .report_field(DISK_LAYOUT, &layout)
                .emit_invalid(format_args!("the percentages add up to {total}; reduce them to at most 100"));
        }
    }
    Ok(())
}

fn validate_discovery_user(config: &ObjectView, collector: &mut FindingCollector) -> FieldResult {
    let user = config.get_path("joinConfiguration.discovery.file.kubeConfig.user")?;
    if ["exec", "authProvider"].iter().all(|key| is_defined(user.as_json().get(key))) {
        collector
            .report_field(DISCOVERY_USER, &user)
            .emit_invalid("both exec and authProvider are set; remove one of them");
    }
    Ok(())
}
