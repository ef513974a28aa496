//! `SHARDCAT_CASES=join,dml-03` runs the cases whose ids start so.

use std::env;

use shardcat_tests::conformance::{Case, Outcome, Runner};
use shardcat_tests::{Bed, Setup};

fn bed_with_named_reference() -> Bed {
    Setup { private_reference: true, ..Setup::default() }.without_proxy()
}

fn chosen_cases() -> Vec<Case> {
    let prefixes = env::var("SHARDCAT_CASES").unwrap_or_default();
    let mut cases = Case::all();
    cases.retain(|case| prefixes.split(',').any(|prefix| case.id.starts_with(prefix.trim())));
    assert!(!cases.is_empty(), "no case's id starts with {prefixes:?}");
    cases
}

fn require_matches(runner: &Runner) {
    let mut failed = Vec::new();
    for case in chosen_cases() {
        if let Outcome::Refused(problem) | Outcome::Wrong(problem) = runner.run(&case) {
            println!("--- {} {}\n{problem}", case.id, case.title);
            failed.push(case.id);
        }
    }
    assert!(failed.is_empty(), "these cases failed: {}", failed.join(","));
}

#[test]
fn a_toml_layout_matches_one_server_in_both_protocols() {
    let mut bed = bed_with_named_reference();
    bed.serve(include_str!("../conformance/layout.toml"));
    let mut runner = Runner::new(bed.reference_opts(), bed.proxy().opts());
    require_matches(&runner);
    println!("as prepared statements:");
    runner.prepares = true;
    require_matches(&runner);
}

#[test]
fn a_mycat_folder_matches_one_server() {
    let mut bed = bed_with_named_reference();
    bed.serve_mycat(&[
        ("schema.xml", include_str!("../conformance/mycat/schema.xml")),
        ("rule.xml", include_str!("../conformance/mycat/rule.xml")),
    ]);
    require_matches(&Runner::new(bed.reference_opts(), bed.proxy().opts()));
}

/// A second server stands in for the proxy, and triggers there play its faults.
#[test]
fn the_runner_catches_a_faulty_server() {
    let (reference, subject) = (bed_with_named_reference(), bed_with_named_reference());
    let runner = Runner::new(reference.reference_opts(), subject.reference_opts());

    let outcome = |fault: &str, steps: &str| {
        subject.reference().run(fault);
        let outcome = runner.run(&Case::parse(&format!("-- case: trial\n{steps}"))[0]);
        let restored = Case::parse("-- case: restored\nSELECT * FROM setting;\nDELETE FROM setting WHERE id < 0;");
        assert_eq!(runner.run(&restored[0]), Outcome::Matched);
        format!("{outcome:?}")
    };
    let on_delete = |action: &str| format!("CREATE TRIGGER fault BEFORE DELETE ON setting FOR EACH ROW {action}");
    let signal =
        |text: &str| on_delete(&format!("SIGNAL SQLSTATE '42000' SET MYSQL_ERRNO = 1235, MESSAGE_TEXT = '{text}'"));
    let round_trip = "INSERT INTO setting (id, name) VALUES (9001, 'x');\nDELETE FROM setting WHERE id = 9001;";
    for (fault, steps, seen) in [
        (signal("shardcat: no"), round_trip, r#"Refused("shardcat: no")"#),
        (signal("not ours"), round_trip, "the outcome differs"),
        (on_delete("UPDATE company SET name = 'stray'"), round_trip, "rows changed behind the proxy"),
        ("DO 0".into(), "INSERT INTO setting (name) VALUES ('left');", "does not put its data back"),
        ("DO 0".into(), "SELECT nothing;", "the server itself gave"),
        ("DO 0".into(), "SELECT 1; -- error", "the server itself did not fail"),
    ] {
        let outcome = outcome(&fault, steps);
        assert!(outcome.contains(seen), "{fault}: {outcome}");
    }
}
