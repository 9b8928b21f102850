"""Stores whose files come from several moments, and a scrub of what the next mount reads."""
import os
import shutil

from harness import LSMFS, run, tool

MANIFESTS = "MANIFEST", "MANIFEST.copy"


def lsmctl(*arguments, check=True):
    return run(tool("lsmctl"), *arguments, check=check)


def contents_of(store):
    return {path.name: path.read_bytes() for path in store.iterdir() if path.name != "RESERVE"}


def test_manifests_from_an_earlier_mount_are_refused_and_rebuilt(volume):
    volume.mount()
    (volume / "f").write_text("old")
    lsmctl("snapshot", "create", volume.point, "s")
    volume.unmount()
    earlier = contents_of(volume.store)
    volume.mount()
    (volume / "f").write_text("new")
    (volume / "g").write_text("more")
    volume.unmount()
    for name in MANIFESTS:
        (volume.store / name).write_bytes(earlier[name])

    before = contents_of(volume.store)
    refusal = run(LSMFS, volume.store, volume.point, check=False)
    assert refusal.returncode != 0
    assert "the manifest is older than" in refusal.stderr and "lsmfsck" in refusal.stderr
    assert volume.fsck(check=False).returncode == 4
    assert contents_of(volume.store) == before

    assert volume.fsck("-y", check=False).returncode == 1
    volume.mount()
    assert [(volume / name).read_text() for name in ("f", "g", ".snapshots/s/f")] == [
        "new", "more", "old"]


def test_a_copy_of_a_mounted_store_is_repaired(sandbox):
    source, copy = sandbox.volume("source").mount(), sandbox.volume("copy")
    files = {f"f{i}": os.urandom(10 + 3000 * i) for i in range(40)}
    for i, (name, data) in enumerate(files.items()):
        (source / name).write_bytes(data)
        if i == 19:
            lsmctl("snapshot", "create", source.point, "half")
            lsmctl("compact", source.point)
    lsmctl("snapshot", "create", source.point, "all")

    # In the order of rsync: the files that were there at its start, and the manifests last.
    copy.store.mkdir(exist_ok=True)
    for path in source.store.glob("0*"):
        shutil.copy(path, copy.store)
    (source / "late").write_bytes(os.urandom(100000))
    lsmctl("compact", source.point)
    for name in MANIFESTS:
        shutil.copy(source.store / name, copy.store)

    repair = copy.fsck("-y", check=False)
    assert repair.returncode == 1, repair.stdout + repair.stderr
    assert "may have gone back" in repair.stdout
    copy.mount()
    for root, count in (".", 40), (".snapshots/all", 40), (".snapshots/half", 20):
        assert {path.name: path.read_bytes() for path in (copy / root).glob("f*")} == dict(
            list(files.items())[:count])


def test_a_scrub_mends_the_manifests_before_the_next_mount_needs_them(volume):
    volume.mount()
    (volume / "f").write_text("kept")
    lsmctl("snapshot", "create", volume.point, "s")
    for name in MANIFESTS:
        with open(volume.store / name, "r+b") as file:
            file.seek(110)
            file.write(b"rot!")

    scrub = lsmctl("scrub", volume.point, check=False)
    assert scrub.returncode == 1
    assert scrub.stdout.count("mended: written anew") == 2
    volume.kill()
    volume.mount()
    assert (volume / ".snapshots/s/f").read_text() == "kept"
