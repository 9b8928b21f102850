"""Reads a remote, and a store with evicted files, as lsmfs-format(5) says."""

from fields import Fields, hash_of, open_envelope
from files import NO_LINK, PACK, SUFFIXES, file_name, read_item
from slots import unlock
from store import Store, files_under


def counted(f, read):
    return [read(f) for _ in range(f.varint("count"))]


def read_object(f):
    return f.varint("epoch"), f.raw(16, "id"), f.checksum(64, "hash")


def read_named(f):
    return *f.varints("file_kind number size"), read_object(f)


def object_name(epoch, identifier, hashed):
    return f"files/{epoch:016x}-{identifier.hex()}-{hashed:016x}"


class Head:
    def __init__(self, objects, secret):
        self.objects = objects
        f = open_envelope(self.objects["head"], b"LSMFSHED")
        self.remote, self.commit, self.store = (f.raw(16, "id") for _ in range(3))
        self.epoch, self.seq, _ = f.varints("epoch seq time_ns")
        assert f.fixed(8, "flags") < 4
        self.log_end, self.state = f.varint("log_end"), f.sized("state")
        self.named = counted(f, read_named)
        self.dead = counted(f, lambda f: (f.varint("since_s"), read_object(f)))
        self.slots, self.key = None, None
        if secret:
            self.decrypt(f, secret)
        f.end()

        used = [each[-1] for each in self.named + self.dead]
        assert self.named == sorted(self.named) and all(each[0] <= self.epoch for each in used)
        assert set(self.objects) == {"head", "probe", *(object_name(*each) for each in used)}

    def decrypt(self, f, secret):
        self.slots, self.log_link = f.bytes("slots"), f.raw(8, "log_link")
        self.key, covered = unlock(self.slots, secret), f.since(0)
        assert f.raw(16, "mac") == self.key.mac(b"E", 0, 0, covered)
        ((item, (feature_class, name, data)),) = self.state.repeat(lambda f: read_item(f, set()))
        data = Fields(data)
        assert (item, name, data.fixed(64, "key_id")) == ("feature", b"encryption", self.key.id)
        assert feature_class >= 2
        self.state = self.key.read_last_message(data)

    def fetch(self, size, reference):
        data = self.objects[object_name(*reference)]
        assert (len(data), data[24:40], hash_of(data)) == (size, *reference[1:])
        return data


def bucket_store(bucket, secret=None):
    head, seen = Head(files_under(bucket), secret), set()
    data = {file_name(kind, number): head.fetch(*rest) for kind, number, *rest in head.named}
    items = head.state.repeat(lambda f: read_item(f, seen, head.key))
    store = Store(data, head.store, items, seen, head.key)
    assert (store.last_seq, store.log_end) == (head.seq, head.log_end)
    assert not head.key or head.log_link == (store.link if head.log_end else NO_LINK)
    seen.update(["remote log"] * bool(head.log_end), ["remote dead object"] * bool(head.dead))
    return store


def read_stub(stub, head):
    """Returns the kind, the name and the bytes of the file that it stands for."""
    f = open_envelope(stub, b"LSMFSEVI")
    assert f.raw(16, "remote") == head.remote
    kind, number, *rest = read_named(f)
    data, front, back = head.fetch(*rest), f.bytes("front"), f.bytes("back")
    f.end()
    assert front == data[:80] and data.endswith(back) and bool(back) == (kind == PACK)
    return kind, file_name(kind, number), data


def read_tie(f):
    return (f.raw(16, "remote"), f.bytes("url"), f.bytes("settings"), f.varint("kept_seq"),
            counted(f, lambda f: f.raw(16, "commit")))


def evicted_store(path, bucket, secret=None):
    head, data, seen = Head(files_under(bucket), secret), files_under(path), {"remote tie"}
    assert data.get("KEYS") == head.slots
    f = open_envelope(data.pop("REMOTE"), b"LSMFSREM")
    owner, ((remote, url, settings, kept_seq, commits),) = f.raw(16, "store"), counted(f, read_tie)
    f.end()
    assert (remote, settings.split(b"\n"), kept_seq) == (head.remote, [url, b"", b""], 2**64 - 1)
    assert head.commit in commits

    for stub in [name for name in data if name.endswith(".evicted")]:
        kind, name, data[stub.removesuffix(".evicted")] = read_stub(data.pop(stub), head)
        assert stub == f"{name}.evicted"
        seen.add(f"remote stub of a {SUFFIXES[kind]}")

    store = Store.with_manifest(data, secret)
    assert store.id == owner
    store.seen |= seen
    return store
