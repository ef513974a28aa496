//! Tests of the default plugins, in one binary so that each component is compiled once.

mod cassandra;
mod component;
mod maps;
mod mycat;
mod slots;
mod soundness;
mod support;
mod tddl;
