"""Reads a store's files as lsmfs-format(5) says, with none of the engine's code.

Every byte is read, and all that can be worked out from other bytes is compared with them.
"""

from typing import NamedTuple

from fields import Fields, check, expand, hash_of, salt_of

CODECS = ["none", "lz4", "zstd"]
OPS = ["delete", "inline", "ref", "merge", "range delete", "frames"]
BLOCKS = [None, "data", "filter", "index", "fragments", "address page", "address top", "samples",
          "root"]
ITEMS = [None, "note", "feature", "tree", "counters", "table", "values", "remove", "snapshot",
         "drop", "loss", "loss end"]
DELETE, INLINE, REF, MERGE, RANGE_DELETE, FRAMES = range(6)
SEGMENT, TABLE, PACK = range(3)
SUFFIXES = ["log", "sst", "pack"]


def file_name(kind, number):
    return f"{number:06}.{SUFFIXES[kind]}"


class Version(NamedTuple):
    key: bytes
    seq: int
    kind: int
    value: object  # bytes; for a ref, its spans; for a range delete, its end


class Span(NamedTuple):
    address: int
    codec: int
    raw_size: int
    stored_size: int
    skip: int
    length: int

    def unit_sizes(self):
        if self.codec:
            return [self.stored_size]
        return [min(4096, self.raw_size - at) for at in range(0, self.raw_size, 4096)]

    def end(self):
        return self.address + sum(size + 8 for size in self.unit_sizes())


def read_span(f):
    segment, offset = f.begin("span").varints("segment offset")
    codec, raw_size = f.fixed(8, "codec"), f.varint("raw_size")
    stored_size = f.varint("stored_size") if codec else 0
    return Span(segment << 32 | offset, codec, raw_size, stored_size, *f.varints("skip length"))


def read_ref(f):
    size, spans = f.begin("ref").varint("size"), f.repeat(read_span)
    assert sum(span.length for span in spans) == size
    return spans


def read_summary(f):
    return [f.begin("summary").bytes("start"), f.bytes("end"),
            *f.varints("seq_min seq_max entries deletes fragment_count ref_bytes raw_bytes")]


def read_block_ref(f, name):
    return f.begin(name).varint("offset", hex), f.varint("size")


def read_pack_root(f):
    payload_size, addresses = f.varint("payload_size"), read_block_ref(f, "addresses")
    salts = [(f.varint("segment"), f.checksum(64, "salt")) for _ in range(f.varint("count"))]
    assert salts == sorted(salts)
    return payload_size, addresses, dict(salts)


def read_file(f):
    return [*f.varints("file_kind number"), f.raw(16, "id"), f.varint("size")]


def read_table_item(f):
    """The last value is the bounds on its segments, or None."""
    values = [*read_file(f), *f.varints("tree level run flags"), read_summary(f)]
    ref_bytes = values[-1][-2]
    bounds = f.varints("first_segment last_segment") if ref_bytes and f.left else None
    f.end()
    return [*values, bounds]


class Loss(NamedTuple):
    number: int
    tree: int
    seq_min: int
    accepted_seq: int
    prefix_size: int
    probes: int
    ranges: list  # start, end, seq_max, and the filter or None
    addresses: list  # start and size


def read_loss(f):
    _, number, _, _, tree, *_ = read_table_item(f.sized("table"))
    numbers, ranges, last = f.varints("seq_min accepted_seq prefix_size probes"), [], None
    for _ in range(f.varint("count")):
        start, end, seq_max = f.begin("lost_keys").bytes("start"), f.bytes("end"), f.varint("seq_max")
        has_filter = f.fixed(8, "has_filter")
        assert has_filter < 3 and seq_max > 0 and (ranges[-1][1] if ranges else b"") <= start < end
        last = f.bytes("filter") if has_filter == 2 else last
        ranges.append((start, end, seq_max, last if has_filter else None))
    assert ranges
    return Loss(number, tree, *numbers, ranges,
                [f.varints("address size") for _ in range(f.varint("count"))])


def read_item(body, seen):
    name = ITEMS[body.begin("item").varint("tag")]
    f = body.sized(name)
    seen.add(f"item {name}")
    if name == "values":
        values = read_file(f)
        if values[0] == PACK:
            values.append(read_pack_root(f))
    else:
        values = {
            "note": lambda: [f.varint("time_ns"), f.bytes("text")],
            "feature": lambda: [f.fixed(8, "class"), f.bytes("name"), f.raw(f.left, "data")],
            "tree": lambda: [f.varint("tree"), f.bytes("name"), f.bytes("merge_operator")],
            "counters": lambda: f.varints(
                "replay_segment last_seq next_file next_snapshot settled"),
            "table": lambda: read_table_item(f),
            "remove": lambda: f.varints("file_kind number"),
            "snapshot": lambda: [*f.varints("snapshot_id seq time_ns"), f.bytes("name")],
            "drop": lambda: f.varints("snapshot_id"),
            "loss": lambda: read_loss(f),
            "loss end": lambda: f.varints("number"),
        }[name]()
    f.end()
    return name, values


class File:
    """`seen` collects the names of the parts of the format that are met."""

    def __init__(self, data, magic, seen):
        self.data, self.seen = data, seen
        self.fields = f = Fields(self.data)
        assert f.begin("header").text(8, "magic") == magic
        assert [f.fixed(32, "version"), f.fixed(16, "cipher"), f.fixed(16, "tag_size"),
                f.fixed(64, "key_id")] == [1, 0, 8, 0]
        self.id, self.store = f.raw(16, "id"), f.raw(16, "store")
        self.number, self.previous_size = f.fixed(64, "number"), f.fixed(64, "previous_size")
        assert f.checksum(64, "checksum") == hash_of(self.data[:72])
        self.salt = salt_of(self.id)

    def records(self, mark_salt, read_body):
        """Returns the offset, end, type, seq and contents of each."""
        def read(f):
            offset = f.offset
            checks = f.begin("record").checksum(32, "head_check"), f.checksum(64, "body_check")
            seq, kind = f.fixed(56, "seq"), f.text(1, "type").decode()
            sizes = f.fixed(32, "body_size"), f.fixed(32, "frames_size")
            head = check(f.since(offset + 12), mark_salt if kind == "M" else self.salt, offset)
            body, frames = map(f.part, sizes)
            assert checks == (head % 2**32, check(body.data, head, offset))
            self.seen.add(f"record {kind}")
            if kind == "M":
                contents = body.fixed(64, "durable", show=hex)
            else:
                contents = read_body(kind, seq, body, frames)
            body.end()
            frames.end()
            return offset, f.offset, kind, seq, contents

        records = []
        while any(self.fields.rest()[:28]):
            records.append(read(self.fields))
        return records


class Segment(File):
    def __init__(self, data, seen):
        super().__init__(data, b"LSMFSLOG", seen)
        self.contents = self.records(salt_of(self.store) ^ self.number, self.read_batch)
        self.valid_size = self.fields.offset
        if self.fields.left:
            assert not any(self.fields.raw(self.fields.left, "padding"))
            seen.add("padding")
        for offset, _, kind, _, durable in self.contents:
            assert kind == "B" or durable <= self.number << 32 | offset

    def read_batch(self, kind, seq, body, frames):
        """Returns the tree, the kind of op and the version of each operation."""
        ops = []
        assert kind == "B"
        while body.left:
            kind, tree = body.begin("op").fixed(8, "kind"), body.fixed(8, "tree")
            key, value = body.bytes("key"), b""
            if kind == FRAMES:
                value = self.read_frames(body, frames)
            elif kind == REF:
                value = read_ref(body.sized("ref"))
            elif kind != DELETE:
                value = body.bytes({INLINE: "value", MERGE: "operand", RANGE_DELETE: "end"}[kind])
            ops.append((tree, kind,
                        Version(key, seq + len(ops), REF if kind == FRAMES else kind, value)))
        return ops

    def read_frames(self, body, frames):
        size, spans = body.varint("size"), []
        for at in range(0, size, 65536):
            raw_size, codec = min(65536, size - at), body.begin("frame").fixed(8, "codec")
            spans.append(Span(self.number << 32 | frames.offset, codec, raw_size,
                              body.varint("stored_size") if codec else 0, 0, raw_size))
            self.seen.add(f"frame {CODECS[codec]}")
            for unit_size in spans[-1].unit_sizes():
                offset, data = frames.offset, frames.begin("unit").raw(unit_size, "contents")
                assert frames.checksum(64, "check") == check(data, self.salt, offset)
        return spans

    def locate(self, address):
        """The position of an address and the salt of its unit, or None."""
        return (address % 2**32, self.salt) if address >> 32 == self.number else None


class Manifest(File):
    def __init__(self, data, seen):
        super().__init__(data, b"LSMFSMAN", seen)
        self.contents = self.records(salt_of(self.store) ^ self.salt, self.read_edit)
        self.fields.end()
        self.edits = [(seq, items) for _, _, kind, seq, items in self.contents if kind == "E"]
        for offset, _, kind, _, durable in self.contents:
            assert kind == "E" or durable <= offset

    def read_edit(self, kind, seq, body, frames):
        assert kind == "E"
        return body.repeat(lambda body: read_item(body, self.seen))


class BlockFile(File):
    """Each block must be taken exactly once, and together they must fill the file."""

    def read_footer(self):
        offset = len(self.data) - 12
        f = Fields(self.data[offset:], offset, self.fields.trace)
        size = f.begin("footer").fixed(32, "root_size")
        assert f.checksum(64, "check") == check(f.data[:4], self.salt, offset)
        self.taken = [(offset, 12)]
        return self.block((offset - size, size), "root")

    def block(self, ref, name):
        offset, size = ref
        f = Fields(self.data[offset:offset + size], offset, self.fields.trace)
        assert BLOCKS[f.begin(f"{name} block").fixed(8, "kind")] == name
        codec = f.fixed(8, "codec")
        payload_size, raw_size = f.fixed(32, "payload_size"), f.fixed(32, "raw_size")
        assert payload_size <= raw_size <= 256 * payload_size
        if codec:
            payload = Fields(expand(codec, f.raw(payload_size, "payload"), raw_size))
        else:
            payload = f.part(payload_size)
        assert len(payload.data) == raw_size
        assert f.checksum(64, "check") == check(f.data[:-8], self.salt, offset)
        f.end()
        self.taken.append(ref)
        self.seen.update({f"block {name}", f"block {CODECS[codec]}"})
        return payload

    def end_blocks(self, offset):
        for start, size in sorted(self.taken):
            assert start == offset
            offset += size
        assert offset == len(self.data)

    def read_addresses(self, ref):
        top, ranges = self.block(ref, "address top"), []
        while top.left:
            last_end, position = top.fixed(64, "end", show=hex), top.fixed(64, "position")
            page = self.block((top.fixed(64, "page_offset", show=hex), top.fixed(32, "page_size")),
                              "address page")
            assert position == sum(end - start for start, end in ranges)
            end = 0
            while page.left:
                start = end + page.varint("gap", hex)
                end = start + page.varint("size")
                ranges.append((start, end))
            assert end == last_end
        return ranges


class Pack(BlockFile):
    def __init__(self, data, seen):
        super().__init__(data, b"LSMFSPAK", seen)
        f = self.read_footer()
        self.root = payload_size, addresses, self.salts = read_pack_root(f)
        f.end()
        self.ranges = self.read_addresses(addresses)
        assert sum(end - start for start, end in self.ranges) == payload_size
        assert {start >> 32 for start, _ in self.ranges} == set(self.salts)
        self.end_blocks(80 + payload_size)

    def locate(self, address):
        position = 80
        for start, end in self.ranges:
            if start <= address < end:
                return position + address - start, self.salts[address >> 32]
            position += end - start
        return None
