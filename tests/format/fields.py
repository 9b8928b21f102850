"""The notation, checksums and codecs of lsmfs-format(5)."""

import ctypes
import ctypes.util
import struct
from typing import NamedTuple

SIZE = ctypes.c_size_t


def function(library, name, result):
    found = getattr(ctypes.CDLL(library), name)
    found.restype = result
    return found


XXH3 = function("libxxhash.so.0", "XXH3_64bits", ctypes.c_uint64)
LZ4 = function("liblz4.so.1", "LZ4_decompress_safe", ctypes.c_int)
ZSTD = function("libzstd.so.1", "ZSTD_decompress", SIZE)
SIPHASH = function(ctypes.util.find_library("sodium"), "crypto_shorthash_siphash24", ctypes.c_int)


def hash_of(data):
    return XXH3(data, SIZE(len(data)))


def salt_of(identifier):
    first, second = struct.unpack("<QQ", identifier)
    return first ^ second


def check_hash(hashed, salt, offset):
    return hash_of(struct.pack("<QQQ", hashed, salt, offset))


def check(data, salt, offset):
    return check_hash(hash_of(data), salt, offset)


def name_hash(secret, name):
    digest = ctypes.create_string_buffer(8)
    SIPHASH(digest, name, ctypes.c_ulonglong(len(name)), secret)
    return int.from_bytes(digest.raw, "little") % 2**28 or 1


def expand(codec, data, raw_size):
    out = ctypes.create_string_buffer(raw_size)
    if codec == 0:
        assert len(data) == raw_size
        return data
    if codec == 1:
        assert LZ4(data, out, len(data), raw_size) == raw_size
    else:
        assert codec == 2 and ZSTD(out, SIZE(raw_size), data, SIZE(len(data))) == raw_size
    return out.raw


def quoted(name, data):
    return f'{name} "{data.decode()}"' if data.isascii() and data.decode().isprintable() else name


class Field(NamedTuple):
    offset: int
    data: bytes
    meaning: str
    leads: bool  # it starts a rule of the grammar


class Fields:
    """Reads fields one after another, and notes each in `trace`."""

    def __init__(self, data, offset=0, trace=None):
        self.data, self.start, self.offset = data, offset, offset
        self.trace = [] if trace is None else trace
        self.title = ""

    @property
    def left(self):
        return self.start + len(self.data) - self.offset

    def rest(self):
        return self.data[self.offset - self.start:]

    def since(self, offset):
        return self.data[offset - self.start:self.offset - self.start]

    def begin(self, title):
        self.title = f"{title}: "
        return self

    def end(self):
        assert self.left == 0, f"{self.left} bytes are left over at {self.offset}"

    def raw(self, size, meaning):
        data = self.rest()[:size]
        assert len(data) == size, f"{meaning} is cut short at {self.offset}"
        if size:
            self.trace.append(Field(self.offset, data, self.title + meaning, bool(self.title)))
            self.title = ""
        self.offset += size
        return data

    def part(self, size):
        """The next bytes, to be read by themselves."""
        assert 0 <= size <= self.left
        part = Fields(self.rest()[:size], self.offset, self.trace)
        self.offset += size
        return part

    def fixed(self, bits, name, order="little", show=str):
        value = int.from_bytes(self.rest()[:bits // 8], order)
        self.raw(bits // 8, f"{name} {show(value)}")
        return value

    def checksum(self, bits, name):
        return int.from_bytes(self.raw(bits // 8, name), "little")

    def varint(self, name, show=str):
        value = 0
        for size, byte in enumerate(self.rest()[:10], 1):
            value |= (byte & 0x7f) << 7 * (size - 1)
            if byte < 0x80:
                self.raw(size, f"{name} {show(value)}")
                return value
        raise AssertionError(f"{name} is no varint at {self.offset}")

    def varints(self, names):
        return [self.varint(name) for name in names.split()]

    def sized(self, name):
        """A field of the type "bytes", to be read by itself."""
        return self.part(self.varint(name, "of {} bytes".format))

    def text(self, size, name):
        return self.raw(size, quoted(name, self.rest()[:size]))

    def bytes(self, name):
        """A field of the type "bytes", noted as one."""
        peek = Fields(self.rest())
        data = peek.sized(name).rest()
        self.raw(peek.offset, quoted(name, data))
        return data

    def repeat(self, read):
        found = []
        while self.left:
            found.append(read(self))
        return found


def open_envelope(data, magic):
    f = Fields(data[:-8])
    assert int.from_bytes(data[-8:], "little") == hash_of(f.data)
    assert (f.raw(8, "magic"), f.fixed(32, "version")) == (magic, 1)
    return f
