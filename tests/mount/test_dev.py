"""The guards of ./dev, on a small checkout of their own."""

import shutil

import pytest

from harness import SOURCE, run

RELEASED = "lsmfs (0.1.0) unstable; urgency=medium\n"


@pytest.fixture
def checkout(tmp_path):
    shutil.copy(SOURCE / "dev", tmp_path)
    run("git", "init", tmp_path)
    return tmp_path


@pytest.mark.parametrize("marker", ["<" * 7 + " HEAD", "|" * 7 + " base", "=" * 7, ">" * 7 + " topic"])
def test_a_conflict_marker_is_found(checkout, marker):
    (checkout / "page.md").write_text("A heading\n=========\n")
    run(checkout / "dev", "conflicts")
    (checkout / "page.md").write_text(f"text\n{marker}\ntext\n")
    result = run(checkout / "dev", "conflicts", check=False)
    assert (result.returncode, result.stdout) == (1, f"page.md:2:{marker}\n")


@pytest.mark.parametrize("version, changelog", [
    ("0.1.0", RELEASED),
    ("0.1.1", "lsmfs (0.1.1) UNRELEASED; urgency=medium\n" + RELEASED)], ids=["same", "patch"])
def test_a_released_golden_folder_is_left_alone(checkout, version, changelog):
    (checkout / "meson.build").write_text(f"project('lsmfs', 'c',\n  version: '{version}',\n)\n")
    (checkout / "debian").mkdir()
    (checkout / "debian/changelog").write_text(changelog)
    (checkout / "tests/format/golden/0.1").mkdir(parents=True)
    result = run(checkout / "dev", "golden", check=False)
    assert result.returncode == 1 and "0.1 is released" in result.stderr
    assert (checkout / "tests/format/golden/0.1").exists()
