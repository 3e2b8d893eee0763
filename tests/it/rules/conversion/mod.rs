//! Conversion of Cluster API's kinds between v1beta1 and v1beta2.

mod objects;
mod paths;
mod reference;
mod support;
