"""Reads the file KEYS as lsmfs-format(5) says."""

import contextlib
import functools
import re
from typing import NamedTuple

from argon2.low_level import Type, hash_secret_raw
from cryptography.exceptions import InvalidTag

from cipher import Key, blake, decrypt
from fields import open_envelope

PASSPHRASE, RECOVERY = 1, 2
BLANKS = b" \t\r\n"


class WrongSecret(Exception):
    """It opens no slot."""


class Slot(NamedTuple):
    kind: int
    passes: int
    memory_kib: int
    salt: bytes
    associated: bytes
    nonce: bytes
    wrapped_and_tag: bytes


def read_slot(f):
    start = f.offset
    kind, passes, memory_kib = (f.fixed(32, name) for name in ("kind", "passes", "memory_kib"))
    f.fixed(64, "created_s")
    salt, associated = f.raw(16, "salt"), f.since(start)
    assert kind not in (PASSPHRASE, RECOVERY) or 1 <= passes <= 16 and 8 <= memory_kib <= 2**20
    return Slot(kind, passes, memory_kib, salt, associated, f.raw(24, "nonce"),
                f.raw(32, "wrapped") + f.raw(16, "tag"))


def password_for(kind, secret):
    if kind == PASSPHRASE:
        return secret.removeprefix(b"\xef\xbb\xbf").strip(BLANKS)
    digits = re.sub(rb"[- \t\r\n\x80-\xff]", b"", secret)
    return digits.upper().translate(bytes.maketrans(b"OIL", b"011"))


@functools.cache
def unwrap(slot, secret):
    """The master key, or None."""
    wrapping = hash_secret_raw(password_for(slot.kind, secret), slot.salt, slot.passes,
                               slot.memory_kib, parallelism=1, hash_len=32, type=Type.ID,
                               version=0x13)
    with contextlib.suppress(InvalidTag):
        return decrypt(wrapping, slot.nonce, slot.wrapped_and_tag, slot.associated)
    return None


def unlock(data, secret):
    f = open_envelope(data, b"LSMFSKEY")
    key_id, generation = f.fixed(64, "key_id"), f.fixed(64, "generation")
    slots = [read_slot(f) for _ in range(16)]
    signed, mac = f.since(0), f.raw(16, "mac")
    f.end()

    for slot in slots:
        if slot.kind in (PASSPHRASE, RECOVERY) and (master := unwrap(slot, secret)):
            key = Key(master)
            assert (key_id, mac) == (key.id, blake(key.mac_key, 16, signed)) and generation >= 1
            return key
    raise WrongSecret
