"""Real programs, unchanged, in both cache modes, and what they left behind after a remount."""

import contextlib
import glob
import os
import signal
import subprocess

import pytest

from harness import (FULL_SIZE, MIB, NOBODY, SOURCE, TIMEOUT_S, as_nobody, before_and_after_remount,
                     run, wait_until)


def git(*arguments, cwd):
    return run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments,
               cwd=cwd).stdout


def differences(left, right):
    return run("rsync", "-aHAXnci", "--delete", f"{left}/", right).stdout


@pytest.fixture
def odd_tree(sandbox):
    """A tree on the host with one of everything that an archiver must keep."""
    tree = sandbox.path / "tree"
    run("cp", "-a", SOURCE / "engine", tree)
    with open(tree / "sparse", "wb") as file:
        file.seek(5 * MIB)
        file.write(os.urandom(70000))
    os.link(tree / "sparse", tree / "db/hard link")
    os.symlink("nowhere", tree / "dangling")
    os.mkfifo(tree / "fifo")
    (tree / os.fsdecode(b"\xff\nname")).touch()
    os.setxattr(tree / "sparse", "user.comment", b"\0binary\xff")
    run("setfacl", "-m", f"u:{NOBODY}:r,d:g:4321:rx", tree / "db")
    os.chmod(tree / "log", 0o3750)
    os.utime(tree / "sparse", ns=(1, 1234567890123456789))
    if os.geteuid() == 0:
        os.mknod(tree / "device", 0o20600, os.makedev(1, 3))
        os.chown(tree / "fifo", 12, 34)
    return tree


def test_rsync_and_tar_keep_everything(sandbox, fs, odd_tree):
    keep = "--xattrs", "--acls", "--sparse", "--format=posix"
    run("rsync", "-aHAXS", f"{odd_tree}/", fs / "synced")
    run("tar", *keep, "-cf", fs / "archive.tar", "-C", fs / "synced", ".")
    (fs / "unpacked").mkdir()
    run("tar", *keep, "-xpf", fs / "archive.tar", "-C", fs / "unpacked")
    for _ in before_and_after_remount(fs):
        assert differences(odd_tree, fs / "synced") == ""
        assert differences(odd_tree, fs / "unpacked") == ""


def test_git_clones_and_collects(fs):
    run("cp", "-r", SOURCE / "engine", fs / "origin")
    git("init", "-q", cwd=fs / "origin")
    for number in range(3):
        (fs / "origin/counter").write_text(str(number))
        git("add", "-A", cwd=fs / "origin")
        git("commit", "-qm", str(number), cwd=fs / "origin")
    git("clone", "-q", "--no-local", "origin", "clone", cwd=fs.point)
    git("gc", "-q", "--aggressive", cwd=fs / "clone")

    for _ in before_and_after_remount(fs):
        assert git("fsck", "--full", "--strict", cwd=fs / "clone") == ""
        assert git("status", "--porcelain", cwd=fs / "clone") == ""
        assert git("show", "HEAD~1:counter", cwd=fs / "clone") == "1"


def test_two_sqlite_writers_share_a_mapped_wal(fs):
    setup = ".timeout 60000\npragma mmap_size=268435456;\n"
    run("sqlite3", fs / "db", "pragma journal_mode=wal; create table t(writer, n, filler)")
    writers = [subprocess.Popen(["sqlite3", "-bail", fs / "db"], stdin=subprocess.PIPE,
                                stdout=subprocess.DEVNULL, text=True) for _ in range(2)]
    for number, writer in enumerate(writers):
        writer.stdin.write(setup + "".join(
            f"insert into t values({number}, {n}, randomblob(9000));\n" for n in range(200)))
        writer.stdin.close()
    assert [writer.wait(TIMEOUT_S) for writer in writers] == [0, 0]

    for _ in before_and_after_remount(fs):
        query = "pragma integrity_check; select count(distinct n) from t group by writer"
        assert run("sqlite3", fs / "db", query).stdout.split() == ["ok", "200", "200"]


@pytest.mark.root
def test_overlayfs_keeps_its_changes_on_it(sandbox, fs):
    lower, merged = sandbox.path / "lower", sandbox.path / "merged"
    for directory in lower / "kept", lower / "gone", merged, fs / "upper", fs / "work":
        directory.mkdir(parents=True)
    for name in "edited", "deleted", "renamed", "gone/file", "kept/file":
        (lower / name).write_text(name)

    @contextlib.contextmanager
    def overlay():
        layers = f"lowerdir={lower},upperdir={fs / 'upper'},workdir={fs / 'work'}"
        run("mount", "-t", "overlay", "-o", layers, "overlay", merged)
        try:
            assert not os.statvfs(merged).f_flag & os.ST_RDONLY
            yield
        finally:
            run("umount", merged)

    with overlay():
        run("sh", "-c", "echo ! >> edited && rm -r deleted gone && mkdir gone && mv renamed moved",
            cwd=merged)
    for _ in before_and_after_remount(fs):
        with overlay():
            assert sorted(os.listdir(merged)) == ["edited", "gone", "kept", "moved"]
            assert os.listdir(merged / "gone") == []
            assert (merged / "edited").read_text() == "edited!\n"
            assert (merged / "moved").read_text() == "renamed"


if FULL_SIZE:
    def test_this_project_builds_on_it(fs):
        run("git", "clone", "-q", SOURCE, fs / "lsmfs")
        run("meson", "setup", "-Doptimization=0", "build", cwd=fs / "lsmfs")
        run("ninja", "-C", "build", "programs", cwd=fs / "lsmfs")
        fs.remount()
        assert "no work to do" in run("ninja", "-C", "build", "programs", cwd=fs / "lsmfs").stdout
        assert run(fs / "lsmfs/build/src/lsmfs", "--version").stdout.startswith("lsmfs ")

    @pytest.mark.root
    def test_postgresql_recovers_from_the_daemons_death(sandbox, fs):
        programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1]
        sockets = sandbox.path / "sockets"
        for directory in sockets, fs / "data":
            directory.mkdir(0o700)
            os.chown(directory, NOBODY, NOBODY)
        user = {"user": NOBODY, "group": NOBODY, "cwd": "/", "start_new_session": True,
                "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        def sql(query):
            return as_nobody(f"{programs}/psql", "-h", sockets, "-Atc", query, "postgres",
                             check=False).stdout.strip()

        @contextlib.contextmanager
        def server():
            process = subprocess.Popen([f"{programs}/postgres", "-D", fs / "data", "-k", sockets,
                                        "-c", "listen_addresses="], **user)
            try:
                wait_until(lambda: sql("select 1") == "1", "PostgreSQL to start")
                yield
            finally:
                process.send_signal(signal.SIGQUIT)
                process.wait(TIMEOUT_S)

        as_nobody(f"{programs}/initdb", "--data-checksums", "-D", fs / "data")
        with server():
            as_nobody(f"{programs}/pgbench", "-h", sockets, "-i", "-s", "2", "postgres")
            load = subprocess.Popen([f"{programs}/pgbench", "-h", sockets, "-c", "4", "-T", "600",
                                     "postgres"], **user)
            committed = wait_until(
                lambda: (n := int(sql("select count(*) from pgbench_history") or 0)) > 3000 and n,
                "transactions")
            fs.kill()
            assert load.wait(TIMEOUT_S) != 0

        fs.mount()
        with server():
            assert int(sql("select count(*) from pgbench_history")) >= committed
            sums = {sql(f"select sum({column}) from pgbench_{table}") for table, column in [
                ("accounts", "abalance"), ("tellers", "tbalance"), ("branches", "bbalance"),
                ("history", "delta")]}
            assert len(sums) == 1 and "" not in sums
            as_nobody(f"{programs}/pg_amcheck", "-h", sockets, "--install-missing", "postgres")
