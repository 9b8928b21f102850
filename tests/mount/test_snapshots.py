"""Snapshots as the directory .snapshots shows them."""

import errno
import os
import stat

import pytest
from harness import as_nobody, opened, run, store_bytes, tool


def assert_fails(code, function, *arguments):
    with pytest.raises(OSError) as failure:
        function(*arguments)
    assert failure.value.errno == code


def test_a_snapshot_keeps_the_old_tree_and_is_not_listed(fs):
    (fs / "d").mkdir()
    (fs / "d/f").write_text("old")
    os.setxattr(fs / "d/f", "user.a", b"1")
    assert not (fs / ".snapshots/s").exists()
    (fs / ".snapshots/s").mkdir()
    (fs / "d/f").write_text("newer")

    old = fs / ".snapshots/s/d/f"
    assert os.listdir(fs.point) == ["d"]
    assert os.listdir(fs / ".snapshots") == ["s"]
    assert (old.read_text(), os.getxattr(old, "user.a")) == ("old", b"1")
    assert run("diff", old, fs / "d/f", check=False).returncode == 1
    run("cp", old, fs / "d/f")
    assert (fs / "d/f").read_text() == "old"


def test_nothing_in_it_can_be_changed(fs):
    (fs / "f").write_text("old")
    (fs / "d").mkdir()
    (fs / ".snapshots/s").mkdir()
    old = fs / ".snapshots/s/f"

    def append():
        with open(old, "ab", buffering=0) as file:
            file.write(b"x")

    assert_fails(errno.EROFS, append)
    assert_fails(errno.EROFS, old.write_text, "x")
    assert_fails(errno.EROFS, old.unlink)
    assert_fails(errno.EROFS, old.chmod, 0)
    assert_fails(errno.EROFS, os.rename, fs / ".snapshots/s", fs / ".snapshots/t")
    assert_fails(errno.EBUSY, os.rename, fs / "d", fs / ".snapshots")
    assert_fails(errno.EBUSY, os.rmdir, fs / ".snapshots")
    assert run("rm", "-rf", fs / ".snapshots/s", check=False).returncode == 1
    assert old.read_text() == "old"


def test_deleting_one_in_use_makes_its_files_stale(fs):
    (fs / "f").write_bytes(os.urandom(1 << 20))
    (fs / ".snapshots/s").mkdir()
    with open(fs / ".snapshots/s/f", "rb", buffering=0) as file:
        (fs / ".snapshots/s").rmdir()
        (fs / ".snapshots/s").mkdir()
        assert_fails(errno.ESTALE, file.read, 1)
    assert (fs / ".snapshots/s/f").read_bytes() == (fs / "f").read_bytes()


def test_it_survives_a_kill_and_shows_on_a_read_only_mount(volume):
    volume.mount()
    (volume / "f").write_text("old")
    (volume / ".snapshots/s").mkdir()
    (volume / "f").unlink()
    volume.kill()
    volume.mount("ro")
    assert (volume / ".snapshots/s/f").read_text() == "old"
    assert_fails(errno.EROFS, os.mkdir, volume / ".snapshots/t")
    assert_fails(errno.EROFS, os.rmdir, volume / ".snapshots/s")


@pytest.mark.root
def test_other_users_get_only_what_the_modes_allowed(fs):
    fs.point.chmod(0o777)
    (fs / "open").write_text("open")
    (fs / "secret").write_text("secret")
    (fs / "secret").chmod(0o600)
    (fs / ".snapshots/s").mkdir()
    (fs / "secret").chmod(0o644)

    assert stat.S_IMODE((fs / ".snapshots/s/secret").stat().st_mode) == 0o600
    assert as_nobody("cat", fs / ".snapshots/s/open").stdout == "open"
    for command, name in ("cat", "s/secret"), ("mkdir", "t"), ("rmdir", "s"):
        assert "denied" in as_nobody(command, fs / ".snapshots" / name, check=False).stderr
    assert os.listdir(fs / ".snapshots") == ["s"]


def test_deleting_one_frees_a_full_store(volume):
    volume.mount("size=32M")

    def fill():
        with open(volume / "f", "wb", buffering=0) as file:
            while True:
                file.write(os.urandom(1 << 16))

    assert_fails(errno.ENOSPC, fill)
    size = (volume / "f").stat().st_size
    (volume / ".snapshots/s").mkdir()
    (volume / "f").unlink()
    assert len((volume / ".snapshots/s/f").read_bytes()) == size
    assert_fails(errno.ENOSPC, (volume / "g").write_bytes, os.urandom(size // 2))
    (volume / ".snapshots/s").rmdir()
    (volume / "g").write_bytes(os.urandom(size // 2))


@pytest.mark.parametrize("direction", [1, -1], ids=["growing", "shrinking"])
def test_tables_grow_in_step_with_snapshots_of_a_truncated_file(volume, direction):
    """Each truncation drops over 32 extents, by a range delete with a bound that no other has."""
    rounds, extents, bytes_an_extent = 400, 34, 30
    volume.mount("compress=none")
    with opened(volume / "file") as file:
        for number in range(rounds)[::direction]:
            start = (number + 1) << 8
            for extent in range(extents):
                os.pwrite(file, b"x", start + 2 * extent)
            if direction < 0:
                os.pwrite(file, b"x", 1 << 30)
            os.mkdir(volume / ".snapshots" / str(number))
            os.ftruncate(file, 0 if direction > 0 else start)
    run(tool("lsmctl"), "compact", volume.point)
    assert store_bytes(volume.store, "*.sst") < rounds * extents * bytes_an_extent
    assert (volume / ".snapshots" / "7" / "file").stat().st_blocks > 0
