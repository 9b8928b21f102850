"""Measures the lsmfs engine beside RocksDB, LevelDB, LMDB and SQLite."""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from bench.command import add_common_arguments, check_outputs, publish
from bench.engine.rows import ALL, FULL, MIB, QUICK, Row, Scale, all_rows
from bench.engine.runner import System
from bench.results import Results, RunFailed, Workload, describe_machine


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench engine", description=__doc__)
    add_common_arguments(parser)
    add = parser.add_argument
    add("--workloads", metavar="LIST", help="only these, such as 'readhit,fill*'")
    add("--systems", metavar="LIST", help=f"only these of {','.join(ALL)}")
    add("--list", action="store_true", help="describe the workloads, and run nothing")
    add("--keys", type=int, metavar="N", help=f"in a store (default: {FULL.keys:,})")
    add("--milliseconds", type=int, metavar="N", help="for each run of a timed row")
    add("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    return parser


def choose_rows(arguments: argparse.Namespace, scale: Scale) -> list[Row]:
    """Naming workloads or systems also brings in those that --quick would leave out."""
    rows = all_rows(scale)
    if arguments.workloads:
        patterns = arguments.workloads.split(",")
        for pattern in patterns:
            if not any(fnmatchcase(row.name, pattern) for row in rows):
                raise ValueError(f"no workload matches '{pattern}'; --list shows them")
        rows = [row for row in rows if any(fnmatchcase(row.name, p) for p in patterns)]
    elif arguments.quick:
        rows = [replace(row, systems=row.quick) for row in rows]
    elif os.geteuid() != 0:
        print("bench: leaving out beyond-memory-*, whose cgroup needs root", file=sys.stderr)
        rows = [row for row in rows if not row.memory]

    wanted = arguments.systems.split(",") if arguments.systems else ALL
    for name in wanted:
        if name not in ALL:
            raise ValueError(f"there is no system '{name}'; choose from {', '.join(ALL)}")
    rows = [replace(row, systems=tuple(s for s in row.systems if s in wanted)) for row in rows]
    if not any(row.systems for row in rows):
        raise ValueError("none of those systems can run those workloads")
    return [row for row in rows if row.systems]


def measure(row: Row, systems: dict[str, System], runs: int) -> Workload:
    workload = Workload(row.name, row.description)
    for run in range(runs):
        # Systems take turns, and each run starts with another, so that drift hits all alike.
        first = run % len(row.systems)
        for name in row.systems[first:] + row.systems[:first]:
            for metric, value in systems[name].run(row):
                workload.add(name, metric, value)
    return workload


def run_suite(arguments: argparse.Namespace, scale: Scale, rows: list[Row]) -> Results:
    with tempfile.TemporaryDirectory(prefix="lsmfs-bench-", dir=arguments.directory) as temporary:
        directory = Path(temporary).resolve()
        systems = {name: System(arguments.programs / f"bench-{name}", directory / name, scale)
                   for name in ALL if any(name in row.systems for row in rows)}
        results = Results(
            "engine", {name: system.version() for name, system in systems.items()}, "rocksdb",
            [describe_machine(directory),
             f"Unless a row says otherwise: {scale.keys:,} keys of 16 bytes, incompressible values "
             f"of 100, memtables of {scale.common['memtable_size'] / MIB:.3g} MiB, a cache of "
             f"{scale.common['cache_size'] / MIB:.3g} MiB. Runs of each row: {arguments.runs}."])

        for number, row in enumerate(rows, 1):
            print(f"[{number}/{len(rows)}] {row.name}", file=sys.stderr)
            results.workloads.append(measure(row, systems, arguments.runs))
    return results


def main() -> int:
    parser = make_parser()
    arguments = parser.parse_args()
    scale = QUICK if arguments.quick else FULL
    for name, least in ("keys", 1000), ("milliseconds", 1):
        if getattr(arguments, name) is not None and getattr(arguments, name) < least:
            parser.error(f"--{name} must be at least {least}")
    scale = replace(scale, keys=arguments.keys or scale.keys,
                    limit_ms=arguments.milliseconds or scale.limit_ms)
    report = check_outputs(parser, arguments, arguments.programs)
    try:
        rows = choose_rows(arguments, scale)
    except ValueError as error:
        parser.error(str(error))

    if arguments.list:
        for row in rows:
            print(f"{row.name}: {row.description} ({', '.join(row.systems)})")
        return 0

    try:
        publish(run_suite(arguments, scale, rows), arguments, report)
    except (OSError, RunFailed) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
