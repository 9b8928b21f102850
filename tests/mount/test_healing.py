"""Healing from parity and from the backup: in a mount, by lsmctl scrub and by lsmfsck."""

import json
import os
import random

import pytest

from harness import MIB, TINY, remove_parity, wait_until
from s3_servers import BackupDirectory, contents, fill, lsmctl, lsmctl_json, pulled

URL = "s3://bucket/kv"
PLAIN = f"{TINY},parity=none"


def largest(store, pattern):
    return max(store.glob(pattern), key=lambda path: path.stat().st_size)


def flip(path):
    """In place, so that hard links share it. Returns what the file held."""
    sound = path.read_bytes()
    with open(path, "r+b") as file:
        file.seek(len(sound) // 2)
        file.write(bytes([sound[len(sound) // 2] ^ 1]))
    return sound


def blot(path, needle):
    path.write_bytes(path.read_bytes().replace(needle, bytes(len(needle))))


def holds(path, data):
    return path.exists() and path.read_bytes() == data


def scrub(volume, *arguments, status=0):
    """The findings, and the counts."""
    result = lsmctl("scrub", volume.point, "--rate", 0, "--json", *arguments, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    *findings, counts = map(json.loads, result.stdout.splitlines())
    return findings, counts


def fsck(volume, *arguments, status):
    result = volume.fsck("--json", *arguments, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return json.loads(result.stdout)


def filled(sandbox, options):
    """Not mounted, and holding `files`."""
    volume = sandbox.volume(options=options).mount()
    volume.files = fill(volume, 3 * MIB)
    volume.unmount()
    return volume


@pytest.fixture
def pushed(mock, sandbox, request):
    """Pushed by hand, to `backup`."""
    volume = filled(sandbox, PLAIN)
    is_bucket = getattr(request, "param", "bucket") == "bucket"
    volume.backup = mock if is_bucket else BackupDirectory(sandbox.path / "backup")
    volume.url = URL if is_bucket else volume.backup.url
    lsmctl("push", volume.store, volume.url)
    return volume


for_any_backup = pytest.mark.parametrize("pushed", ["bucket", "directory"], indirect=True)


@for_any_backup
def test_a_mount_heals_what_it_reads_and_spares_a_fork(pushed, sandbox):
    fork = sandbox.path / "fork"
    lsmctl("fork", pushed.store, fork)
    segment, table = largest(pushed.store, "*.log"), largest(pushed.store, "*.sst")
    sound = {segment: flip(segment), table: table.read_bytes()}
    damaged = segment.read_bytes()
    table.unlink()

    pushed.mount("ro")
    assert contents(pushed.point) == pushed.files
    assert holds(segment, damaged) and not table.exists()

    pushed.remount()
    assert contents(pushed.point) == pushed.files
    wait_until(lambda: all(holds(*item) for item in sound.items()), "the healing")
    assert "healed from the backup" in lsmctl("events", pushed.point).stdout
    assert holds(fork / segment.name, damaged)


def test_scrub_heals_both_ways(pushed, mock, sandbox):
    segment, other = sorted(pushed.store.glob("*.log"))[:2]
    (key,) = (key for key, data in mock.objects.items() if data == other.read_bytes())
    sound, mock.objects[key] = flip(segment), mock.objects[key][::-1]
    pushed.mount(f"remote={URL}")

    findings, counts = scrub(pushed, "--heal")
    assert {(f["level"], f["source"]) for f in findings} == {("healed", "backup"), ("healed", "store")}
    assert (counts["healed"], counts["problems"]) == (2, 0) and holds(segment, sound)
    assert lsmctl("scrub", pushed.point, "--heal").stdout.endswith("problems: 0, healed: 0\n")
    assert contents(pulled(sandbox, URL).point) == pushed.files


def delete_sealed_segment(volume):
    largest(volume.store, "*.log").unlink()


def damage_manifest(volume):
    """Not by deleting it: the mount would mend that by itself, perhaps before the scrub."""
    with open(volume.store / "MANIFEST.copy", "r+b") as file:
        file.write(b"rot")


@pytest.mark.parametrize("harm", [delete_sealed_segment, damage_manifest])
def test_what_a_scrub_mends_from_the_mount_needs_no_repair(sandbox, harm):
    volume = filled(sandbox, PLAIN).mount()
    assert contents(volume.point) == volume.files
    harm(volume)
    findings, counts = scrub(volume, "--heal")
    assert {(f["level"], f["source"]) for f in findings} == {("healed", "store")}
    assert (counts["healed"], counts["problems"]) == (len(findings), 0)

    harm(volume)
    result = lsmctl("scrub", volume.point, "--rate", 0, check=False)
    assert result.returncode == 1 and "nothing is lost" in result.stderr
    volume.unmount()
    fsck(volume, status=0)
    assert contents(volume.mount().point) == volume.files


def test_a_read_only_mount_only_says_what_can_be_healed(pushed):
    segment = largest(pushed.store, "*.log")
    flip(segment)
    pushed.mount("ro")
    pushed.check_at_end = False

    (finding,), counts = scrub(pushed, status=1)
    assert (finding["level"], finding["file"], finding["source"]) == ("problem", segment.name, "backup")
    assert (counts["problems"], counts["healable"]) == (1, 1)
    assert "scrub --heal" in lsmctl("scrub", pushed.point, check=False).stderr
    assert "read-only" in lsmctl("scrub", pushed.point, "--heal", check=False).stderr


@pytest.mark.parametrize("pushed", ["directory"], indirect=True)
def test_an_object_on_a_disk_that_is_pushed_by_hand_goes_with_the_next_push(pushed, sandbox):
    flip(max(pushed.backup.files(), key=lambda path: path.stat().st_size))
    pushed.mount()
    (finding,), _ = scrub(pushed, "--heal", status=1)
    assert "next push" in finding["text"]
    lsmctl("push", pushed.point)
    assert scrub(pushed, "--heal")[0] == []
    assert contents(pulled(sandbox, pushed.url).point) == pushed.files


@for_any_backup
def test_lsmfsck_heals_and_waits_for_a_backup_that_is_away(pushed, sandbox):
    segment, table = largest(pushed.store, "*.log"), largest(pushed.store, "*.sst")
    sound = {segment: flip(segment), table: flip(remove_parity(table))}
    before = sandbox.tree()
    report = fsck(pushed, status=4)
    assert {(f["file"], f["source"]) for f in report["findings"]} == {
        (segment.name, "backup"), (table.name, "backup")}
    assert "lsmfsck -y heals the store" in pushed.fsck(check=False).stdout
    assert sandbox.tree() == before

    pushed.backup.go_down()
    assert "may yet heal" in pushed.fsck(check=False).stdout
    assert "--no-backup" in fsck(pushed, "-y", status=8)["error"]
    pushed.backup.recover()
    assert sandbox.tree() == before

    report = fsck(pushed, "-y", status=1)
    assert (report["healed"], report["repairs"]) == (2, 2)
    assert all(holds(*item) for item in sound.items())


@pytest.mark.parametrize("pushed", ["directory"], indirect=True)
@pytest.mark.parametrize("victims", ["*.log", "*.pack"])
def test_reclamation_copies_no_damage_that_a_backup_which_is_away_can_heal(pushed, victims):
    def drop(numbers):
        for number in numbers:
            (pushed / f"part-{number}").unlink()
            del pushed.files[f"part-{number}"]
        lsmctl("compact", pushed.point)

    pushed.mount()
    for number in range(64):
        pushed.files[f"part-{number}"] = random.Random(number).randbytes(MIB // 32)
        (pushed / f"part-{number}").write_bytes(pushed.files[f"part-{number}"])
    pushed.remount()
    if victims == "*.pack":
        drop(number for number in range(64) if number % 4 > 1)
    pushed.unmount()
    lsmctl("push", pushed.store)

    needle = pushed.files["part-32"][:64]
    (victim,) = (path for path in pushed.store.glob(victims) if needle in path.read_bytes())
    blot(victim, needle)
    pushed.backup.go_down()
    pushed.mount()
    drop(number for number in range(64) if number % 16 and f"part-{number}" in pushed.files)
    pushed.unmount()

    pushed.backup.recover()
    assert fsck(pushed, "-y", status=1)["healed"] == 1
    assert contents(pushed.mount().point) == pushed.files


@pytest.mark.parametrize("pattern", ["*.log", "*.sst"])
def test_lsmfsck_renames_swapped_files_without_a_backup(sandbox, pattern):
    volume = filled(sandbox, PLAIN)
    one, other = sorted(volume.store.glob(pattern))[:2]
    sound = {one: one.read_bytes(), other: other.read_bytes()}
    one.write_bytes(sound[other])
    other.write_bytes(sound[one])

    before = sandbox.tree()
    said = {f["file"]: f["text"] for f in fsck(volume, status=4)["findings"][:2]}
    assert f"under the name {other.name}" in said[one.name] and sandbox.tree() == before
    assert fsck(volume, "-y", status=1)["repairs"] == 2
    assert all(holds(*item) for item in sound.items())
    assert contents(volume.mount().point) == volume.files


@pytest.mark.parametrize("pattern", ["*.log", "*.sst"])
def test_lsmfsck_takes_a_file_that_another_has_replaced_from_the_backup(pushed, pattern):
    one, other = sorted(pushed.store.glob(pattern))[:2]
    sound = {one: one.read_bytes(), other: other.read_bytes()}
    one.write_bytes(sound[other])

    assert fsck(pushed, "-y", status=1)["healed"] == 1
    assert all(holds(*item) for item in sound.items())
    assert holds(one.with_name(f"{one.name}.damaged"), sound[other])


@pytest.mark.parametrize("pushed", ["directory"], indirect=True)
def test_nothing_is_given_up_because_the_way_to_the_backup_is_damaged(pushed):
    flip(pushed.store / "REMOTE")
    flip(largest(pushed.store, "*.log"))
    assert "remote=BACKUP,takeover" in fsck(pushed, "-y", status=8)["error"]

    pushed.mount(f"remote={pushed.url},takeover")
    assert scrub(pushed, "--heal")[1]["problems"] == 0
    assert contents(pushed.point) == pushed.files


@pytest.mark.parametrize("pushed", ["directory"], indirect=True)
@pytest.mark.parametrize("harm, options", [("blot", []), ("remove", []), ("remove", ["--evicted"])])
def test_a_pull_salvages_all_but_the_damage(pushed, sandbox, harm, options):
    needle = pushed.files["file-0-3"][MIB // 8:][:64]
    (victim,) = (path for path in pushed.backup.files() if needle in path.read_bytes())
    blot(victim, needle) if harm == "blot" else victim.unlink()
    copy = sandbox.volume("copy")
    assert "--salvage" in lsmctl("pull", pushed.url, copy.store, *options, check=False).stderr
    result = lsmctl("pull", pushed.url, copy.store, "--salvage", *options, check=False)
    assert result.returncode == 1 and " 1 of its " in result.stderr

    report = copy.fsck("-y", check=False)
    lost = {name for name in pushed.files if f"/{name}, bytes" in report.stdout}
    assert report.returncode == 1 and 1 <= len(lost) <= (1 if harm == "blot" else 4)
    copy.mount()
    assert all(holds(copy / name, pushed.files[name]) for name in pushed.files.keys() - lost)
    copy.unmount()
    assert "takeover" in lsmctl("push", copy.store, pushed.url, check=False).stderr


def test_parity_heals_the_files_that_a_manifest_is_rebuilt_from(sandbox):
    volume = filled(sandbox, f"{TINY},parity=5")
    for path in volume.store.glob("MANIFEST*"):
        path.unlink()
    # One sound header shows that the directory is a store.
    _, *victims = sorted(path.with_suffix("") for path in volume.store.glob("*.parity"))
    for path in victims:
        path.write_bytes(bytes(len(path.read_bytes()[:4096])) + path.read_bytes()[4096:])

    assert fsck(volume, "-y", status=1)["healed"] == len(victims) > 2
    assert contents(volume.mount().point) == volume.files


def test_lsmfsck_can_do_without_the_backup(pushed, mock):
    flip(largest(pushed.store, "*.log"))
    mock.requests.clear()
    assert fsck(pushed, "-y", "--no-backup", status=1)["healed"] == 0
    assert not mock.requests


def test_parity_comes_before_the_backup_and_needs_no_key(mock, sandbox):
    key = sandbox.path / "key"
    key.write_bytes(os.urandom(32))
    key.chmod(0o600)
    volume = filled(sandbox, f"{TINY},parity=5,encrypt,keyfile={key},remote={URL}")
    volume.check_options = ["--keyfile", key]
    segment = largest(volume.store, "*.log")
    sound = flip(segment)

    (finding,) = fsck(volume, "--no-key", status=4)["findings"]
    assert (finding["file"], finding["source"]) == (segment.name, "parity")
    report = fsck(volume, "-p", "-f", *volume.check_options, status=1)
    assert [f["source"] for f in report["findings"] if f["level"] == "repair"] == ["parity"]
    assert holds(segment, sound)

    flip(segment)
    volume.mount()
    assert [f["source"] for f in scrub(volume, "--heal")[0]] == ["parity"]
    assert holds(segment, sound)


def test_lost_manifests_and_damage_together_lose_nothing(pushed):
    flip(largest(pushed.store, "*.log"))
    for manifest in pushed.store.glob("MANIFEST*"):
        manifest.unlink()
    pushed.fsck("-y", check=False)
    assert contents(pushed.mount().point) == pushed.files


def test_a_scheduled_scrub_heals_and_goes_on_after_a_remount(pushed):
    def stats():
        return lsmctl_json("stats", pushed.point)

    segment = largest(pushed.store, "*.log")
    sound = flip(segment)
    pushed.mount()
    assert "scrub_running" not in stats()

    # At this rate it gets through the tables, and no further.
    lsmctl("config", pushed.point, "scrub_rate=32K", "scrub_interval=30d")
    done = wait_until(lambda: stats()["scrub_done_bytes"], "the first steps")
    pushed.remount("scrub_rate=1")
    assert (stats()["scrub_running"], stats()["scrub_done_bytes"]) == (1, done)
    assert "running" in lsmctl("stats", pushed.point).stdout

    lsmctl("config", pushed.point, "scrub_rate=0")
    pushed.remount()
    ended = wait_until(lambda: stats()["scrub_last_timestamp_seconds"], "the end")
    assert holds(segment, sound) and stats()["scrub_last_problems"] == 0

    pushed.remount()
    assert (stats()["scrub_running"], stats()["scrub_next_timestamp_seconds"]) == (0, ended + 30 * 86400)
    assert "; next at " in lsmctl("stats", pushed.point).stdout
