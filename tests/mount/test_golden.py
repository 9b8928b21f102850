"""The stores of every release keep working."""

import errno
import os
import shutil
import sys

import pytest

from harness import SOURCE, opened, run, tool

sys.path.append(str(SOURCE / "tests/format"))

from contents import lines_of_mount  # noqa: E402


@pytest.fixture(params=sorted((SOURCE / "tests/format/golden").iterdir()), ids=lambda p: p.name)
def expected(request, volume):
    shutil.copytree(request.param / "store", volume.store)
    return (request.param / "contents.txt").read_text().splitlines()


@pytest.mark.root
def test_it_is_clean_and_has_its_contents(volume, expected):
    assert "clean" in volume.fsck().stdout
    assert list(lines_of_mount(volume.mount("ro").point)) == expected


@pytest.mark.root
def test_it_keeps_them_through_writes_and_a_compaction(volume, expected):
    (volume.mount() / "logged/new").write_text("new")
    run(tool("lsmctl"), "compact", volume.point)
    volume.remount()
    assert (volume / "logged/new").read_text() == "new"
    changed = set(lines_of_mount(volume.point)) ^ set(expected)
    assert {line.split()[0] for line in changed} == {"'/logged'", "'/logged/new'"}


@pytest.mark.parametrize("name, lost, sound", [
    ("lost-unit", 1, [0, 2]), ("lost-keys", 10, [0, 69]), (".snapshots/damaged/lost-keys", 10, [0, 69])])
def test_only_what_was_lost_is_unreadable(volume, expected, name, lost, sound):
    with opened(volume.mount("ro") / name, os.O_RDONLY | os.O_DIRECT) as file:
        assert all(os.pread(file, 40, block * 4096).strip(b"\0") for block in sound)
        with pytest.raises(OSError) as error:
            os.pread(file, 40, lost * 4096)
        assert error.value.errno == errno.EIO
