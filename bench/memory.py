"""The machine's memory: making it ready for a run, and limiting it."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.results import RunFailed

CGROUPS = Path("/sys/fs/cgroup")


def touch_memory(size: int) -> None:
    """A virtual machine gives free pages back, and then pays more to touch one than to write it."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, size, mmap.PAGESIZE):
            memory[offset] = 1


@contextmanager
def limited_memory(size: int) -> Iterator[None]:
    """Limits this process and those that it starts, which must have ended by the end."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    name = f"lsmfs-bench-{os.getpid()}"
    if "memory" in own:
        home = CGROUPS / f"memory{own['memory']}"
        group, limit = home / name, "memory.limit_in_bytes"
    else:
        # In version 2, a group that has processes cannot limit its children.
        home = CGROUPS / own[""].lstrip("/")
        group, limit = (home if home == CGROUPS else home.parent) / name, "memory.max"

    try:
        group.mkdir()
    except OSError as error:
        raise RunFailed(f"cannot make a cgroup: {error}") from error
    try:
        (group / limit).write_text(str(size))
        (group / "cgroup.procs").write_text(str(os.getpid()))
        yield
    finally:
        for process in (group / "cgroup.procs").read_text().split():
            (home / "cgroup.procs").write_text(process)
        group.rmdir()
