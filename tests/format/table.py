"""Reads a table as lsmfs-format(5) says."""

import struct

from fields import hash_of
from files import (DELETE, ENCRYPTED, OPS, REF, BlockFile, Version, read_block_ref, read_ref,
                   read_summary)


def read_index(f):
    """Returns the bounds, and for each child its block, seq_max and filter."""
    count = f.begin("index").fixed(32, "count")
    prefix = f.raw(f.fixed(32, "prefix_size"), "prefix")
    heads = [f.raw(8, "head") for _ in range(count + 1)]
    ends = [f.fixed(32, "end") for _ in range(count + 1)]
    start, bounds, children = f.offset, [], []
    for head, end in zip(heads, ends):
        part = f.part(start + end - f.offset)
        suffix = part.bytes("suffix")
        assert head == suffix[:8].ljust(8, b"\0")
        bounds.append(prefix + suffix)
        if len(children) < count:
            children.append((read_block_ref(part, "child"), part.varint("seq_max"),
                             read_block_ref(part, "filter") if part.left else None))
        part.end()
    f.end()
    assert bounds == sorted(set(bounds))
    return bounds, children


def slots_for(keys, slot_count):
    slots, bits = bytearray(slot_count), len(keys).bit_length()
    for number, hashed in enumerate(map(hash_of, keys)):
        at = (hashed >> 8) % 65536 * slot_count // 65536
        while slots[at]:
            at = (at + 1) % slot_count
        slots[at] = hashed % 256 >> bits << bits | number + 1
    return slots


def filter_for(keys, size, probes):
    bits = 0
    for hashed in map(hash_of, keys):
        line, state = (hashed >> 32) * (size // 64) >> 32, hashed % 2**32
        for _ in range(probes):
            state = state * 0x9e3779b1 % 2**32
            bits |= 1 << line * 512 + (state >> 23)
    return bits.to_bytes(size, "little")


def filter_holds(lines, probes, key):
    wanted = int.from_bytes(filter_for([key], len(lines), probes), "little")
    return int.from_bytes(lines, "little") & wanted == wanted


def samples_for(versions, weights):
    for stride in (1 << shift for shift in range(64)):
        samples, start = [], 0
        for version, weight in zip(versions, weights):
            strides = (start + weight) // stride - start // stride
            if strides:
                samples.append((version.key, version.seq, version.kind, strides * stride))
            start += weight
        if len(samples) <= 128:
            return samples
    raise AssertionError("no stride fits")


def joined(spans):
    ranges = []
    for start, end in sorted((span.address, span.end()) for span in spans):
        if ranges and start <= ranges[-1][1]:
            ranges[-1] = ranges[-1][0], max(end, ranges[-1][1])
        else:
            ranges.append((start, end))
    return ranges


def read_fragment(f):
    start, end, lost_seq = f.begin("fragment").bytes("start"), f.bytes("end"), f.varint("lost_seq")
    deletes = [f.varint("delete_seq") for _ in range(f.varint("count"))]
    assert start < end and deletes == sorted(set(deletes), reverse=True)
    return start, end, lost_seq, deletes


def read_sample(f):
    return f.begin("sample").bytes("key"), f.varint("seq"), f.fixed(8, "kind"), f.varint("weight")


class Table(BlockFile):
    PROTECTION = ENCRYPTED

    def __init__(self, data, seen, key=None):
        super().__init__(data, b"LSMFSSST", seen, key)
        self.versions, self.raw_sizes = [], []
        f = self.read_footer()
        self.summary = read_summary(f)
        self.tree, _ = f.varints("tree replay_segment")
        for name in "inputs", "retired":
            for _ in range(f.varint(name)):
                f.varint("number")
        self.prefix_size, self.probes = f.varints("prefix_size probes")
        fragments, addresses, samples = (read_block_ref(f, name)
                                         for name in ("fragments", "addresses", "samples"))
        top = f.sized("top_index")
        f.end()

        if top.left:
            self.read_children(top, self.read_partition)
        self.fragments = self.block(fragments, "fragments").repeat(read_fragment)
        self.compare(self.read_addresses(addresses),
                     self.block(samples, "samples").repeat(read_sample))
        self.end_blocks(80)

    def read_protected(self, f, size):
        return self.key.read_message(f, size, struct.pack("<QQ", self.salt, f.start) + f.data[:10])

    def read_children(self, index, read):
        bounds, children = read_index(index)
        for low, high, (block, seq_max, filter_block) in zip(bounds, bounds[1:], children):
            first = len(self.versions)
            read(block, filter_block)
            assert low <= self.versions[first].key and self.versions[-1].key < high
            assert seq_max == max(version.seq for version in self.versions[first:])

    def read_partition(self, block, filter_block):
        first = len(self.versions)
        if first:
            self.seen.add("several partitions")
        self.read_children(self.block(block, "index"), self.read_data)
        if filter_block:
            keys = {version.key for version in self.versions[first:]}
            keys |= {key[:self.prefix_size] for key in keys if self.prefix_size}
            f = self.block(filter_block, "filter")
            assert f.raw(f.left, "lines") == filter_for(keys, len(f.data), self.probes)

    def read_data(self, block, filter_block):
        assert not filter_block
        f = self.block(block, "data")
        count, slot_count = f.begin("data").fixed(32, "count"), f.fixed(16, "slot_count")
        end_size, slots = f.fixed(8, "end_size"), f.raw(slot_count, "slots")
        ends = [f.fixed(8 * end_size, "end") for _ in range(count)]
        start, keys = f.offset, []
        for number, end in enumerate(ends):
            entry = f.part(start + end - f.offset)
            shared, suffix = entry.begin("entry").varint("shared"), entry.bytes("suffix")
            assert number % 16 or not shared
            keys.append(keys[number - number % 16][:shared] + suffix if shared else suffix)
            self.read_versions(keys[-1], entry)
        f.end()
        assert slots == (slots_for(keys, slot_count) if count <= 255 else b"")
        self.seen.update({f"ends of {end_size}", "slots" if slots else "no slots"})

    def read_versions(self, key, entry):
        more = True
        while more:
            tag = entry.varint("tag:", lambda tag: f"seq {tag // 8}, kind {tag % 4}")
            more, kind = tag & 4, tag % 4
            f = entry.sized("value") if more else entry.part(entry.left)
            self.raw_sizes.append(len(key) + f.left)
            value = read_ref(f) if kind == REF else f.raw(f.left, "value")
            self.versions.append(Version(key, tag // 8, kind, value))
            self.seen.update({f"version {OPS[kind]}", "older version" if more else "last version"})

    def compare(self, addresses, samples):
        """With what the table says about its contents."""
        versions = self.versions
        spans = [version.value if version.kind == REF else [] for version in versions]
        ref_sizes = [sum(span.end() - span.address for span in each) for each in spans]
        bounds = [bound for version in versions for bound in (version.key, version.key + b"\0")]
        seqs = [version.seq for version in versions]
        for start, end, lost_seq, deletes in self.fragments:
            bounds += [start, end]
            seqs += [seq for seq in (lost_seq, *deletes) if seq]

        assert versions == sorted(versions, key=lambda version: (version.key, -version.seq))
        assert self.summary == [
            min(bounds), max(bounds), min(seqs), max(seqs), len(versions),
            sum(version.kind == DELETE for version in versions), len(self.fragments),
            sum(ref_sizes), sum(self.raw_sizes)]
        assert addresses == joined(sum(spans, []))
        self.segments = [addresses[0][0] >> 32, addresses[-1][1] >> 32] if addresses else None
        assert samples == samples_for(
            versions, [max(raw + ref, 1) for raw, ref in zip(self.raw_sizes, ref_sizes)])
