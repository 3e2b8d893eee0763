//! Tests with the upstream ClusterClasses in `$REFERENCE_DIR/classes/PROJECT/`. `NAME.yaml` contains a class and
//! its templates, and `NAME.cluster.yaml` contains a Cluster.

use itertools::Itertools;

use super::apply_edits;
use crate::check::{format_findings, run_check};
use crate::reference::{list_entries, read_file, resolve_reference_path};
use crate::support::create_temp_dir;

fn check_manifests(class: &str, cluster: &str, flags: &[&str]) -> Vec<String> {
    let directory = create_temp_dir(&[("class.yaml", class), ("cluster.yaml", cluster)]);
    let output = run_check(directory, &[&["."], flags].concat());
    assert!(output.status < 2, "{output:?}");
    format_findings(&output, &["severity", "rule", "field"])
}

#[test]
#[ignore = "needs $REFERENCE_DIR"]
fn accepts_upstream_classes_with_example_clusters() {
    let projects =
        list_entries(&resolve_reference_path("classes"), "").into_iter().filter(|path| path.is_dir());
    let files = projects.flat_map(|project| list_entries(&project, ""));
    let names =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".cluster.yaml")?.to_owned())).collect_vec();
    assert!(names.len() > 10);
    let mut denied_count = 0;
    for name in names {
        let (class, cluster) = (read_file(format!("{name}.yaml")), read_file(format!("{name}.cluster.yaml")));
        for flags in [&[][..], &["--old=class.yaml", "--old=cluster.yaml"]] {
            let mut actual = check_manifests(&class, &cluster, flags);
            // Two classes use API versions that the provider has removed.
            actual.retain(|finding| !finding.starts_with("warn review/unknown-kind"));
            let denials = actual
                .extract_if(.., |finding| finding.starts_with("deny kubeadm/removed-flag"))
                .collect_vec();
            if !denials.is_empty() {
                assert!(
                    flags.is_empty() && class.contains("cloud-provider") && cluster.contains("v1.33"),
                    "{name}"
                );
                denied_count += 1;
            }
            assert_eq!(actual, [""; 0], "{name} {flags:?}");
        }
    }
    // These classes pass `--cloud-provider` to an API server of Kubernetes 1.33, which has removed that flag.
    assert_eq!(denied_count, 3);
}

#[test]
#[ignore = "needs $REFERENCE_DIR"]
fn reports_findings_in_upstream_openstack_class() {
    for release in ["v0.14.7", "main"] {
        let [class, cluster] = ["yaml", "cluster.yaml"].map(|extension| {
            read_file(resolve_reference_path(&format!("classes/capo/dev-test-{release}.{extension}")))
        });
        let versioned = apply_edits(
            &cluster,
            &[("addImageVersion\n      value: false", "addImageVersion\n      value: true")],
        );
        assert_eq!(
            check_manifests(&class, &versioned, &[]),
            ["warn topology/no-value spec.template.spec.image.imageRef.name"]
        );

        let by_name = apply_edits(&cluster, &[("name: imageRef", "name: imageName")]);
        assert_eq!(
            check_manifests(&class, &by_name, &[]),
            ["deny topology/patch spec.template.spec.image.imageRef.name"; 2]
        );
    }
}
