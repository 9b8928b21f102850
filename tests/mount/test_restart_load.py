"""Programs that check their own results, while the daemon is killed and restarted at random.

LSMFS_RESTART_KILLS says how often it is killed; there is one restart to five kills. LSMFS_FSX may
name the fsx of xfstests, to run beside the others.
"""

import concurrent.futures
import contextlib
import mmap
import os
import random
import signal
import sqlite3
import threading
import time

import pytest
from harness import TIMEOUT_S, TINY, opened, run, wait_until
from s3_servers import lsmctl
from supervised import RESENDS, children, daemon_of, stats

KILLS = int(os.environ.get("LSMFS_RESTART_KILLS", 5))
FSX = os.environ.get("LSMFS_FSX")
FILE_SIZE = 400_000


def names(directory, rounds):
    """Each of these calls fails, or leaves a trace, if it takes effect twice or never."""
    count = 0
    with opened(directory / "log", os.O_CREAT | os.O_WRONLY | os.O_APPEND) as log:
        for count, _ in enumerate(rounds, 1):
            os.mkdir(directory / f"d{count}")
            os.close(os.open(directory / "new", os.O_CREAT | os.O_EXCL))
            os.rename(directory / "new", directory / f"d{count}/file")
            os.rename(directory / f"d{count}", directory / f"kept/{count}")
            os.write(log, b"%d\n" % count)
            if count > 20:
                os.unlink(directory / f"kept/{count - 20}/file")
                os.rmdir(directory / f"kept/{count - 20}")

    def check():
        assert (directory / "log").read_text().split() == list(map(str, range(1, count + 1)))
        assert {str(path.relative_to(directory)) for path in directory.rglob("*")} == {
            "log", "kept", *(f"kept/{number}{end}" for end in ("", "/file")
                             for number in range(max(count - 19, 1), count + 1))}
    return check


def change_data(file, model, draw):
    start = draw.randrange(len(model))
    end = min(start + draw.choice([10, 5000, 70000]), len(model))
    kind = draw.choice(["write", "write", "map", "truncate", "copy", "seek", "sync"])
    if kind == "write":
        model[start:end] = draw.randbytes(end - start)
        assert os.pwrite(file, model[start:end], start) == end - start
    elif kind == "map":
        with mmap.mmap(file, len(model)) as pages:
            pages[start:end] = model[start:end] = draw.randbytes(end - start)
    elif kind == "truncate":
        os.ftruncate(file, start)
        os.ftruncate(file, len(model))
        model[start:] = bytes(len(model) - start)
    elif kind == "copy" and end - start <= start:
        copied = os.copy_file_range(file, file, end - start, start, 0)
        model[:copied] = model[start:start + copied]
    elif kind == "seek":
        hole = os.lseek(file, start, os.SEEK_HOLE)
        assert not any(model[hole:hole // 4096 * 4096 + 4096])
    elif kind == "sync":
        os.fsync(file)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)


def data(directory, rounds):
    """One file has a name, and the other lives only by its descriptor."""
    draw = random.Random(1)
    models = bytearray(FILE_SIZE), bytearray(FILE_SIZE)
    with opened(directory / "named") as named, opened(directory / "nameless") as nameless:
        os.unlink(directory / "nameless")
        for file in named, nameless:
            os.ftruncate(file, FILE_SIZE)
        for _ in rounds:
            for file, model in zip((named, nameless), models):
                change_data(file, model, draw)
                is_right = os.pread(file, FILE_SIZE + 1, 0) == model
                assert is_right

    def check():
        is_right = (directory / "named").read_bytes() == models[0]
        assert is_right
    return check


def database(directory, rounds):
    count = 0
    with contextlib.closing(sqlite3.connect(directory / "db")) as db:
        db.executescript("pragma journal_mode=wal; pragma wal_autocheckpoint=20;"
                         "create table log(number integer primary key, filler)")
        for count, _ in enumerate(rounds, 1):
            with db:
                db.execute("insert into log values (?, randomblob(3000))", (count,))
                db.execute("update log set filler = null where number = ?", (count - 50,))

    def check():
        with contextlib.closing(sqlite3.connect(directory / "db")) as db:
            assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert db.execute("select count(*), max(number) from log").fetchone() == (count, count)
    return check


def build(directory, rounds):
    parts = range(4)
    for part in parts:
        (directory / f"{part}.c").write_text(f"int f{part}(void) {{ return {part + 1}; }}\n")
    (directory / "main.c").write_text("".join(f"int f{part}(void);\n" for part in parts) +
                                      "int main(void) { return f0() + f1() + f2() + f3(); }\n")
    (directory / "Makefile").write_text("main: main.o 0.o 1.o 2.o 3.o\n")

    def check():
        assert run(directory / "main", check=False).returncode == 10

    for _ in rounds:
        run("make", "-B", "-j4", "-C", directory, env=os.environ | {"TMPDIR": str(directory)})
        check()
    return check


def snapshots(directory, rounds):
    """The daemon waits on its own mount for these."""
    snapshot = directory.parent / ".snapshots/moment"
    for count, _ in enumerate(rounds):
        (directory / "count").write_text(str(count))
        snapshot.mkdir()
        assert (snapshot / directory.name / "count").read_text() == str(count)
        snapshot.rmdir()

    def check():
        assert not any(snapshot.parent.iterdir())
    return check


def fsx(directory, rounds):
    for seed, _ in enumerate(rounds, 1):
        run(FSX, "-q", "-N", 2000, "-S", seed, directory / "file")
    return lambda: None  # it checks each read itself


class Load:
    """Runs each program on a thread and in a directory of its own."""

    def __init__(self, root, programs):
        self.done = threading.Event()
        self.rounds = dict.fromkeys(programs, 0)
        self.pool = concurrent.futures.ThreadPoolExecutor(len(programs))
        for program in programs:
            (root / program.__name__).mkdir()
        (root / "names/kept").mkdir()
        self.results = [self.pool.submit(program, root / program.__name__, self.count(program))
                        for program in programs]

    def count(self, program):
        while not self.done.is_set() or self.rounds[program] == 0:
            yield
            self.rounds[program] += 1

    def advance(self, rounds):
        goal = self.rounds[names] + rounds
        wait_until(lambda: self.rounds[names] >= goal or any(r.done() for r in self.results),
                   "some load")

    def finish(self):
        self.done.set()
        return [result.result(TIMEOUT_S) for result in self.results]


def disturb(volume, event, draw):
    """Returns how long the mount stood still."""
    victim = daemon_of(volume)
    start = time.monotonic()
    if event == "restart":
        lsmctl("restart", volume.point)
        return time.monotonic() - start

    os.kill(victim, signal.SIGKILL)
    heirs = wait_until(lambda: set(children(volume.pid)) - {victim}, "another daemon")
    if draw.random() < 0.2:  # and the next one, while it starts or catches up
        os.kill(heirs.pop(), signal.SIGKILL)
    os.statvfs(volume.point)
    return time.monotonic() - start


@pytest.mark.parametrize("cache", ["", "writeback"], ids=["write-through", "writeback"])
def test_programs_see_nothing_of_kills_and_restarts(sandbox, cache):
    volume = sandbox.volume(options=f"{TINY},{cache}").mount("supervise")
    draw = random.Random(cache)
    events = ["kill"] * (KILLS if RESENDS else 0) + ["restart"] * (KILLS // 5)
    draw.shuffle(events)

    load = Load(volume.point, [names, data, database, build, snapshots] + ([fsx] if FSX else []))
    try:
        pauses = []
        for event in events:
            load.advance(draw.randrange(1, 30))
            pauses.append(disturb(volume, event, draw))
    finally:
        checks = load.finish()
    print(f"rounds: { {program.__name__: count for program, count in load.rounds.items()} }; "
          f"pauses: median {sorted(pauses)[len(pauses) // 2]:.3f} s, longest {max(pauses):.3f} s")

    figures = stats(volume)
    assert figures["daemon_deaths_total"] >= events.count("kill")
    assert figures["restarts_total"] == events.count("restart")
    for check in checks:
        check()

    # Nothing has leaked: the inodes are those that have names, before any unmount or repair.
    named = 1 + len(list(volume.point.rglob("*")))
    wait_until(lambda: (status := os.statvfs(volume.point)).f_files - status.f_ffree == named,
               "the unlinked files to be freed")
    volume.unmount()
    assert "still open" not in volume.fsck("-v").stdout
    volume.mount()
    for check in checks:
        check()
