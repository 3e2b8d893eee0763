//! The providers whose releases contain CRDs, and the locations of their components files.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use itertools::Itertools;

use super::options::get_xdg_directory;
use super::version::is_exact_version;
use crate::rules::Gvk;
use crate::rules::cluster_api::INFRASTRUCTURE_GROUP;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Provider {
    /// The name in clusterctl and in the Cluster API Operator.
    pub name: &'static str,
    /// A kind that every release defines.
    pub cluster_kind: &'static str,
    /// The repository in GitHub's organization `kubernetes-sigs`.
    repository: &'static str,
    /// Each components file, after its directory in clusterctl's overrides.
    files: &'static [(&'static str, &'static str)],
    /// The API groups, each with the prefix of the provider's kinds in it.
    kind_prefixes: &'static [(&'static str, &'static str)],
    /// The newest supported release.
    newest_tag: &'static str,
    /// Each kind prefix and API version that `newest_tag` does not serve, with the newest release that does.
    older_tags: &'static [(&'static str, &'static str, &'static str)],
}

static PROVIDERS: [Provider; 3] = [
    Provider {
        name: "cluster-api",
        cluster_kind: "Cluster",
        repository: "cluster-api",
        files: &[
            ("cluster-api", "core-components.yaml"),
            ("bootstrap-kubeadm", "bootstrap-components.yaml"),
            ("control-plane-kubeadm", "control-plane-components.yaml"),
        ],
        kind_prefixes: &[
            ("cluster.x-k8s.io", ""),
            ("addons.cluster.x-k8s.io", "ClusterResourceSet"),
            ("bootstrap.cluster.x-k8s.io", "Kubeadm"),
            ("controlplane.cluster.x-k8s.io", "Kubeadm"),
        ],
        newest_tag: "v1.14.5",
        older_tags: &[],
    },
    Provider {
        name: "openstack",
        cluster_kind: "OpenStackCluster",
        repository: "cluster-api-provider-openstack",
        files: &[("infrastructure-openstack", "infrastructure-components.yaml")],
        kind_prefixes: &[(INFRASTRUCTURE_GROUP, "OpenStack")],
        newest_tag: "v0.15.2",
        older_tags: &[],
    },
    Provider {
        name: "ibmcloud",
        cluster_kind: "IBMPowerVSCluster",
        repository: "cluster-api-provider-ibmcloud",
        files: &[("infrastructure-ibmcloud", "infrastructure-components.yaml")],
        kind_prefixes: &[(INFRASTRUCTURE_GROUP, "IBM")],
        newest_tag: "v0.15.2",
        older_tags: &[("IBMPowerVS", "v1beta1", "v0.13.1")],
    },
];

impl Provider {
    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name == name)
    }

    pub fn find_by_kind(gvk: Gvk) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| {
            provider
                .kind_prefixes
                .iter()
                .any(|(group, prefix)| gvk.group == *group && gvk.kind.starts_with(prefix))
        })
    }

    /// Returns the newest supported release that serves `gvk`, or the newest of all if none does.
    pub fn get_newest_release(&'static self, gvk: Gvk) -> ProviderRelease {
        let older_tag = self
            .older_tags
            .iter()
            .find(|(prefix, version, _)| gvk.kind.starts_with(prefix) && gvk.version == *version);
        ProviderRelease { provider: self, tag: older_tag.map_or(self.newest_tag, |(.., tag)| tag).into() }
    }

    /// Returns `None` unless `version` is exact. The prefix `v` is optional.
    pub fn get_release(&'static self, version: &str) -> Option<ProviderRelease> {
        is_exact_version(version)
            .then(|| ProviderRelease { provider: self, tag: format!("v{}", version.trim_start_matches('v')) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProviderRelease {
    pub provider: &'static Provider,
    pub tag: String,
}

/// The two locations of a components file.
pub struct ComponentsFile {
    pub override_path: PathBuf,
    pub url: String,
}

impl ProviderRelease {
    pub(super) fn list_files(&self, mirror: Option<&str>) -> Vec<ComponentsFile> {
        let Self { provider: Provider { repository, files, .. }, tag } = self;
        let overrides = get_xdg_directory("XDG_CONFIG_HOME", ".config").join("cluster-api/overrides");
        let origin = mirror.unwrap_or("https://github.com").trim_end_matches('/');
        let locate_file = |(directory, name): &(&str, &str)| ComponentsFile {
            override_path: overrides.join(directory).join(tag).join(name),
            url: format!("{origin}/kubernetes-sigs/{repository}/releases/download/{tag}/{name}"),
        };
        files.iter().map(locate_file).collect()
    }
}

impl FromStr for ProviderRelease {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, version) = text.split_once(':').unwrap_or((text, ""));
        let provider = Provider::find_by_name(name).ok_or_else(|| {
            let names = PROVIDERS.iter().map(|provider| provider.name).join(", ");
            format!("expected NAME:VERSION, where NAME is one of {names}")
        })?;
        provider.get_release(version).ok_or_else(|| {
            format!("expected the exact version of a release, such as {name}:{}", provider.newest_tag)
        })
    }
}

impl fmt::Display for ProviderRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.provider.name, self.tag)
    }
}
