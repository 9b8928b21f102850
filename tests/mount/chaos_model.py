"""What the directories of test_chaos.py must hold, and how much of that damage has cost so far.

Files change in whole units and every unit written is unique, so a wrong one cannot pass. What has
been read must stay readable: each look at a directory narrows what may give EIO, and only a newly
flipped byte widens it.
"""

import copy
import errno
import os
from collections import defaultdict
from dataclasses import dataclass, field, replace

from harness import opened

UNIT = 1024
HOLE = bytes(UNIT)
UNREADABLE = "EIO"


@dataclass(frozen=True)
class File:
    units: tuple = field(default=(), repr=False)
    lost: frozenset = frozenset()  # the indexes of units that may give EIO
    past: set = field(default_factory=set, compare=False, repr=False)  # each (index, unit's hash)

    def resized(self, size):
        return self.changed(self.units[:size] + (HOLE,) * (size - len(self.units)))

    def written(self, start, units):
        whole = self.resized(max(len(self.units), start + len(units))).units
        return self.changed(whole[:start] + units + whole[start + len(units):])

    def changed(self, units):
        self.past.update(enumerate(map(hash, units)))
        return replace(self, units=units)


def unless_damaged(function, *arguments):
    try:
        return function(*arguments)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return UNREADABLE


def read_units(path, flags):
    with opened(path, os.O_RDONLY | flags) as file:
        size = os.fstat(file).st_size
        starts = range(0, size, UNIT)
        data = unless_damaged(os.pread, file, size, 0)
        if data is not UNREADABLE and len(data) == size:
            return tuple(data[start:start + UNIT] for start in starts)
        return tuple(unless_damaged(os.pread, file, UNIT, start) for start in starts)


def look_at(path, flags=os.O_DIRECT):
    """None if there is no such file, or UNREADABLE, or its units, any of which may be that."""
    try:
        return unless_damaged(read_units, path, flags)
    except FileNotFoundError:
        return None


def describe(unit):
    return {UNREADABLE: "EIO", HOLE: "zeros"}.get(unit, "other bytes")


def unreadable_units(seen):
    return frozenset(index for index, unit in enumerate(seen) if unit is UNREADABLE)


def agrees(file, seen):
    """Whether all that could be seen is right."""
    if seen is UNREADABLE:
        return True
    if file is None or seen is None:
        return file is seen
    return len(seen) == len(file.units) and all(
        unit is UNREADABLE or unit == true for unit, true in zip(seen, file.units))


class Directory:
    """One directory of files: live, or in a snapshot, a clone or a fork."""

    def __init__(self, volume, path, names):
        self.volume, self.path, self.snapshot = volume, path, None
        self.names = names
        self.files = {}
        self.outcomes = []  # what `files` may be instead, after a call that got no answer
        self.hidden = set()  # names whose lookup may give EIO
        self.doubtful = set()  # names for which damage hides the outcome of that call
        self.is_listable = True
        self.pasts = defaultdict(list)  # of each file that a name has had
        self.calls = defaultdict(list)  # on each name, for the report of a failure

    def __str__(self):
        return str(self.place())

    def place(self):
        return self.volume / (f".snapshots/{self.snapshot}" if self.snapshot else "") / self.path

    def copy(self, **changes):
        other = copy.copy(self)
        vars(other).update(files=dict(self.files), hidden=set(self.hidden), outcomes=[],
                           doubtful=set(self.doubtful), **changes)
        return other

    def assert_no_wrong_byte(self, name, seen):
        """For a file that may have gone back: each unit was at that place once."""
        for index, unit in enumerate(seen if isinstance(seen, tuple) else ()):
            is_known = unit is UNREADABLE or any((index, hash(unit)) in past for past in self.pasts[name])
            assert is_known, f"{self}/{name}: unit {index} gives {describe(unit)}, which it never held"

    def assert_nothing_more_is_lost(self, name, seen):
        if name in self.hidden:
            return
        assert seen is not UNREADABLE, f"{self}/{name} could be looked up, and gives EIO"
        file = self.files.get(name)
        assert (file is None) == (seen is None), f"{self}/{name} is {'gone' if file else 'back'}"
        if file:
            assert len(seen) == len(file.units), f"{self}/{name} has another size"
            spoilt = [index for index, unit in enumerate(file.units)
                      if index not in file.lost and seen[index] != unit]
            assert not spoilt, (f"{self}/{name}: units {spoilt} could be read, and the first gives "
                                f"{describe(seen[spoilt[0]])}; calls: {self.calls[name][-20:]}")

    def check_file(self, name, seen, is_newly_damaged=False, may_have_gone_back=False):
        if name in self.doubtful:
            self.assert_no_wrong_byte(name, seen)
            return
        if not is_newly_damaged:
            self.assert_nothing_more_is_lost(name, seen)
        if not agrees(self.files.get(name), seen):
            assert may_have_gone_back, (f"{self}/{name} is {'gone' if seen is None else 'not as written'}, "
                                        "and no repair named it")
            self.assert_no_wrong_byte(name, seen)
        if may_have_gone_back and seen is not UNREADABLE:
            self.files.pop(name, None)
            if seen is not None:
                self.files[name] = File(seen)

        if is_newly_damaged and (seen is UNREADABLE or seen and UNREADABLE in seen):
            self.calls[name].append("damaged")
        (self.hidden.add if seen is UNREADABLE else self.hidden.discard)(name)
        if isinstance(seen, tuple):
            self.files[name] = replace(self.files[name], lost=unreadable_units(seen))

    def settle(self, seen):
        """Finds out what became of the call that got no answer."""
        states, self.outcomes = [self.files, *self.outcomes], []
        names = {name for state in states for name in state.keys() | self.files.keys()
                 if state.get(name) is not self.files.get(name)}
        fitting = [state for state in states if all(agrees(state.get(name), seen[name]) for name in names)]
        assert fitting, f"{self}: {names} are neither as before the last call nor as after it"
        self.files = fitting[0]
        self.doubtful |= {name for name in names for state in fitting
                          if state.get(name) != self.files.get(name)}

    def check(self, is_newly_damaged=False, named=frozenset()):
        """`named` has the snapshot and the path of each finding of a repair."""
        seen = {name: look_at(self.place() / name) for name in self.names}
        self.settle(seen)
        # Nobody knows the names in a damaged part of a directory, so it stands for them.
        names_parent = any((self.snapshot, path) in named
                           for path in ("/", "/?", f"/{self.path}", f"/{self.path}/?"))
        for name in self.names:
            is_named = (self.snapshot, f"/{self.path}/{name}") in named
            self.check_file(name, seen[name], is_newly_damaged,
                            is_named or names_parent and name in self.hidden)

        try:
            listed = unless_damaged(os.listdir, self.place())
        except FileNotFoundError:
            listed = UNREADABLE
        if listed is UNREADABLE:
            assert is_newly_damaged or not self.is_listable, f"{self} could be listed, and cannot"
        else:
            # A repair enters a file whose name is lost as #INODE.
            names = {name for name in listed if self.is_listable or not name.startswith("#")}
            assert names ^ self.files.keys() <= self.hidden | self.doubtful, f"{self} lists other names"
        self.is_listable = listed is not UNREADABLE and len(names) == len(listed)

    def give_up(self):
        """The store does not mount, so nothing in it can be read."""
        self.settle(dict.fromkeys(self.names, UNREADABLE))
        self.hidden, self.is_listable = set(self.names), False

    def hurt_names(self):
        return self.hidden | {name for name, file in self.files.items() if file.lost}
