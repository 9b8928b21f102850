"""The general options of mount(8)."""

import errno
import os
from pathlib import Path

import pytest

from harness import LSMFS, run


def remount(mount, options):
    return run(LSMFS, "-o", f"remount,{options}", mount.point, check=False)


@pytest.mark.root
def test_a_remount_turns_writing_off_and_on(fs):
    (fs / "file").write_text("old")
    assert remount(fs, "ro,noexec").returncode == 0
    assert {"ro", "noexec"} <= set(fs.entry()[1]) and "nosuid" not in fs.entry()[1]
    with pytest.raises(OSError) as error:
        (fs / "file").write_text("new")
    assert error.value.errno == errno.EROFS

    # mount(8) repeats all that the mount table says.
    assert remount(fs, ",".join(fs.entry()[1]) + ",rw").returncode == 0
    (fs / "file").write_text("new")


@pytest.mark.root
def test_a_remount_to_read_only_makes_changes_durable(volume):
    (volume.mount("durability=buffer") / "file").write_text("text")
    assert remount(volume, "ro,durability=buffer").returncode == 0
    volume.kill()
    assert (volume.mount() / "file").read_text() == "text"


@pytest.mark.root
@pytest.mark.parametrize("first, then, name", [
    ("size=64M", "ro,size=128M", "size"), ("", "writeback", "writeback"), ("ro", "rw", "ro")])
def test_a_remount_refuses_what_it_cannot_change(volume, first, then, name):
    volume.mount().remount(first)
    before = volume.entry()
    result = remount(volume, then)
    assert result.returncode == 1 and f"cannot change '{name}'" in result.stderr
    assert volume.entry() == before


@pytest.mark.parametrize("name, read", [("file", Path.read_bytes), (".", os.listdir)])
def test_strictatime_sees_every_reader(volume, name, read):
    (volume.mount("strictatime") / "file").write_bytes(bytes(4096))
    for _ in range(2):
        # Further ahead than relatime would ever touch.
        os.utime(volume / name, (2 ** 33, os.stat(volume / name).st_mtime))
        read(volume / name)
        assert os.stat(volume / name).st_atime < 2 ** 33


@pytest.mark.root
def test_nosymfollow_holds_until_a_remount_lifts_it(volume):
    (volume.mount("nosymfollow") / "file").write_text("text")
    (volume / "link").symlink_to("file")
    assert remount(volume, "noexec").returncode == 0
    with pytest.raises(OSError) as error:
        (volume / "link").read_text()
    assert error.value.errno == errno.ELOOP

    assert remount(volume, "symfollow").returncode == 0
    assert (volume / "link").read_text() == "text"


@pytest.mark.parametrize("name", ["context", "fscontext", "defcontext", "rootcontext"])
def test_a_quoted_label_may_hold_commas(volume, name):
    def complaint(options):
        return run(LSMFS, "-o", options, volume.point, check=False).stderr

    label = f'{name}="system_u:object_r:container_file_t:s0:c1,c2'
    assert "unknown option 'next'" in complaint(f'{label}",next')
    assert "closing quote" in complaint(f"{label},ro")


@pytest.mark.root
@pytest.mark.parametrize("size", [1 << 40, 1 << 50])
def test_the_counts_of_a_large_disk_fit_a_32_bit_program(sandbox, volume, size):
    (disk := sandbox.path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={size}", "none", disk)
    volume.store = disk / "store"
    status = os.statvfs(volume.mount().point)
    assert max(status.f_blocks, status.f_bfree, status.f_files, status.f_ffree) < 1 << 32
    assert status.f_files - status.f_ffree == 1
    assert status.f_bavail * status.f_frsize == pytest.approx(size, rel=0.01)
