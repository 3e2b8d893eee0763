//! The private items that tests, benchmarks and fuzz targets import, under the paths that they have in this crate.

pub mod check {
    pub use crate::check::check_single_text;

    pub mod remote {
        pub use crate::check::remote::{
            Chart, ChartError, ChartErrorKind, ChartReference, GitUrl, RemoteOptions, RemoteStore,
            VersionRange, parse_version,
        };
    }

    pub mod renderers {
        pub mod argo {
            pub mod application_set {
                pub use crate::check::renderers::argo::application_set::{
                    Expansion, GeneratorRepository, expand_application_set,
                };
            }
        }

        pub mod flux {
            pub mod substitute {
                pub use crate::check::renderers::flux::substitute::substitute_variables;
            }
        }

        pub mod helm {
            pub mod set_values {
                pub use crate::check::renderers::helm::set_values::{SetMode, apply_set_expression};
            }
        }
    }
}

pub mod client {
    pub use crate::client::create_client;
}

pub mod config {
    pub use crate::config::parse_config;
}

pub mod engine {
    pub use crate::engine::{
        Decoder, FieldErrorType, FieldPath, Finding, FindingCollector, Gvk, Json, Object, Quoted, Rule,
        Segment, Severity, ValidationResult, WithNulls, get_hasher,
    };
}

pub mod go {
    pub mod regex {
        pub use crate::go::regex::{Matcher, match_texts};
    }

    pub mod template {
        pub use crate::go::template::{RenderBudget, RenderError, Template, parse_yaml};
    }
}

pub mod migrate {
    pub use crate::migrate::migrate_bytes;
}

pub mod pipeline {
    pub use crate::pipeline::{Request, Validator};

    pub mod exception {
        pub use crate::pipeline::exception::Exception;
    }

    pub mod topology {
        pub use crate::pipeline::topology::{ClassCache, TopologyChange, TopologyValidator};
    }
}

pub mod redaction {
    pub use crate::redaction::{Secrets, redact_command, redact_urls, summarize_stderr};
}

pub mod registration {
    pub mod webhooks {
        pub use crate::registration::webhooks::build_webhooks;
    }
}

pub mod report {
    pub use crate::report::{Diagnostic, FindingEvent, ObjectReference, OutputFormat, Report};
}

pub mod rules {
    pub use crate::rules::{
        AccessMode, Config, Conversion, Gvk, Lookup, NoopReader, ObjectKey, ObjectReader, Origin, RULE_SETS,
        RuleSet, Selector, ValidationRequest, cluster_api, convert_to_version, find_conversion,
        find_kind_validator, iter_all_rules, iter_dependencies, iter_kind_validators,
        iter_rule_set_dependencies, topology,
    };
}

pub mod schema {
    pub use crate::schema::{CrdRegistry, Schema, SchemaRequest};
}

pub mod server {
    pub mod admission {
        pub use crate::server::admission::{AdmissionRequest, MAX_VALUES, is_delete_review};
    }
}

pub mod tls {
    pub use crate::tls::{Certificate, PemKeyPair, generate_ca, issue_certificate};
}

pub mod topology {
    pub use crate::topology::{ClusterClass, DesiredState, TemplateLookup, TopologyCluster};
}

pub mod yaml {
    pub use crate::yaml::{Chunk, decode_text, split_documents};
}
