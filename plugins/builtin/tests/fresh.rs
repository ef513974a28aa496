//! The committed components must be the ones that today's source builds.

use std::path::Path;
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn components_are_as_new_as_their_source() {
    let check = Command::new(Path::new(CRATE).join("../build")).arg("--check").output().unwrap();
    assert!(check.status.success(), "{}", String::from_utf8_lossy(&check.stderr));
}

#[test]
fn components_hold_no_path_of_the_machine_that_built_them() {
    let functions = shardcat_builtin::names().map(|name| (name, shardcat_builtin::component(name).unwrap()));
    for (name, bytes) in functions.chain(shardcat_builtin::CATLETS.iter().map(|it| (it.name, it.component))) {
        let text = String::from_utf8_lossy(bytes);
        for path in ["/home/", "/root/", "/Users/", "/registry/src/"] {
            assert!(!text.contains(path), "{name} contains {path}");
        }
    }
}
