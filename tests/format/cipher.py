"""The cipher and the MACs of lsmfs-format(5)."""

import hashlib
import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fields import Fields


def xaes(key, nonce):
    """The AES-GCM and the short nonce that XAES-256-GCM comes down to."""
    encrypt = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update
    doubled = int.from_bytes(encrypt(bytes(16)), "big") << 1
    mask = doubled ^ (2**128 | 0x87) if doubled >> 128 else doubled
    blocks = (int.from_bytes(bytes([0, half]) + b"X\0" + nonce[:12], "big") for half in (1, 2))
    derived = b"".join(encrypt((block ^ mask).to_bytes(16, "big")) for block in blocks)
    return AESGCM(derived), nonce[12:]


def decrypt(key, nonce, ciphertext_and_tag, associated):
    gcm, short_nonce = xaes(key, nonce)
    return gcm.decrypt(short_nonce, ciphertext_and_tag, associated)


def blake(key, size, data):
    return hashlib.blake2b(data, key=key, digest_size=size).digest()


def padded_size(size):
    return size + -size % (64 if size <= 2048 else 256)


def unpadded(f):
    """The contents of the rest of `f`, to be read by themselves."""
    marked = f.rest().rstrip(b"\0")
    assert marked[-1] == 0x80 and f.left == padded_size(len(marked))
    return Fields(marked[:-1])


class Key:
    """A master key. It refuses a nonce that it has met with other bytes."""

    def __init__(self, master):
        self.master, self.tags = master, {}
        self.id = int.from_bytes(blake(master, 32, b"lsmfs key id")[:8], "little") | 1
        self.mac_key = blake(master, 32, b"lsmfs mac key")

    def mac(self, letter, salt, offset, data):
        return blake(self.mac_key, 16, struct.pack("<cQQ", letter, salt, offset) + data)

    def decrypt(self, nonce, ciphertext, tag, associated=b""):
        plaintext = decrypt(self.master, nonce, ciphertext + tag, associated)
        assert self.tags.setdefault(nonce, tag) == tag, "a nonce is used twice"
        return plaintext

    def read_message(self, f, size, associated=b""):
        """Returns the plaintext of `size` bytes, less its padding, to be read by itself."""
        ciphertext = f.begin("message").raw(size, "ciphertext")
        nonce, tag = f.raw(24, "nonce"), f.raw(16, "tag")
        return unpadded(Fields(self.decrypt(nonce, ciphertext, tag, associated)))

    def read_last_message(self, f, associated=b""):
        """Likewise, for a message that fills the rest of `f`."""
        return self.read_message(f, f.left - 40, associated)
