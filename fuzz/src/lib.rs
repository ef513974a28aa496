//! What the fuzz targets share. An input is a few bytes of choices, followed by the text or packets to read.

pub mod partition;
pub mod sql;
#[path = "../../host/plan/tests/planner/table_names.rs"]
pub mod table_names;
pub mod wire;
