"""Who gets at a store: other machines, containers, and whoever deletes it under its mount."""

import contextlib
import errno
import fcntl
import os
import shutil
import struct

import pytest

from harness import LSMFS, NOBODY, opened, run, tool
from s3_servers import lsmctl

CONTROL_PAGE_SIZE = 16008
CONTROL_RUN = 3 << 30 | CONTROL_PAGE_SIZE << 16 | 0xe7 << 8 | 1
GET_OPTIONS = 2 << 30 | 8192 << 16 | 0xf5 << 8 | 0x7f
(SNAPSHOTS, DIFF, CLONE, FORK, LAYOUT, STATS, EVENTS, SYNC, COMPACT, SCRUB, PUSH,
 AWAIT_PUSH) = range(12)
TICKET = 0x1234


def refused(*command, saying):
    result = run(*command, check=False)
    assert result.returncode != 0 and saying in result.stderr, result.stderr
    return result


def bind(sandbox, source, name, options="rw"):
    (view := sandbox.path / name).mkdir()
    run("mount", "--no-mtab", "-o", f"bind,{options}", source, view)
    return view


@contextlib.contextmanager
def bound(*arguments):
    view = bind(*arguments)
    try:
        yield view
    finally:
        run("umount", "-i", view)


# ---- The lock ----

@pytest.fixture
def machines(sandbox):
    """Two volumes with one store. Like NFS, bindfs passes on a file's lock and not a directory's."""
    (disk := sandbox.path / "disk").mkdir()
    volumes = [sandbox.volume(name) for name in ("here", "there")]
    for volume in volumes:
        (share := volume.point.with_suffix(".share")).mkdir()
        run("bindfs", "--multithreaded", "--enable-lock-forwarding", disk, share)
        volume.store = share / "store"
    return volumes


def test_another_machine_is_kept_out_until_the_store_is_closed(machines):
    here, there = machines
    (here.mount() / "file").write_text("text")
    refused(LSMFS, there.store, there.point, saying="another machine")
    here.unmount()
    assert (there.mount() / "file").read_text() == "text"


def test_the_engine_itself_refuses_a_directory_whose_file_is_locked(volume, sandbox):
    volume.mount().unmount()
    (new := sandbox.path / "new").mkdir()
    with opened(new / "LOCK") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        refused(tool("lsmctl"), "fork", volume.store, new, saying="in use")
    assert os.listdir(new) == ["LOCK"]


@pytest.mark.parametrize("options, shares", [("", False), ("ro", True)])
def test_a_mount_holds_both_locks(volume, options, shares):
    def can_lock(path, kind):
        with opened(path, os.O_RDONLY) as file, contextlib.suppress(BlockingIOError):
            fcntl.flock(file, kind | fcntl.LOCK_NB)
            return True
        return False

    volume.mount().remount(options)
    for path in volume.store, volume.store / "LOCK":
        assert (can_lock(path, fcntl.LOCK_SH), can_lock(path, fcntl.LOCK_EX)) == (shares, False)


def test_a_fork_has_a_lock_of_its_own(volume, sandbox):
    fork = sandbox.volume("fork")
    lsmctl("fork", volume.mount().point, fork.store)
    fork.mount()
    assert (fork.store / "LOCK").stat().st_nlink == 1


@pytest.mark.root
@pytest.mark.parametrize("has_lock", [True, False])
def test_a_store_is_read_and_checked_on_read_only_media(volume, sandbox, has_lock):
    (volume.mount() / "file").write_text("text")
    volume.unmount()
    if not has_lock:
        (volume.store / "LOCK").unlink()
        volume.mount("ro").unmount()
        assert not (volume.store / "LOCK").exists()

    reader = sandbox.volume("reader", "ro")
    reader.store = bind(sandbox, volume.store, "media", "ro")
    assert (reader.mount() / "file").read_text() == "text"


@pytest.mark.root
def test_a_store_without_a_lock_file_opens_where_none_can_be_made(sandbox, volume):
    (disk := sandbox.path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=64M,nr_inodes=32", "none", disk)
    volume.store = disk / "store"
    (volume.mount() / "file").write_text("text")
    volume.unmount()
    (volume.store / "LOCK").unlink()
    for number in range(os.statvfs(disk).f_ffree):
        (disk / str(number)).touch()
    assert (volume.mount() / "file").read_text() == "text"
    (disk / "0").unlink()


# ---- A store that goes away ----

def empty(store):
    for path in store.iterdir():
        path.unlink()


def swap_directory(store):
    shutil.copytree(store.rename(store.with_name("old")), store)


def swap_segment(store):
    newest = max(store.glob("*.log"))
    os.rename(shutil.copy(newest, store / "copy"), newest)


@pytest.mark.parametrize("harm", [shutil.rmtree, empty, swap_directory, swap_segment])
def test_writing_ends_when_the_store_is_deleted_or_replaced(volume, harm):
    volume.check_at_end = False
    with opened(volume.mount() / "file") as file:
        os.write(file, b"before")
        os.fsync(file)
        harm(volume.store)
        with pytest.raises(OSError) as error:
            os.write(file, b"after")
            os.fsync(file)
        assert error.value.errno == errno.EIO
        with pytest.raises(OSError):
            os.write(file, b"later")
        assert os.pread(file, 6, 0) == b"before"
    assert "deleted or replaced while in use" in volume.log.read_text()
    result = run(LSMFS, "-u", volume.point, check=False)
    assert result.returncode == 1 and "writes were lost" in result.stderr
    assert volume.wait() == 1


def test_a_command_that_finds_the_log_deleted_points_to_the_events(volume):
    volume.check_at_end = False
    (volume.mount() / "file").write_text("text")
    max(volume.store.glob("*.log")).unlink()
    assert "`lsmctl events` says" in lsmctl("compact", volume.point, check=False).stderr
    assert "deleted or replaced while in use" in lsmctl("events", volume.point).stdout
    run(LSMFS, "-u", volume.point, check=False)
    assert volume.wait() == 1


def test_a_store_that_is_only_moved_goes_on(volume):
    with opened(volume.mount() / "file") as file:
        volume.store = volume.store.rename(volume.store.with_name("moved"))
        os.write(file, b"text")
        os.fsync(file)
    volume.remount()
    assert (volume / "file").read_text() == "text"


# ---- Commands through a part of the file system, or a read-only view ----

@pytest.fixture
def shared(volume):
    volume.mount()
    for name in "public", "private":
        (volume / name).mkdir()
        (volume / name / "file").write_text(name)
    return volume


def command(path, number, first=0, second=0, name=b""):
    """Asks the daemon without lsmctl, and returns the command's errno."""
    page = bytearray(struct.pack("=IIQQQ", 2, number, TICKET, first, second) + name)
    page += bytes(CONTROL_PAGE_SIZE - len(page))
    with opened(path, os.O_RDONLY) as file:
        fcntl.ioctl(file, CONTROL_RUN, page)
    return -struct.unpack_from("=i", page)[0]


def prove(path):
    with pytest.raises(OSError):
        os.removexattr(path, f"system.lsmfs.writable.{TICKET:x}")


def inode(path):
    return path.stat().st_ino


def test_the_daemon_keeps_a_subdirectory_to_itself(shared):
    public, secret = shared / "public", inode(shared / "private/file")
    for number in set(range(AWAIT_PUSH + 1)) - {SYNC}:
        prove(public)
        assert command(public, number, secret, inode(public), b"copy") == errno.EACCES, number
    assert command(public, SYNC) == command(public / "file", LAYOUT, inode(public / "file")) == 0

    prove(public)
    assert command(public, CLONE, inode(public), inode(shared / "private"), b"x") == errno.EROFS
    with opened(public, os.O_RDONLY) as directory, pytest.raises(PermissionError):
        fcntl.ioctl(directory, GET_OPTIONS, bytearray(8192))


@pytest.mark.root
def test_the_daemon_changes_nothing_through_a_read_only_view(shared, sandbox):
    source, root = inode(shared / "private"), inode(shared.point)
    with bound(sandbox, shared.point, "view", "ro") as view:
        for number in CLONE, COMPACT, PUSH:
            prove(view)
            assert command(view, number, source, root, b"copy") == errno.EROFS
        assert not (shared / "copy").exists()

        refused(tool("lsmctl"), "compact", view, saying="use a writable mount")
        lsmctl("scrub", view)

        prove(shared.point)
        assert [command(shared.point, COMPACT) for _ in range(2)] == [0, errno.EROFS]


def test_the_lsmctl_of_release_0_1_needs_no_proof_on_an_ordinary_mount(shared):
    assert command(shared.point, CLONE, inode(shared / "public"), inode(shared.point), b"copy") == 0
    assert (shared / "copy/file").read_text() == "public"


@pytest.mark.root
def test_lsmctl_finds_the_root_where_it_can_be_reached(shared, sandbox):
    with bound(sandbox, shared / "public", "view") as view:
        for path in view, shared / "public":
            lsmctl("compact", path)
            assert lsmctl("stats", path).stdout


@pytest.mark.root
def test_a_container_can_work_on_its_own_directory_and_no_more(shared, sandbox):
    (view := sandbox.path / "view").mkdir()
    result = run("unshare", "-m", "sh", "-ec", """
        mount --no-mtab --bind "$1/public" "$2" && umount -inl "$1" && cd "$2"
        "$0" clone file copy && "$0" info copy && "$0" sync .
        for command in stats events scrub compact "snapshot list"; do "$0" $command . || :; done
        """, tool("lsmctl"), shared.point, view)
    assert result.stderr.count("only a part of the file system") == 5
    assert (shared / "public/copy").read_text() == "public"


@pytest.mark.root
def test_a_container_with_a_read_only_root_changes_nothing(shared):
    script = 'mount -no remount,bind,ro "$1" && "$0" stats "$1" && "$0" compact "$1"'
    refused("unshare", "-m", "sh", "-c", script, tool("lsmctl"), shared.point, saying="read-only")


@pytest.mark.root
@pytest.mark.parametrize("mount, works", [
    ("true", True), ("mount -nt tmpfs none out", False), ("mount -no bind,ro out out", False)])
def test_a_container_forks_only_to_where_it_could_write_itself(shared, sandbox, mount, works):
    (sandbox.path / "out").mkdir()
    result = run("unshare", "-m", "sh", "-ec", f'{mount}; "$0" fork "$1" out/fork', tool("lsmctl"),
                 shared.point, cwd=sandbox.path, check=False)
    assert works or "another mount namespace" in result.stderr
    assert (result.returncode == 0, (sandbox.path / "out/fork").exists()) == (works, works)


@pytest.mark.root
def test_a_store_whose_mount_is_covered_is_not_taken_for_the_one_on_top(shared, sandbox):
    other = sandbox.volume("other").mount()
    run("mount", "--no-mtab", "--bind", other.point, shared.point)
    result = lsmctl("fork", shared.store, sandbox.path / "fork", check=False)
    run("umount", "-in", shared.point)
    assert result.returncode == 1 and "hidden by another mount" in result.stderr


@pytest.mark.root
def test_the_lock_file_that_root_makes_is_the_owners(volume):
    volume.mount().unmount()
    (volume.store / "LOCK").unlink()
    run("chown", "-R", NOBODY, volume.store)
    assert (volume.mount().store / "LOCK").stat().st_uid == NOBODY
