"""What the command lines of both suites share."""

import argparse
from pathlib import Path

from bench.html_report import write_html, write_svg
from bench.results import Results, format_table, write_csv


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="the main rows on small stores, in two minutes")
    add("--csv", type=Path, metavar="FILE", help="write the figures here too")
    add("--html", type=Path, metavar="FILE", help="the report; by default in the build folder")
    add("--svg", type=Path, metavar="FILE", help="write the report's chart of ratios here too")
    add("--runs", type=int, default=3, metavar="N", help="of each row (default: 3)")
    add("--directory", type=Path, default=Path("/var/tmp"), metavar="DIR",
        help="where the stores are made (default: /var/tmp)")


def check_outputs(parser: argparse.ArgumentParser, arguments: argparse.Namespace,
                  build: Path) -> Path:
    """Refuses now what would fail after the run, and returns the report's path."""
    report: Path = arguments.html or build / "report.html"
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    for output in report, arguments.csv, arguments.svg:
        if output and not output.parent.is_dir():
            parser.error(f"{output.parent} is not a directory")
    return report


def publish(results: Results, arguments: argparse.Namespace, report: Path) -> None:
    print(format_table(results))
    if arguments.csv:
        write_csv(results, arguments.csv)
    if arguments.svg:
        write_svg(results, arguments.svg)
    write_html(results, report)
    print(f"\nThe report is in {report}")
