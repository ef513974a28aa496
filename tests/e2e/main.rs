//! End-to-end tests, a module per topic. They are one program, so that they link once and share their servers.

mod catlet_joins;
mod catlet_sandbox;
mod catlets;
mod cli;
mod conformance;
mod demo;
mod develop;
mod examples;
mod faults;
mod gather;
mod generated;
mod harness;
mod hints;
mod ids;
mod metadata;
mod pipelining;
mod placement;
mod plugins;
mod relay;
mod routing;
mod session;
mod takeover;
mod tpch;
mod transactions;
mod writes;
