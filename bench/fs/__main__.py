"""Measures lsmfs beside btrfs, ext4, fuse2fs, bindfs, the host directory and a do-nothing daemon."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench.command import add_common_arguments, check_outputs, publish
from bench.fs.measure import FULL, MIB, QUICK, Scale
from bench.fs.systems import SYSTEMS, System
from bench.fs.workloads import GROUPS, Group
from bench.results import OURS, Results, RunFailed, Workload, describe_machine

HEADLINE_ROWS = ("create", "stat-cold", "read-cold", "rename", "unlink", "seq-write",
                 "seq-read-cold", "rand-read-cold-1", "rand-write-1", "rand-write-fsync-1")


def summarize(rows: dict[str, Workload], names: list[str]) -> str:
    """For "the better of" some peers, each row takes whichever is faster in it."""
    means = []
    for peers in [*([name] for name in names if name != OURS), ["fuse2fs", "bindfs"]]:
        ratios = [min(rows[row].lines["rate"].ratio(peer) or 0 for peer in peers)
                  for row in HEADLINE_ROWS]
        if all(ratios):
            means.append(f"{statistics.geometric_mean(ratios):.2f} of "
                         + ("the better of " if len(peers) > 1 else "") + " and ".join(peers))
    return f"Over {', '.join(HEADLINE_ROWS)}, the geometric mean of lsmfs is {'; '.join(means)}."


def choose(parser: argparse.ArgumentParser, given: str | None, known: list[str]) -> list[str]:
    names = given.split(",") if given else known
    for name in names:
        if name not in known:
            parser.error(f"there is no '{name}'; choose from {', '.join(known)}")
    return names


def choose_scale(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> Scale:
    scale = QUICK if arguments.quick else FULL
    for name, least in ("files", 1000), ("mebibytes", 64), ("seconds", 0.1):
        if getattr(arguments, name) is not None and getattr(arguments, name) < least:
            parser.error(f"--{name} must be at least {least}")
    if arguments.files:
        scale = replace(scale, files=arguments.files, entries=2 * arguments.files)
    return replace(scale, file_size=(arguments.mebibytes or 0) * MIB or scale.file_size,
                   seconds=arguments.seconds or scale.seconds)


def run_suite(arguments: argparse.Namespace, scale: Scale, groups: list[Group], names: list[str],
              directory: Path) -> Results:
    def make(name: str, codec: str = "") -> System:
        return SYSTEMS[name](directory / name, arguments.build, 8 * scale.file_size, codec)

    results = Results(
        "fs", {name: make(name).version() for name in names}, arguments.reference,
        [describe_machine(directory),
         f"{scale.files:,} small files; large ones of {scale.file_size // MIB:,} MiB, which fit in "
         f"memory. Cold rows remount and drop the kernel's caches. Runs of each row: {arguments.runs}."])
    rows: dict[str, Workload] = {}

    for group in groups:
        print(group.name, file=sys.stderr)
        able = [name for name in names if name in (group.systems or names)
                and (SYSTEMS[name].keeps_data or not group.needs_data)]
        for turn in range(arguments.runs if able else 0):
            # Each run starts with another system, so that drift hits all alike.
            for name in able[turn % len(able):] + able[:turn % len(able)]:
                try:
                    with make(name, group.codec) as system:
                        for row, metric, value in group.run(system, scale):
                            workload = Workload(row, group.run.__doc__ or "")
                            rows.setdefault(row, workload).add(name, metric, value)
                except RunFailed as failure:
                    if name == "lsmfs":
                        raise
                    results.notes.append(f"{name} failed in '{group.name}': {failure}")
    results.workloads = list(rows.values())
    if OURS in names and len(names) > 1 and all(row in rows for row in HEADLINE_ROWS):
        results.notes.append(summarize(rows, names))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench fs", description=__doc__)
    add_common_arguments(parser)
    add = parser.add_argument
    add("--workloads", metavar="LIST", help=f"only these of {','.join(g.name for g in GROUPS)}")
    add("--systems", metavar="LIST", help=f"only these of {','.join(SYSTEMS)}")
    add("--reference", default="btrfs", choices=SYSTEMS, help="for the ratios (default: btrfs)")
    add("--files", type=int, metavar="N",
        help=f"small ones; a listing has twice as many (default: {FULL.files:,})")
    add("--mebibytes", type=int, metavar="N",
        help=f"in a large file (default: {FULL.file_size // MIB:,})")
    add("--seconds", type=float, metavar="N",
        help=f"the most that a random row runs (default: {FULL.seconds:g})")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    report = check_outputs(parser, arguments, arguments.build / "bench/fs")
    names = choose(parser, arguments.systems, list(SYSTEMS))
    wanted = choose(parser, arguments.workloads, [group.name for group in GROUPS])
    groups = [group for group in GROUPS if group.name in wanted
              and (group.quick or arguments.workloads or not arguments.quick)]
    scale = choose_scale(parser, arguments)
    if os.geteuid() != 0:
        parser.error("it needs root, for loop devices and to drop the kernel's caches")

    try:
        with tempfile.TemporaryDirectory(prefix="lsmfs-bench-", dir=arguments.directory) as place:
            publish(run_suite(arguments, scale, groups, names, Path(place).resolve()),
                    arguments, report)
    except (OSError, RunFailed, subprocess.TimeoutExpired) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
