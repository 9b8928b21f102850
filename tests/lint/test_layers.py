"""tests/check_layers.py passes the project, and fails on each kind of breach."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "check_layers.py"

SOUND = {
    "LAYERS": "# lowest first\ninclude  the interface\nlow  a\n\nhigh  b\n.  the program\n",
    "include/api.h": "#include <stdio.h>\n",
    "low/low.h": '#include "api.h"\n',
    "low/low_private.h": "",
    "low/low.c": '#include "low/low_private.h"\n#include "base/elsewhere.h"\n',
    "high/high.h": '#include "low/low.h"\n',
    "main.h": '#include "high/high.h"\n',
}


def check(*arguments):
    return subprocess.run([sys.executable, CHECK, *arguments], capture_output=True, text=True,
                          check=False)


def check_files(project, files):
    for name, text in files.items():
        path = project / "part" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return check(project)


def test_the_project_keeps_its_order():
    result = check()
    assert (result.returncode, result.stderr) == (0, "")


def test_includes_that_point_down_pass(tmp_path):
    result = check_files(tmp_path, SOUND)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name, text, complaint", [
    ("low/x.c", '\n#include "high/high.h"\n', "low/x.c:2: high/high.h is in high"),
    ("low/x.c", '#include "../high/high.h"\n', "high/high.h is in high"),
    ("low/x.c", "# include <high/high.h>\n", "high/high.h is in high"),
    ("low/deep/x.h", '#include "main.h"\n', "main.h is in ."),
    ("include/x.h", '#include "low/low.h"\n', "low/low.h is in low"),
    ("high/x.c", '#include "low/low_private.h"\n', "low/low_private.h is private"),
    ("new/x.c", '#include "low/low.h"\n', "new is not listed"),
    ("LAYERS", SOUND["LAYERS"] + "gone  c\n", "gone has no sources"),
    ("LAYERS", "include  again\n" + SOUND["LAYERS"], "include is listed twice"),
])
def test_a_breach_is_named(tmp_path, name, text, complaint):
    result = check_files(tmp_path, {**SOUND, name: text})
    assert result.returncode == 1
    assert complaint in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_finding_nothing_to_check_fails(tmp_path):
    result = check(tmp_path)
    assert result.returncode == 1
    assert "no folder has a LAYERS file" in result.stderr
