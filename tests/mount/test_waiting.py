"""Stalled writers and a silent bucket hold up no request that does not need them."""

import contextlib
import fcntl
import os
import random
import signal
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import FULL_SIZE, MIB, TINY, opened, run, store_bytes, wait_until
from s3_servers import lsmctl, lsmctl_json

REMOTE = "remote=s3://bucket/kv,local=4M"
CALLERS = 1000 if FULL_SIZE else 150
THREADS_MAX = 120  # of the daemon, however many callers wait
SYNC_SLOTS = 128  # as many more threads may each run an fsync, and they stay afterwards
STILL_LOOKS = 40
KIB = 1024
FOREVER = float("inf")
LOCAL = b"small enough to stay in a table"


@contextlib.contextmanager
def crowd(call, files, release):
    """Calls `call` for each descriptor on a thread of its own. Yields a check that all are inside
    a system call on theirs, and their futures. `release` must let them end."""
    threads = {}

    def work(file):
        threads[file] = threading.get_native_id()
        return call(file)

    def is_blocked(file):
        words = Path(f"/proc/self/task/{threads[file]}/syscall").read_text().split()
        return words[1:2] == [hex(file)]

    def all_blocked():
        assert not any(future.done() for future in futures)
        return len(threads) == len(files) and all(map(is_blocked, files))

    with ThreadPoolExecutor(len(files)) as pool:
        try:
            futures = [pool.submit(work, file) for file in files]
            yield all_blocked, futures
        finally:
            release()


@contextlib.contextmanager
def open_all(paths, flags):
    files = [os.open(path, flags, 0o644) for path in paths]
    try:
        yield files
    finally:
        for file in files:
            with contextlib.suppress(OSError):
                os.close(file)


def plant(volume):
    (volume / "quiet").mkdir()
    (volume / "quiet/file").write_bytes(LOCAL)
    (volume / "quiet/link").symlink_to("file")
    os.setxattr(volume / "quiet/file", "user.note", b"note")


def look_around(volume, threads_max=THREADS_MAX):
    """Nothing of it is cached since the mount, and each read is due to move an access time."""
    assert not (volume / "quiet/absent").exists()
    assert (volume / "quiet/file").stat().st_size == len(LOCAL)
    assert sorted(os.listdir(volume / "quiet")) == ["file", "link"]
    assert os.readlink(volume / "quiet/link") == "file"
    assert (volume / "quiet/file").read_bytes() == LOCAL
    assert os.getxattr(volume / "quiet/file", "user.note") == b"note"
    assert os.statvfs(volume.point).f_blocks > 0
    assert len(os.listdir(f"/proc/{volume.pid}/task")) < threads_max


def await_stall(volume, all_blocked):
    """Until every writer is in a call and the log has stopped growing. It starts no program, which
    would close our descriptors and so wait for their dirty pages."""
    sizes = []

    def stalled():
        sizes.append(store_bytes(volume.store, "*.log") if all_blocked() else None)
        return len(sizes) >= STILL_LOOKS and len(set(sizes[-STILL_LOOKS:])) == 1 and sizes[-1]

    wait_until(stalled, "the stall")


@pytest.mark.parametrize("mode", ["", "writeback"])
def test_writers_that_wait_for_a_push_hold_up_nothing_else(mock, sandbox, monkeypatch, mode):
    monkeypatch.setenv("LSMFS_S3_TIMEOUT", "60")
    volume = sandbox.volume(options=f"{TINY},{REMOTE},{mode}").mount()
    plant(volume)
    volume.remount()
    lsmctl("sync", "--remote", volume.point)
    data = random.Random(0).randbytes(32 * KIB)
    threads_max = THREADS_MAX + (SYNC_SLOTS if mode else 0)
    paths = [volume / f"writer-{number}" for number in range(max(CALLERS, threads_max + 30))]

    def write(file):
        count = 0
        while not mock.released.is_set():
            os.write(file, data)
            if mode:
                os.fsync(file)
            count += 1
        return count

    with open_all(paths, os.O_CREAT | os.O_WRONLY) as files:
        mock.fail("hold", None, times=FOREVER, method="PUT")
        with crowd(write, files, mock.released.set) as (all_blocked, futures):
            await_stall(volume, all_blocked)
            look_around(volume, threads_max)
            assert all_blocked()
    for path, future in zip(paths, futures):
        assert path.read_bytes() == data * future.result()
    assert lsmctl_json("stats", volume.point)["stalls_total"] > 0


def test_writers_that_wait_for_compaction_hold_up_nothing_else(sandbox):
    volume = sandbox.volume(options=TINY).mount()
    plant(volume)
    volume.remount("rate=1k")
    paths = [volume / f"writer-{number}" for number in range(CALLERS)]

    def write(file):
        generator = random.Random(file)
        while True:
            os.pwrite(file, generator.randbytes(1900), generator.randrange(64) * 4 * KIB)

    with open_all(paths, os.O_CREAT | os.O_WRONLY) as files:
        with crowd(write, files, volume.kill) as (all_blocked, _):
            await_stall(volume, all_blocked)
            look_around(volume)
            assert all_blocked()
    volume.mount()


def is_closing(store):
    """By the lock that has `lsmfs -u` and the tools wait."""
    with opened(store, os.O_RDONLY) as directory:
        answer = fcntl.fcntl(directory, fcntl.F_OFD_GETLK, struct.pack("hhqqq", fcntl.F_WRLCK, 0, 0, 1, 0))
    return struct.unpack("hhqqq", answer)[0] != fcntl.F_UNLCK


def test_a_store_is_marked_as_closing_while_the_freeing_is_stalled(sandbox):
    volume = sandbox.volume(options=TINY).mount()
    (volume / "one").mkdir()
    for number in range(1000):
        (volume / f"one/{number}").touch()
    (volume / "all").mkdir()
    for number in range(20):
        lsmctl("clone", volume / "one", volume / f"all/{number}")
    lsmctl("branch", "create", volume / "all", volume / "branch")
    volume.remount("rate=1k,memtable=64K")

    lsmctl("branch", "delete", "--force", volume / "branch")
    counts = []

    def stalled():
        status = os.statvfs(volume.point)
        counts.append(status.f_files - status.f_ffree)
        return counts[-1] > 2 * 20_000 and counts[-5 * STILL_LOOKS:].count(counts[-1]) == 5 * STILL_LOOKS

    wait_until(stalled, "the stall")
    run("fusermount3", "-u", volume.point)
    wait_until(lambda: is_closing(volume.store), "the mark")
    os.kill(volume.pid, signal.SIGKILL)
    volume.wait()
    assert sorted(os.listdir(volume.mount().point)) == ["all", "one"]


def read_during_silence(mock, volume, wanted, flags=0):
    """Other work goes on while the readers wait for the server, and then they get their data."""
    with open_all(wanted, os.O_RDONLY | flags) as files:
        mock.fail("hold", None, times=FOREVER, method="GET")
        with crowd(lambda file: os.pread(file, 16 * KIB, 0), files,
                   mock.released.set) as (all_blocked, futures):
            wait_until(all_blocked, "the readers")
            look_around(volume)
            with opened(volume / "new") as file:
                os.write(file, LOCAL)
                os.fsync(file)
            assert all_blocked()
    assert all(future.result() == data for future, data in zip(futures, wanted.values()))


@pytest.mark.parametrize("flags", [0, os.O_DIRECT], ids=["cached", "direct"])
def test_readers_of_a_silent_bucket_hold_up_nothing_else(mock, sandbox, monkeypatch, flags):
    monkeypatch.setenv("LSMFS_S3_TIMEOUT", "60")
    volume = sandbox.volume(options=f"{TINY},{REMOTE}").mount()
    generator = random.Random(0)
    (volume / "first").write_bytes(generator.randbytes(256 * KIB))
    wanted = {volume / f"far-{number}": generator.randbytes(16 * KIB) for number in range(CALLERS)}
    for path, data in wanted.items():
        path.write_bytes(data)
    (volume / "last").write_bytes(generator.randbytes(6 * MIB))
    plant(volume)
    lsmctl("sync", "--remote", volume.point)
    wait_until(lambda: lsmctl_json("stats", volume.point)["evicted_bytes"] >
               CALLERS * 16 * KIB + 2 * MIB, "eviction")
    volume.remount()

    read_during_silence(mock, volume, wanted, flags)


def test_readers_of_damage_that_wait_for_a_silent_backup_hold_up_nothing_else(mock, sandbox, monkeypatch):
    monkeypatch.setenv("LSMFS_S3_TIMEOUT", "60")
    volume = sandbox.volume(options=f"{TINY},parity=none").mount()
    generator = random.Random(0)
    wanted = {volume / f"hurt-{number}": generator.randbytes(16 * KIB) for number in range(CALLERS)}
    for path, data in wanted.items():
        path.write_bytes(data)
    plant(volume)
    volume.unmount()
    lsmctl("push", volume.store, "s3://bucket/kv")
    for segment in volume.store.glob("*.log"):
        segment.write_bytes(bytes(segment.stat().st_size))
    volume.mount()

    read_during_silence(mock, volume, wanted)
    lsmctl("scrub", volume.point, "--heal")
