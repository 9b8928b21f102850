"""lsmctl rewrite, on real mounts."""

import mmap
import os
import random
import shutil
import threading

import pytest
from harness import MIB, as_nobody, opened, run
from test_access import bound
from test_lsmctl import HOSTILE, HOSTILE_SHOWN, LSMCTL, assert_refused, lsmctl, lsmctl_json

BLOCK = 4096


def write_aged(path, size):
    data = random.Random(1).randbytes(size)
    with opened(path) as file:
        for offset in random.Random(2).sample(range(0, size, BLOCK), size // BLOCK):
            os.pwrite(file, data[offset:offset + BLOCK], offset)
    return data


def times(path):
    status = path.stat()
    return status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns


def test_a_tree_is_put_in_order_and_nothing_else_changes(volume):
    (tree := volume.mount() / "tree").mkdir()
    data = write_aged(tree / "aged", 2 * MIB)
    lsmctl("snapshot", "create", volume.point, "before")
    before = times(tree), times(tree / "aged")

    assert "would end their sharing" in lsmctl("rewrite", tree, "--dry-run")
    assert lsmctl_json("rewrite", tree, "--dry-run")[0]["extents_after"] is None
    (totals,) = lsmctl_json("rewrite", tree)
    assert (totals["files"], totals["extents_before"], totals["extents_after"]) == (1, 512, 2)
    assert "no longer shared" in lsmctl("rewrite", tree / "aged")
    assert lsmctl("diff", volume.point, "before") == ""

    volume.remount()
    assert (times(tree), times(tree / "aged")) == before
    assert (tree / "aged").read_bytes() == data


def test_writers_and_mappings_lose_nothing(fs):
    expected = bytearray(write_aged(fs / "file", 2 * MIB))
    done = threading.Event()

    def write(file, mapping):
        dice = random.Random(3)
        while not done.is_set():
            offset, data = dice.randrange(2 * MIB - 100), dice.randbytes(100)
            expected[offset:offset + 100] = data
            if offset % 2:
                mapping[offset:offset + 100] = data
            else:
                os.pwrite(file, data, offset)

    with opened(fs / "file") as file, mmap.mmap(file, 0) as mapping:
        (writer := threading.Thread(target=write, args=(file, mapping))).start()
        try:
            for _ in range(5):
                lsmctl("rewrite", fs.point)
        finally:
            done.set()
            writer.join()
    fs.remount()
    assert (fs / "file").read_bytes() == expected


def test_a_damaged_file_is_named(volume):
    volume.check_at_end = False
    (volume.mount() / HOSTILE).write_bytes(random.Random(1).randbytes(MIB))
    (volume / "sound").write_text("text")
    volume.unmount()
    with opened(min(volume.store.glob("*.log"))) as file:
        os.pwrite(file, b"damage", MIB // 2)

    result = run(LSMCTL, "rewrite", f"{volume.mount().point}/", check=False)
    assert result.returncode == 1 and "left as it is" in result.stderr
    assert f"unreadable: {volume.point}/{HOSTILE_SHOWN}\nrewrote 1 file " in result.stdout


def test_what_cannot_be_rewritten_is_refused(volume):
    os.mkfifo(volume.mount() / "fifo")
    lsmctl("snapshot", "create", volume.point, "a")
    assert_refused("name a regular file or a directory", "rewrite", volume / "fifo")
    for path in ".snapshots", ".snapshots/a":
        assert_refused("snapshots never change", "rewrite", volume / path)
    assert_refused("not on an lsmfs mount", "rewrite", volume.store)
    volume.remount("ro")
    assert_refused("use a writable mount", "rewrite", volume.point)


@pytest.mark.root
def test_only_the_owner_may_and_only_through_a_writable_mount(volume, sandbox):
    (volume.mount("allow_other") / "public").mkdir()
    (volume / "public/file").write_text("text")
    stranger = as_nobody(shutil.copy(LSMCTL, sandbox.path), "rewrite", volume / "public", check=False)
    assert stranger.returncode == 1 and "owner or root" in stranger.stderr
    with bound(sandbox, volume / "public", "read-only", "ro") as view:
        assert_refused("use a writable mount", "rewrite", view / "file")

    (view := sandbox.path / "view").mkdir()
    script = 'mount --no-mtab --bind "$1/public" "$2" && umount -inl "$1" && "$0" rewrite "$2"'
    assert "rewrote 1 file" in run("unshare", "-m", "sh", "-ec", script, LSMCTL, volume.point,
                                   view).stdout
