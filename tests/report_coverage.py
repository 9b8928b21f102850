"""Prints gcovr's JSON summary as lines covered in each folder, and the barest files."""

import argparse
import json
from collections import Counter
from pathlib import Path

BAREST_FILES = 25


def row(name: str, covered: int, total: int) -> str:
    return f"{name:40} {total:7} {total - covered:7} {100 * covered / total:7.1f}%"


def heading(name: str) -> str:
    return f"\n{name:40} {'lines':>7} {'bare':>7} {'covered':>8}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("summary", type=Path)
    summary = json.loads(parser.parse_args().summary.read_text())
    files = [(Path(each["filename"]), int(each["line_covered"]), int(each["line_total"]))
             for each in summary["files"] if each["line_total"] > 0]

    covered: Counter[Path] = Counter()
    total: Counter[Path] = Counter()
    for path, file_covered, file_total in files:
        for folder in path.parents[-3:]:
            covered[folder] += file_covered
            total[folder] += file_total

    print(heading("folder"))
    for folder in sorted(total):
        name = "  " * (len(folder.parts) - 1) + f"{folder}/" if folder.parts else "all"
        print(row(name, covered[folder], total[folder]))

    print(heading("the files with the most bare lines"))
    files.sort(key=lambda file: file[1] - file[2])
    for path, file_covered, file_total in files[:BAREST_FILES]:
        print(row(str(path), file_covered, file_total))


if __name__ == "__main__":
    main()
