//! Go's paths, regular expressions and templates, which Kubernetes, Cluster API, Flux and Argo CD evaluate.

pub mod path;
pub mod regex;
pub mod template;
