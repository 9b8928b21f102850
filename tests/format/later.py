"""Writes what a later release might, as lsmfs-format(5) says."""

import struct

from fields import check
from files import ITEMS, Manifest


def add_feature(store, feature_class, name):
    fields = bytes([feature_class, len(name)]) + name
    body = bytes([ITEMS.index("feature"), len(fields)]) + fields
    for path in store / "MANIFEST", store / "MANIFEST.copy":
        copy = Manifest(path.read_bytes(), set())
        offset, seq = len(copy.data), copy.edits[-1][0] + 1
        head = seq.to_bytes(7, "little") + b"E" + struct.pack("<II", len(body), 0)
        bound = check(head, copy.salt, offset)
        checks = struct.pack("<IQ", bound % 2**32, check(body, bound, offset))
        path.write_bytes(copy.data + checks + head + body)
