"""The bytes of a write that failed are not left in the kernel's cache."""

import contextlib
import errno
import mmap
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import LSMFS, MIB, opened, run, wait_until

PAGE = mmap.PAGESIZE
SIZE = 64 * PAGE
OLD = random.Random(0).randbytes(SIZE)
NEW = random.Random(1).randbytes(SIZE)
WRITERS = 20  # more than the daemon serves at a time


def is_refused(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno == errno.ENOSPC
        return True
    return False


def full_volume(sandbox, options="", names=("file",)):
    """Far over its limit, so that no reclamation makes room. Nothing is cached."""
    volume = sandbox.volume().mount()
    for name in names:
        (volume / name).write_bytes(OLD)
    (volume / "ballast").write_bytes(random.Random(2).randbytes(20 * MIB))
    volume.remount(f"size=16M,{options}".rstrip(","))
    return volume


def unmount_after_loss(volume):
    result = run(LSMFS, "-u", volume.point, check=False)
    assert result.returncode == 1 and "cached writes were lost" in result.stderr
    assert volume.wait() == 0


def test_a_refused_overwrite_is_never_read(sandbox):
    ranges = [(0, SIZE), (PAGE, PAGE), (100, 3000), (PAGE - 1, 2 * PAGE), (SIZE - 3000, 3000)]
    with opened(full_volume(sandbox) / "file") as file:
        for is_cached in (False, True):
            for offset, size in ranges * 5:
                if not is_cached:
                    os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
                assert is_refused(os.pwrite, file, NEW[:size], offset)
                assert os.pread(file, SIZE, 0) == OLD, (is_cached, offset, size)


def test_a_refused_overwrite_is_not_seen_in_a_mapping(sandbox):
    with opened(full_volume(sandbox) / "file") as file, mmap.mmap(file, SIZE) as view:
        assert view[:] == OLD
        assert is_refused(os.pwrite, file, NEW[:5000], 100)
        assert view[:] == OLD


def test_a_refused_append_does_not_show_in_a_later_hole(sandbox):
    volume = sandbox.volume(options="size=16M").mount()
    (volume / "ballast").write_bytes(random.Random(2).randbytes(8 * MIB))
    with opened(volume / "file") as file:
        while not is_refused(os.write, file, NEW):
            pass
        end = os.fstat(file).st_size
        (volume / "ballast").unlink()
        wait_until(lambda: not is_refused(os.pwrite, file, b"x", end + SIZE), "room")
        assert os.pread(file, SIZE, end) == bytes(SIZE)


@pytest.mark.parametrize("options", ["", "writeback"])
def test_dirty_pages_that_are_refused_leave_the_cache(sandbox, options):
    volume = full_volume(sandbox, options)
    with opened(volume / "file") as file, mmap.mmap(file, SIZE) as view:
        view[:] = NEW
        assert is_refused(view.flush)
        wait_until(lambda: os.pread(file, SIZE, 0) == OLD, "the stored bytes")
    unmount_after_loss(volume)


def test_many_refused_writes_over_dirty_pages_all_end(sandbox):
    """Dropping a dirty page needs another write to be served."""
    names = [str(number) for number in range(WRITERS)]
    volume = full_volume(sandbox, names=names)

    def overwrite(name):
        with opened(volume / name) as file, mmap.mmap(file, SIZE) as view:
            view[:] = NEW
            assert is_refused(os.pwrite, file, NEW, 0)
            wait_until(lambda: os.pread(file, SIZE, 0) == OLD, "the stored bytes")
            is_refused(view.flush)  # takes the error that close(2) would give

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(overwrite, names))
    unmount_after_loss(volume)


def test_a_daemon_can_be_killed_while_it_refuses_part_of_an_uncached_page(sandbox):
    """The kernel keeps that page locked until the answer."""
    volume, refusals = full_volume(sandbox), []

    def write_until_killed():
        with contextlib.suppress(OSError), opened(volume / "file") as file:
            while True:
                try:
                    os.pwrite(file, NEW[:3000], len(refusals) % 64 * PAGE)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    refusals.append(error)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write_until_killed)
        wait_until(lambda: len(refusals) > 20, "refusals")
        assert volume.kill() == -signal.SIGKILL
    assert (volume.mount() / "file").read_bytes() == OLD
