"""The reader's own cryptography: it is the published one, and it passes over no tag or MAC."""

import pytest
from cryptography.exceptions import InvalidTag

import cipher
import fields
from files import NO_LINK, Manifest, Pack, Segment
from releases import PASSPHRASE, RECOVERY_KEY, RELEASES
from remote import Head
from slots import WrongSecret, unlock
from store import Store, files_under
from table import Table

FOLDER = RELEASES[-1] / "encrypted"
KEYS = FOLDER / "store/KEYS"


@pytest.mark.parametrize("fill, associated, stored", [
    (1, b"", "ce546ef63c9cc60765923609b33a9a1974e96e52daf2fcf7075e2271"),
    (3, b"c2sp.org/XAES-256-GCM", "986ec1832593df5443a179437fd083bf3fdb41abd740a21f71eb769d")])
def test_the_cipher_opens_the_vectors_of_c2sp(fill, associated, stored):
    assert cipher.decrypt(bytes([fill]) * 32, b"ABCDEFGHIJKLMNOPQRSTUVWX", bytes.fromhex(stored),
                          associated) == b"XAES-256-GCM"


@pytest.mark.parametrize("typed", [
    b"\xef\xbb\xbf " + PASSPHRASE + b"\t\r\n",
    RECOVERY_KEY,
    RECOVERY_KEY.lower().replace(b"01", b"ol").replace(b"-", "\N{EN DASH} ".encode())])
def test_each_slot_gives_the_same_key(typed):
    assert unlock(KEYS.read_bytes(), typed).master == unlock(KEYS.read_bytes(), PASSPHRASE).master


def test_another_secret_opens_no_slot():
    with pytest.raises(WrongSecret):
        unlock(KEYS.read_bytes(), PASSPHRASE.upper())


class Anything:
    """Stands for a stored checksum that is right whatever the bytes are."""

    def __eq__(self, other):
        return True


@pytest.fixture
def without_checksums(monkeypatch):
    """As if each change came with its checksums made right."""
    checksum = fields.Fields.checksum

    def lenient(f, bits, name):
        value = checksum(f, bits, name)
        return Anything() if "check" in name else value

    monkeypatch.setattr(fields.Fields, "checksum", lenient)


def changed(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


def with_checksum(envelope):
    return envelope + fields.hash_of(envelope).to_bytes(8, "little")


@pytest.mark.parametrize("read, pattern", [
    (Segment, "*.log"), (Table, "*.sst"), (Pack, "*.pack"), (Manifest, "MANIFEST")])
def test_no_field_of_a_file_can_be_changed(without_checksums, read, pattern):
    key = unlock(KEYS.read_bytes(), PASSPHRASE)
    data = min((path.read_bytes() for path in FOLDER.glob(f"store/{pattern}")), key=len)
    offsets = [field.offset for field in read(data, set(), key).fields.trace
               if "check" not in field.meaning]
    assert len(offsets) > 15
    for at in offsets[:40]:
        with pytest.raises((AssertionError, IndexError, InvalidTag)):
            read(changed(data, at), set(), key)


def test_no_unit_in_a_pack_can_be_changed(without_checksums):
    store = Store.in_directory(FOLDER / "store", PASSPHRASE)
    (pack,) = (file for file in store.files.values() if isinstance(file, Pack))
    span = min(span for span in store.spans() if pack.locate(span.address))
    pack.data = changed(pack.data, pack.locate(span.address)[0])
    with pytest.raises(InvalidTag):
        store.read_units(span)


def test_the_log_is_chained_to_the_manifest():
    store = Store.in_directory(FOLDER / "store", PASSPHRASE)
    *_, link = [values for _, items in store.manifest.edits
                for name, values in items if name == "counters"][-1]
    log = [file for _, file in sorted(store.files.items())
           if isinstance(file, Segment) and file.number >= store.replay_segment]
    assert link != NO_LINK and len(log) > 1
    assert [each.first_link for each in log] == [link, *(each.next_link for each in log[:-1])]


def test_no_byte_of_the_slots_can_be_changed():
    envelope = KEYS.read_bytes()[:-8]
    for at in range(0, len(envelope), 13):
        with pytest.raises((AssertionError, WrongSecret)):
            unlock(with_checksum(changed(envelope, at)), PASSPHRASE)


def test_no_byte_of_a_head_can_be_changed():
    objects = files_under(FOLDER / "bucket")
    envelope = objects["head"][:-8]
    for at in range(0, len(envelope), 41):
        with pytest.raises((AssertionError, WrongSecret)):
            Head(objects | {"head": with_checksum(changed(envelope, at))}, PASSPHRASE)
