"""lsmctl config, and the settings that a store remembers."""

import contextlib
import errno
import json
import os
import shutil

import pytest

from harness import LSMFS, MIB, NOBODY, as_nobody, run, store_bytes, tool
from s3_mock import KEY_ID, SECRET
from s3_servers import contents, lsmctl, lsmctl_json, pulled
from supervised import kill_daemon

URL = "s3://bucket/kv"
NOT_PUSHED = "is no longer pushed"


def config(place, *words):
    lines = lsmctl("config", place, "--json", *words).stdout.splitlines()
    return {each.pop("name"): each for each in map(json.loads, lines)}


def stored(place, *words):
    return {name: each["stored"] for name, each in config(place, *words).items() if each["stored"]}


def state(place, name):
    return tuple(config(place)[name][key] for key in ("value", "source", "state"))


def refusal(*words):
    result = run(tool("lsmctl"), *words, check=False, start_new_session=True)
    assert result.returncode == 1 and SECRET not in result.stdout + result.stderr
    return result.stderr


def cap(volume):
    status = os.statvfs(volume.point)
    return status.f_blocks * status.f_frsize


def fill(volume):
    with pytest.raises(OSError) as error, open(volume / "filler", "ab", buffering=0) as file:
        for _ in range(1000):
            file.write(os.urandom(MIB // 16))
    assert error.value.errno == errno.ENOSPC


def push_a_file(volume, name):
    (volume / name).write_bytes(name.encode())
    lsmctl("sync", "--remote", volume.point)


def test_a_setting_holds_at_once_or_says_that_it_waits(volume):
    volume.mount("rate=1G")
    said = lsmctl("config", volume.point, "size=64M", "cache=1.5M", "rate=5M", "writeback").stdout
    assert [" ".join(line.split()) for line in said.splitlines()] == [
        "SETTING VALUE FROM",
        "writeback no default; yes waits for the next mount",
        "cache 128M default; 1536K waits for the next mount",
        "size 64M store",
        "rate 1G option; 5M is stored, but -o wins for this mount"]
    assert cap(volume) == 64 * MIB

    volume.kill()
    volume.mount()
    assert cap(volume) == 64 * MIB and "warning" not in volume.log.read_text()
    for name, value in ("cache", "1536K"), ("rate", "5M"), ("writeback", "yes"):
        assert state(volume.point, name) == (value, "store", "in force")

    volume.remount("size=32M,writeback=no")
    assert cap(volume) == 32 * MIB
    assert state(volume.point, "writeback") == ("no", "option", "overridden")
    volume.unmount()
    assert state(volume.point, "size") == ("64M", "store", "in force")
    config(volume.store, "--unset", "size", "--unset", "cache", "--unset", "writeback")
    assert stored(volume.store) == {"rate": "5M"}
    assert cap(volume.mount()) > 64 * MIB and "warning" not in volume.log.read_text()


def test_the_codec_and_its_level_hold_at_once(volume):
    text = " ".join(f"word{number * number % 997}" for number in range(0, 90000, 7)).encode()
    text += b" ".join(sorted(text.split(), key=lambda word: word[::-1]))
    volume.mount()
    sizes = []
    for words in ["compress=none"], ["compress=zstd", "zstd_level=1"], ["zstd_level=19"]:
        config(volume.point, *words)
        path = volume / str(len(sizes))
        path.write_bytes(text)
        sizes.append(lsmctl_json("info", path)["stored_bytes"])
    assert sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize("mounted", [True, False])
def test_a_wrong_value_changes_nothing(mock, volume, mounted):
    config(volume.mount().point, "size=64M")
    if not mounted:
        volume.unmount()
    before = config(volume.point)
    for words, saying in (
            ("compress=gzip", "none|lz4|zstd"), ("size=lots", "512M"), ("size=", "512M"),
            ("size=1K", "at least 1M"), ("size=-5", "512M"), ("size=1,5G", "512M"),
            ("zstd_level=20", "from 1 to 19"), ("writeback=1", "yes|no"), ("block=1", "block"),
            ("colour=blue", "unknown setting 'colour'"), ("--unset colour", "unknown setting"),
            ("--unset size=64M", "unknown setting"), ("size = 1G", "no blank"),
            ("size=1G,compress=zstd", "not commas"), ("local=1G", "needs remote="),
            ("supervise durability=buffer", "cannot go with"), ("transfers=0", "from 1 to"),
            ("allow_other", "cannot be stored"), ("suid", "cannot be stored"),
            ("takeover", "cannot be stored"), (f"key_command={SECRET}", "cannot be stored"),
            (f"remote=s3://{KEY_ID}:{SECRET}@bucket", "no key"), ("remote=bucket", "s3://BUCKET"),
            (f"endpoint=http://me:{SECRET}@127.0.0.1", "no key"),
            ("credentials=absent", "cannot read")):
        assert saying in refusal("config", volume.point, "rate=1M", *words.split()), words
    assert config(volume.point) == before


@pytest.mark.parametrize("mounted", [True, False])
def test_a_refusal_escapes_what_was_typed_once(mock, volume, mounted):
    typed, shown = "a\\b\x1b", r"a\\b\x1b"
    volume.mount()
    if not mounted:
        volume.unmount()
    for name in "", "size=", "credentials=/", "remote=/":
        assert shown in refusal("config", volume.point, name + typed), name
    assert shown in refusal("config", volume.point, "--unset", typed)
    assert shown in run(LSMFS, "-o", f"size={typed}", volume.point, check=False).stderr


def test_a_refusal_escapes_the_home_once(mock, sandbox, volume, monkeypatch):
    volume.mount().unmount()
    (sandbox.path / "a\\b").touch()
    monkeypatch.setenv("LSMFS_HOME", str(sandbox.path / "a\\b"))
    assert r"/a\\b: " in refusal("config", volume.store, f"remote={URL}")


def test_a_value_may_come_from_a_file_or_a_web_page(volume):
    volume.mount()
    assert stored(volume.point, "\ufeffsize=0.5 GiB\r", " compress = zstd \n") == {
        "size": "512M", "compress": "zstd"}


@pytest.mark.parametrize("mounted", [True, False])
def test_a_higher_size_is_the_way_out_of_a_full_store(volume, mounted):
    config(volume.mount().point, "size=4M")
    fill(volume)
    assert 3 * MIB < (volume / "filler").stat().st_size <= store_bytes(volume.store) < 4.5 * MIB
    if not mounted:
        volume.unmount()
    config(volume.point, "compress=zstd")
    config(volume.point, "size=8M")
    if not mounted:
        assert store_bytes(volume.store) < 8 * MIB
        volume.mount()
    fill(volume)
    assert 6 * MIB < (volume / "filler").stat().st_size < 8 * MIB


@pytest.mark.root
def test_settings_change_on_a_full_disk(mock, sandbox, volume, monkeypatch):
    (disk := sandbox.path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=6M", "none", disk)
    volume.store = disk / "store"
    monkeypatch.setenv("LSMFS_HOME", str(disk / "home"))
    fill(volume.mount())
    with contextlib.suppress(OSError):
        (disk / "rest").write_bytes(bytes(6 * MIB))
    config(volume.point, "compress=zstd")
    volume.unmount()
    config(volume.store, f"remote={URL}")
    assert state(volume.store, "compress") == ("zstd", "store", "in force")
    assert state(volume.store, "remote") == (URL, "store", "in force")


def test_a_cap_that_is_left_out_is_missed_until_the_user_decides(volume):
    volume.mount("size=64M")
    for _ in range(2):
        volume.remount()
        assert "size=64M; `lsmctl config`" in volume.log.read_text()
    config(volume.point, "--unset", "size")
    volume.remount()
    assert "warning" not in volume.log.read_text()


def test_a_remote_that_is_left_out_is_missed_until_the_user_decides(mock, volume):
    volume.mount(f"remote={URL}")
    assert "remote_lapsed" not in lsmctl_json("stats", volume.point)
    volume.remount()
    assert f"{NOT_PUSHED}: an earlier mount had remote={URL}" in volume.log.read_text()
    assert NOT_PUSHED in lsmctl("stats", volume.point).stdout

    config(volume.point, f"remote={URL}")
    assert NOT_PUSHED not in lsmctl("stats", volume.point).stdout
    volume.remount("remote=none")
    assert NOT_PUSHED in volume.log.read_text()
    config(volume.point, "--unset", "remote")
    assert NOT_PUSHED not in lsmctl("stats", volume.point).stdout
    volume.remount()
    assert "warning" not in volume.log.read_text()


def test_a_remote_starts_moves_and_ends_at_once(mock, sandbox, volume, monkeypatch):
    volume.mount()
    assert stored(volume.point, f"remote={URL}") == {"remote": URL, "endpoint": mock.endpoint}
    push_a_file(volume, "first")
    config(volume.point, "remote=s3://bucket/other", "push_interval=1h")
    push_a_file(volume, "second")

    stranger = sandbox.volume("stranger").mount()
    assert "another store" in refusal("config", stranger.point, f"remote={URL}", "size=64M")
    assert not stored(stranger.point) and cap(stranger) > 64 * MIB

    # The stored server goes before this one, on which nothing listens.
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
        volume.remount()
    push_a_file(volume, "third")
    config(volume.point, "--unset", "remote")
    (volume / "fourth").touch()
    volume.unmount()
    assert set(contents(pulled(sandbox, URL).point)) == {"first"}
    assert set(contents(pulled(sandbox, "s3://bucket/other").point)) == {"first", "second", "third"}
    assert not any(SECRET.encode() in path.read_bytes() for path in volume.store.iterdir())


def test_a_local_size_holds_at_once(mock, volume):
    data = os.urandom(6 * MIB)
    volume.mount("segment=256K")
    (volume / "file").write_bytes(data)
    config(volume.point, f"remote={URL}", "local=2M")
    for name in "first", "second":
        push_a_file(volume, name)
    assert lsmctl_json("stats", volume.point)["evicted_bytes"] > 4 * MIB
    volume.remount("remote=none")
    assert (volume / "file").read_bytes() == data


@pytest.mark.parametrize("how", ["fork", "pull", "copy", "copy in place", "another home"])
def test_a_copy_has_the_settings_but_never_pushes(mock, sandbox, volume, how, monkeypatch):
    config(volume.mount().point, f"remote={URL}", "grace=5s", "size=64M")
    push_a_file(volume, "file")
    volume.unmount()
    copy = sandbox.volume("copy") if how in ("fork", "pull", "copy") else volume
    if how == "another home":
        monkeypatch.setenv("LSMFS_HOME", str(sandbox.path / "elsewhere"))
    elif how == "copy in place":
        run("cp", "-a", volume.store.rename(sandbox.path / "aside"), volume.store)
    else:
        run(*{"fork": [tool("lsmctl"), "fork", volume.store], "pull": [tool("lsmctl"), "pull", URL],
              "copy": ["cp", "-a", volume.store]}[how], copy.store)

    before = dict(mock.objects)
    (copy.mount() / "more").touch()
    assert cap(copy) == 64 * MIB
    assert (NOT_PUSHED in copy.log.read_text()) == (how != "fork")
    assert state(copy.point, "remote")[0] == "none"
    assert "name " in refusal("push", copy.point)
    config(copy.point, "compress=zstd")
    copy.remount()
    assert "remote_requests_total" not in lsmctl_json("stats", copy.point)
    assert mock.objects == before

    # A choice of its own approves nothing that came with it.
    assert set(stored(copy.point, "remote=s3://bucket/own")) == {"remote", "endpoint"}
    push_a_file(copy, "own")


def test_a_rollback_keeps_the_settings_and_a_refused_remote_names_the_way_in(mock, volume):
    lsmctl("snapshot", "create", volume.mount().point, "early")
    config(volume.point, f"remote={URL}", "size=64M")
    push_a_file(volume, "file")
    volume.unmount()
    lsmctl("rollback", volume.store, "early")
    result = run(LSMFS, volume.store, volume.point, check=False)
    assert result.returncode == 1 and "-o remote=none" in result.stderr
    assert cap(volume.mount("takeover")) == 64 * MIB
    config(volume.point, "push_interval=5s")
    push_a_file(volume, "again")


def test_one_manifest_suffices_and_a_repair_says_when_none_is_left(volume):
    config(volume.mount().point, "size=64M")
    volume.unmount()
    (volume.store / "MANIFEST").write_bytes(b"garbage" * 100)
    assert stored(volume.store) == {"size": "64M"}
    (volume.store / "MANIFEST.copy").unlink()
    assert "lsmfsck" in refusal("config", volume.store)
    assert "settings may be lost" in volume.fsck("-y", check=False).stdout
    assert not stored(volume.store)


def test_an_encrypted_store_hides_its_settings(mock, sandbox, volume):
    (key := sandbox.path / "key").write_text("a long enough secret")
    volume.check_options = ["--keyfile", key]
    config(volume.mount(f"encrypt,keyfile={key}").point, "compress=zstd")
    volume.unmount()
    assert "--keyfile" in refusal("config", volume.store)
    config(volume.store, "--keyfile", key, "size=64M", f"remote={URL}")
    assert cap(volume.mount(f"keyfile={key}")) == 64 * MIB
    push_a_file(volume, "file")
    assert not any(b"compress=" in data for data in [
        *mock.objects.values(), (volume.store / "MANIFEST").read_bytes()])


def test_later_daemons_have_the_settings(mock, volume):
    config(volume.mount().point, "supervise")
    volume.remount()
    config(volume.point, "size=64M", f"remote={URL}", "supervise=no")
    for replace in kill_daemon, lambda mount: lsmctl("restart", mount.point):
        replace(volume)
        assert cap(volume) == 64 * MIB
        assert state(volume.point, "supervise") == ("yes", "store", "waits")
        push_a_file(volume, "file")


@pytest.mark.root
def test_a_user_cannot_choose_where_roots_keys_go(mock, sandbox, volume):
    volume.store.mkdir()
    os.chown(volume.store, NOBODY, NOBODY)
    volume.mount("allow_other")
    command = [shutil.copy(tool("lsmctl"), sandbox.path), "config", volume.point]
    environment = os.environ | sandbox.guest_environment()
    as_nobody(*command, "compress=zstd", env=environment)
    assert "only root" in as_nobody(*command, f"remote={URL}", env=environment, check=False).stderr
    assert stored(volume.point) == {"compress": "zstd"}


@pytest.mark.root
def test_a_remount_compares_its_options_with_the_stored_ones(volume):
    config(volume.mount().point, "compress=zstd")
    run(LSMFS, "-o", "remount,compress=zstd", volume.point)
    result = run(LSMFS, "-o", "remount,compress=lz4", volume.point, check=False)
    assert result.returncode == 1 and "lsmctl config" in result.stderr


def test_a_read_only_mount_shows_settings_and_changes_none(volume):
    config(volume.mount().point, "compress=zstd")
    volume.remount("ro")
    assert state(volume.point, "ro") == ("yes", "option", "in force")
    assert "read-only" in refusal("config", volume.point, "compress=none")
    assert stored(volume.point) == {"compress": "zstd"}


def test_push_needs_its_destination_once(mock, sandbox, volume):
    assert "no remote yet" in refusal("push", volume.mount().point)
    lsmctl("push", volume.point, URL)
    (volume / "mounted").touch()
    assert lsmctl_json("push", volume.point)["url"] == URL
    (volume / "unmounted").touch()
    volume.unmount()
    assert lsmctl_json("push", volume.point)["url"] == URL
    assert set(contents(pulled(sandbox, URL).point)) == {"mounted", "unmounted"}

    config(volume.store, "remote=s3://bucket/other")
    assert lsmctl_json("push", volume.store)["url"] == "s3://bucket/other"


def test_list_knows_placed_stores_forks_and_pulls(mock, sandbox, volume):
    fork, pull, gone = (sandbox.path / name for name in ("a fork", "pull", "gone"))
    lsmctl("push", volume.mount().point, URL)
    for path in fork, gone:
        lsmctl("fork", volume.point, path)
    lsmctl("pull", URL, pull)
    volume.unmount()
    shutil.rmtree(gone)
    volume.store = fork
    volume.mount().unmount()
    listed = map(json.loads, lsmctl("list", "--json").stdout.splitlines())
    assert sorted(each["store"] for each in listed if each["state"] == "unmounted") == [
        str(fork), str(sandbox.path / "kv.store"), str(pull)]


def test_a_mount_that_hides_the_home_says_why_it_cannot_keep_a_remote(mock, volume, monkeypatch):
    monkeypatch.setenv("LSMFS_HOME", str(volume / "home"))
    assert "LSMFS_HOME" in refusal("config", volume.mount().point, f"remote={URL}")
    assert "remote_requests_total" not in lsmctl_json("stats", volume.point)
    assert stored(volume.point, "size=64M") == {"size": "64M"}
    assert not mock.requests
