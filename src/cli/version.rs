//! The supported upstream releases, which `--version` prints.

use std::io::{self, Write};

/// Each provider's clusterctl name, oldest supported minor release and newest supported minor release.
const SUPPORTED_RELEASES: [(&str, &str, &str); 3] =
    [("cluster-api", "1.10", "1.14"), ("openstack", "0.12", "0.16"), ("ibmcloud", "0.13", "0.15")];

/// Writes to standard error, because scripts expect only the name and the version on standard output.
pub fn print_supported_releases() {
    for (provider, oldest, newest) in SUPPORTED_RELEASES {
        _ = writeln!(io::stderr(), "supports {provider} {oldest} to {newest}");
    }
}
