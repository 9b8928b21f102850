"""Faults that users of similar file systems have reported. LSMFS_TEST_FULL_SIZE=1 scales them up."""

import ctypes
import mmap
import os
import stat
import struct
from pathlib import Path

import pytest

from harness import (FULL_SIZE, LSMFS, MIB, NOBODY, as_nobody, before_and_after_remount, opened,
                     run, store_bytes, wait_until)

libc = ctypes.CDLL(None, use_errno=True)
SMALL = "memtable=1M,segment=512K,table=256K"


def names_in_small_batches(directory):
    buffer = ctypes.create_string_buffer(256)
    while size := libc.getdents64(directory, buffer, len(buffer)):
        assert size > 0, os.strerror(ctypes.get_errno())
        entries = buffer.raw[:size]
        while entries:
            (length,) = struct.unpack_from("H", entries, 16)
            yield entries[19:length].split(b"\0")[0].decode()
            entries = entries[length:]


def make_files(directory, count):
    directory.mkdir()
    names = [f"file-{number}" for number in range(count)]
    with opened(directory, os.O_RDONLY) as parent:
        for name in names:
            os.mknod(name, dir_fd=parent)
    return names


def daemon_figure(mount, file, name):
    lines = Path(f"/proc/{mount.pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def test_names_unlinked_while_listing_each_come_once(fs):
    names = make_files(fs / "many", 20000 if FULL_SIZE else 2000)
    seen = []
    with opened(fs / "many", os.O_RDONLY) as directory:
        for name in names_in_small_batches(directory):
            if name not in (".", ".."):
                seen.append(name)
                os.unlink(name, dir_fd=directory)
    assert sorted(seen) == sorted(names)
    os.rmdir(fs / "many")
    fs.remount()
    assert os.listdir(fs.point) == []


def test_bytes_cut_off_by_an_open_do_not_come_back(fs):
    (fs / "file").write_bytes(b"x" * 10000)
    os.utime(fs / "file", (1, 1))
    with opened(fs / "file", os.O_RDWR | os.O_TRUNC) as file:
        assert os.fstat(file).st_mtime > 1
        os.write(file, b"ab")
        assert os.fstat(file).st_size == 2
        os.ftruncate(file, 10000)
    for _ in before_and_after_remount(fs):
        assert (fs / "file").read_bytes() == b"ab" + bytes(9998)
        assert (fs / "file").stat().st_mtime > 1


@pytest.mark.parametrize("end", ["close", "kill"])
@pytest.mark.parametrize("how", ["unlink", "rename"])
def test_an_open_file_without_a_name_works_and_then_goes(fs, how, end):
    fs.remount(SMALL)
    data = os.urandom(8 * MIB)
    (fs / "other").touch()
    file = os.open(fs / "file", os.O_RDWR | os.O_CREAT)
    try:
        os.unlink(fs / "file") if how == "unlink" else os.rename(fs / "other", fs / "file")
        assert os.write(file, data + b"cut") == len(data) + 3
        os.ftruncate(file, len(data))
        os.fchmod(file, 0o600)
        os.setxattr(file, "user.name", b"value")
        os.fsync(file)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file, 2 * len(data), 0) == data
        assert os.getxattr(file, "user.name") == b"value"
        assert stat.S_IMODE(os.fstat(file).st_mode) == 0o600
        if end == "kill":
            fs.kill()
    finally:
        libc.close(file)

    if end == "kill":
        fs.mount(SMALL)
    # A close flushes, which spares this test the wait for the timer that others cover.
    fs.remount(SMALL)
    wait_until(lambda: store_bytes(fs.store) < len(data) / 2, "the space to come back")
    assert len(os.listdir(fs.point)) == 1


@pytest.mark.root
def test_a_file_created_read_only_can_be_written_by_its_creator(fs):
    fs.point.chmod(0o777)
    script = """
import os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o444)
os.write(file, b"written")
os.ftruncate(file, 5)
os.fsync(file)
try:
    os.open(sys.argv[1], os.O_WRONLY)
except PermissionError as error:
    print(error.errno)
"""
    assert as_nobody("/usr/bin/python3", "-c", script, fs / "file").stdout == "13\n"
    for _ in before_and_after_remount(fs):
        assert (fs / "file").read_bytes() == b"writt"


@pytest.mark.parametrize("how", ["write", "mapping"])
def test_a_sparse_copy_of_an_open_file_is_identical(sandbox, fs, how):
    expected = bytearray(16 * MIB)
    expected[9 * MIB:9 * MIB + 6] = b"middle"
    with opened(fs / "file") as file:
        os.ftruncate(file, len(expected))
        with mmap.mmap(file, len(expected)) as mapping:
            if how == "write":
                os.pwrite(file, b"middle", 9 * MIB)
            else:
                mapping[9 * MIB:9 * MIB + 6] = b"middle"
            run("cp", "--sparse=always", fs / "file", sandbox.path / "outside")
            run("cp", "--sparse=always", fs / "file", fs / "inside")
    assert (sandbox.path / "outside").read_bytes() == expected
    for _ in before_and_after_remount(fs):
        assert (fs / "inside").read_bytes() == expected


@pytest.mark.root
def test_a_default_acl_beats_the_umask_under_a_setgid_directory(fs):
    (fs / "team").mkdir()
    os.chown(fs / "team", 0, 1234)
    os.chmod(fs / "team", 0o2777)
    run("setfacl", "-d", "-m", "u::rwx,g::rwx,o::rx,u:4321:rw", fs / "team")
    as_nobody("sh", "-c", "umask 077; mkdir $0/dir; touch $0/file", fs / "team")

    for _ in before_and_after_remount(fs):
        for name, mode in ("dir", 0o2775), ("file", 0o664):
            status = os.stat(fs / "team" / name)
            assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (mode, NOBODY, 1234)
            assert "\nuser:4321:rw-\n" in run("getfacl", "-n", fs / "team" / name).stdout
        assert "default:user:4321:rw-" in run("getfacl", "-n", fs / "team/dir").stdout


@pytest.mark.parametrize("then", ["check", "mount"])
def test_the_next_program_waits_for_a_closing_store(sandbox, fs, then):
    block, count = os.urandom(MIB), 500 if FULL_SIZE else 24
    with open(fs / "file", "wb") as file:
        for _ in range(count):
            file.write(block)

    run("fusermount3", "-u", fs.point)
    if then == "check":
        fs.fsck()
        assert fs.wait() == 0
        fs.mount()
    else:
        run(LSMFS, *fs.arguments(""))
        assert fs.wait() == 0
        fs.adopt()

    with open(fs / "file", "rb") as file:
        assert [part == block for part in iter(lambda: file.read(MIB), b"")] == [True] * count


def test_much_data_goes_through_a_shared_mapping(fs):
    block, count = os.urandom(MIB), 2048 if FULL_SIZE else 32
    with opened(fs / "file") as file:
        os.ftruncate(file, count * MIB)
        with mmap.mmap(file, count * MIB) as mapping:
            for _ in range(count):
                mapping.write(block)
            mapping.flush()
    fs.remount()
    with open(fs / "file", "rb") as file:
        assert all(file.read(MIB) == block for _ in range(count))


def test_deleted_names_leave_nothing_for_a_listing_to_pass_over(volume):
    def table_bytes():
        return store_bytes(volume.store, "*.sst")

    volume.mount()
    make_files(volume / "before", 3)
    names = make_files(volume / "churn", 200000 if FULL_SIZE else 5000)
    make_files(volume / "after", 3)
    volume.remount()
    full = table_bytes()

    with opened(volume / "churn", os.O_RDONLY) as directory:
        for name in names:
            os.unlink(name, dir_fd=directory)
    volume.remount()

    # Not even the deletes are left, so a listing reads what that of a new directory does.
    assert full > 100000
    wait_until(lambda: table_bytes() <= 16384, "the deleted names to go")
    assert [len(os.listdir(volume / name)) for name in ("before", "churn", "after")] == [3, 0, 3]


def test_many_shrinks_and_unlinks_cost_in_proportion(sandbox):
    def costs(steps):
        """Bytes written and peak memory while working, and both again in recovery."""
        volume = sandbox.volume(str(steps), "cache=1M").mount()
        names = make_files(volume / "many", 2 * steps)
        with opened(volume / "file") as file, opened(volume / "many", os.O_RDONLY) as directory:
            for _ in range(steps):
                os.write(file, b"x" * 1100)
            for left in reversed(range(steps)):
                os.ftruncate(file, left * 1100 + 1)
            for name in names:
                os.unlink(name, dir_fd=directory)

        found = [daemon_figure(volume, "io", "wchar"), daemon_figure(volume, "status", "VmHWM")]
        volume.kill()
        volume.mount()
        found += [daemon_figure(volume, "io", "rchar"), daemon_figure(volume, "status", "VmHWM")]
        assert (volume / "file").read_bytes() == b"x" and os.listdir(volume / "many") == []
        return found

    steps = 50000 if FULL_SIZE else 4000
    few, many = costs(steps // 4), costs(steps)
    print(few, many)
    # Four times the work; a quadratic cost would be sixteen times as high.
    assert all(large <= 6 * small for small, large in zip(few, many))
