"""The daemon and the tools under a low hard limit of open files."""

import os
import random
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import LSMFS, MIB, opened, run, tool

LIMIT = 64
# Hundreds of files, and as many segments to a memtable as the engine allows.
SMALL_FILES = "table=16K,segment=64K,cache=1M"
THREADS = 24
PIECE = 32 << 10


def limited(*command, limit=LIMIT, **keywords):
    return run(*command, **keywords,
               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))


def mount(volume, options=""):
    limited(LSMFS, *volume.arguments(options))
    volume.adopt()


def contents(number):
    return random.Random(number).randbytes(MIB)


def write_interleaved(volume):
    """Each file gets a piece in every stretch of the log, so one read needs many segments."""
    files = {number: contents(number) for number in range(THREADS)}
    for offset in range(0, MIB, PIECE):
        for number, data in files.items():
            with opened(volume / str(number)) as file:
                os.pwrite(file, data[offset:offset + PIECE], offset)


def read_at_once(volume):
    def read(number):
        with opened(volume / str(number), os.O_RDONLY | os.O_DIRECT) as file:
            return os.pread(file, MIB, 0) == contents(number)

    with ThreadPoolExecutor(THREADS) as pool:
        assert all(pool.map(read, range(THREADS)))


def test_a_store_of_many_files_works_with_every_program(sandbox):
    volume = sandbox.volume(options=SMALL_FILES)
    fork = sandbox.volume("fork", SMALL_FILES)
    mount(volume)
    write_interleaved(volume)
    assert len(list(volume.store.iterdir())) > 4 * LIMIT
    read_at_once(volume)
    limited(tool("lsmctl"), "snapshot", "create", volume.point, "full")
    limited(tool("lsmctl"), "fork", volume.point, fork.store)
    limited(tool("lsmctl"), "scrub", volume.point)
    limited(tool("lsmctl"), "compact", volume.point)
    (volume / "0").unlink()
    volume.unmount()

    limited(tool("lsmfsck"), volume.store)
    limited(tool("lsmctl"), "rollback", volume.store, "full")
    limited(tool("lsmdump"), "extract", volume.store, "/0", sandbox.path / "extracted")
    assert (sandbox.path / "extracted").read_bytes() == contents(0)
    mount(fork)
    read_at_once(fork)


def test_pushes_pulls_and_evicted_files_need_no_more(mock, sandbox):
    url = "s3://bucket/kv"
    volume = sandbox.volume(options="table=16K,segment=256K,cache=1M")
    pulled = sandbox.volume("pulled")
    mount(volume, f"remote={url},local=4M,transfers=32")
    write_interleaved(volume)
    limited(tool("lsmctl"), "sync", "--remote", volume.point)
    read_at_once(volume)
    volume.unmount()

    limited(tool("lsmctl"), "pull", url, pulled.store)
    mount(pulled)
    read_at_once(pulled)


@pytest.mark.parametrize("limit", [12, 31])
def test_a_limit_that_is_too_low_is_refused(volume, limit):
    volume.mount().unmount()
    before = volume.sandbox.tree()
    for command in ([LSMFS, *volume.arguments("")], [tool("lsmfsck"), "-y", volume.store],
                    [tool("lsmdump"), "keys", volume.store]):
        result = limited(*command, limit=limit, check=False)
        assert result.returncode != 0 and "ulimit -n" in result.stderr, result.stderr
    assert volume.sandbox.tree() == before


def test_the_daemon_refuses_one_less_than_it_needs(volume):
    result = limited(LSMFS, *volume.arguments(""), limit=LIMIT - 1, check=False)
    assert result.returncode == 1 and f"raise it to {LIMIT}" in result.stderr, result.stderr
    assert not volume.store.exists()
