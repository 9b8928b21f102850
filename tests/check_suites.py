"""Exits 1 if a file of tests is run by no test of a build folder that has every dependency."""

import argparse
import json
import sys
from pathlib import Path

PATTERNS = ("test_*.py", "*_test.c", "*_test.sh")


def files_in_suites(build: Path) -> set[Path]:
    """What the tests' commands name, and the sources of the programs among that."""
    tests = json.loads((build / "meson-info/intro-tests.json").read_text())
    targets = json.loads((build / "meson-info/intro-targets.json").read_text())

    named = {(build / word).resolve() for test in tests for word in test["cmd"]}
    return named | {Path(source).resolve() for target in targets
                    if any(Path(name).resolve() in named for name in target["filename"])
                    for group in target["target_sources"] for source in group.get("sources", [])}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    covered = files_in_suites(parser.parse_args().build)

    folder = Path(__file__).resolve().parent
    missing = {path for pattern in PATTERNS for path in folder.rglob(pattern)} - covered
    for path in sorted(missing):
        print(f"{path.relative_to(folder.parent)} is in no suite; add it to its folder's meson.build")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
