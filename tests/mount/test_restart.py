"""`lsmctl restart` and `-o supervise`, one behaviour at a time."""

import contextlib
import errno
import fcntl
import mmap
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from harness import BUILD, LSMFS, MIB, as_nobody, opened, run, tool, wait_until
from s3_mock import KEY_ID, SECRET
from s3_servers import contents, fill, lsmctl, pulled
from supervised import RESENDS, children, daemon_of, kill_daemon, stats

URL = "s3://bucket/kv"


def restart(mount):
    lsmctl("restart", mount.point)


@pytest.fixture(params=["restart", "kill"])
def change(request):
    """The options of a mount, and a way to get it a new daemon."""
    return ("", restart) if request.param == "restart" else ("supervise", kill_daemon)


@pytest.fixture
def installed(sandbox, monkeypatch):
    """A copy of lsmfs that a test may replace. Mounts run it."""
    path = sandbox.path / "lsmfs"
    shutil.copy(LSMFS, path)
    with monkeypatch.context() as patch:
        patch.setattr(harness, "LSMFS", path)
        yield path


@pytest.fixture
def dying(sandbox, monkeypatch):
    """The file that dying.c looks for."""
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "tests/mount/libdying.so"))
    monkeypatch.setenv("ASAN_OPTIONS", os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0")
    monkeypatch.setenv("LSMFS_DYING", str(sandbox.path / "dying"))
    return sandbox.path / "dying"


def inodes_in_use(mount):
    status = os.statvfs(mount.point)
    return status.f_files - status.f_ffree


def is_locked(path, flags=os.O_RDONLY):
    with opened(path, flags) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize("cache", ["", "writeback"])
def test_what_programs_hold_carries_on(volume, change, cache):
    options, replace = change
    volume.mount(f"{options},{cache}")
    (volume / "directory").mkdir()
    (volume / "old").write_bytes(b"x" * MIB)
    (volume / ".snapshots/before").mkdir()
    with (opened(volume / "mapped") as mapped, opened(volume / "unlinked") as unlinked,
          opened(volume / "directory", os.O_RDONLY) as directory,
          opened(volume / "old", os.O_RDONLY) as old,
          opened(volume / ".snapshots/before/old", os.O_RDONLY) as frozen):
        os.ftruncate(mapped, 8192)
        fcntl.flock(mapped, fcntl.LOCK_EX)
        os.write(unlinked, b"nameless")
        os.unlink(volume / "unlinked")
        with mmap.mmap(mapped, 8192) as pages:
            pages[:5] = b"dirty"
            replace(volume)
            pages[4096:4101] = b"later"
            (volume / ".snapshots/after").mkdir()
        os.unlink(volume / "old")
        restart(volume)

        assert is_locked(volume / "mapped")
        content = (volume / ".snapshots/after/mapped").read_bytes()
        assert content == b"dirty".ljust(4096, b"\0") + b"later".ljust(4096, b"\0")
        os.mkdir("inside", dir_fd=directory)
        assert os.listdir(volume / "directory") == ["inside"]
        for file, start in (unlinked, b"nameless"), (old, b"x" * 8), (frozen, b"x" * 8):
            os.fsync(file)
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.pread(file, 8, 0) == start
        assert inodes_in_use(volume) == 6
    wait_until(lambda: inodes_in_use(volume) == 4, "the unlinked files to be freed")


def test_a_restart_runs_the_program_that_is_installed_now(volume, installed):
    volume.mount()
    installed.unlink()
    shutil.copy(LSMFS, installed)
    restart(volume)
    assert os.path.samefile(f"/proc/{daemon_of(volume)}/exe", installed)
    wait_until(lambda: os.path.samefile(f"/proc/{volume.pid}/exe", installed), "a new supervisor")
    assert stats(volume)["restarts_total"] == 1
    assert volume.kill(signal.SIGTERM) == 0 and not volume.entry()


@pytest.mark.parametrize("options", ["durability=buffer", "supervise"])
def test_the_old_daemon_goes_on_if_the_new_one_cannot_start(volume, installed, options):
    volume.mount(options)
    with opened(volume / "unlinked") as file:
        os.unlink(volume / "unlinked")
        for program, cause in [(None, "No such file"), ("junk", "Exec format error"),
                               ("#!/bin/sh\nexit 3", "exit status 3"),
                               ("#!/bin/sh\nkill -USR1 $$", "User defined signal 1"),
                               (f'#!/bin/sh\nulimit -n 20; exec {LSMFS} "$@"', "open files")]:
            installed.unlink(missing_ok=True)
            if program:
                installed.write_text(program)
                installed.chmod(0o755)
            os.pwrite(file, cause.encode(), 0)
            result = lsmctl("restart", volume.point, check=False)
            assert result.returncode == 1
            assert all(part in result.stderr for part in (str(installed), cause, "goes on"))
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
            assert os.pread(file, len(cause), 0) == cause.encode()
    shutil.copy(LSMFS, installed.with_name("next"))
    installed.with_name("next").replace(installed)
    restart(volume)
    assert stats(volume)["restarts_total"] == 1


def test_the_store_stays_locked_between_two_daemons(sandbox, volume, installed):
    volume.mount()
    os.mkfifo(gate := sandbox.path / "gate")
    installed.unlink()
    installed.write_text(f'#!/bin/sh\n[ ! -e {gate} ] || {{ read line <{gate}; rm {gate}; }}\n'
                         f'exec {LSMFS} "$@"')
    installed.chmod(0o755)
    with subprocess.Popen([tool("lsmctl"), "restart", volume.point]) as command:
        with gate.open("w") as waiting:
            assert is_locked(volume.store) and is_locked(volume.store / "LOCK")
            waiting.write("\n")
    assert command.returncode == 0


def test_a_restart_waits_for_no_long_command(volume):
    volume.mount()
    (volume / "file").write_bytes(os.urandom(MIB))
    lsmctl("compact", volume.point)
    with subprocess.Popen([tool("lsmctl"), "scrub", "--rate", "1", volume.point]) as scrub:
        threads = Path(f"/proc/{scrub.pid}/task")
        wait_until(lambda: len(list(threads.iterdir())) > 1, "the scrub")
        result = lsmctl("restart", volume.point, check=False)
        scrub.terminate()
    assert "another lsmctl command is running" in result.stderr
    restart(volume)


@pytest.mark.root
def test_the_owner_of_a_store_cannot_restart_the_daemon_of_root(sandbox, volume):
    volume.store.mkdir()
    os.chown(volume.store, harness.NOBODY, harness.NOBODY)
    volume.mount("allow_other")
    result = as_nobody(shutil.copy(tool("lsmctl"), sandbox.path), "restart", volume.point,
                       check=False, env=os.environ | sandbox.guest_environment())
    assert "only root or the user who mounted it" in result.stderr


def test_a_read_only_mount_changes_hands_and_writes_nothing(sandbox, volume, change):
    options, replace = change
    volume.mount()
    (volume / "file").write_text("kept")
    volume.remount(f"ro,{options}")
    before = {path: path.stat().st_mtime_ns for path in volume.store.iterdir()}
    replace(volume)
    assert (volume / "file").read_text() == "kept"
    assert before == {path: path.stat().st_mtime_ns for path in volume.store.iterdir()}


def test_supervise_is_refused_with_buffered_durability(volume):
    result = run(LSMFS, *volume.arguments("supervise,durability=buffer"), check=False)
    assert result.returncode == 1 and "supervise cannot go with durability=buffer" in result.stderr
    assert not volume.entry() and not volume.store.exists()


def test_a_supervised_mount_in_the_background_stops_on_a_signal(volume):
    volume.mount_in_background("supervise,writeback")
    file = os.open(volume / "file", os.O_CREAT | os.O_WRONLY)
    try:
        os.write(file, b"cached")
        kill_daemon(volume)
        assert volume.kill(signal.SIGTERM) == 0 and not volume.entry()
    finally:
        with contextlib.suppress(OSError):
            os.close(file)
    assert (volume.mount() / "file").read_text() == "cached"


def test_without_supervise_a_restarted_daemon_dies_as_before(volume):
    restart(volume.mount())
    os.kill(daemon_of(volume), signal.SIGKILL)
    assert volume.wait() == -signal.SIGKILL
    with pytest.raises(OSError, match="not connected"):
        os.statvfs(volume.point)
    volume.mount()


def test_a_daemon_outlives_its_supervisor_and_a_restart_brings_another(volume):
    daemon = daemon_of(volume.mount("supervise"))
    volume.kill()
    volume.pid = daemon
    (volume / "file").write_text("served")
    restart(volume)
    kill_daemon(volume)
    assert (volume / "file").read_text() == "served"


def test_systemd_is_told_once_the_mount_works(sandbox, volume, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox.path / "notify"))
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(harness.TIMEOUT_S)
        monkeypatch.setenv("NOTIFY_SOCKET", manager.getsockname())
        volume.mount("supervise")
        message, [(*_, sender)], *_ = manager.recvmsg(64, 64)
    assert message == b"READY=1"
    assert int.from_bytes(sender[:4], sys.byteorder) == volume.pid


def changes(root, file, source):
    """Calls of which most would fail, or give another result, if they took effect twice."""
    yield lambda: os.mkdir(root / "directory")
    yield lambda: os.close(os.open(root / "new", os.O_CREAT | os.O_EXCL))
    yield lambda: os.symlink("target", root / "symlink")
    yield lambda: os.link(root / "new", root / "link")
    yield lambda: os.rename(root / "new", root / "directory/moved")
    yield lambda: os.unlink(root / "doomed")
    yield lambda: os.rmdir(root / "empty")
    yield lambda: os.setxattr(file, "user.new", b"value", os.XATTR_CREATE)
    yield lambda: os.removexattr(file, "user.old")
    yield lambda: os.write(file, b"appended")
    yield lambda: os.fsync(file)
    yield lambda: os.copy_file_range(source, source, 100, 0, 6)
    yield lambda: os.mkdir(root / ".snapshots/new")
    yield lambda: os.rmdir(root / ".snapshots/old")


def listing(root):
    return {str(path.relative_to(root)): (status.st_mode, status.st_nlink, status.st_size)
            for path in [*root.rglob("*"), *(root / ".snapshots").iterdir()]
            if (status := path.lstat())}


@contextlib.contextmanager
def furnished(mount):
    (mount / "doomed").touch()
    (mount / "empty").mkdir()
    (mount / ".snapshots/old").mkdir()
    with (opened(mount / "log", os.O_CREAT | os.O_WRONLY | os.O_APPEND) as file,
          opened(mount / "source") as source):
        os.setxattr(file, "user.old", b"value")
        os.write(source, b"source")
        yield changes(mount.point, file, source)


@pytest.mark.parametrize("cache", ["", "writeback"])
def test_a_request_that_was_applied_and_not_answered_takes_effect_once(sandbox, dying, cache):
    plain = sandbox.volume("plain", cache).mount()
    with furnished(plain) as calls:
        results = [call() for call in calls]

    volume = sandbox.volume(options=cache).mount("supervise")
    if not RESENDS:
        return check_that_only_the_request_fails(volume, dying)
    with furnished(volume) as calls:
        dying.touch()
        assert [call() for call in calls] == results
        with opened(volume.point, os.O_TMPFILE | os.O_RDWR) as nameless:
            os.write(nameless, b"data")
        dying.unlink()

    assert stats(volume)["daemon_deaths_total"] > len(results)
    wait_until(lambda: inodes_in_use(volume) == inodes_in_use(plain), "orphans to be freed")
    for _ in harness.before_and_after_remount(volume):
        assert listing(volume.point) == listing(plain.point)
        assert (volume / "source").read_bytes() == b"sourcesource"


def check_that_only_the_request_fails(volume, dying):
    """It has taken effect all the same, and the kernel's caches come to show that."""
    (volume / "old").write_text("doomed")
    with opened(volume / "other") as other:
        assert (volume / "old").stat() and volume.point.stat()
        dying.touch()
        with pytest.raises(OSError) as failure:
            os.unlink(volume / "old")
        dying.unlink()
        assert failure.value.errno == errno.ECONNABORTED
        os.write(other, b"goes on")
        os.fsync(other)
    wait_until(lambda: not (volume / "old").exists(), "the name to expire")
    assert os.listdir(volume.point) == ["other"]


def test_a_request_that_was_answered_at_a_death_keeps_no_unlinked_file(volume, dying):
    volume.mount("supervise")
    with opened(volume / "file") as file:
        os.unlink(volume / "file")
        os.fstat(file)
        victim = daemon_of(volume)
        dying.write_text("after")
        os.utime(file)
        wait_until(lambda: set(children(volume.pid)) - {victim}, "the second daemon")
        assert inodes_in_use(volume) == 2
        victim = daemon_of(volume)
        dying.write_text("forget")
    wait_until(lambda: set(children(volume.pid)) - {victim}, "the third daemon")
    wait_until(lambda: inodes_in_use(volume) == 1, "the file to be freed")


def test_commands_outlive_a_death_or_say_that_they_did_not(sandbox, volume, dying):
    volume.mount("supervise")
    (volume / "tree").mkdir()
    (volume / "tree/file").write_text("shared")
    if RESENDS:
        dying.touch()
    lsmctl("clone", volume / "tree", volume / "copy")
    fork = lsmctl("fork", volume.point, sandbox.path / "fork", check=False)
    dying.unlink(missing_ok=True)
    assert (volume / "copy/file").read_text() == "shared"
    assert ("the daemon died meanwhile" in fork.stderr) == RESENDS
    wait_until(lambda: inodes_in_use(volume) == 5, "the staging directory to be freed")


def test_a_daemon_that_dies_while_it_waits_for_dirty_pages_is_replaced(volume, dying):
    volume.mount("supervise")
    with opened(volume / "file") as file:
        os.ftruncate(file, MIB)
        with mmap.mmap(file, MIB) as pages:
            pages[8192:8197] = b"dirty"
            dying.touch()
            with contextlib.nullcontext() if RESENDS else pytest.raises(OSError):
                assert os.lseek(file, 0, os.SEEK_DATA) == 8192
            dying.unlink()
    wait_until(lambda: len(Path(f"/proc/{volume.pid}/task/{volume.pid}/children").read_text()
                           .split()) == 1, "the old daemons to be gone")
    report = lsmctl("sync", volume.point, check=False).stderr
    assert ("cached writes were lost" in report) == (not RESENDS)


def test_a_daemon_that_keeps_dying_ends_in_an_unmount(volume, dying):
    volume.mount("supervise")
    (volume / "file").write_text("kept")
    dying.write_text(str(signal.SIGUSR1.value))
    while volume.entry():
        with contextlib.suppress(OSError):
            os.statvfs(volume.point)
    dying.unlink()
    assert volume.wait() == 1
    assert (f"giving up and unmounting {volume.point}: its daemon has died 10 times in a row "
            "(User defined signal 1)") in volume.log.read_text()
    assert (volume.mount() / "file").read_text() == "kept"


def test_no_caller_hangs_if_each_daemon_crashes_while_it_waits_for_dirty_pages(volume, dying):
    volume.mount("supervise")
    file = os.open(volume / "file", os.O_CREAT | os.O_RDWR)
    os.ftruncate(file, MIB)
    with contextlib.suppress(OSError), open(file, "rb"), mmap.mmap(file, MIB) as pages:
        pages[8192:8197] = b"dirty"
        dying.write_text(str(signal.SIGTRAP.value))
        with pytest.raises(OSError):
            os.lseek(file, 0, os.SEEK_DATA)
        dying.unlink()
    assert "died (it crashed)" in volume.log.read_text()
    if RESENDS:
        assert volume.wait() == 1 and not volume.entry()
    else:
        assert "cached writes were lost" in lsmctl("sync", volume.point, check=False).stderr


def test_a_store_that_no_longer_opens_ends_in_an_unmount(volume):
    daemon = daemon_of(volume.mount("supervise"))
    volume.store.rename(moved := volume.store.with_name("moved"))
    os.kill(daemon, signal.SIGKILL)
    wait_until(lambda: daemon not in children(volume.pid), "the daemon to die")
    with opened(volume.point, os.O_PATH) as root, pytest.raises(OSError):
        os.mkdir("waiting", dir_fd=root)
    assert volume.wait() == 1 and not volume.entry()
    assert "10 times in a row (there is no store at" in volume.log.read_text()
    moved.rename(volume.store)


def test_an_encrypted_store_is_unlocked_only_once(sandbox, volume, change, monkeypatch):
    options, replace = change
    monkeypatch.setenv("LSMFS_TEST_WEAK_KEY_SLOTS", "insecure")
    (key := sandbox.path / "key").write_text("a passphrase")
    volume.check_at_end = False
    volume.mount(f"encrypt,keyfile={key},{options}")
    (volume / "file").write_text("sealed")
    key.rename(aside := key.with_name("aside"))
    replace(volume)
    restart(volume)
    (volume / "later").write_text((volume / "file").read_text())
    lsmctl("key", "add", volume.point, "--keyfile", aside, "--new-keyfile", aside)
    volume.unmount()
    volume.fsck("--keyfile", aside)
    assert (volume.mount(f"keyfile={aside}") / "later").read_text() == "sealed"


def test_pushing_goes_on_with_the_first_keys_and_waits_for_no_server(mock, sandbox, change,
                                                                     monkeypatch):
    options, replace = change
    keys = sandbox.path / "keys"
    keys.write_text(f"[default]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n")
    with monkeypatch.context() as patch:
        patch.chdir(sandbox.path)
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        volume = sandbox.volume().mount(f"remote={URL},credentials=keys,{options}")
    files = fill(volume, MIB)
    keys.unlink()
    mock.go_down()
    replace(volume)
    files |= fill(volume, MIB, seed=1)
    mock.recover()
    replace(volume)
    lsmctl("sync", "--remote", volume.point)
    assert contents(pulled(sandbox, URL).point) == files


def test_a_bucket_stays_as_it_was_mounted(mock, sandbox, change, monkeypatch):
    options, replace = change
    source = sandbox.volume().mount()
    files = fill(source, MIB)
    lsmctl("push", source.point, URL)
    monkeypatch.setenv("LSMFS_S3_TIMEOUT", "1")
    bucket = sandbox.bucket(URL).mount(options)
    fill(source, MIB, seed=1)
    lsmctl("push", source.point, URL)
    replace(bucket)
    assert contents(bucket.point) == files

    if not options:
        mock.go_down()
        assert lsmctl("restart", bucket.point, check=False).returncode == 1
        mock.recover()
        assert contents(bucket.point) == files


def test_a_new_daemon_takes_up_stored_settings_but_not_another_cache_mode(volume):
    lsmctl("config", volume.mount().point, "supervise=yes")
    volume.remount()
    lsmctl("config", volume.point, "writeback=yes", "size=200M")
    kill_daemon(volume)
    status = os.statvfs(volume.point)
    assert status.f_blocks * status.f_frsize <= 200 * MIB

    (volume / "file").touch()
    os.utime(volume / "file", (1, 1))
    with opened(volume / "file") as file:
        os.write(file, b"only a daemon without writeback stamps this")
    volume.remount()
    assert (volume / "file").stat().st_mtime > 1
