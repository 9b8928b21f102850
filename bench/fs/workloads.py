"""The workloads. A group of rows runs on one new file system, and each row builds on the last."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from bench.fs import alone, merges, repeats
from bench.fs.measure import (AMPLIFICATION, BANDWIDTH, MIB, QUICK, RATE, SIZE, SOURCE_TREE, Figures,
                              Scale, fio, fio_job, fio_row, make_durable, small_files_rate, timed)
from bench.fs.systems import Lsmfs, System, run
from bench.memory import limited_memory, touch_memory
from bench.results import Metric, RunFailed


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


def beyond_memory(system: System, scale: Scale) -> Figures:
    """mixed-1 on four times the memory that a cgroup allows fio, the daemon and their caches"""
    lay_out_random_file(system, scale)
    system.unmount()
    with limited_memory(max(scale.file_size // 4, 128 * MIB)):
        system.make_cold()
        run("dd", f"if={system.point}/random", "of=/dev/null", "bs=1M")
        yield from fio_row(system, scale, "mixed", "mixed-1", "beyond-memory")
        system.unmount()


def direct(system: System, scale: Scale) -> Figures:
    """fio, 4 KiB blocks with O_DIRECT at depth 32"""
    lay_out_random_file(system, scale)
    for engine in "libaio", "io_uring":
        for side in "read", "write":
            yield from fio_row(system, scale, "direct-qd32", f"direct-qd32-{engine}-{side}")


def beside_bulk(system: System, scale: Scale) -> Figures:
    """rand-write-fsync-1 while another job writes in bulk; that job's rate alone and beside it"""
    def write_in_bulk() -> float:
        report = run("fio", "--name=bulk", f"--directory={system.point}", "--rw=write", "--bs=1M",
                     f"--size={scale.file_size}", "--fallocate=none", "--refill_buffers=1",
                     "--end_fsync=1", "--time_based", f"--runtime={scale.seconds * 1000:.0f}ms",
                     "--output-format=json")
        return float(fio_job(report)["write"]["bw_bytes"]) / MIB

    lay_out_random_file(system, scale)
    touch_memory(2 * scale.file_size)
    yield "bulk-alone", BANDWIDTH, write_in_bulk()
    touch_memory(2 * scale.file_size)
    with ThreadPoolExecutor() as pool:
        bulk = pool.submit(write_in_bulk)
        for figure in fio_row(system, scale, "rand-write-fsync", "rand-write-fsync-1",
                              "fsync-beside-bulk"):
            if figure[1] != AMPLIFICATION:
                yield figure
        yield "bulk-beside-fsync", BANDWIDTH, bulk.result()


def append(system: System, scale: Scale) -> Figures:
    """fio, 100-byte writes at the end of a file"""
    yield from fio_row(system, scale, "append")


def aged(system: System, scale: Scale) -> Figures:
    """seq-read-cold after the file was overwritten at random, and then after lsmctl rewrite"""
    for section in "fill", "age":
        fio(system, scale, "aged-read", section)
    system.drain()
    system.make_cold()
    yield from fio_row(system, scale, "aged-read")
    if isinstance(system, Lsmfs):
        run(system.build / "tools/lsmctl", "rewrite", system.point)
        system.drain()
        system.make_cold()
        yield from fio_row(system, scale, "aged-read", name="aged-read-rewritten")


def shell_seconds(system: System, script: str) -> float:
    return (timed(lambda: run("sh", "-ec", script, cwd=system.point))
            + timed(lambda: make_durable(system)))


def untar(system: System, scale: Scale) -> tuple[int, float]:
    """Returns the number of files, and the seconds that it took."""
    archive = system.directory / "tree.tar"
    tree = SOURCE_TREE if scale.files > QUICK.files else SOURCE_TREE / "linux"
    files = len(run("tar", "-cvf", archive, "-C", tree, ".").splitlines())
    return files, shell_seconds(system, f"mkdir tree; tar -xf {archive} -C tree")


def source_tree(system: System, scale: Scale) -> Figures:
    """tar -x, grep -r and rm -rf of /usr/include; a rate counts its files"""
    before = system.used_bytes()
    files, seconds = untar(system, scale)
    yield "untar", RATE, files / seconds
    system.drain()
    yield "untar", SIZE, (system.used_bytes() - before) / MIB

    system.make_cold()
    run("grep", "-q", "define", SOURCE_TREE / "stdio.h")  # the program itself is not to be cold
    yield "grep-cold", RATE, files / timed(
        lambda: run("grep", "-rc", "O_TMPFILE", system.point / "tree"))
    yield "rm-rf", RATE, files / shell_seconds(system, "rm -rf tree")


def programs(system: System, scale: Scale) -> Figures:
    """real programs; git commits /usr/include, and its rate counts the files"""
    files, _ = untar(system, scale)
    shell = partial(shell_seconds, system)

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
    Group("memory", beyond_memory, needs_data=True),
    Group("direct", direct),
    Group("bulk", beside_bulk),
    Group("append", append),
    Group("aged", aged),
    Group("tree", source_tree, needs_data=True),
    Group("programs", programs, needs_data=True),
    Group("second-untar", repeats.untar, ("lsmfs", "lsmfs-dedupe")),
    Group("second-checkout", repeats.checkout, ("lsmfs", "lsmfs-dedupe")),
    Group("second-npm", repeats.npm_install, ("lsmfs", "lsmfs-dedupe")),
    Group("second-copy", repeats.large_file, ("lsmfs", "lsmfs-dedupe")),
    Group("steady", alone.steady_overwrites, ("lsmfs",)),
    Group("idle", alone.idle, ("lsmfs",)),
    Group("snapshots", alone.snapshots, ("lsmfs",)),
    Group("merges", merges.merges, ("lsmfs",)),
    Group("branches", alone.branches, ("lsmfs",)),
    Group("scale", alone.many_files, ("lsmfs",)),
    Group("scale-direct", alone.many_files_direct, ("lsmfs",)),
]
