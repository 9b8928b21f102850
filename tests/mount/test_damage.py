"""A damaged or missing table costs what it held, through later use and through a repair."""

import errno
import json
import sys

import pytest

from harness import SOURCE, remove_parity, run, tool

sys.path.append(str(SOURCE / "tests/format"))

from files import Manifest  # noqa: E402

NAMES = [f"file-{number:03}" for number in range(200)]
CHANGED = {NAMES[3], NAMES[-4]}  # their inodes share a block, whose bounds span nearly all others
BYTE_IN_FIRST_BLOCK = 95


@pytest.fixture
def table(volume):
    """The newest table of a closed store. It is later than the snapshot, and has only CHANGED."""
    volume.mount("noatime")
    for name in NAMES:
        (volume / name).write_text(name)
        (volume / name).chmod(0o644)
    run(tool("lsmctl"), "snapshot", "create", volume.point, "before")
    run(tool("lsmctl"), "compact", volume.point)
    volume.remount("noatime")
    for name in CHANGED:
        (volume / name).chmod(0o400)
    volume.unmount()
    return remove_parity(max(volume.store.glob("*.sst")))


def flip_byte(path):
    data = bytearray(remove_parity(path).read_bytes())
    data[BYTE_IN_FIRST_BLOCK] ^= 0x10
    path.write_bytes(data)


def unreadable_in(directory):
    names = set()
    for name in NAMES:
        try:
            assert (directory / name).read_text() == name
        except OSError as error:
            assert error.errno == errno.EIO
            names.add(name)
    return names


def unreadable(volume):
    """In the present. The snapshot must have everything."""
    volume.mount("ro")
    assert unreadable_in(volume / ".snapshots/before") == set()
    names = unreadable_in(volume.point)
    volume.unmount()
    return names


def compact(volume):
    run(tool("lsmctl"), "compact", volume.mount().point)
    volume.unmount()


def losses_in(store):
    edits = Manifest((store / "MANIFEST").read_bytes(), set()).edits
    return {values.number for _, items in edits for name, values in items if name == "loss"}


def repair(volume):
    """Returns the names that it reports as reverted."""
    assert volume.fsck(check=False).returncode == 4
    result = volume.fsck("-y", "--json", check=False)
    assert result.returncode == 1, result.stdout
    assert "clean" in volume.fsck().stdout
    assert losses_in(volume.store) == set() and unreadable(volume) == set()
    return {finding["path"].removeprefix("/") for finding in json.loads(result.stdout)["findings"]
            if finding["code"] == "reverted" and "path" in finding}


def modes_of_changed(volume):
    volume.mount("ro")
    return {(volume / name).stat().st_mode & 0o777 for name in CHANGED}


def test_a_compaction_does_not_spread_damage(volume, table):
    flip_byte(table)
    assert unreadable(volume) == CHANGED
    compact(volume)
    assert losses_in(volume.store) == {int(table.stem)}
    assert unreadable(volume) == CHANGED
    assert repair(volume) == CHANGED


def test_a_repair_does_not_spread_damage_and_names_what_it_reverts(volume, table):
    flip_byte(table)
    assert repair(volume) == CHANGED
    assert modes_of_changed(volume) == {0o644}


@pytest.mark.parametrize("compacted", [False, True], ids=["at once", "after a compaction"])
def test_a_missing_table_is_repaired(volume, table, compacted):
    table.unlink()
    if compacted:
        compact(volume)
    assert CHANGED <= repair(volume) <= set(NAMES[3:-3])
    assert modes_of_changed(volume) == {0o644}


def test_a_table_that_is_put_back_undoes_the_loss(volume, table):
    sound = table.read_bytes()
    table.unlink()
    compact(volume)
    table.write_bytes(sound)
    assert repair(volume) == set()
    assert modes_of_changed(volume) == {0o400}


def test_the_note_of_a_loss_says_what_ends_it_when_no_file_is_left(volume):
    volume.mount("noatime")
    for _ in range(2):
        for name in NAMES:
            (volume / name).write_text(name)
        volume.remount("noatime")
    volume.unmount()
    flip_byte(max(volume.store.glob("*.sst")))  # of the extents
    compact(volume)
    run("find", volume.mount().point, "-mindepth", 1, "-delete")
    volume.unmount()

    notes = [line for line in volume.fsck(check=False).stdout.splitlines() if "held keys" in line]
    assert notes and all("lsmfsck -y" in note for note in notes)
    volume.fsck("-y", check=False)
    assert "held keys" not in volume.fsck().stdout and losses_in(volume.store) == set()


def test_a_snapshot_that_has_lost_its_root_can_be_deleted(volume):
    (volume.mount() / "file").touch()
    run(tool("lsmctl"), "snapshot", "create", volume.point, "hurt")
    run(tool("lsmctl"), "compact", volume.point)
    volume.unmount()
    for path in volume.store.glob("*.sst"):
        flip_byte(path)
    volume.fsck("-y", check=False)

    with pytest.raises(OSError) as failure:
        list((volume.mount() / ".snapshots/hurt").iterdir())
    assert failure.value.errno == errno.EIO
    run(tool("lsmctl"), "snapshot", "delete", volume.point, "hurt")
    assert not any((volume / ".snapshots").iterdir())
