"""The root of a container has its capabilities over the ids that its namespace maps."""

import os
import stat
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT_S

FIRST_ID, ID_COUNT = 100000, 65536
SHARED = stat.S_ISGID | 0o775

pytestmark = pytest.mark.root


def as_container_root(*command):
    """A shell waits in the new namespace until its ids are mapped."""
    with subprocess.Popen(["unshare", "--user", "--keep-caps", "sh", "-c",
                           'echo; read -r _; exec "$@"', "sh", "setpriv", "--reuid=0", "--regid=0",
                           "--clear-groups", *command],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/") as child:
        child.stdout.readline()
        for name in "uid_map", "gid_map":
            Path(f"/proc/{child.pid}/{name}").write_text(f"0 {FIRST_ID} {ID_COUNT}")
        child.communicate(b"\n", timeout=TIMEOUT_S)
    assert child.returncode == 0


@pytest.mark.parametrize("group, keeps", [(FIRST_ID + 8, True), (FIRST_ID + ID_COUNT, False)],
                         ids=["mapped", "unmapped"])
def test_an_acl_leaves_setgid_only_on_a_group_of_the_container(fs, group, keeps):
    (fs / "shared").mkdir()
    os.chown(fs / "shared", FIRST_ID, group)
    (fs / "shared").chmod(SHARED)
    as_container_root("setfacl", "-m", "u:5:rwx", fs / "shared")
    assert stat.S_IMODE((fs / "shared").stat().st_mode) == (SHARED if keeps else 0o775)
