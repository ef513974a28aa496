//! A new project in a folder outside the checkout.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use shardcat_testbed::Scratch;
use shardcat_tests::{Output, run, shardcat};

pub struct Project {
    folder: PathBuf,
    name: &'static str,
    language: &'static str,
    _scratch: Scratch,
}

impl Project {
    /// Also runs the steps that `plugin new` asks for before a build.
    pub fn new(language: &'static str, kind: &str, name: &'static str) -> Self {
        let scratch = Scratch::new().unwrap();
        let new = ["plugin", "new", "--lang", language, "--kind", kind, name];
        let advice = run(shardcat().args(new).current_dir(scratch.path())).ok();
        let project = Self { folder: scratch.path().join(name), name, language, _scratch: scratch };
        let steps = advice.lines().skip(2).map(str::trim).take_while(|step| !step.starts_with("shardcat"));
        steps.for_each(|step| project.shell(step));
        project
    }

    pub fn plugin(&self, arguments: &[&str]) -> Output {
        self.run(shardcat().arg("plugin").args(arguments))
    }

    /// Returns the component's path.
    pub fn build_and_lint(&self) -> String {
        self.plugin(&["build"]).ok();
        self.shell(match self.language {
            "c" => {
                "clang-tidy-22 --checks='clang-analyzer-*' --warnings-as-errors='*' \
                 --extra-arg=--target=wasm32-wasi --extra-arg=-Wno-deprecated plugin.c"
            }
            "go" => {
                "export GOOS=wasip1 GOARCH=wasm; go vet . ./bindings/runtime ./bindings/types
                 gofmt -d plugin.go bindings/runtime bindings/types"
            }
            "javascript" => "npm run lint",
            "python" => "ruff check; ruff format --check; mypy",
            _ => "cargo fmt --check; cargo clippy --release --all-targets -- -D warnings; cargo test --release",
        });
        format!("{}/{}.wasm", self.folder.display(), self.name)
    }

    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let path = self.folder.join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{file} has no `{old}`");
        fs::write(path, text.replace(old, new)).unwrap();
    }

    fn shell(&self, script: &str) {
        self.run(Command::new("sh").args(["-exc", script])).ok();
    }

    /// Rust projects share their dependencies' builds.
    fn run(&self, command: &mut Command) -> Output {
        run(command.current_dir(&self.folder).env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/guests")))
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
