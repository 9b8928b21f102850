"""The workloads. A group of rows runs on one new file system, and each row builds on the last."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.fs.systems import RunFailed, System, run
from bench.results import Metric

MIB = 1 << 20
JOBS = Path(__file__).parents[1] / "fio"
SOURCE_TREE = Path("/usr/include")

RATE = Metric("rate", "op/s", higher_is_better=True)
BANDWIDTH = Metric("rate", "MiB/s", higher_is_better=True)
P99 = Metric("p99", "us")
AMPLIFICATION = Metric("write amplification", "times")
SIZE = Metric("size", "MiB")
TIME = Metric("time", "ms")

Figures = Iterator[tuple[str, Metric, float]]  # the row, what was measured, and its value


@dataclass(frozen=True)
class Scale:
    files: int
    entries: int
    file_size: int
    seconds: float  # the most that a random row runs
    snapshots: int
    cloned_size: int


FULL = Scale(50_000, 100_000, 1024 * MIB, 10, 1000, 10240 * MIB)
QUICK = Scale(2_000, 5_000, 64 * MIB, 0.3, 100, 256 * MIB)


def timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def make_durable(system: System) -> None:
    run("sync", "--file-system", system.point)
    run("sync", system.point)


def device_bytes_written(system: System) -> int | None:
    """By the disk under the host's file system, which every system ends on."""
    os.sync()
    device = system.directory.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return int(counters.read_text().split()[6]) * 512 if counters.exists() else None


def fio(system: System, scale: Scale, job: str, section: str = "") -> Any:
    """Runs one section of a job file, and returns its report."""
    text = (JOBS / f"{job}.fio").read_text()
    text = text.replace("runtime=10", f"runtime={scale.seconds * 1000:.0f}ms")
    copy = system.directory / "job.fio"
    copy.write_text(text.replace("include ", f"include {JOBS}/"))
    report = system.directory / "report.json"
    run("fio", f"--directory={system.point}", "--output-format=json", f"--output={report}",
        f"--section={section or job}", copy, env={"SIZE": str(scale.file_size)})
    output = report.read_text()
    return json.loads(output[output.index("{"):])["jobs"][0]


def fio_row(system: System, scale: Scale, job: str, section: str = "", name: str = "") -> Figures:
    name = name or section or job
    before = device_bytes_written(system)
    report = fio(system, scale, job, section)
    read, write = report["read"], report["write"]

    if "seq" in job or job == "aged-read":
        yield name, BANDWIDTH, (read["bw_bytes"] + write["bw_bytes"]) / MIB
    else:
        yield name, RATE, read["iops"] + write["iops"]
        main = read if read["total_ios"] > write["total_ios"] else write
        latency = report["sync"]["lat_ns"] if "fsync" in job else main["clat_ns"]
        yield name, P99, latency.get("percentile", {}).get("99.000000", 0) / 1000

    after = device_bytes_written(system)
    if write["io_bytes"] and system.keeps_data and before is not None and after is not None:
        yield name, AMPLIFICATION, (after - before) / write["io_bytes"]


def small_files_rate(system: System, action: str, count: int, per_directory: int = 1000,
                     below: str = "") -> float:
    program = system.build / "bench/fs/small-files"
    return count / float(run(program, action, system.point / below, count, per_directory))


def small_files(system: System, scale: Scale) -> Figures:
    """1 KiB files, 1,000 to a directory"""
    for row in "create", "stat-cold", "read-cold", "read-warm", "rename", "unlink":
        if row.endswith("cold"):
            system.make_cold()
        yield row, RATE, small_files_rate(system, row.split("-")[0], scale.files)


def listing(system: System, scale: Scale) -> Figures:
    """ls -l of one large directory"""
    small_files_rate(system, "create", scale.entries, scale.entries)
    system.make_cold()
    yield "list-cold", RATE, scale.entries / timed(lambda: run("ls", "-l", system.point / "d0"))


def large_directory(system: System, scale: Scale) -> Figures:
    """stat-cold of every file, in directories of 1,000 and in one that is far larger"""
    for count, per_directory in (scale.files, 1000), (10 * scale.entries, 10 * scale.entries):
        below = str(per_directory)
        (system.point / below).mkdir()
        small_files_rate(system, "create", count, per_directory, below)
        system.make_cold()
        yield f"lookup-{below}", RATE, small_files_rate(system, "stat", count, per_directory, below)


def sequential(system: System, scale: Scale) -> Figures:
    """fio, 1 MiB blocks"""
    yield from fio_row(system, scale, "seq-write")
    system.make_cold()
    yield from fio_row(system, scale, "seq-read-cold")


def compressible(system: System, scale: Scale) -> Figures:
    """seq-write of half-compressible data; btrfs has LZO where lsmfs has LZ4"""
    yield from fio_row(system, scale, "seq-write-compressible", name=f"seq-write-{system.codec}")


def lay_out_random_file(system: System, scale: Scale) -> None:
    fio(system, scale, "seq-write")
    (system.point / "seq").rename(system.point / "random")


def random_io(system: System, scale: Scale) -> Figures:
    """fio, 4 KiB blocks in one file, by 1 and by 4 jobs"""
    lay_out_random_file(system, scale)
    for job in "rand-read-cold", "rand-write", "rand-write-fsync", "mixed":
        for jobs in 1, 4:
            if job.endswith("cold"):
                system.make_cold()
            yield from fio_row(system, scale, job, f"{job}-{jobs}")


def direct(system: System, scale: Scale) -> Figures:
    """fio, 4 KiB blocks with O_DIRECT at depth 32"""
    lay_out_random_file(system, scale)
    for engine in "libaio", "io_uring":
        for side in "read", "write":
            yield from fio_row(system, scale, "direct-qd32", f"direct-qd32-{engine}-{side}")


def beside_bulk(system: System, scale: Scale) -> Figures:
    """rand-write-fsync-1 while another job writes in bulk"""
    lay_out_random_file(system, scale)
    with subprocess.Popen(["fio", "--name=bulk", f"--directory={system.point}", "--rw=write",
                           f"--size={scale.file_size}", "--bs=1M", "--refill_buffers=1",
                           "--time_based", f"--runtime={scale.seconds + 2:.0f}"],
                          stdout=subprocess.DEVNULL):
        for figure in fio_row(system, scale, "rand-write-fsync", "rand-write-fsync-1",
                              "fsync-beside-bulk"):
            if figure[1] != AMPLIFICATION:
                yield figure


def append(system: System, scale: Scale) -> Figures:
    """fio, 100-byte writes at the end of a file"""
    yield from fio_row(system, scale, "append")


def aged(system: System, scale: Scale) -> Figures:
    """seq-read-cold after the file was overwritten at random"""
    for section in "fill", "age":
        fio(system, scale, "aged-read", section)
    system.make_cold()
    yield from fio_row(system, scale, "aged-read")


def programs(system: System, scale: Scale) -> Figures:
    """real programs; the tree is /usr/include, and a rate counts its files"""
    archive = system.directory / "tree.tar"
    tree = SOURCE_TREE if scale.files == FULL.files else SOURCE_TREE / "linux"
    files = len(run("tar", "-cvf", archive, "-C", tree, ".").splitlines())

    def shell(script: str) -> float:
        return (timed(lambda: run("sh", "-ec", script, cwd=system.point))
                + timed(lambda: make_durable(system)))

    before = system.used_bytes()
    yield "untar", RATE, files / shell(f"mkdir tree; tar -xf {archive} -C tree")
    system.make_cold()
    yield "untar", SIZE, (system.used_bytes() - before) / MIB

    yield "git", RATE, files / shell(
        "cd tree; git init -q; git add -A; git -c user.name=b -c user.email=b@example.org "
        "-c gc.auto=0 commit -qm all; git status --short")

    rows = scale.files // 10
    yield "sqlite", RATE, rows / shell(
        "{ echo 'pragma journal_mode=wal; create table t(v);'; "
        f"yes 'insert into t values(randomblob(500));' | head -n {rows}; }} | sqlite3 -bail db")

    report = run("dbench", "-D", system.point, "-t", max(round(scale.seconds), 2), 4)
    if "Throughput" not in report:
        raise RunFailed(f"dbench: {report[-300:]}")
    yield "dbench", Metric("rate", "MB/s", True), float(report.split("Throughput")[1].split()[0])


def snapshots(system: System, scale: Scale) -> Figures:
    """lsmfs alone: the cost of snapshots, and cp of a large file that was written in order"""
    def live_rate(name: str) -> float:
        """Files a second through create, cold stat, cold read, rename and unlink."""
        (system.point / name).mkdir()
        seconds = 0.0
        for action in "create", "stat", "read", "rename", "unlink":
            if action in ("stat", "read"):
                system.make_cold()
            seconds += 1 / small_files_rate(system, action, scale.files, below=name)
        return 1 / seconds

    small_files_rate(system, "create", scale.files)
    yield "live-tree", RATE, live_rate("before")

    times = []
    for number in range(scale.snapshots):
        (system.point / "d0/file-0").write_text(str(number))
        (system.point / f"d0/added-{number}").write_text(str(number))
        times.append(timed(lambda: (system.point / f".snapshots/{number}").mkdir()))
    yield "snapshot-create", TIME, sorted(times)[len(times) // 2] * 1000
    yield "snapshot-create", Metric("longest", "ms"), max(times) * 1000
    yield f"live-tree-{scale.snapshots}-snapshots", RATE, live_rate("after")

    run("fio", "--name=large", f"--filename={system.point}/large", "--rw=write", "--bs=1M",
        f"--size={scale.cloned_size}", "--refill_buffers=1", "--end_fsync=1")
    system.make_cold()
    before = system.used_bytes()
    row = f"cp-{scale.cloned_size // MIB}M"
    yield row, TIME, timed(lambda: run("cp", "large", "copy", cwd=system.point)) * 1000
    yield row, SIZE, (system.used_bytes() - before) / MIB


@dataclass(frozen=True)
class Group:
    name: str
    run: Callable[[System, Scale], Figures]
    systems: tuple[str, ...] = ()  # all that can, if empty
    codec: str = ""
    needs_data: bool = False
    quick: bool = False


GROUPS = [
    Group("files", small_files, quick=True),
    Group("list", listing),
    Group("lookup", large_directory, ("lsmfs", "btrfs")),
    Group("seq", sequential, quick=True),
    Group("lz4", compressible, ("lsmfs", "btrfs"), "lz4"),
    Group("zstd", compressible, ("lsmfs", "btrfs"), "zstd"),
    Group("random", random_io),
    Group("direct", direct),
    Group("bulk", beside_bulk),
    Group("append", append),
    Group("aged", aged),
    Group("programs", programs, needs_data=True),
    Group("snapshots", snapshots, ("lsmfs",)),
]
