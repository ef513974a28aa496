//! The proxy under test. Cargo rebuilds only a package's own programs for its tests, so this copy keeps it fresh.
//! Unlike the released program, it takes its size thresholds from `SHARDCAT_THRESHOLDS`.

fn main() -> std::process::ExitCode {
    if let Ok(list) = std::env::var("SHARDCAT_THRESHOLDS") {
        shardcat_thresholds::install(list.parse().expect("a valid SHARDCAT_THRESHOLDS"));
    }
    shardcat::main()
}
