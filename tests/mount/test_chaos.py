"""Everything at once on a real mount, and then the question of how much was lost.

In a storm, writers that verify their files run beside snapshots, clones, forks, compaction and
scrub on a store that keeps filling up, until the daemon is killed. A cycle is a storm, a flipped
byte, a storm on the damaged store, a repair, and the way out of the full store. After each step
all directories are read, and chaos_model.py judges them.

LSMFS_CHAOS_SEED is the first seed, and LSMFS_CHAOS_SEEDS and LSMFS_CHAOS_CYCLES say how much is
run. A seed fixes what each thread does, but not how the threads interleave.
"""

import contextlib
import errno
import itertools
import json
import os
import random
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from chaos_model import HOLE, UNIT, Directory, File, look_at
from harness import LSMFS, MIB, TINY, opened, remove_parity, run, tool, wait_until

FIRST_SEED = int(os.environ.get("LSMFS_CHAOS_SEED", 1))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("LSMFS_CHAOS_SEEDS", 1)))
CYCLES = int(os.environ.get("LSMFS_CHAOS_CYCLES", 1))
EXTRA_CYCLES_MAX = 10  # for a flipped byte may keep the store from being mounted
FLIPS_MAX = 8  # in a cycle, for a byte may hit nothing that is in use
CAPACITY = 16 * MIB
CHORES = ("snapshot", "clone", "fork", "compact", "scrub")
KEPT = {"snapshot": 2, "clone": 2, "fork": 1}
TARGETS = ("table", "data", "any file")


class Writer:
    """Changes the files of one directory, and reads each back."""

    def __init__(self, chaos, path, count, sizes):
        self.chaos, self.sizes = chaos, sizes  # of a write, in units
        self.random = random.Random(chaos.random.random())
        self.directory = Directory(chaos.volume, path, [f"file-{number}" for number in range(count)])
        self.lock = threading.Lock()  # held during a call, or while the directory is copied
        self.directory.place().mkdir()

    def attempt(self, label, call, outcomes, frees_space=False):
        """`outcomes` are the states that the call passes through. It may return which it reached."""
        directory = self.directory
        for name, file in outcomes[-1].items():
            if file is not directory.files.get(name):
                directory.pasts[name].append(file.past)
                directory.calls[name].append(label)
        try:
            reached = call()
        except OSError as error:
            label.append(errno.errorcode.get(error.errno))
            if self.chaos.is_killed:
                directory.outcomes = outcomes
            elif error.errno == errno.ENOSPC and not frees_space:
                self.chaos.count("full store")
            elif error.errno == errno.ENOSPC and self.chaos.may_refuse_deletes():
                self.chaos.count("delete refused under a snapshot")
            elif error.errno != errno.EIO or not self.chaos.is_damaged:
                raise
            return error.errno
        directory.files = outcomes[-1 if reached is None else reached]
        self.chaos.count("answered call")
        return 0

    def state_with(self, name, file):
        """In a damaged store, what a call has changed is known to be readable only once it is read."""
        if self.chaos.is_damaged:
            old = self.directory.files.get(name, File()).units
            file = replace(file, lost=file.lost | {
                index for index, unit in enumerate(file.units)
                if unit == HOLE or old[index:index + 1] != (unit,)})
        return {**self.directory.files, name: file}

    def state_without(self, name):
        return {other: file for other, file in self.directory.files.items() if other != name}

    def create(self, name):
        path = self.directory.place() / name
        return self.attempt(["create"], lambda: os.mknod(path), [self.state_with(name, File())])

    def write(self, name):
        file, size = self.directory.files[name], self.random.choice(self.sizes)
        start = self.random.randrange(min(len(file.units), 2 * max(self.sizes)) + 2)
        data, syncs = self.random.randbytes(size * UNIT), self.random.random() < 0.05
        units = tuple(data[at:at + UNIT] for at in range(0, len(data), UNIT))
        # The kernel may split a write where a page ends.
        ends = [end for end in range(1, size) if (start + end) % 4 == 0] + [size]

        def call():
            with opened(self.directory.place() / name, os.O_WRONLY) as descriptor:
                written = os.pwrite(descriptor, data, start * UNIT)
                if self.chaos.is_killed:
                    raise OSError("the rest may have been written too")
                if syncs:
                    os.fsync(descriptor)
            return ends.index(written // UNIT)

        whole = file.written(start, units)
        parts = (replace(file, units=whole.units[:start + end] + file.units[start + end:]) for end in ends)
        return self.attempt(["write", start, size], call, [self.state_with(name, part) for part in parts])

    def truncate(self, name):
        file = self.directory.files[name]
        size = self.random.randrange(len(file.units) + 4)
        return self.attempt(["truncate", size], lambda: os.truncate(self.directory.place() / name, size * UNIT),
                            [self.state_with(name, file.resized(size))], size < len(file.units))

    def rename(self, name):
        place, other = self.directory.place(), self.any_name()
        return self.attempt(["rename", name], lambda: os.rename(place / name, place / other),
                            [{**self.state_without(name), other: self.directory.files[name]}])

    def unlink(self, name):
        return self.attempt(["unlink"], (self.directory.place() / name).unlink, [self.state_without(name)],
                            frees_space=True)

    def any_name(self):
        return self.random.choice([name for name in self.directory.names
                                   if name not in self.directory.doubtful])

    def read_back(self, name):
        through_cache = not self.chaos.is_damaged and self.random.random() < 0.5
        try:
            seen = look_at(self.directory.place() / name, 0 if through_cache else os.O_DIRECT)
        except OSError:
            if not self.chaos.is_killed:
                raise
        if not self.chaos.is_killed:
            self.directory.check_file(name, seen, self.chaos.is_newly_damaged)
            self.chaos.count("verified read")

    def step(self):
        with self.lock:
            name = self.any_name()
            call = self.create if name not in self.directory.files else self.random.choices(
                [self.write, self.truncate, self.rename, self.unlink], [30, 2, 1, 1])[0]
            if call(name) == errno.ENOSPC and name in self.directory.files:
                self.unlink(name)
            if not self.chaos.is_killed:
                self.read_back(name)

    def populate(self):
        for name in self.directory.names:
            assert self.create(name) == self.write(name) == 0


class Chaos:
    def __init__(self, sandbox, seed):
        self.sandbox, self.random = sandbox, random.Random(seed)
        self.volume = sandbox.volume(options=f"{TINY},size={CAPACITY}")
        self.writers = []
        self.copies = {kind: [] for kind in KEPT}  # each has its name and its directories
        self.numbers = itertools.count()
        self.events, self.events_lock = Counter(), threading.Lock()
        self.is_killed = self.is_damaged = False
        self.is_newly_damaged = False  # and nobody has seen yet what that has cost

    def count(self, event, times=1):
        with self.events_lock:
            self.events[event] += times

    def may_refuse_deletes(self):
        """Deleting what a snapshot holds frees nothing. The way out then begins with the snapshot."""
        try:
            return bool(os.listdir(self.volume / ".snapshots"))
        except OSError:
            return self.is_killed or self.is_damaged

    def directories(self, volume=None):
        copied = [directory for copies in self.copies.values() for _, directories in copies
                  for directory in directories]
        return [directory for directory in [writer.directory for writer in self.writers] + copied
                if volume in (None, directory.volume)]

    def volumes(self):
        return [self.volume] + [directories[0].volume for _, directories in self.copies["fork"]]

    # ---- The chores of a storm ----

    def lsmctl(self, *words):
        """Whether it succeeded. It may fail only for a reason that the test has given it."""
        result = run(tool("lsmctl"), *words, check=False)
        is_full = "space" in result.stderr.lower() and "delete" not in words
        assert result.returncode == 0 or result.returncode == 1 and (
            self.is_killed or self.is_damaged or is_full), f"{words}: {result.stdout}{result.stderr}"
        return result.returncode == 0

    def discard(self, kind, name):
        if kind == "snapshot":
            self.lsmctl("snapshot", "delete", self.volume.point, name)
        elif kind == "fork":
            shutil.rmtree(self.sandbox.path / f"{name}.store", ignore_errors=True)
        else:
            result = run("rm", "-rf", self.volume / name, check=False)
            is_refused = "No space" in result.stderr and self.may_refuse_deletes()
            assert result.returncode == 0 or self.is_killed or self.is_damaged or is_refused, result.stderr

    def make_copy(self, kind, name, directories):
        """Returns the directories as the copy must hold them, or None."""
        if kind == "snapshot":
            made = self.lsmctl("snapshot", "create", self.volume.point, name)
            return made and [directory.copy(snapshot=name) for directory in directories]
        if kind == "clone":
            made = self.lsmctl("clone", directories[0].place(), self.volume / name)
            return made and [directories[0].copy(path=name)]
        fork = self.sandbox.volume(name, TINY)
        fork.check_at_end = False
        made = self.lsmctl("fork", self.volume.point, fork.store)
        return made and [directory.copy(volume=fork) for directory in directories]

    def chore(self, kind, chance):
        if kind not in KEPT:
            done = self.lsmctl(kind, self.volume.point, *(["--rate=0"] if kind == "scrub" else []))
        else:
            # The other writers go on meanwhile.
            name, writers = f"{kind}-{next(self.numbers)}", chance.sample(self.writers, 2)
            with writers[0].lock, writers[1].lock:
                done = self.make_copy(kind, name, [writer.directory for writer in writers])
            copies = self.copies[kind]
            if done and not self.is_killed:
                copies.append((name, done))
            # The oldest stays, so that there is one from before the damage.
            if len(copies) > KEPT[kind] or (len(copies) > 1 and not done):
                self.discard(kind, copies.pop(1)[0])
        self.count(f"{kind} tried")
        self.count(kind, bool(done))

    def chores(self, kinds, seed):
        chance = random.Random(seed)
        return lambda: [self.chore(kind, chance) for kind in kinds if not self.is_killed]

    def storm(self, before_the_kill=lambda wait_for: None):
        """Leaves a dead mount."""
        def keep_doing(step):
            while not self.is_killed:
                step()

        def wait_for(goal):
            start = self.events.copy()
            wait_until(lambda: any(job.done() for job in jobs) or all(
                self.events[event] - start[event] >= count for event, count in goal.items()), goal)

        goal = {f"{chore} tried" if self.is_damaged else chore: 1 for chore in CHORES}
        goal |= {"verified read": self.random.randrange(100, 400), "full store": not self.is_damaged}
        steps = [writer.step for writer in self.writers] + [
            self.chores(kinds, self.random.random()) for kinds in (CHORES[:3], CHORES[3:])]
        with ThreadPoolExecutor(len(steps)) as pool:
            jobs = [pool.submit(keep_doing, step) for step in steps]
            try:
                wait_for(goal)
                before_the_kill(wait_for)
            finally:
                self.is_killed = True
                status = self.volume.kill()
        assert status == -9, self.volume.log.read_text()
        for job in jobs:
            job.result()
        self.is_killed = False
        self.count("kill")

    # ---- Damage ----

    def place_of_data(self, stored):
        """Where a unit of a live file is stored, or None."""
        units = [unit for writer in self.writers for file in list(writer.directory.files.values())
                 for unit in file.units if unit != HOLE]
        unit = self.random.choice(units)
        return next(((path, data.index(unit)) for path, data in stored.items()
                     if path.suffix != ".sst" and unit in data), None)

    def try_to_flip(self, target):
        """A file may go at any moment."""
        with contextlib.suppress(FileNotFoundError):
            stored = {path: data for path in sorted(self.volume.store.iterdir())
                      if (path.suffix in (".sst", ".log", ".pack") or path.name.startswith("MANIFEST"))
                      and (target != "table" or path.suffix == ".sst") and (data := path.read_bytes())}
            if target == "data":
                place = self.place_of_data(stored)
            else:
                path = stored and self.random.choice(list(stored))
                place = path and (path, self.random.randrange(len(stored[path])))
            if place:
                path, offset = place
                with opened(remove_parity(path), os.O_WRONLY) as file:
                    os.pwrite(file, bytes([stored[path][offset] ^ 1 << self.random.randrange(8)]), offset)
                print(f"flipped a bit at {offset} of {path.name}, which has {len(stored[path])} bytes")
                return True
        return False

    def flip(self, target):
        self.is_damaged = self.is_newly_damaged = True
        wait_until(lambda: self.try_to_flip(target), "a byte to flip")
        self.count("flipped byte")

    def try_to_mount(self, volume, options=""):
        """Only damage may refuse it, and then the way on must be told."""
        try:
            return volume.mount(options)
        except AssertionError:
            if not (self.is_damaged and volume.has_ended() and "lsmfsck" in volume.log.read_text()):
                raise
            assert volume.wait() == 1
            self.count("refused mount")
            return None

    def unmount(self, volume):
        run(LSMFS, "-u", volume.point, check=not self.is_damaged)
        assert volume.wait() in (0, int(self.is_damaged)), volume.log.read_text()

    def check_volume(self, volume, named=frozenset()):
        """With cold caches, and no background work."""
        if self.try_to_mount(volume, "ro"):
            for directory in self.directories(volume):
                directory.check(self.is_newly_damaged, named)
            self.unmount(volume)
            return
        for directory in self.directories(volume):
            assert self.is_newly_damaged or directory.hidden == set(directory.names), volume.log.read_text()
            directory.give_up()

    def check(self, when):
        print(f"checking {when}")
        for volume in self.volumes():
            self.check_volume(volume)
        self.is_newly_damaged = False
        hurt = [len(directory.hurt_names()) for directory in self.directories()]
        print(f"names that give EIO, by directory: {hurt}")
        return hurt

    def repair(self, volume):
        print(f"repairing {volume.store}")
        result = volume.fsck("-y", "--json", check=False)
        findings = json.loads(result.stdout)["findings"]
        print(*map(json.dumps, findings[:40]), sep="\n")
        assert result.returncode in (0, 1, 4), result.stderr
        self.count("repair", any(finding["level"] == "repair" for finding in findings))
        self.check_volume(volume, {(finding.get("snapshot"), finding.get("path")) for finding in findings})

    # ---- A cycle ----

    def fill(self, name):
        """Returns how many bytes there was room for."""
        size = 0
        with pytest.raises(OSError) as failure, opened(self.volume / name) as file:
            while size <= CAPACITY:
                size += os.write(file, self.random.randbytes(MIB // 4))
        assert failure.value.errno == errno.ENOSPC
        return size

    def delete_the_way_out(self):
        self.volume.mount()
        self.fill("last straw")
        self.is_damaged = False
        for name in os.listdir(self.volume / ".snapshots"):
            self.discard("snapshot", name)
        run("find", self.volume.point, "-mindepth", 1, "-delete")
        for path in self.volume.store.glob("*.damaged"):
            path.unlink()
        for path in self.sandbox.path.glob("fork-*.store"):
            shutil.rmtree(path)
        self.writers, self.copies = [], {kind: [] for kind in KEPT}

        assert self.fill("room") > CAPACITY / 2
        (self.volume / "room").unlink()
        self.volume.unmount()
        self.volume.fsck()
        self.count("way out")

    def compact_all(self):
        for volume in self.volumes():
            if self.try_to_mount(volume):
                self.lsmctl("compact", volume.point)
                self.unmount(volume)

    def sync_the_tail(self):
        """A flip in records that no sync covers could not be told from a torn write."""
        run("sync", self.volume.mount().point)
        self.volume.kill()

    def cycle(self, target, flips_while_mounted):
        def flip_and_go_on(wait_for):
            self.flip(target)
            wait_for({"scrub tried": 2, "verified read": 50})

        flips = self.events["flipped byte"]
        self.volume.mount()
        self.writers = [Writer(self, "small", 150, [1, 2]), Writer(self, "mixed", 12, [1, 3, 4, 70]),
                        Writer(self, "hot", 4, [1, 8]), Writer(self, "large", 60, [128, 256])]
        self.writers[0].populate()
        if flips_while_mounted:
            self.storm(flip_and_go_on)
        else:
            self.storm()
            self.volume.fsck()
            assert not any(self.check("after a kill"))
            self.sync_the_tail()
            self.flip(target)

        refusals = self.events["refused mount"]
        hurt = self.check("what the flipped byte has cost")
        while not any(hurt) and self.events["flipped byte"] < flips + FLIPS_MAX:
            self.flip(target)
            hurt = self.check("what another flipped byte has cost")
        if target == "data" and self.events["refused mount"] == refusals:
            assert max(hurt) <= 1, "a byte of one file's data has cost others"
        if self.try_to_mount(self.volume):
            self.storm()
            self.count("storm on a damaged store", any(hurt))
            self.check("after a storm on the damaged store")
        self.compact_all()
        self.check("after a compaction")
        for volume in self.volumes():
            self.repair(volume)
        self.compact_all()
        self.check("after a repair and a compaction")
        self.delete_the_way_out()


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_but_what_a_flipped_byte_hits(sandbox, seed):
    chaos = Chaos(sandbox, seed)
    chaos.volume.check_at_end = False  # each cycle ends with that check
    wanted = {*CHORES, "answered call", "verified read", "full store", "kill", "flipped byte",
              "storm on a damaged store", "repair", "way out"}
    for number in range(CYCLES + EXTRA_CYCLES_MAX):
        if number >= CYCLES and wanted <= set(+chaos.events):
            break
        chaos.cycle(TARGETS[(seed + number - 1) % len(TARGETS)], flips_while_mounted=(seed + number) % 4 == 0)
    print(dict(chaos.events))
    assert wanted <= set(+chaos.events)
