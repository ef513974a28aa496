//! `plugin test` finds the mistakes that a user edits into a starter, which it builds again by itself.

use crate::project::{Project, assert_says};

fn verdict(language: &'static str, kind: &str, file: &str, old: &str, new: &str) -> String {
    let project = Project::new(language, kind, "faulty");
    project.plugin(&["build"]).ok();
    project.edit(file, old, new);
    project.plugin(&["test"]).failed()
}

fn partition_verdict(old: &str, new: &str) -> String {
    verdict("c", "partition", "plugin.c", old, new)
}

#[test]
fn a_cover_that_drops_its_last_shard_is_unsound() {
    let verdict = partition_verdict("ret->len = last - first + 1;", "ret->len = last - first + (last == first);");
    assert_says(&verdict, &["determinism: ok", "unsound"]);
}

#[test]
fn a_cover_that_is_one_key_off_far_from_the_sample_is_unsound() {
    let high = "span->high.val.val.uint";
    let wrong =
        format!("if (last > 1000 && last > first && {high} % size == 0) last--;\n  exports_partition_list_span");
    assert_says(&partition_verdict("exports_partition_list_span_free", &format!("{wrong}_free")), &["unsound"]);
}

#[test]
fn a_cover_that_forgets_an_open_end_is_unsound() {
    let verdict = partition_verdict(
        "span->low.is_some && block_of(&span->low.val, &first)",
        "block_of(span->low.is_some ? &span->low.val : &span->high.val, &first) && (span->low.is_some || span->high.is_some)",
    );
    assert_says(&verdict, &["unsound", "(open) to"]);
}

#[test]
fn a_counter_is_not_deterministic() {
    let verdict =
        partition_verdict("ret->ptr[i].val.ok.shard = block", "static int next; ret->ptr[i].val.ok.shard = next++");
    assert_says(&verdict, &["not deterministic"]);
}

#[test]
fn a_crash_names_its_key() {
    let verdict = partition_verdict("*block = key->val.uint / size;", "*block = size / (key->val.uint - 777);");
    assert_says(&verdict, &["on the key 777", "divide by zero"]);
}

#[test]
fn a_panic_in_go_is_quoted() {
    let verdict = verdict("go", "catlet", "plugin.go", "host.SendRows(rows.Ok())", "panic(\"no rows today\")");
    assert_says(&verdict, &["columns:   id | name", "crashed", "no rows today"]);
}

#[test]
fn a_failed_build_shows_the_compiler_and_leaves_no_component() {
    let project = Project::new("c", "catlet", "faulty");
    project.plugin(&["build"]).ok();
    project.edit("plugin.c", "return true;", "return truth;");
    assert_says(&project.plugin(&["build"]).failed(), &["undeclared identifier 'truth'", " failed (exit"]);
    assert_says(&project.plugin(&["test", "faulty.wasm"]).failed(), &["cannot read faulty.wasm"]);
}
