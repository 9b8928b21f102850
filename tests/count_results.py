"""Counts the cmocka and pytest cases in the last `meson test` run of some build folders.

meson itself counts only programs. Exits 1 unless there were cases and none failed.
"""

import argparse
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

CMOCKA_RESULTS = {"OK": "passed", "FAILED": "failed", "ERROR": "failed", "SKIPPED": "skipped"}
PYTEST_RESULTS = {"passed": "passed", "failed": "failed", "error": "failed", "skipped": "skipped"}


def count_cmocka(output: str) -> Counter[str]:
    # Failures are listed again at the end, so count only the line that ends each case.
    endings = re.findall(r"\[ RUN +\] (.+)\n(?s:.*?)\[ +(OK|FAILED|ERROR|SKIPPED) +\] \1\n", output)
    return Counter(CMOCKA_RESULTS[word] for _, word in endings)


def count_pytest(output: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for summary in re.findall(r"^=* ?(\d+ \w+.*) in [\d.]+s", output, re.MULTILINE)[-1:]:
        for number, word in re.findall(r"(\d+) (passed|failed|error|skipped)", summary):
            counts[PYTEST_RESULTS[word]] += int(number)
    return counts


def count_program(name: str, result: str, output: str) -> Counter[str]:
    counts = count_cmocka(output) + count_pytest(output)
    if result == "SKIP":
        print(f"{name} was skipped: {output.strip()}")
        counts["failed" if os.environ.get("CI") else "skipped"] += 1
    elif result != "OK":
        # A crash, a timeout or a leak fails the program without failing a case.
        counts["failed"] = max(counts["failed"], 1)
    elif not counts:
        counts["passed"] = 1
    for line in re.findall(r"^SKIPPED .*", output, re.MULTILINE):
        print(f"{name}: {line}")
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--failed-stages", nargs="*", default=[], metavar="NAME",
                        help="steps that failed; they count if no case shows a failure")
    arguments = parser.parse_args()

    counts: Counter[str] = Counter()
    for folder in arguments.folders:
        log = folder / "meson-logs" / "testlog.json"
        for line in log.read_text().splitlines() if log.exists() else []:
            program = json.loads(line)
            counts += count_program(program["name"], program["result"], program.get("stdout", ""))

    if arguments.failed_stages:
        print("failed stages:", *arguments.failed_stages)
        counts["failed"] = max(counts["failed"], len(arguments.failed_stages))
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    return 0 if counts and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main())
