//! Tests of the planner that need no server. They are one program, so that they link once and share a catalog.

mod cost;
mod cross_check;
mod fixture;
mod plan_files;
mod routing;
mod table_names;
