"""A new daemon must not cost what the old one still had: data, the mount, or the backups."""

import os
import shutil
import signal

import pytest
from harness import MIB, opened, remove_parity, run
from s3_mock import KEY_ID, SECRET
from s3_servers import contents, fill, lsmctl, pulled
from supervised import daemon_of, kill_daemon

URL = "s3://bucket/kv"


def restart(mount):
    lsmctl("restart", mount.point)


def overwrite(path, offset):
    with opened(path) as file:
        os.pwrite(file, b"\xa5" * 64, offset)


def write_small_files(volume):
    files = {f"file-{number}": b"%d" % number for number in range(100)}
    for name, data in files.items():
        (volume / name).write_bytes(data)
    lsmctl("sync", volume.point)
    return files


def write_keys(sandbox):
    keys = sandbox.path / "keys"
    keys.write_text(f"[default]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n")
    return keys


def newest_segment(volume):
    return max(volume.store.glob("*.log"))


def damage_records(volume):
    overwrite(newest_segment(volume), 6000)


def damage_manifests(volume):
    for path in volume.store.glob("MANIFEST*"):
        overwrite(path, 60)


def delete_open_table(volume):
    volume.remount()
    contents(volume.point)
    remove_parity(max(volume.store.glob("*.sst"))).unlink()


@pytest.mark.parametrize("damage", [damage_records, damage_manifests, delete_open_table])
def test_a_restart_first_mends_what_only_the_old_daemon_has(volume, damage):
    files = write_small_files(volume.mount())
    damage(volume)
    restart(volume)
    assert "mended" in volume.log.read_text()
    volume.remount()
    assert contents(volume.point) == files


@pytest.mark.parametrize("fate", ["moved", "copied back"])
def test_a_restart_is_refused_if_the_store_is_not_in_its_place(sandbox, volume, fate):
    files = write_small_files(volume.mount())
    volume.remount("noatime")  # a timed sync would notice the copy, and end all writing
    aside = volume.store.rename(sandbox.path / "aside")
    if fate == "copied back":
        run("cp", "-a", aside, volume.store)
    result = lsmctl("restart", volume.point, check=False)
    assert result.returncode == 1 and "moved, deleted or replaced" in result.stderr
    assert contents(volume.point) == files

    shutil.rmtree(volume.store, ignore_errors=True)
    aside.rename(volume.store)
    restart(volume)


@pytest.mark.parametrize("source", ["store", "backup"])
def test_a_refused_restart_shows_a_name_escaped_once(sandbox, volume, source):
    place = sandbox.path / "odd\x1b[2J"
    if source == "store":
        volume.store = place
    else:
        lsmctl("push", volume.mount().point, place, "--create")
        volume = sandbox.bucket(place)
    volume.mount()
    aside = place.rename(sandbox.path / "aside")
    result = lsmctl("restart", volume.point, check=False)
    aside.rename(place)
    refusal = volume.log.read_text().partition("was not restarted")[2]
    assert result.returncode == 1
    assert r"odd\x1b[2J" in result.stderr and r"odd\x1b[2J" in refusal


def check_that_a_death_ends_the_mount(volume, daemon, cause):
    os.kill(daemon, signal.SIGKILL)
    assert volume.wait() == 1 and not volume.entry()
    assert cause in volume.log.read_text()


def test_a_daemon_never_takes_over_another_store(sandbox, volume):
    daemon = daemon_of(volume.mount("supervise"))
    volume.store.rename(sandbox.path / "aside")
    other = sandbox.volume("other")
    other.store = volume.store
    files = write_small_files(other.mount())
    check_that_a_death_ends_the_mount(volume, daemon, "no longer the store that was mounted")
    other.remount()
    assert contents(other.point) == files


def test_a_daemon_never_hides_that_answered_changes_are_gone(volume):
    daemon = daemon_of(volume.mount("supervise"))
    (volume / "kept").write_text("kept")
    lsmctl("sync", volume.point)
    older = run("cp", "-a", volume.store, volume.store.with_name("older")).args[-1]
    write_small_files(volume)
    os.kill(daemon, signal.SIGSTOP)
    for path in volume.store.iterdir():
        if path.name != "LOCK":
            path.unlink()
    run("cp", "-an", f"{older}/.", volume.store, check=False)
    check_that_a_death_ends_the_mount(volume, daemon, "lacks changes that programs have seen")
    assert contents(volume.mount().point) == {"kept": b"kept"}


@pytest.mark.parametrize("replace", [restart, kill_daemon])
def test_a_remote_that_was_stored_meanwhile_outlives_its_keys_and_approval(mock, sandbox, volume,
                                                                           replace):
    keys = write_keys(sandbox)
    volume.mount("supervise")
    lsmctl("config", volume.point, "remote=s3://bucket/first")
    lsmctl("config", volume.point, f"remote={URL}", f"credentials={keys}")
    for path in keys, *sandbox.home.glob(".approved-*"):
        path.unlink()
    replace(volume)
    replace(volume)
    files = fill(volume, MIB)
    lsmctl("sync", "--remote", volume.point)
    assert contents(pulled(sandbox, URL).point) == files


@pytest.mark.parametrize("options, edit", [("supervise", "durability=buffer"),
                                           ("local=64M", "remote=none")])
def test_a_setting_that_the_mounts_options_forbid_is_refused(mock, volume, options, edit):
    lsmctl("config", volume.mount().point, f"remote={URL}")
    volume.remount(options)
    result = lsmctl("config", volume.point, edit, check=False)
    assert result.returncode == 1 and "with this mount's -o" in result.stderr
    restart(volume)
    volume.remount(options)


def test_only_a_choice_of_remote_ends_the_warning_of_a_moved_store(mock, sandbox, volume):
    lsmctl("config", volume.mount().point, f"remote={URL}")
    volume.unmount()
    volume.store = volume.store.rename(sandbox.path / "moved")
    lsmctl("config", volume.store, "push_interval=5m")
    assert "no longer pushed" in volume.mount().log.read_text() and URL in volume.log.read_text()
    lsmctl("config", volume.point, "--unset", "remote")
    volume.remount()
    assert "no longer pushed" not in volume.log.read_text()


def test_a_remote_can_be_stored_on_a_mount_with_relative_credentials(mock, sandbox, volume,
                                                                     monkeypatch):
    write_keys(sandbox)
    monkeypatch.chdir(sandbox.path)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    lsmctl("config", volume.mount("credentials=keys").point, f"remote={URL}")
    volume.remount()
    lsmctl("sync", "--remote", volume.point)
