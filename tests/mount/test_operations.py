"""Each kind of request, in both cache modes. The kernel's caches hide faults: check after a remount."""

import contextlib
import ctypes
import errno
import mmap
import os
import stat
import time

import pytest

from harness import KERNEL, MIB, NOBODY, as_nobody, before_and_after_remount, opened, run

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD = -100
RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_WHITEOUT = 1, 2, 4


@contextlib.contextmanager
def fails(code):
    with pytest.raises(OSError) as error:
        yield
    assert error.value.errno == code


def call(function, *arguments):
    result = function(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def rename(old, new, flags):
    call(libc.renameat2, AT_FDCWD, bytes(old), AT_FDCWD, bytes(new), flags)


def test_files_keep_their_bytes(fs):
    data = bytearray(os.urandom(3 * MIB + 17))
    (fs / "file").write_bytes(data)
    with opened(fs / "file") as file:
        os.pwrite(file, b"patch", MIB - 2)
        os.ftruncate(file, 2 * MIB + 1)
        os.pwrite(file, b"end", 4 * MIB)
    data[MIB - 2:MIB + 3] = b"patch"
    data[2 * MIB + 1:] = bytes(2 * MIB - 1) + b"end"
    (fs / "short").write_bytes(b"x" * 10000)
    (fs / "short").write_bytes(b"ab")

    for _ in before_and_after_remount(fs):
        assert (fs / "file").read_bytes() == data
        assert (fs / "short").read_bytes() == b"ab"


def test_names_links_and_attributes(fs):
    (fs / "a/b").mkdir(parents=True)
    (fs / "a/b/file").write_text("text")
    os.link(fs / "a/b/file", fs / "hard")
    os.symlink("a/moved/file", fs / "soft")
    os.mkfifo(fs / "fifo")
    os.rename(fs / "a/b", fs / "a/moved")
    os.chmod(fs / "hard", 0o640)
    os.utime(fs / "hard", ns=(1_000_000_001, -2_000_000_002))

    for _ in before_and_after_remount(fs):
        assert sorted(os.listdir(fs.point)) == ["a", "fifo", "hard", "soft"]
        status = os.stat(fs / "soft")
        assert (status.st_mode, status.st_nlink, status.st_size) == (0o100640, 2, 4)
        assert (status.st_atime_ns, status.st_mtime_ns) == (1_000_000_001, -2_000_000_002)
        assert stat.S_ISFIFO(os.stat(fs / "fifo").st_mode)
        with fails(errno.ENOTEMPTY):
            os.rmdir(fs / "a")
        with fails(errno.ENAMETOOLONG):
            os.stat(fs / ("n" * 256))


def test_a_large_directory_lists_each_name_once(fs):
    names = sorted(f"{number}-{'x' * (number % 90)}" for number in range(1000))
    for name in names:
        (fs / name).touch()
    for _ in before_and_after_remount(fs):
        assert sorted(entry.name for entry in os.scandir(fs.point) if entry.stat()) == names


def test_a_moved_directory_lists_its_new_parent(fs):
    def listed_parent(path):
        buffer = ctypes.create_string_buffer(4096)
        with opened(path, os.O_RDONLY) as directory:
            while call(libc.getdents64, directory, buffer, len(buffer)):
                second = int.from_bytes(buffer[16:18], "little")
                found = int.from_bytes(buffer[second:second + 8], "little")
        return found

    (fs / "old/moved").mkdir(parents=True)
    (fs / "new").mkdir()
    assert listed_parent(fs / "old/moved") == os.stat(fs / "old").st_ino
    os.rename(fs / "old/moved", fs / "new/moved")
    assert listed_parent(fs / "new/moved") == os.stat(fs / "new").st_ino


def test_rename_flags(fs):
    (fs / "a").write_text("a")
    (fs / "b").write_text("b")
    with fails(errno.EEXIST):
        rename(fs / "a", fs / "b", RENAME_NOREPLACE)
    rename(fs / "a", fs / "b", RENAME_EXCHANGE)
    rename(fs / "a", fs / "c", RENAME_WHITEOUT)
    for _ in before_and_after_remount(fs):
        assert (fs / "b").read_text() + (fs / "c").read_text() == "ab"
        assert stat.S_ISCHR(os.stat(fs / "a").st_mode)


def test_an_unlinked_file_stays_usable_while_open(fs):
    with opened(fs / "file") as file:
        os.unlink(fs / "file")
        os.write(file, b"still here")
        os.fsync(file)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file, 100, 0) == b"still here"
        assert os.fstat(file).st_nlink == 0


def test_a_temporary_file_can_be_given_a_name(fs):
    with opened(fs.point, os.O_TMPFILE | os.O_RDWR) as file:
        os.write(file, b"named later")
        assert os.fstat(file).st_nlink == 0 and os.listdir(fs.point) == []
        os.link(f"/proc/self/fd/{file}", fs / "file", src_dir_fd=file)
    for _ in before_and_after_remount(fs):
        assert (fs / "file").read_bytes() == b"named later"
        assert os.stat(fs / "file").st_nlink == 1


def test_birth_time_stays(fs):
    start = int(time.time())
    (fs / "file").touch()
    os.utime(fs / "file", (5, 5))
    born = {run("stat", "-c", "%.9W", fs / "file").stdout for _ in before_and_after_remount(fs)}
    assert len(born) == 1
    # An older kernel does not ask, and must say "unknown", not some other time.
    assert float(*born) >= start - 1 if KERNEL >= (6, 6) else float(*born) == 0


@pytest.mark.parametrize("option, moves", [("", True), ("noatime", False)])
def test_reading_moves_an_old_atime(volume, option, moves):
    (volume.mount() / "file").write_text("text")
    os.utime(volume / "file", (5, 5))
    volume.remount(option)
    (volume / "file").read_text()
    assert (os.stat(volume / "file").st_atime > 5) == moves


def test_extended_attributes(fs):
    (fs / "file").touch()
    os.setxattr(fs / "file", "user.large", large := os.urandom(65536))
    os.setxattr(fs / "file", "user.empty", b"")
    os.setxattr(fs / "file", "user.gone", b"x")
    os.removexattr(fs / "file", "user.gone")
    for _ in before_and_after_remount(fs):
        assert sorted(os.listxattr(fs / "file")) == ["user.empty", "user.large"]
        assert os.getxattr(fs / "file", "user.large") == large
        assert os.getxattr(fs / "file", "user.empty") == b""
        with fails(errno.EEXIST):
            os.setxattr(fs / "file", "user.empty", b"", os.XATTR_CREATE)


def test_holes_are_punched_and_found(fs):
    (fs / "file").write_bytes(b"x" * 3 * MIB)
    run("fallocate", "--punch-hole", "-o", MIB, "-l", MIB, fs / "file")
    run("fallocate", "-l", 4 * MIB, fs / "file")
    for _ in before_and_after_remount(fs):
        assert (fs / "file").read_bytes() == (b"x" * MIB + bytes(MIB)) * 2
        with opened(fs / "file") as file:
            assert os.lseek(file, 0, os.SEEK_HOLE) == MIB
            assert os.lseek(file, MIB, os.SEEK_DATA) == 2 * MIB
            with fails(errno.ENXIO):
                os.lseek(file, 3 * MIB, os.SEEK_DATA)


def test_holes_are_reported_in_whole_blocks(fs):
    block = 4096
    size = 5 * block + 100
    with opened(fs / "file") as file:
        for offset in block + 7, block + 900, 3 * block - 1, 5 * block + 50:
            os.pwrite(file, b"x", offset)
        os.ftruncate(file, size)
        for offset, data, hole in [(0, block, 0), (9, block, 9), (block, block, 3 * block),
                                   (block + 1000, block + 1000, 3 * block),
                                   (3 * block + 1, 5 * block, 3 * block + 1),
                                   (size - 1, size - 1, size)]:
            assert os.lseek(file, offset, os.SEEK_DATA) == data
            assert os.lseek(file, offset, os.SEEK_HOLE) == hole
        for whence in os.SEEK_DATA, os.SEEK_HOLE:
            with fails(errno.ENXIO):
                os.lseek(file, size, whence)


def test_dirty_pages_are_not_reported_as_holes(fs):
    with opened(fs / "file") as file:
        os.ftruncate(file, 8 * MIB)
        with mmap.mmap(file, 8 * MIB) as mapping:
            mapping[4 * MIB] = 1
            assert os.lseek(file, 0, os.SEEK_DATA) == 4 * MIB
            mapping[2 * MIB] = 1
            assert os.lseek(file, 0, os.SEEK_DATA) == 2 * MIB
            mapping[2 * MIB + mmap.PAGESIZE] = 1
            assert os.lseek(file, 2 * MIB, os.SEEK_HOLE) == 2 * MIB + 2 * mmap.PAGESIZE
        os.pwrite(file, b"x", 9 * MIB)
        assert os.lseek(file, 5 * MIB, os.SEEK_DATA) == 9 * MIB


def test_a_copy_shares_its_bytes(fs):
    def used():
        return sum(path.stat().st_size for path in fs.store.iterdir())

    (fs / "source").write_bytes(data := os.urandom(8 * MIB))
    before = used()
    with opened(fs / "source") as source, opened(fs / "copy") as copy:
        assert os.copy_file_range(source, copy, len(data)) == len(data)
        os.pwrite(source, b"changed", 0)
    assert used() < before + 4 * MIB
    for _ in before_and_after_remount(fs):
        assert (fs / "copy").read_bytes() == data


def test_direct_and_synchronous_writes_survive_the_daemon(fs):
    with mmap.mmap(-1, 2 * MIB) as aligned, contextlib.ExitStack() as files:
        aligned[:] = data = os.urandom(2 * MIB)
        for name, flag in ("direct", os.O_DIRECT), ("sync", os.O_SYNC):
            os.write(files.enter_context(opened(fs / name, os.O_CREAT | os.O_RDWR | flag)), aligned)
        fs.kill()
        with contextlib.suppress(OSError):
            files.close()
    fs.mount()
    assert (fs / "direct").read_bytes() == (fs / "sync").read_bytes() == data


@pytest.mark.root
def test_acls_are_inherited_and_enforced(fs):
    (fs / "dir").mkdir()
    run("setfacl", "-d", "-m", f"u:{NOBODY}:rw,o::-", fs / "dir")
    run("sh", "-c", "umask 077; echo text | tee dir/shared > private", cwd=fs.point)
    for _ in before_and_after_remount(fs):
        assert as_nobody("cat", fs / "dir/shared").stdout == "text\n"
        assert "Permission denied" in as_nobody("cat", fs / "private", check=False).stderr


@pytest.mark.root
def test_trusted_attributes_are_listed_only_with_the_capability(fs):
    (fs / "file").touch()
    os.setxattr(fs / "file", "trusted.name", b"x")
    command = "getfattr", "-m", "-", fs / "file"
    assert "trusted.name" in run(*command).stdout
    assert as_nobody(*command).stdout == ""
    assert run("setpriv", "--bounding-set", "-sys_admin", *command).stdout == ""


@pytest.mark.root
@pytest.mark.parametrize("change", ["echo x >> $0", "truncate -s 1 $0", "fallocate -l 9000 $0"])
def test_a_change_by_a_user_clears_setuid(fs, change):
    def cached_mode():
        # Asked for the mode alone, the kernel trusts its cache as execve would.
        return run("stat", "-c", "%a", fs / "file").stdout

    (fs / "file").write_text("text")
    os.chmod(fs / "file", 0o6777)
    run("sh", "-c", change, fs / "file")
    assert cached_mode() == "6777\n"
    as_nobody("sh", "-c", change, fs / "file")
    for _ in before_and_after_remount(fs):
        assert cached_mode() == "777\n"


@pytest.mark.root
def test_setgid_is_kept_for_a_supplementary_group(fs):
    for name, groups, mode in ("member", [4321], 0o2755), ("stranger", [], 0o755):
        (fs / name).touch()
        os.chown(fs / name, NOBODY, 4321)
        os.chmod(fs / name, 0o2755)
        as_nobody("setfacl", "-m", "u:1:r", fs / name, groups=groups)
        assert stat.S_IMODE(os.stat(fs / name).st_mode) == mode


@pytest.mark.root
def test_immutable_and_append_only_files(fs):
    for name, flag in ("fixed", "+i"), ("log", "+a"):
        with opened(fs / name) as file:
            os.write(file, b"text")
            run("chattr", flag, fs / name)

    for _ in before_and_after_remount(fs):
        assert "i" in run("lsattr", fs / "fixed").stdout.split()[0]
        for path in fs / "fixed", fs / "log":
            with fails(errno.EPERM), opened(path) as file:
                os.write(file, b"over")
            for change in os.unlink, lambda at: os.truncate(at, 0), lambda at: os.utime(at, (1, 1)):
                with fails(errno.EPERM):
                    change(path)
        with opened(fs / "log", os.O_WRONLY | os.O_APPEND) as file:
            os.write(file, b"+")
            os.fsync(file)
    assert ((fs / "fixed").read_text(), (fs / "log").read_text()) == ("text", "text++")

    run("chattr", "-i", fs / "fixed")
    os.unlink(fs / "fixed")


@pytest.mark.root
def test_an_append_only_file_can_be_touched_but_not_dated(fs):
    (fs / "file").write_text("text")
    os.utime(fs / "file", (5, 5))
    run("chattr", "+a", fs / "file")
    os.utime(fs / "file")
    with fails(errno.EPERM):
        os.utime(fs / "file", (7, 7))
    for _ in before_and_after_remount(fs):
        assert os.stat(fs / "file").st_mtime > 7


@pytest.mark.root
def test_strictopen_refuses_the_open_itself(volume):
    (volume.mount("strictopen") / "file").touch()
    run("chattr", "+i", volume / "file")
    with fails(errno.EPERM):
        os.open(volume / "file", os.O_WRONLY)


@pytest.mark.root
def test_file_handles_outlive_a_remount(fs):
    def open_handle():
        with opened(fs.point, os.O_RDONLY) as root:
            return call(libc.open_by_handle_at, root, handle, os.O_RDONLY)

    (fs / "a/b").mkdir(parents=True)
    handle = ctypes.create_string_buffer(bytes(ctypes.c_uint(128)), 136)
    call(libc.name_to_handle_at, AT_FDCWD, bytes(fs / "a/b"), handle, ctypes.byref(ctypes.c_int()), 0)
    os.rename(fs / "a/b", fs / "a/c")
    fs.remount()

    directory = open_handle()
    assert os.readlink(f"/proc/self/fd/{directory}") == str(fs / "a/c")
    os.close(directory)
    os.rmdir(fs / "a/c")
    fs.remount()
    with fails(errno.ESTALE):
        open_handle()
