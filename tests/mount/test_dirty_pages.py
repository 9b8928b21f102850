"""What a program has written is in every copy, also while only the kernel has it."""

import contextlib
import errno
import mmap
import os
import random
import signal
import subprocess
import sys

import pytest

from harness import FULL_SIZE, MIB, opened, run, wait_until
from s3_servers import Files, contents, lsmctl, lsmctl_json, pulled

URL = "s3://bucket/kv"
SIZE = (256 if FULL_SIZE else 2) * MIB
PAGE = mmap.PAGESIZE
# Pages with gaps between them take a request each, so a copy that does not wait overtakes them.
SCATTERED = {"size": max(12 * MIB, SIZE), "stride": 2 * PAGE}

# In a process of its own: a child of ours would close the file, and so write its pages.
HOLDER = """
import mmap, os, random, sys
how, size, stride, *paths = sys.argv[1:]
size, views = int(size), []
pages = [slice(at, at + mmap.PAGESIZE) for at in range(size - mmap.PAGESIZE, -1, -int(stride))]
for path in paths:
    data = random.Random(os.path.basename(path)).randbytes(size)
    file = os.open(path, os.O_CREAT | os.O_RDWR)
    if how == "map" and os.fstat(file).st_size == 0:
        os.ftruncate(file, size)
    views.append((mmap.mmap(file, size) if how == "map" else file, data))
for view, data in views:
    for page in reversed(pages):
        if how == "write":
            os.pwrite(view, data[page], page.start)
        else:
            view[page] = data[page]
print(flush=True)
sys.stdin.read()
os._exit(0)
"""


def held_by(name, size, stride):
    """The last page of every `stride` bytes has data."""
    data = random.Random(name).randbytes(size)
    return b"".join(data[end - PAGE:end].rjust(stride, b"\0") for end in range(stride, size + 1, stride))


@contextlib.contextmanager
def dirty(directory, how="map", names=("file",), size=SIZE, stride=PAGE):
    """Keeps files open with their data unsynced, and yields what they hold."""
    command = [sys.executable, "-c", HOLDER, how, str(size), str(stride),
               *(directory / n for n in names)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        yield Files({name: held_by(name, size, stride) for name in names})


@pytest.fixture(params=[("", "map"), ("writeback", "map"), ("writeback", "write")],
                ids=["mapping", "writeback-mapping", "writeback-write"])
def cached(mock, sandbox, request):
    """A mount, with `how` to leave data in the kernel's cache."""
    volume = sandbox.volume(options=request.param[0]).mount()
    volume.how = request.param[1]
    return volume


def requests(volume, kind):
    return lsmctl_json("stats", volume.point)["requests_total"].get(kind, 0)


def test_a_snapshot_has_dirty_pages(cached):
    with dirty(cached.point, cached.how) as first:
        (cached / ".snapshots/mkdir").mkdir()
        with dirty(cached.point, cached.how, ["other"]) as second:
            lsmctl("snapshot", "create", cached.point, "command")
    assert contents(cached / ".snapshots/mkdir") == first
    assert contents(cached / ".snapshots/command") == first | second


def test_a_snapshot_has_hundreds_of_dirty_files(cached):
    with dirty(cached.point, cached.how, [f"file-{n}" for n in range(300)], 2 * PAGE) as files:
        (cached / ".snapshots/s").mkdir()
    assert contents(cached / ".snapshots/s") == files


def test_a_clone_has_dirty_pages(cached):
    (cached / "source").mkdir()
    with dirty(cached / "source", cached.how) as files:
        lsmctl("clone", cached / "source", cached / "copy")
    assert contents(cached / "copy") == files


def test_a_fork_has_dirty_pages(cached, sandbox):
    fork = sandbox.volume("fork")
    with dirty(cached.point, cached.how, **SCATTERED) as files:
        lsmctl("fork", cached.point, fork.store)
    assert contents(fork.mount().point) == files


def test_a_push_has_dirty_pages(cached, sandbox):
    with dirty(cached.point, cached.how, **SCATTERED) as files:
        lsmctl("push", cached.point, URL)
    assert contents(pulled(sandbox, URL).point) == files


def test_the_bucket_has_dirty_pages_after_a_wait_for_it(cached, sandbox):
    cached.remount(f"remote={URL}")
    with dirty(cached.point, cached.how) as files:
        lsmctl("sync", "--remote", cached.point)
        assert contents(pulled(sandbox, URL).point) == files


def test_a_diff_sees_dirty_pages(cached):
    names = [f"file-{number}" for number in range(12)]
    for name in names:
        with opened(cached / name) as file:
            os.ftruncate(file, MIB)
    (cached / ".snapshots/before").mkdir()
    with dirty(cached.point, cached.how, names, MIB, 2 * PAGE):
        lines = lsmctl("diff", cached.point, "before").stdout.splitlines()
    assert {line.split()[-1].lstrip("/") for line in lines} >= set(names)


def test_dirty_pages_survive_a_kill_after_a_sync(cached):
    with dirty(cached.point, cached.how) as files:
        lsmctl("sync", cached.point)
        cached.kill()
    assert contents(cached.mount().point) == files


def test_dirty_pages_survive_sigterm(cached):
    with dirty(cached.point, cached.how, **SCATTERED) as files:
        assert cached.kill(signal.SIGTERM) == 0
    assert contents(cached.mount().point) == files


def test_dirty_pages_survive_sigterm_after_a_lazy_unmount(cached):
    """The daemon then has no path to its own mount."""
    with dirty(cached.point, cached.how, size=MIB) as files:
        run("fusermount3", "-uz", cached.point)
        assert cached.kill(signal.SIGTERM) == 0
    assert contents(cached.mount().point) == files


def test_a_mapping_that_outlived_its_descriptor_survives_an_unmount(fs):
    with dirty(fs.point) as files:
        pass
    fs.remount()
    assert contents(fs.point) == files


def test_a_snapshot_leaves_other_files_cached(cached):
    (cached / "clean").write_bytes(random.Random(0).randbytes(MIB))
    cached.remount()
    (cached / "clean").read_bytes()
    with dirty(cached.point, cached.how, size=MIB):
        (cached / ".snapshots/s").mkdir()
    before = requests(cached, "read")
    (cached / "clean").read_bytes()
    assert requests(cached, "read") == before > 0


def test_a_snapshot_fails_once_if_dirty_pages_do_not_fit(sandbox):
    volume = sandbox.volume(options="size=16M").mount()
    with dirty(volume.point, size=24 * MIB):
        with pytest.raises(OSError) as failure:
            (volume / ".snapshots/s").mkdir()
        assert failure.value.errno == errno.ENOSPC
        assert not os.listdir(volume / ".snapshots")
    (volume / "file").unlink()
    lsmctl("compact", volume.point)
    (volume / ".snapshots/s").mkdir()


def test_a_file_with_only_dirty_pages_is_no_hole_to_tar(cached, sandbox):
    with dirty(cached.point, cached.how, size=MIB) as files:
        assert (cached / "file").stat().st_blocks > 0
        # Status 1 says that the file's time moved, as it does when the pages arrive.
        assert run("tar", "-C", cached.point, "-Scf", sandbox.path / "tar", "file",
                   check=False).returncode in (0, 1)
    (sandbox.path / "out").mkdir()
    run("tar", "-C", sandbox.path / "out", "-xf", sandbox.path / "tar")
    assert contents(sandbox.path / "out") == files


def test_a_closed_file_without_data_has_no_blocks(fs):
    with opened(fs / "hole") as file:
        os.ftruncate(file, MIB)
    wait_until(lambda: (fs / "hole").stat().st_blocks == 0, "the release")


@pytest.mark.parametrize("filled", [False, True], ids=["hole", "written"])
def test_a_time_that_is_set_after_stores_to_a_mapping_stays(fs, filled):
    with opened(fs / "file") as file:
        os.ftruncate(file, 4 * PAGE)
        if filled:
            os.write(file, bytes(4 * PAGE))
        with mmap.mmap(file, 4 * PAGE) as view:
            view[:4] = b"data"
            os.utime(file, (10**9, 10**9))
    fs.remount()
    assert (fs / "file").stat().st_mtime == 10**9
    assert (fs / "file").read_bytes()[:4] == b"data"


def test_a_store_to_a_mapping_moves_a_time_that_was_set_before(fs):
    with opened(fs / "file") as file:
        os.ftruncate(file, PAGE)
        with mmap.mmap(file, PAGE) as view:
            view[:4] = b"data"
            os.utime(file, (10**9, 10**9))
            view[:4] = b"more"
    fs.remount()
    assert (fs / "file").stat().st_mtime > 10**9


@pytest.mark.parametrize("engine", ["libaio", "io_uring"])
def test_each_asynchronous_write_with_o_dsync_is_synced(fs, engine):
    (fs / "file").write_bytes(bytes(MIB))
    before = lsmctl_json("stats", fs.point)["log_syncs_total"]
    run("fio", "--name=x", f"--filename={fs / 'file'}", "--size=1M", "--number_ios=50",
        "--rw=randwrite", "--bs=4k", "--direct=1", "--sync=dsync", f"--ioengine={engine}")
    assert lsmctl_json("stats", fs.point)["log_syncs_total"] - before >= 50
