"""push, pull and mounts with a remote: the mock server with its faults, and a directory."""

import errno
import json
import os
import re
import signal
import subprocess

import pytest

from harness import LSMFS, MIB, SLOWDOWN, TIMEOUT_S, TINY, run, tool, wait_until
from s3_mock import KEY_ID, SECRET
from s3_servers import (contents, fill, for_any_remote, for_any_remote_in_the_soak, lsmctl,
                        lsmctl_json, pulled)

URL = "s3://bucket/kv"
REMOTE = f"remote={URL}"
HEAD = "(?i)head$"
FOREVER = float("inf")


def refused(*command, saying, status=1):
    result = run(*command, check=False)
    assert (result.returncode, saying in result.stderr) == (status, True), result.stderr
    assert SECRET not in result.stdout + result.stderr
    return result


def largest(mock):
    return max(mock.objects, key=lambda key: len(mock.objects[key]))


@pytest.fixture
def source(mock, sandbox):
    """Mounted without a bucket, and holding `files`."""
    volume = sandbox.volume(options=TINY).mount()
    volume.files = fill(volume, 4 * MIB)
    return volume


@pytest.fixture
def evicted(remote, sandbox, monkeypatch):
    """Not mounted; most of `files` is only in the bucket."""
    monkeypatch.setenv("LSMFS_S3_TIMEOUT", str(3 * SLOWDOWN))
    volume = sandbox.volume(options=TINY).mount(f"remote={remote.url},local=4M")
    volume.files = fill(volume, 8 * MIB)
    lsmctl("snapshot", "create", volume.point, "filled")
    lsmctl("sync", "--remote", volume.point)
    wait_until(lambda: lsmctl_json("stats", volume.point)["evicted_bytes"] > 4 * MIB, "eviction")
    volume.unmount()
    return volume


@pytest.mark.parametrize("mounted", [True, False])
@for_any_remote
def test_a_pull_restores_what_was_pushed_with_its_snapshots(source, sandbox, mounted, remote):
    lsmctl("snapshot", "create", source.point, "before")
    (source / "later").write_bytes(b"later")
    if not mounted:
        source.unmount()
    assert f"{remote.url} is up to date: sent " in lsmctl("push", source.store, remote.url + "/").stdout
    assert lsmctl_json("push", source.store, remote.url)["moved_bytes"] < 10_000

    copy = pulled(sandbox, remote.url)
    assert contents(copy.point) == {**source.files, "later": b"later"}
    assert contents(copy / ".snapshots/before") == source.files
    assert contents(pulled(sandbox, remote.url, "--snapshot", "before").point) == source.files
    refused(tool("lsmctl"), "pull", remote.url, copy.store, saying=str(copy.store))


def test_a_mounted_store_is_pushed_with_the_callers_keys(source, mock, monkeypatch):
    mock.secret, mock.token = "newer", "token" * 500
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", mock.secret)
    monkeypatch.setenv("AWS_SESSION_TOKEN", mock.token)
    assert lsmctl_json("push", source.point, URL)["sent_bytes"] > 4 * MIB
    assert not any(b"newer" in path.read_bytes() or b"tokentoken" in path.read_bytes()
                   for path in source.store.iterdir())


def test_transfers_get_through_faults_and_lost_replies(source, mock, sandbox):
    mock.page_size = 2
    lsmctl("push", source.point, URL)
    source.files |= fill(source, 3 * MIB, seed=1)
    mock.fail("lose_reply", method="PUT", key=HEAD)
    mock.fail("error", 409, "ConditionalRequestConflict", method="PUT", key=HEAD)
    mock.fail("error", 503, "SlowDown", times=3)
    mock.fail("lose_reply", method="PUT", times=3)
    lsmctl("push", source.point, URL)
    mock.fail("cut_reply", times=3)
    assert contents(pulled(sandbox, URL).point) == source.files
    assert mock.all_faults_were_met()


def on_a_terminal(*command):
    """What it writes to standard error."""
    screen, terminal = os.openpty()
    subprocess.run(command, stderr=terminal, timeout=TIMEOUT_S, check=True)
    os.write(terminal, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    return shown.decode()


def test_slow_transfers_show_their_progress(source, mock, sandbox):
    mock.fail("hold", 0.5, method="PUT", key="files/")
    assert re.search(r"pushing: \d+%", on_a_terminal(tool("lsmctl"), "push", source.point, URL))
    mock.fail("hold", 0.5, key="files/")
    assert re.search(r"pulling: \d+%", on_a_terminal(tool("lsmctl"), "pull", URL, sandbox.path / "copy"))


def test_interrupted_transfers_resume(source, mock, sandbox):
    source.unmount()
    mock.fail("error", 403, "AccessDenied", method="PUT", key=HEAD, times=FOREVER)
    mock.faults[-1].condition = lambda: sum(map(len, mock.objects.values())) > 4 * MIB
    refused(tool("lsmctl"), "push", source.store, URL, saying="denies access")
    mock.recover()
    assert lsmctl_json("push", source.store, URL)["sent_bytes"] < MIB

    copy = sandbox.volume("copy")
    mock.requests.clear()
    mock.fail("error", 403, "AccessDenied", times=FOREVER)
    mock.faults[-1].condition = lambda: MIB < sum(len(mock.objects.get(key, b""))
                                                  for _, key in mock.requests[:-1])
    refused(tool("lsmctl"), "pull", URL, copy.store, saying="denies access")
    refused(LSMFS, copy.store, copy.point, saying=str(copy.store))
    mock.recover()
    result = lsmctl_json("pull", URL, copy.store)
    assert result["received_bytes"] < result["bytes"]
    assert contents(copy.mount().point) == source.files


def test_killing_a_push_leaves_the_last_one(source, mock, sandbox):
    """The server holds one request back, so each kill meets the push at a known step."""
    source.unmount()
    lsmctl("push", source.store, URL)
    committed = source.files
    for seed, (action, method, key, commits) in enumerate([
            ("hang", "PUT", "files/", False), ("withhold_reply", "PUT", "files/", False),
            ("hang", "PUT", HEAD, False), ("withhold_reply", "PUT", HEAD, True),
            ("withhold_reply", "DELETE", "", True)], start=1):
        for path in source.mount().point.iterdir():
            path.unlink()
        files = fill(source, MIB, seed)
        lsmctl("compact", source.point)
        source.unmount()

        mock.hanging.clear()
        mock.fail(action, method=method, key=key)
        with subprocess.Popen([tool("lsmctl"), "push", "--grace=0", source.store, URL]) as push:
            wait_until(lambda: mock.hanging.is_set() or push.poll() is not None, "the request")
            push.kill()
        assert push.returncode == -signal.SIGKILL

        committed = files if commits else committed
        run(tool("lsmfsck"), URL)
        assert contents(pulled(sandbox, URL).point) == committed
    lsmctl("push", source.store, URL)
    assert contents(pulled(sandbox, URL).point) == files


def matches_only_bare_tags(given, tag):
    return given == tag.strip('"')


@pytest.mark.parametrize("salted", [False, True])
def test_a_server_that_matches_only_bare_tags_takes_pushes_and_fences(source, mock, sandbox, salted):
    mock.matches, mock.salts_tags = matches_only_bare_tags, salted
    for seed in 1, 2:
        source.files |= fill(source, 1000, seed)
        lsmctl("push", source.point, URL, "--grace=0")
    source.remount(REMOTE)
    source.files |= fill(source, 1000, seed=3)
    lsmctl("sync", "--remote", source.point)

    copy = pulled(sandbox, URL)
    source.files |= fill(copy, 1000, seed=4)
    lsmctl("push", copy.point, URL)
    (source / "late").write_bytes(b"late")
    refused(LSMFS, "-u", source.point, saying="takeover")
    assert source.wait() == 1
    assert contents(pulled(sandbox, URL).point) == source.files


@pytest.mark.parametrize("matches", [lambda given, tag: False, lambda given, tag: '"' not in given],
                         ids=["no tag matches", "any bare tag matches"])
def test_a_server_with_no_sound_if_match_is_refused_at_the_first_push(source, mock, matches):
    mock.matches = matches
    refused(tool("lsmctl"), "push", source.point, URL, saying="conditional writes (If-Match)")
    assert list(mock.objects) == ["kv/probe"]


def test_a_lost_reply_to_the_probe_does_not_condemn_the_server(source, mock):
    mock.salts_tags = True
    mock.fail("lose_reply", method="PUT", key="probe")
    mock.faults[-1].condition = lambda: "kv/probe" in mock.objects
    lsmctl("push", source.point, URL)
    assert mock.all_faults_were_met()


@pytest.mark.parametrize("condition", ["If-Match", "If-None-Match"])
def test_a_server_that_ignores_a_condition_is_refused(source, mock, sandbox, condition):
    mock.ignores = [condition]
    refused(tool("lsmctl"), "push", source.point, URL, saying="conditional")
    source.unmount()
    refused(LSMFS, *source.arguments(REMOTE), saying="conditional")


@for_any_remote
def test_a_second_writer_needs_a_takeover_which_fences_the_first(source, sandbox, remote):
    source.remount(f"remote={remote.url}")
    lsmctl("sync", "--remote", source.point)
    fork = sandbox.volume("fork")
    lsmctl("fork", source.point, fork.store)
    refused(tool("lsmctl"), "push", fork.store, remote.url, saying="takeover")
    refused(LSMFS, *fork.arguments(f"remote={remote.url}"), saying="takeover")
    refused(LSMFS, "-o", f"remote={remote.url}", sandbox.path / "new", fork.point, saying="`lsmctl pull` it")
    assert not (sandbox.path / "new").exists()
    lsmctl("push", fork.store, remote.url, "--takeover")

    (source / "late").write_bytes(b"late")
    refused(tool("lsmctl"), "sync", "--remote", source.point, saying=remote.url)
    assert "taken the bucket over" in lsmctl("stats", source.point).stdout
    refused(LSMFS, "-u", source.point, saying="takeover")
    assert source.wait() == 1
    assert contents(pulled(sandbox, remote.url).point) == source.files


@for_any_remote_in_the_soak
def test_changes_are_pushed_unasked_and_at_the_unmount(source, sandbox, remote):
    source.remount(f"remote={remote.url},push_interval=100ms")
    source.files |= fill(source, 1000, seed=1)
    wait_until(lambda: lsmctl_json("stats", source.point)["remote_current"], "a push")
    assert contents(pulled(sandbox, remote.url).point) == source.files

    source.remount(f"remote={remote.url},push_interval=1h")
    source.files |= fill(source, 1000, seed=2)
    source.unmount()
    assert contents(pulled(sandbox, remote.url).point) == source.files


@for_any_remote_in_the_soak
def test_work_goes_on_in_an_outage_and_the_lag_is_told(source, remote, sandbox):
    source.remount(f"remote={remote.url},unmount_wait=300ms")
    lsmctl("sync", "--remote", source.point)
    assert "lag 0.0 s, 0 B unsent" in lsmctl("stats", source.point).stdout

    remote.go_down()
    source.files |= fill(source, 2 * MIB, seed=1)
    refused(tool("lsmctl"), "sync", "--remote", "--timeout=0.3", source.point, saying="lacks 2.0")
    figures = lsmctl_json("stats", source.point)
    assert figures["remote_lag_seconds"] >= 0.3 and figures["remote_unsent_bytes"] >= 2 * MIB
    assert "\nlsmfs_remote_lag_seconds " in lsmctl("stats", "--prometheus", source.point).stdout
    heading, line = lsmctl("stats", "--count=1", source.point).stdout.splitlines()
    assert "lag s" in heading and float(line.split()[12]) >= 1

    assert "MiB unsent" in refused(LSMFS, "-u", source.point, saying=f"{remote.url} lacks").stderr
    assert source.wait() == 1
    remote.recover()
    source.mount(f"remote={remote.url}").unmount()
    assert contents(pulled(sandbox, remote.url).point) == source.files


@for_any_remote_in_the_soak
def test_evicted_data_gives_eio_in_an_outage_and_comes_back(evicted, remote):
    evicted.mount(f"remote={remote.url},local=4M")
    remote.go_down()
    with pytest.raises(OSError) as failure:
        contents(evicted.point)
    assert failure.value.errno == errno.EIO
    assert remote.endpoint in evicted.log.read_text()
    remote.recover()
    wait_until(lambda: run("cat", *evicted.point.iterdir(), check=False).returncode == 0, "reads")
    assert contents(evicted.point) == evicted.files


@for_any_remote_in_the_soak
def test_what_was_fetched_reads_without_the_remote(evicted, remote):
    evicted.mount(f"remote={remote.url},local=12M")
    (evicted / "journey").mkdir()
    for name in "file-0-0", "file-0-1":
        (evicted / name).rename(evicted / "journey" / name)
    assert "\nevicted      1.0 MiB" in lsmctl("info", evicted / "journey/file-0-0").stdout
    refused(tool("lsmctl"), "fetch", evicted.point, saying="raise local=")

    planned = lsmctl_json("fetch", "--dry-run", evicted / "journey")["fetched_bytes"]
    assert lsmctl_json("fetch", evicted / "journey")["fetched_bytes"] == planned >= 2 * MIB
    lsmctl("fetch", evicted / ".snapshots/filled/file-0-2")
    fill(evicted, 8 * MIB, seed=1)
    lsmctl("sync", "--remote", evicted.point)
    assert lsmctl_json("info", evicted / "file-0-2")["evicted_bytes"] == 0

    evicted.remount()
    remote.go_down()
    assert contents(evicted / "journey").items() < evicted.files.items()
    assert (evicted / "file-0-2").read_bytes() == evicted.files["file-0-2"]
    refused(tool("lsmctl"), "fetch", evicted / "file-0-5", saying=remote.endpoint)
    remote.recover()


@for_any_remote
def test_the_checker_tells_evicted_files_from_lost_ones(evicted, remote):
    assert re.search(r"clean: .*; \d+ evicted files\n", evicted.fsck().stdout)

    remote.go_down()
    result = evicted.fsck("-y", "--json", check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["problems"], report["repairs"]) == (8, 0, 0)
    assert report["unread_files"] == report["evicted_files"] > 0
    remote.recover()
    evicted.fsck()

    remote.lose_objects_over(MIB // 2)
    result = evicted.fsck(check=False)
    assert result.returncode == 4 and "/file-0-0" in result.stdout
    assert evicted.fsck("-y", check=False).returncode == 1


@for_any_remote
def test_the_tools_find_evicted_files_by_what_the_store_saved(evicted, sandbox, monkeypatch, remote):
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["AWS_ENDPOINT_URL"] + "/elsewhere")
    assert "evicted" in run(tool("lsmdump"), "levels", evicted.store).stdout
    run(tool("lsmdump"), "extract", evicted.store, "/", sandbox.path / "out")
    assert contents(sandbox.path / "out") == evicted.files

    fork = sandbox.volume("fork")
    lsmctl("fork", evicted.store, fork.store)
    assert contents(fork.mount().point) == evicted.files

    evicted.mount()
    assert "only in a bucket" in evicted.log.read_text()
    (evicted / "later").write_bytes(b"later")
    evicted.unmount()
    lsmctl("rollback", evicted.store, "filled")
    assert contents(evicted.mount("ro").point) == evicted.files


@pytest.mark.root
def test_another_users_store_does_not_choose_roots_server(evicted, mock):
    run("chown", "-R", "nobody", evicted.store)
    before = len(mock.requests)
    assert evicted.fsck(check=False).returncode == 8
    assert len(mock.requests) == before
    evicted.fsck("--endpoint", mock.endpoint)
    evicted.check_at_end = False


@for_any_remote_in_the_soak
def test_a_store_larger_than_the_disk_is_pulled_without_its_data(evicted, sandbox, remote):
    copy = sandbox.volume("copy")
    assert lsmctl_json("pull", "--evicted", remote.url, copy.store)["received_bytes"] < 4 * MIB
    assert contents(copy.mount(f"remote={remote.url},local=4M").point) == evicted.files


def test_a_pull_warns_only_if_the_original_needs_the_remote(evicted, sandbox, remote):
    def warnings(url, name):
        return lsmctl("pull", url, sandbox.path / name, check=False).stderr

    assert "push this copy elsewhere" in warnings(remote.url, "copy")
    lsmctl("push", sandbox.path / "copy", sandbox.path / "elsewhere", "--create")
    assert warnings(sandbox.path / "elsewhere", "second") == ""


def test_a_bucket_is_read_and_checked_in_place(source, mock, sandbox):
    source.files |= fill(source, 12 * MIB, seed=1)
    lsmctl("push", source.point, URL)
    mock.requests.clear()
    reader = sandbox.bucket(URL).mount()
    assert lsmctl_json("stats", reader.point)["remote_received_bytes_total"] < 8 * MIB
    assert contents(reader.point) == source.files
    with pytest.raises(OSError, match="Read-only"):
        (reader / "new").touch()
    assert URL in lsmctl("list").stdout
    assert run(tool("lsmfsck"), URL).stdout.startswith(f"{URL}: clean")
    run(tool("lsmdump"), "extract", URL, "/", sandbox.path / "out")
    assert contents(sandbox.path / "out") == source.files
    assert {method for method, _ in mock.requests} == {"GET"}

    key = largest(mock)
    data = bytearray(mock.objects[key])
    data[len(data) // 2] ^= 1
    mock.objects[key] = bytes(data)
    assert run(tool("lsmfsck"), URL, check=False).returncode == 4
    refused(tool("lsmctl"), "pull", URL, sandbox.path / "copy", saying="damaged")


@for_any_remote_in_the_soak
def test_a_reader_that_outlives_the_grace_period_gets_errors(source, remote, sandbox):
    source.files |= fill(source, 12 * MIB, seed=1)
    lsmctl("push", source.point, remote.url)
    patient, late = (sandbox.bucket(remote.url).mount() for _ in range(2))
    for name in source.files:
        (source / name).write_bytes(b"other")
    lsmctl("compact", source.point)
    assert lsmctl_json("push", source.point, remote.url)["deleted_objects"] == 0
    assert contents(patient.point) == source.files

    wait_until(lambda: lsmctl_json("push", source.point, remote.url, "--grace=0")["deleted_objects"], "a sweep")
    failures = 0
    for name, data in source.files.items():
        try:
            assert (late / name).read_bytes() == data
        except OSError as error:
            assert error.errno == errno.EIO
            failures += 1
    assert failures > 0


def test_options_stand_in_for_the_environment(source, mock, sandbox, monkeypatch):
    keys = sandbox.path / "keys"
    keys.write_text(f"[default]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}\n"
                    "region=eu-west-1\n")
    mock.region = "eu-west-1"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{mock.endpoint}/elsewhere")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    monkeypatch.chdir(sandbox.path)
    source.remount(f"{REMOTE},endpoint={mock.endpoint},credentials=keys")
    source.unmount()
    run(tool("lsmfsck"), "--endpoint", mock.endpoint, "--credentials", keys, URL)
    for command in "html", "summary":
        run(tool("lsmdump"), command, "--endpoint", mock.endpoint, "--credentials", keys, URL)
    copy = pulled(sandbox, URL, "--endpoint", mock.endpoint, "--credentials", keys)
    assert contents(copy.point) == source.files


def test_every_program_names_a_wrong_key_bucket_or_prefix(source, sandbox, monkeypatch):
    point = sandbox.volume("other").point
    for url, secret, saying in (("s3://absent/kv", SECRET, "no bucket absent"),
                                (URL, SECRET + "x", "secret access key is wrong"),
                                (URL, SECRET, URL)):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        refused(tool("lsmctl"), "pull", url, sandbox.path / "new", saying=saying)
        refused(tool("lsmfsck"), url, saying=saying, status=8)
        refused(tool("lsmdump"), "levels", url, saying=saying, status=2)
        refused(LSMFS, "-o", "ro", url, point, saying=saying)
        if saying != URL:
            refused(tool("lsmctl"), "push", source.point, url, saying=saying)
            refused(LSMFS, "-o", f"remote={url}", sandbox.path / "new", point, saying=saying)
        assert not (sandbox.path / "new").exists()


@pytest.mark.parametrize("arguments, saying, status", [
    ([URL], "only be mounted with -o ro", 1),
    (["-o", "local=1G"], "needs remote=", 1),
    (["-o", "takeover"], "needs a writable mount", 1),
    (["-o", "remote=http://bucket/kv"], "s3://BUCKET/PREFIX", 1),
    (["-o", f"remote=s3://id:{SECRET}@bucket"], "holds no key", 1),
    (["-o", f"{REMOTE},push_interval=soon"], "takes a time", 2),
    (["-o", f"{REMOTE},credentials=/absent"], "/absent", 1),
    (["-o", "remote"], "remote= takes", 2),
    (["-o", f"secret={SECRET}"], "unknown option 'secret", 2)], ids=range(9))
def test_a_wrong_mount_is_refused_before_anything_is_touched(mock, sandbox, volume, arguments,
                                                             saying, status):
    before = sandbox.tree()
    refused(LSMFS, *arguments, volume.point, saying=saying, status=status)
    assert sandbox.tree() == before and not mock.requests


def test_a_wrong_command_is_refused(source):
    refused(tool("lsmctl"), "sync", "--remote", source.point, saying="not mounted with remote=")
    refused(tool("lsmctl"), "push", URL, source.point, saying="the store comes first")
    refused(tool("lsmctl"), "pull", source.point, URL, saying="the URL comes first")
    refused(tool("lsmfsck"), "-y", URL, saying="pull it first", status=16)
    source.remount("ro")
    refused(tool("lsmctl"), "push", source.point, URL, saying="read-only")
