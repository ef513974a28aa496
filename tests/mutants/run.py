#!/usr/bin/env python3
"""Injects each fault of mutants.toml into the proxy, and checks that its tests fail.

All faults are compiled into one build, each behind a value of SHARDCAT_MUTANT. The sources are restored afterwards.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    # Two Rust expressions of one type. `original` occurs once in the file.
    original: str
    mutated: str
    # A filter for the names of the tests in `target`.
    tests: str
    target: str = "e2e"
    server: str = "mariadb"


def read_mutants() -> list[Mutant]:
    entries = tomllib.loads(Path(__file__).with_name("mutants.toml").read_text())
    return [Mutant(name, **entry) for name, entry in entries.items()]


def mutate_sources(mutants: list[Mutant]) -> dict[Path, str]:
    sources = {ROOT / mutant.file: (ROOT / mutant.file).read_text() for mutant in mutants}
    for mutant in mutants:
        path = ROOT / mutant.file
        if (count := sources[path].count(mutant.original)) != 1:
            sys.exit(f"{mutant.name}: `{mutant.original}` occurs {count} times in {mutant.file}; update mutants.toml")
        condition = f'std::env::var_os("SHARDCAT_MUTANT").is_some_and(|name| name == "{mutant.name}")'
        switch = f"(if {condition} {{ {mutant.mutated} }} else {{ {mutant.original} }})"
        sources[path] = sources[path].replace(mutant.original, switch)
    return sources


@contextlib.contextmanager
def replace_files(sources: dict[Path, str]) -> Iterator[None]:
    originals = {path: path.read_text() for path in sources}
    try:
        for path, text in sources.items():
            path.write_text(text)
        yield
    finally:
        for path, text in originals.items():
            path.write_text(text)


def run_tests(target: str, tests: str, server: str, mutant_name: str = "") -> bool:
    """Returns whether the tests pass."""
    environment = os.environ | {"SHARDCAT_MUTANT": mutant_name, "SHARDCAT_TEST_SERVER": server}
    command = ["cargo", "test", "--workspace", "--test", target, tests]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    if "test result:" not in result.stdout:
        sys.exit(f"the tests `{tests}` did not finish:\n{result.stdout}{result.stderr}")
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that each fault still matches the source")
    parser.add_argument("prefixes", nargs="*", help="run the faults whose names start so")
    arguments = parser.parse_args()
    mutants = read_mutants()
    sources = mutate_sources(mutants)
    if arguments.check:
        return
    mutants = [mutant for mutant in mutants if mutant.name.startswith(tuple(arguments.prefixes) or "")]
    caught_count = 0
    with replace_files(sources):
        for suite in dict.fromkeys((mutant.target, mutant.tests, mutant.server) for mutant in mutants):
            if not run_tests(*suite):
                sys.exit(f"the tests {suite} fail with no fault injected")
        for mutant in mutants:
            start = time.monotonic()
            is_caught = not run_tests(mutant.target, mutant.tests, mutant.server, mutant.name)
            caught_count += is_caught
            verdict = "caught" if is_caught else "MISSED"
            print(f"{verdict} {mutant.name} by {mutant.tests} in {time.monotonic() - start:.0f} s", flush=True)
    print(f"{caught_count} of {len(mutants)} faults caught")
    sys.exit(not mutants or caught_count < len(mutants))


if __name__ == "__main__":
    main()
