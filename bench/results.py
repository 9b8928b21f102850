"""What a benchmark suite measured, and that as a CSV file and as a table for the terminal."""

import csv
import os
import platform
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

OURS = "lsmfs"


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    higher_is_better: bool = False


@dataclass
class Line:
    """One metric of one workload: each system's value in each run."""

    metric: Metric
    runs: dict[str, list[float]] = field(default_factory=dict)

    def median(self, system: str) -> float:
        return statistics.median(self.runs[system])

    def spread(self, system: str) -> float:
        """Half of the runs' range, as a share of their median."""
        runs, median = self.runs[system], self.median(system)
        return (max(runs) - min(runs)) / 2 / median if median else 0.0

    def ratio(self, peer: str) -> float | None:
        """Our median over the peer's."""
        if OURS not in self.runs or peer not in self.runs or not self.median(peer):
            return None
        return self.median(OURS) / self.median(peer)


@dataclass
class Workload:
    name: str
    description: str
    lines: dict[str, Line] = field(default_factory=dict)

    def add(self, system: str, metric: Metric, value: float) -> None:
        self.lines.setdefault(metric.name, Line(metric)).runs.setdefault(system, []).append(value)


@dataclass
class Results:
    suite: str
    versions: dict[str, str]  # of the systems, in the order of the columns
    reference: str  # the peer that ratios are taken against
    notes: list[str]
    workloads: list[Workload] = field(default_factory=list)

    def preamble(self) -> list[str]:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return [f"Systems: {versions}.", *self.notes,
                f"Each figure is a median, ± half the range of the runs. "
                f"A ratio is {OURS} over {self.reference}."]


def describe_machine(directory: Path) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    holder = max((mount for mount in reversed(mounts) if directory.is_relative_to(mount[1])),
                 key=lambda mount: len(mount[1]), default=["", "", "an unknown file system"])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"Machine: {len(os.sched_getaffinity(0))} cores of "
            f"{model[1] if model else platform.machine()}, {memory:.0f} GiB, "
            f"Linux {platform.release()}, {holder[2]}; load {os.getloadavg()[0]:.1f} at the start.")


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_cell(line: Line, system: str) -> str:
    if system not in line.runs:
        return "-"
    spread = f" ±{line.spread(system):.0%}" if len(line.runs[system]) > 1 else ""
    return format_number(line.median(system)) + spread


def format_ratio(line: Line, peer: str) -> str:
    ratio = line.ratio(peer)
    return "-" if ratio is None else f"{ratio:.2f}"


def format_table(results: Results) -> str:
    rows = [["workload", "metric", *results.versions, "ratio"]]
    for workload in results.workloads:
        for position, line in enumerate(workload.lines.values()):
            rows.append(["" if position else workload.name,
                         f"{line.metric.name} ({line.metric.unit})",
                         *(format_cell(line, system) for system in results.versions),
                         format_ratio(line, results.reference)])

    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(cell.ljust(width) if column < 2 else cell.rjust(width)
                       for column, (cell, width) in enumerate(zip(row, widths))) for row in rows]
    return "\n".join([*results.preamble(), "", *lines])


def write_csv(results: Results, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["suite", "workload", "system", "metric", "median", "min", "max", "unit"])
        for workload in results.workloads:
            for line in workload.lines.values():
                for system, runs in line.runs.items():
                    figures = (round(x, 4) for x in (line.median(system), min(runs), max(runs)))
                    writer.writerow([results.suite, workload.name, system, line.metric.name,
                                     *figures, line.metric.unit])
