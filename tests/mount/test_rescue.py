"""Damage is never passed over in silence, and what is still somewhere is not given up."""

import errno
import json
import mmap
import os
import random

import pytest

from harness import LSMFS, MIB, TINY, opened, remove_parity, run, wait_until
from s3_servers import contents, fill, lsmctl, lsmctl_json



def write_files(volume, count=300):
    """Of which half compress. Each has a neighbour in the log that is deleted, for a long map."""
    generator = random.Random(1)
    files = {f"f{number}": generator.randbytes(generator.randrange(3000, 9000)) * (1 + number % 2)
             for number in range(count)}
    for name, data in files.items():
        (volume / name).write_bytes(data)
        (volume / f"{name}.dead").write_bytes(generator.randbytes(20000))
    lsmctl("sync", volume.point)
    for name in files:
        (volume / f"{name}.dead").unlink()
    return files


def unreadable(volume, files):
    """The others must be right."""
    names = set()
    for name, data in files.items():
        try:
            assert (volume / name).read_bytes() == data
        except OSError as error:
            assert error.errno == errno.EIO
            names.add(name)
    return names


def flip(path, offset):
    data = bytearray(remove_parity(path).read_bytes())
    data[offset] ^= 0xFF
    path.write_bytes(data)


def largest(volume, pattern):
    return max(volume.store.glob(pattern), key=lambda path: path.stat().st_size)


def scrub(volume):
    """The exit status, and the problems."""
    result = lsmctl("scrub", volume.point, "--json", check=False)
    *findings, counts = map(json.loads, result.stdout.splitlines())
    assert (counts["problems"] > 0) == (result.returncode == 1)
    assert (counts["problems"] > counts["healable"]) == ("lsmfsck -y" in result.stderr)
    return result.returncode, [finding for finding in findings if finding["level"] == "problem"]


def put_back(volume, template):
    volume.store.mkdir(exist_ok=True)
    for name, data in template["store"].items():
        (volume.store / name).write_bytes(data)


@pytest.fixture(scope="module")
def template():
    """The files and the store's bytes, once a test has made them."""
    return {}


@pytest.fixture
def packed(volume, template):
    """Not mounted. All of `files` is in one pack, and in the snapshot "one"."""
    if not template:
        files = write_files(volume.mount("noatime"))
        lsmctl("compact", volume.point)
        lsmctl("snapshot", "create", volume.point, "one")
        volume.unmount()
        template.update(files=files, store={path.name: path.read_bytes()
                                            for path in volume.store.iterdir()
                                            if not path.name.startswith("RESERVE")})
    put_back(volume, template)
    volume.files = dict(template["files"])
    (volume.pack,) = volume.store.glob("*.pack")
    return volume


def test_a_scrub_fails_until_a_recorded_loss_is_repaired(packed):
    (packed.mount("noatime") / "f7").chmod(0o400)
    packed.unmount()
    flip(max(packed.store.glob("*.sst")), 95)
    lsmctl("compact", packed.mount("noatime").point)
    assert unreadable(packed, packed.files) == {"f7"}
    assert scrub(packed)[0] == 1

    packed.unmount()
    assert packed.fsck("-y", check=False).returncode == 1
    assert scrub(packed.mount()) == (0, [])


@pytest.mark.parametrize("pattern", ["*.sst", "*.pack"])
@pytest.mark.parametrize("harm", ["deleted", "cut", "rotten", "copied"])
def test_a_scrub_saves_a_file_that_only_a_descriptor_holds(packed, pattern, harm):
    assert unreadable(packed.mount("noatime"), packed.files) == set()
    path = remove_parity(largest(packed, pattern))
    sound = path.read_bytes()
    other = {"cut": sound[:-1], "rotten": sound[:200] + bytes(50) + sound[250:], "copied": sound}
    path.unlink()
    if harm != "deleted":
        path.write_bytes(other[harm])

    status, problems = scrub(packed)
    assert (status, {problem["file"] for problem in problems}) == (
        (0, set()) if harm == "copied" else (1, {path.name}))
    kept = path.with_name(f"{path.name}.replaced")
    if harm == "rotten":
        assert (path.read_bytes(), kept.read_bytes()) == (other[harm], sound)
        kept.rename(path)
    else:
        assert kept.exists() == (harm == "cut")
        assert scrub(packed) == (0, [])
    packed.remount()
    assert unreadable(packed, packed.files) == set()


def test_a_scrub_keeps_what_an_earlier_one_has_kept(packed):
    assert unreadable(packed.mount("noatime"), packed.files) == set()
    path = remove_parity(packed.pack)
    kept = path.with_name(f"{path.name}.replaced")
    kept.write_bytes(b"earlier")
    path.unlink()
    path.write_bytes(b"later")

    assert scrub(packed)[0] == 1
    assert kept.read_bytes() == b"later"
    assert path.with_name(f"{path.name}.1.replaced").read_bytes() == b"earlier"


def test_a_scrub_of_a_read_only_mount_reports_a_deleted_file_and_writes_nothing(packed):
    assert unreadable(packed.mount("ro"), packed.files) == set()
    packed.pack.unlink()
    packed.check_at_end = False
    status, (problem, *_) = scrub(packed)
    assert status == 1 and "cannot be saved" in problem["text"] and not packed.pack.exists()


@pytest.mark.parametrize("cut, lost_max", [(1, 0), (100, 0), (700, 0), (30000, 12), (900000, 200)])
def test_a_short_pack_loses_only_what_was_cut_off(packed, cut, lost_max):
    """Files that died after the pack was made leave gaps that nothing describes."""
    packed.mount("noatime")
    (packed / ".snapshots/one").rmdir()
    for name in list(packed.files)[5::30]:
        (packed / name).unlink()
        del packed.files[name]
    packed.unmount()
    os.truncate(packed.pack, packed.pack.stat().st_size - cut)

    assert packed.fsck("-y", check=False).returncode == 1
    assert len(unreadable(packed.mount(), packed.files)) <= lost_max


def test_a_damaged_page_of_a_map_loses_nothing(packed):
    flip(packed.pack, -900)
    assert len(unreadable(packed.mount("ro"), packed.files)) > 10
    packed.unmount()
    assert packed.fsck("-y", check=False).returncode == 1
    assert unreadable(packed.mount(), packed.files) == set()


@pytest.mark.parametrize("count", [1, None], ids=["one", "all"])
def test_a_repair_makes_missing_stubs_anew_or_gives_nothing_up(mock, sandbox, count):
    volume = sandbox.volume(options=TINY).mount("remote=s3://bucket/kv,local=4M")
    files = fill(volume, 8 * MIB)
    lsmctl("sync", "--remote", volume.point)
    wait_until(lambda: lsmctl_json("stats", volume.point)["evicted_bytes"] > 4 * MIB, "eviction")
    volume.unmount()
    for stub in sorted(volume.store.glob("*.evicted"))[:count]:
        stub.unlink()

    objects, before = dict(mock.objects), sandbox.tree()
    mock.objects.clear()
    refusal = volume.fsck("-y", check=False)
    assert refusal.returncode == 8 and "is missing, and is left alone" in refusal.stderr
    assert sandbox.tree() == before

    mock.objects.update(objects)
    assert volume.fsck("-y", check=False).returncode == 1
    assert contents(volume.mount().point) == files


def test_an_unmount_tells_of_cached_writes_that_were_lost(volume):
    volume.mount("size=24M")
    file = os.open(volume / "file", os.O_RDWR | os.O_CREAT)
    os.ftruncate(file, 30 * MIB)
    with mmap.mmap(file, 0) as mapped:
        mapped[:] = random.Random(1).randbytes(30 * MIB)
    try:
        os.close(file)
    except OSError as error:  # Linux 6.1 tells of it here too
        assert error.errno == errno.ENOSPC
    result = run(LSMFS, "-u", volume.point, check=False)
    assert result.returncode == 1 and "cached writes were lost: No space" in result.stderr
    assert volume.entry() is None
    volume.wait()


@pytest.mark.parametrize("pattern", [None, "*.pack"])
def test_a_rollback_warns_of_damage(packed, pattern):
    if pattern:
        flip(largest(packed, pattern), 5000)
        packed.check_at_end = False
    said = lsmctl("rollback", packed.store, "one").stderr
    assert "is damaged" in said and "lsmfsck" in said if pattern else said == ""


def test_a_mount_that_damage_refuses_names_the_next_step(packed, template):
    packed.check_at_end = False
    for pattern, harm in (("*.sst", os.unlink), ("MANIFEST*", os.unlink),
                          ("MANIFEST*", lambda path: flip(path, 100))):
        for path in list(packed.store.glob(pattern)):
            harm(remove_parity(path))
        result = run(LSMFS, packed.store, packed.point, check=False)
        assert result.returncode == 1 and result.stderr.count("lsmfsck") == 1, result.stderr
        put_back(packed, template)


def test_a_mount_whose_root_is_unreadable_says_so(packed):
    packed.mount("noatime").point.chmod(0o700)
    packed.unmount()
    flip(max(packed.store.glob("*.sst")), 95)
    packed.check_at_end = False
    assert "root directory" in packed.mount().log.read_text()
    assert "run lsmfsck" in lsmctl("scrub", packed.point, check=False).stderr
