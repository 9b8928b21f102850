"""Runs one row once on one system, and turns what was counted into metrics."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from bench.engine.rows import MIB, Parameters, Row, Scale
from bench.memory import limited_memory
from bench.results import Metric, RunFailed

Counts = dict[str, float]
LOAD_BATCH = 1000

METRICS: list[tuple[Metric, Callable[[Counts], float]]] = [
    (Metric("rate", "ops/s", True), lambda c: c["operations"] / c["time_ns"] * 1e9),
    (Metric("bulk-rate", "ops/s", True), lambda c: c["bulk_puts"] / c["time_ns"] * 1e9),
    (Metric("time", "ms"), lambda c: c["time_ns"] / c["operations"] / 1e6),
    (Metric("p99", "us"), lambda c: c["p99_ns"] / 1e3),
    (Metric("p99.9", "us"), lambda c: c["p999_ns"] / 1e3),
    (Metric("cpu", "us/op"), lambda c: c["cpu_ns"] / c["operations"] / 1e3),
    (Metric("conflicts", "%"), lambda c: 100 * c["conflicts"] / c["operations"]),
    (Metric("read-bytes", "B/op"), lambda c: c["read_bytes"] / c["operations"]),
    (Metric("write-amplification", "x"), lambda c: c["written_bytes"] / c["put_bytes"]),
    (Metric("space-amplification", "x"), lambda c: c["stored_bytes"] / c["live_bytes"]),
    (Metric("drain", "s"), lambda c: c["drain_ns"] / 1e9),
    (Metric("stalled", "s"), lambda c: c["stalled_ns"] / 1e9),
    (Metric("peak-memory", "MiB"), lambda c: c["peak_memory_bytes"] / MIB),
    (Metric("level0-peak", "tables"), lambda c: c["level0_peak"]),
    (Metric("compaction-written", "MiB"), lambda c: c["compaction_bytes"] / MIB),
    (Metric("lost", "puts"), lambda c: c["operations"] - c["survivors"]),
]


def files_in(store: Path) -> list[Path]:
    return [path for path in store.rglob("*") if path.is_file()]


def write_out(store: Path, evict: bool) -> None:
    """Leaves no dirty page for a run to pay for. Evicting needs no root and spares other files."""
    for path in files_in(store):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            if evict:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class System:
    def __init__(self, program: Path, directory: Path, scale: Scale) -> None:
        self.program = program
        self.directory = directory
        self.scale = scale

    def version(self) -> str:
        return subprocess.check_output([self.program, "--version"], text=True).strip()

    def execute(self, store: Path, workload: str, parameters: Parameters) -> Counts:
        command = [str(self.program), str(store), workload,
                   *(f"{name}={value}" for name, value in parameters.items())]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != (-signal.SIGKILL if parameters.get("kill") else 0):
            raise RunFailed(f"{' '.join(command)} ended with status {done.returncode}")
        return {name: float(value) for name, value in map(str.split, done.stdout.splitlines())}

    def loaded_store(self, data: Parameters) -> Path:
        """Fills and compacts a store the first time that it is asked for."""
        parameters = self.scale.common | data
        store = self.directory / "-".join(["loaded", *(f"{k}={v}" for k, v in data.items())])
        if not store.exists():
            store.mkdir(parents=True)
            batch = next(n for n in range(LOAD_BATCH, 0, -1) if parameters["keys"] % n == 0)
            self.execute(store, "batch", parameters | {
                "batch": batch, "steps": parameters["keys"] // batch, "compact": 1, "drain": 1})
        return store

    def run(self, row: Row) -> list[tuple[Metric, float]]:
        parameters = self.scale.common | (row.loaded or {}) | row.parameters
        store = scratch = self.directory / "scratch"
        if row.loaded is None:
            scratch.mkdir(parents=True)
        elif row.changes_store or (row.cold and not row.memory):  # warm rows share that store
            shutil.copytree(self.loaded_store(row.loaded), scratch)
        else:
            store = self.loaded_store(row.loaded)
        write_out(store, evict=row.cold)

        with limited_memory(row.memory) if row.memory else nullcontext():
            counts = self.execute(store, row.workload, parameters)
        pair_size = counts["put_bytes"] / counts["operations"]
        counts["live_bytes"] = (min(counts["operations"], parameters["keys"]) * row.live_share
                                * pair_size)
        counts["stored_bytes"] = sum(path.stat().st_blocks * 512 for path in files_in(store))
        if parameters.get("kill"):
            counts["survivors"] = self.execute(store, "count", self.scale.common)["operations"]

        for path in self.directory.glob("scratch*"):  # checkpoints lie beside it
            shutil.rmtree(path)
        return [(metric, compute(counts)) for metric, compute in METRICS
                if metric.name in row.metrics]
