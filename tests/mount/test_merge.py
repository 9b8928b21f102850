"""lsmctl branch status and merge, on real mounts."""

import errno
import mmap
import os
import re
import shutil
import threading

import pytest
from harness import MIB, SOURCE, TINY, opened, run
from test_lsmctl import LSMCTL, assert_refused, lsmctl, lsmctl_json, snapshots
from test_restore import change_project, encrypted, make_project, picture  # noqa: F401


def without_times(found):
    return {name: facts[:5] + facts[6:] for name, facts in found.items()}


def branch_of(source, name="b"):
    lsmctl("branch", "create", source, source.with_name(name))
    return source.with_name(name)


def merge_twice(fs):
    make_project(source := fs / "p")
    branch = branch_of(source)
    assert lsmctl("branch", "status", branch) == ""
    change_project(branch)
    (branch / "new").mkdir()
    before = picture(source)
    assert not (source / "new").exists()

    changes = lsmctl("branch", "status", branch)
    assert changes == lsmctl("compare", source, branch) == lsmctl("branch", "merge", branch, "--dry-run")
    assert picture(source) == before
    assert lsmctl("branch", "merge", branch) == changes
    assert without_times(picture(source)) == without_times(picture(branch))
    assert lsmctl("branch", "status", branch) == ""
    assert lsmctl("branch", "merge", branch) == "nothing to merge\n"

    (source / "grows").write_text("the source's own")
    with opened(branch / "kept") as file, mmap.mmap(file, 0) as mapping:
        mapping[:3] = b"one"
        assert lsmctl_json("branch", "merge", branch) == [
            {"change": "changed", "path": "kept", "directory": False}]
    assert (source / "kept").read_text() == "one first kept"
    assert (source / "grows").read_text() == "the source's own"


def test_a_merge_is_seen_at_once_and_can_be_repeated(fs):
    merge_twice(fs)


def test_an_encrypted_branch_is_merged(encrypted):  # noqa: F811
    merge_twice(encrypted)


@pytest.mark.parametrize("side", ["branch", "source"])
def test_a_conflict_changes_nothing_until_a_side_is_chosen(fs, side):
    make_project(source := fs / "p")
    branch = branch_of(source)
    (branch / "kept").write_text("branch")
    (branch / "other").write_text("branch")
    with opened(source / "kept") as file, mmap.mmap(file, 0) as mapping:
        mapping[:6] = b"source"
        result = run(LSMCTL, "branch", "merge", branch, check=False)
    assert (result.returncode, result.stdout) == (1, "conflict\tkept\nconflict\tsrc/linked\n")
    assert "--prefer" in result.stderr and not (source / "other").exists()

    said = lsmctl("branch", "merge", branch, "--prefer", side).split()
    assert snapshots(fs) == (said[-1:] if side == "branch" else [])
    assert side != "branch" or (fs / ".snapshots" / said[-1] / "p/kept").read_text().startswith("source")
    assert (source / "kept").read_text().startswith(side) and (source / "other").exists()
    assert (source / "kept").samefile(source / "src/linked")
    assert lsmctl("branch", "merge", branch) == "nothing to merge\n"


def test_a_racing_write_is_kept_or_refused(fs):
    """Each turn writes a little later to a path that the merge takes away."""
    (source := fs / "p").mkdir()
    for turn in range(12):
        (source / f"{turn}/deep").mkdir(parents=True)
        (source / f"{turn}/file").write_text("base\n")
    branch = branch_of(source)

    for turn in range(12):
        shutil.rmtree(branch / f"{turn}/deep")
        (branch / f"{turn}/file").write_text("branch\n")
        path = source / str(turn) / ("deep/new" if turn % 2 else "file")
        written = []

        def write():
            try:
                with open(path, "a") as file:
                    file.write("racing\n")
                written.append(path)
            except OSError as error:
                assert error.errno in (errno.ESTALE, errno.ENOENT, errno.EIO)

        (writer := threading.Timer(turn * 0.0005, write)).start()
        run(LSMCTL, "branch", "merge", branch, check=False)
        writer.join()
        assert not written or path.read_text().endswith("racing\n")
        run(LSMCTL, "sync", fs.point, check=False)
        lsmctl("branch", "merge", branch, "--prefer", "source")


def test_bad_input_changes_nothing(volume):
    make_project(source := volume.mount() / "p")
    branch = branch_of(source)
    (branch / "kept").write_text("changed")
    assert_refused("is no branch", "branch", "merge", source)
    assert_refused("is no branch", "branch", "status", branch / "src")
    assert_refused("branch or source", "branch", "merge", branch, "--prefer", "ours", status=2)

    branch.rename(source / "inside")
    assert_refused("within its source", "branch", "merge", source / "inside")
    (source / "inside").rename(branch)
    assert (source / "kept").read_text() == "the first kept"

    shutil.rmtree(source)
    assert_refused("source is gone", "branch", "merge", branch)
    assert "kept" in lsmctl("branch", "status", branch)


def test_a_source_that_was_removed_and_restored_is_merged_into(sandbox, volume):
    make_project(source := volume.mount() / "p")
    branch = branch_of(source)
    (branch / "grows").write_text("branch")
    (source / "shrinks").write_text("source")
    lsmctl("snapshot", "create", volume.point, "s")
    lsmctl("clone", source, volume / "copy")
    assert_refused("still there", "branch", "merge", branch, "--into", volume / "copy")
    shutil.rmtree(source)
    lsmctl("restore", source, "s")

    for said, into in (("within its source", volume.point), ("Read-only", volume / ".snapshots/s/p"),
                       ("no directory", source / "kept"),
                       ("another mount", sandbox.volume("other").mount().point)):
        assert_refused(said, "branch", "merge", branch, "--into", into)
    assert lsmctl("branch", "merge", branch, "--into", source, "--dry-run") == "changed\tgrows\n"
    assert_refused("--into", "branch", "merge", branch)
    assert lsmctl("branch", "merge", branch, "--into", source) == "changed\tgrows\n"
    assert [(source / name).read_text() for name in ("grows", "shrinks")] == ["branch", "source"]
    lsmctl("branch", "delete", branch)


@pytest.mark.root
def test_nothing_takes_a_mount_point_away(volume):
    (source := volume.mount() / "p").mkdir()
    lsmctl("snapshot", "create", volume.point, "empty")
    (source / "a b/cache").mkdir(parents=True)
    (source / "a").touch()
    branch, other = branch_of(source), branch_of(source, "other")
    shutil.rmtree(branch / "a b")
    for point in (points := [source / "a b/cache", other / "a b"]):
        run("mount", "-t", "tmpfs", "tmpfs", point)
        (point / "only").touch()

    assert_refused("'p/a b' is or holds a mount point", "restore", source, "empty")
    assert_refused("'a b' is or holds a mount point", "branch", "merge", branch)
    assert_refused("holds a mount point", "branch", "delete", other, "--force")
    lsmctl("restore", source / "a", "empty", "--delete")
    for point in points:
        assert os.listdir(point) == ["only"]
        run("umount", point)
    lsmctl("branch", "merge", branch)
    assert os.listdir(source) == []


def test_evicted_files_are_restored_and_merged(sandbox, volume):
    volume.mount(TINY)
    (source := volume / "p").mkdir()
    old, new = os.urandom(2 * MIB), os.urandom(2 * MIB)
    for name in "merged", "restored":
        (source / name).write_bytes(old)
    lsmctl("snapshot", "create", volume.point, "s")
    ((branch := branch_of(source)) / "merged").write_bytes(new)
    (source / "restored").write_bytes(new)
    lsmctl("push", volume.point, backup := sandbox.path / "backup", "--create")
    lsmctl("pull", backup, (thin := sandbox.volume("thin")).store, "--evicted")

    thin.mount(f"remote={backup},local=4M")
    assert lsmctl_json("info", thin / "p/restored")[0]["evicted_bytes"] > 0
    assert lsmctl("branch", "merge", thin / "b") == "changed\tmerged\n"
    lsmctl("restore", thin / "p/restored", "s")
    assert (thin / "p/merged").read_bytes() == new and (thin / "p/restored").read_bytes() == old


def test_a_merge_does_not_download_what_it_brings_over(sandbox, volume):
    (source := volume.mount(TINY) / "p").mkdir()
    (branch_of(source) / "added").write_bytes(os.urandom(4 * MIB))
    lsmctl("push", volume.point, backup := sandbox.path / "backup", "--create")
    lsmctl("pull", backup, (thin := sandbox.volume("thin")).store, "--evicted")

    thin.mount(f"remote={backup},local=4M")
    assert lsmctl("branch", "merge", thin / "b") == "added\tadded\n"
    assert lsmctl_json("stats", thin.point)[0]["remote_received_bytes_total"] < MIB


PARTS = "red", "green", "blue", "cyan", "pink"


def test_the_walk_through_in_the_manual(volume):
    """It runs the page's commands, and each must print what the page shows."""
    fs = volume.mount()
    (app := fs / "app").mkdir()
    for part in PARTS:
        (app / f"{part}.c").write_text(f'const char *{part} = "";\n')
    (app / "main.c").write_text(
        f"#include <stdio.h>\nextern const char *{', *'.join(PARTS)};\n"
        f'int main(void) {{ printf("{"%s" * len(PARTS)}\\n", {", ".join(PARTS)}); }}\n')
    (app / "Makefile").write_text(f"main: main.o {'.o '.join(PARTS)}.o\n")
    run("make", "-C", app)

    page = (SOURCE / "docs/branches.md").read_text()
    session = "".join(re.findall(r"```console\n(.*?)```", page.split("## Five at once")[1], re.S))
    steps = re.findall(r"^\$ (.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", session, re.M)
    environment = {"PATH": f"{LSMCTL.parent}:{os.environ['PATH']}"} | {
        name: value for name, value in os.environ.items() if name.endswith("_OPTIONS") or name == "LSMFS_HOME"}
    assert len(steps) > 8
    for command, shown in steps:
        result = run("bash", "-ec", command.replace("\n> ", "\n"), cwd=fs.point, env=environment, check=False)
        output = (result.stdout + result.stderr).replace(str(fs.point), "/mnt/kv")
        assert output.split() == shown.split(), command
        assert result.returncode == ("lsmctl: " in shown)
    assert os.listdir(fs.point) == ["app"]
