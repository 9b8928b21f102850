"""An empty file system never appears in place of the user's own."""

import shutil
import subprocess

import pytest

from harness import LSMFS, TIMEOUT_S, run, tool
from s3_servers import lsmctl, pulled
from test_command_line import as_user, refused


@pytest.fixture
def placed(sandbox):
    """Unmounted, with one file, in a store that the user named."""
    volume = sandbox.volume("my kv,\\#\n")
    (volume.mount() / "file").write_text("mine")
    volume.unmount()
    return volume


def mount_by_point(volume, *arguments):
    result = run(LSMFS, *arguments, volume.point)
    volume.adopt()
    return result


def test_a_mount_point_gets_its_last_store(placed):
    result = mount_by_point(placed)
    assert "existing store" in result.stdout and result.stderr == ""
    assert (placed / "file").read_text() == "mine"


def test_the_tools_take_a_mount_point_for_its_last_store(placed, sandbox, mock):
    lsmctl("push", placed.point, "s3://bucket/kv")
    assert (pulled(sandbox, "s3://bucket/kv") / "file").read_text() == "mine"
    assert "my kv" in run(tool("lsmfsck"), placed.point).stdout


def test_a_default_store_stays_the_one_meant_with_a_warning(sandbox):
    volume = sandbox.volume(default_store=True)
    (volume.mount() / "file").write_text("default")
    volume.unmount()
    volume.store = sandbox.path / "placed"
    volume.mount().unmount()

    warning = f"but last had {volume.store}"
    assert warning in lsmctl("fork", volume.point, sandbox.path / "fork").stderr
    assert warning in run(tool("lsmfsck"), volume.point).stderr
    assert warning in mount_by_point(volume).stderr
    assert (volume / "file").read_text() == "default"
    volume.unmount()
    assert mount_by_point(volume).stderr == ""


def test_a_last_store_that_is_gone_is_replaced_only_on_request(placed, sandbox):
    placed.store = placed.store.rename(sandbox.path / "moved")
    refused(sandbox, placed.point, saying="which is gone")
    assert "which is gone" in lsmctl("fork", placed.point, sandbox.path / "new", check=False).stderr
    assert f"new store {sandbox.home}" in mount_by_point(placed, "-o", "create").stdout


def test_a_deleted_store_that_is_named_is_made_anew_with_a_warning(placed):
    shutil.rmtree(placed.store)
    assert "is gone, and this one is empty" in placed.mount_in_background().stderr


@pytest.mark.root
@pytest.mark.parametrize("inside", ["", "stores/kv"])
def test_a_store_on_an_absent_disk_is_not_made_anew(sandbox, volume, inside):
    disk, socket = sandbox.path / "disk", sandbox.path / "media"
    disk.mkdir()
    socket.mkdir()
    volume.store = socket / inside
    run("mount", "--bind", disk, socket)
    (volume.mount() / "file").write_text("mine")
    volume.unmount()

    run("umount", socket)
    refused(sandbox, volume.point, saying="disk is not mounted")
    refused(sandbox, volume.store, volume.point, saying="is not mounted")

    run("mount", "--bind", disk, socket)
    mount_by_point(volume)
    assert (volume / "file").read_text() == "mine"


def test_fstab_stands_in_for_the_history(placed, sandbox, monkeypatch):
    (sandbox.home / ".mounts").rename(sandbox.path / "fstab")
    monkeypatch.setenv("LIBMOUNT_FSTAB", str(sandbox.path / "fstab"))
    mount_by_point(placed)
    assert (placed / "file").read_text() == "mine"


def test_a_store_is_no_mount_point(placed, sandbox):
    refused(sandbox, placed.store, saying="is a store, not a mount point")
    refused(sandbox, placed.point, placed.store, saying="is a store, not a mount point")


def test_a_mount_that_hides_files_says_so(volume):
    (volume / "20240101.log").touch()
    assert "its files are hidden" in volume.mount_in_background().stderr


def test_mounts_at_the_same_time_are_all_remembered(sandbox):
    volumes = [sandbox.volume(f"kv{number}") for number in range(6)]
    script = '"$0" "$1" "$2" && "$0" -u "$2"'
    shells = [subprocess.Popen(["sh", "-c", script, LSMFS, each.store, each.point])
              for each in volumes]
    assert [shell.wait(TIMEOUT_S) for shell in shells] == [0] * len(volumes)
    lines = (sandbox.home / ".mounts").read_text().splitlines()
    assert sorted(line.split()[:2] for line in lines) == [
        [str(each.store), str(each.point)] for each in volumes]


def test_a_long_history_forgets_only_stores_that_are_gone(placed, sandbox):
    with open(sandbox.home / ".mounts", "a") as history:
        history.writelines(f"{sandbox.path}/{n} /{n} fuse.lsmfs defaults 0 0\n" for n in range(1500))
    sandbox.volume("other").mount()
    assert len((sandbox.home / ".mounts").read_text().splitlines()) == 1000
    mount_by_point(placed)
    assert (placed / "file").read_text() == "mine"


def test_a_history_that_cannot_be_kept_stops_no_mount(sandbox, volume):
    sandbox.home.touch()
    assert "cannot remember" in volume.mount_in_background().stderr


@pytest.mark.root
def test_it_all_works_for_an_ordinary_user(sandbox):
    home, result = as_user(sandbox, "666", f"""
        ./lsmfs store kv && mkdir kv/sub && echo mine > kv/sub/file && ./lsmfs -u kv
        ./lsmfs kv
        {shutil.copy(tool("lsmctl"), sandbox.path)} clone kv/sub kv/copy
        ../lsmctl compact kv/sub
        cat kv/copy/file
        ./lsmfs -u kv
        ./lsmfs store || ./lsmfs -o nosymfollow kv || test ! -e kv/sub
        """)
    assert result.returncode == 0, result.stderr
    assert result.stdout.endswith(f"existing store {home}/store\nmine\n")
    assert "is a store" in result.stderr and "only root may" in result.stderr
