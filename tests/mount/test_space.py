"""Full disks, and space that comes back. LSMFS_TEST_FULL_SIZE=1 runs them on gigabytes."""

import errno
import itertools
import os
import random
import subprocess
import sys
import time

import pytest

from harness import FULL_SIZE, MIB, run, store_bytes, tool, wait_until

CAPACITY = 1024 * MIB if FULL_SIZE else 32 * MIB
NOISE = random.Random(1).randbytes(2 * MIB)


def contents(number, size):
    """Incompressible, and different for each file."""
    start = number * 4099 % MIB
    return NOISE[start:start + size]


def df(path):
    status = os.statvfs(path)
    return {"size": status.f_blocks * status.f_frsize,
            "used": (status.f_blocks - status.f_bfree) * status.f_frsize,
            "available": status.f_bavail * status.f_frsize}


class Files:
    """Files of mixed sizes on a mount, and what each must hold."""

    def __init__(self, mount):
        self.mount = mount
        self.sizes = {}
        self.numbers = itertools.count()

    def bytes(self):
        return sum(self.sizes.values())

    def add(self):
        number = next(self.numbers)
        data = contents(number, [1000, 20000, 300000, MIB][number % 4])
        with open(self.mount / str(number), "wb", buffering=0) as file:
            self.sizes[number] = 0
            while self.sizes[number] < len(data):
                self.sizes[number] += file.write(data[self.sizes[number]:])

    def fill(self):
        with pytest.raises(OSError) as failure:
            while True:
                self.add()
        assert failure.value.errno == errno.ENOSPC
        assert df(self.mount.point)["available"] <= 2 * MIB

    def remove(self, keep_one_in, seed=0):
        chance = random.Random(seed)
        for number in list(self.sizes):
            if chance.randrange(keep_one_in):
                os.unlink(self.mount / str(number))
                del self.sizes[number]

    def verify(self):
        assert sorted(map(int, os.listdir(self.mount.point))) == sorted(self.sizes)
        for number, size in self.sizes.items():
            assert (self.mount / str(number)).read_bytes() == contents(number, size), number


def on_small_host(sandbox, host):
    """A mount whose store has a file system of CAPACITY bytes to itself, and that file system."""
    place = sandbox.path / "host"
    place.mkdir()
    if host == "tmpfs":
        run("mount", "-t", "tmpfs", "-o", f"size={CAPACITY}", "tmpfs", place)
    else:
        image = sandbox.path / "image"
        with open(image, "wb") as file:
            file.truncate(CAPACITY)
        run("mkfs.ext4", "-q", "-m0", "-b4096", "-N1024", "-O", "^has_journal", image)
        run("mount", "-o", "loop", image, place)
    volume = sandbox.volume()
    volume.store = place / "store"
    return volume, place


@pytest.mark.parametrize("limit", ["size", pytest.param("tmpfs", marks=pytest.mark.root),
                                   pytest.param("ext4", marks=pytest.mark.root)])
def test_a_store_is_filled_and_emptied_ten_times(sandbox, limit):
    if limit == "size":
        volume = sandbox.volume(options=f"size={CAPACITY}")
    else:
        volume, _ = on_small_host(sandbox, limit)
    files = Files(volume.mount())
    size = df(volume.point)["size"]
    assert 0.95 * CAPACITY <= size <= CAPACITY

    for turn in range(10):
        files.fill()
        print(f"user data: {files.bytes() / CAPACITY:.1%}")
        assert files.bytes() >= (0.85 if FULL_SIZE else 0.8) * CAPACITY
        assert sum(path.stat().st_size for path in volume.store.iterdir()) <= CAPACITY
        assert abs(df(volume.point)["size"] - size) <= CAPACITY / 50
        if turn % 2 == 0:
            volume.remount()
        files.remove(keep_one_in=2, seed=turn)
    files.verify()


def test_a_full_store_survives_a_crash_and_can_be_truncated(volume):
    volume.options = f"size={CAPACITY}"
    files = Files(volume.mount())
    files.fill()
    volume.kill()
    volume.mount()
    files.verify()

    for number in list(files.sizes)[::2] + list(files.sizes)[3::4]:
        os.truncate(volume / str(number), 0)
        files.sizes[number] = 0
    before = files.bytes()
    files.fill()
    assert files.bytes() > before + CAPACITY / 2
    files.verify()


@pytest.mark.root
def test_a_host_filled_from_outside_stops_writes_until_there_is_room(sandbox):
    volume, host = on_small_host(sandbox, "tmpfs")
    files = Files(volume.mount())
    while files.bytes() < CAPACITY / 3:
        files.add()
    assert run("dd", "if=/dev/zero", f"of={host}/other", "bs=64k", check=False).returncode != 0

    files.fill()
    volume.remount()
    before = files.bytes()
    files.remove(keep_one_in=4)
    files.fill()
    assert files.bytes() >= 0.8 * before

    os.unlink(host / "other")
    files.fill()
    assert files.bytes() >= 0.8 * CAPACITY
    volume.remount()
    files.verify()


NEIGHBOUR = """
import os, sys, time
file = os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY | os.O_APPEND)
full = False
while True:
    try:
        os.write(file, bytes(4096))
    except OSError:
        if not full:
            print("full", flush=True)
        full = True
        time.sleep(0.002)
"""


@pytest.mark.root
@pytest.mark.parametrize("kind", ["tmpfs", "ext4"])
def test_files_can_be_deleted_while_a_neighbour_takes_what_is_freed(sandbox, kind):
    volume, host = on_small_host(sandbox, kind)
    files = Files(volume.mount())
    while files.bytes() < CAPACITY / 2:
        files.add()
    reserve = store_bytes(volume.store, "RESERVE*")

    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR, host / "other"],
                          stdout=subprocess.PIPE) as neighbour:
        try:
            assert neighbour.stdout.readline(), "the host never became full"
            for seed in range(6):
                files.fill()
                files.remove(keep_one_in=2, seed=seed)
                run(tool("lsmctl"), "compact", volume.point)
            assert store_bytes(volume.store, "RESERVE*") >= reserve / 2
        finally:
            neighbour.kill()
    volume.kill()
    volume.mount()
    files.verify()


def test_a_store_on_a_host_that_allocates_nothing_can_be_emptied(sandbox):
    """The host is another lsmfs, which also compresses."""
    host = sandbox.volume("host", f"size={CAPACITY}").mount()
    volume = sandbox.volume()
    volume.store = host / "store"
    files = Files(volume.mount())
    assert df(host.point)["used"] >= (volume.store / "RESERVE").stat().st_size > CAPACITY / 32

    files.fill()
    before = files.bytes()
    volume.remount()
    files.remove(keep_one_in=8)
    files.fill()
    assert files.bytes() >= 0.8 * before
    files.verify()
    volume.unmount()
    volume.check_at_end = False
    run(tool("lsmfsck"), volume.store)


def test_idle_stores_shrink_by_themselves(sandbox):
    """The three cases share one wait, since it is the daemons' own clocks that must start it."""
    kept, added = (100 * MIB, 3072 * MIB) if FULL_SIZE else (4 * MIB, 48 * MIB)
    # The allowance is mostly the reserve, which follows these sizes.
    options = "" if FULL_SIZE else "memtable=1M,segment=512K,table=256K"
    allowance = 64 * MIB if FULL_SIZE else 2 * MIB
    stores = [Files(sandbox.volume(name, options).mount()) for name in ("stays", "remounted")]
    for files in stores:
        while files.bytes() < kept + added:
            files.add()
    overwritten = sandbox.volume("overwritten", options).mount()
    size = added // 3
    run("fio", "--name=aged", f"--filename={overwritten / 'file'}", f"--size={size}",
        "--rw=write", "--bs=1M", "--refill_buffers=1")
    run("fio", "--name=aged", f"--filename={overwritten / 'file'}", f"--size={size}",
        f"--io_size={3 * size}", "--rw=randwrite", "--bs=4k", "--norandommap", "--refill_buffers=1")
    start = time.monotonic()
    for files in stores:
        files.remove(keep_one_in=added // kept)
    stores[1].mount.remount()

    for mount, live in [(files.mount, files.bytes()) for files in stores] + [(overwritten, size)]:
        limit = 1.2 * live + allowance
        wait_until(lambda: store_bytes(mount.store) <= limit, f"{mount.store} to shrink")
        print(f"{mount.point.name}: {store_bytes(mount.store) // MIB} MiB for {live // MIB} live, "
              f"{time.monotonic() - start:.0f} s after the first delete")
        assert live <= df(mount.point)["used"] <= limit
    for files in stores:
        files.verify()


@pytest.mark.parametrize("cap", [19, 16, 4])
def test_a_store_over_a_lowered_cap_can_be_emptied(volume, cap):
    volume.mount()
    for number in range(20):
        (volume / f"f{number}").write_bytes(contents(number, MIB))
    volume.unmount()

    volume.mount(f"size={cap}M")
    with pytest.raises(OSError) as error:
        (volume / "new").write_bytes(contents(20, MIB))
    assert error.value.errno == errno.ENOSPC
    # From the newest, so that it is under the cap while the oldest segment is still whole.
    for numbers in range(15, 20), range(1, 15):
        for number in numbers:
            (volume / f"f{number}").unlink()
        run(tool("lsmctl"), "compact", volume.point)

    (volume / "new").write_bytes(contents(20, MIB))
    assert (volume / "f0").read_bytes() == contents(0, MIB)
    assert store_bytes(volume.store) <= cap * MIB
