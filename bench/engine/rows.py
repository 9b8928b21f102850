"""The rows of the engine's table. Parameters are those of main.c."""

from collections.abc import Iterator
from dataclasses import dataclass

MIB = 2**20
VALUE_SIZE = 100
BUFFER, WRITE, SYNC = range(3)
CODECS = {"lz4": 1, "zstd": 2}
ENDLESS = 2**62
# A filter of 10 bits a key, and an index entry for each block.
INDEX_AND_FILTER_BYTES_PER_KEY = 2
REALISTIC = {"realistic": 1, "compressible": 1}
# The mean bytes of a realistic key with its value: as they are put, and in a compacted store.
REALISTIC_PAIR_SIZE, REALISTIC_STORED_SIZE = 245, 155
# A quarter of a smaller store would not hold a program.
BEYOND_MEMORY_KEYS_MIN = 2_000_000

ALL = ("lsmfs", "rocksdb", "leveldb", "lmdb", "sqlite")
TRANSACTIONAL = ("lsmfs", "rocksdb", "lmdb", "sqlite")
LSM = ALL[:3]
RIVALS = ALL[:2]
ALONE = ALL[:1]

TIMING = ("rate", "p99", "p99.9", "cpu")
AMPLIFICATION = ("write-amplification", "space-amplification", "drain")

Parameters = dict[str, int]


@dataclass(frozen=True)
class Scale:
    keys: int
    limit_ms: int  # of a row that has no amount of work of its own
    fill_limit_ms: int  # ends a fill that a system is very slow at

    @property
    def common(self) -> Parameters:
        """Memory goes with the data, so that a small run flushes and compacts as a full one."""
        share = self.keys / FULL.keys
        return {"keys": self.keys, "value_size": VALUE_SIZE,
                "memtable_size": max(int(32 * MIB * share), MIB // 4),
                "cache_size": max(int(512 * MIB * share), 8 * MIB)}


FULL = Scale(keys=2_000_000, limit_ms=3000, fill_limit_ms=120_000)
QUICK = Scale(keys=100_000, limit_ms=150, fill_limit_ms=1000)


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    workload: str
    parameters: Parameters
    systems: tuple[str, ...] = ALL
    quick: tuple[str, ...] = ()  # the systems that run it under --quick
    metrics: tuple[str, ...] = TIMING
    # It starts from a store that was filled and compacted with these parameters.
    loaded: Parameters | None = None
    changes_store: bool = False
    cold: bool = False
    live_share: float = 1.0  # of the keys that were written
    memory: int = 0  # the bytes that a cgroup allows the run, the kernel's cache included


def fills(scale: Scale) -> Iterator[Row]:
    fill = {"steps": scale.keys, "limit_ms": scale.fill_limit_ms, "drain": 1}
    synced = {"steps": ENDLESS, "limit_ms": scale.limit_ms, "durability": SYNC}
    metrics = TIMING + AMPLIFICATION
    large = scale.keys // 8

    yield Row("fillseq", "One put a call, in key order, handed to the OS.", "put",
              fill | {"sequential": 1}, quick=ALL, metrics=metrics)
    yield Row("fillrandom", "One put a call, in random order, handed to the OS.", "put", fill,
              quick=ALL, metrics=metrics)
    for name, sequential in ("fillseq", 1), ("fillrandom", 0):
        yield Row(f"{name}-mapped", f"{name} with lsmfs's option mapped_log, which turns I/O errors "
                  "into SIGBUS; RocksDB has no such option.", "put",
                  fill | {"sequential": sequential, "mapped_log": 1}, RIVALS, metrics=metrics)
        yield Row(f"{name}-no-parity", f"{name} without the parity that lsmfs gives its tables.",
                  "put", fill | {"sequential": sequential, "no_parity": 1}, ALONE, metrics=metrics)
    for name, codec in CODECS.items():
        yield Row(f"fillrandom-{name}", f"fillrandom of values that {name} can halve.", "put",
                  fill | {"codec": codec, "compressible": 1}, RIVALS, metrics=metrics)
    for threads in 1, 16:
        yield Row(f"fillsync-{threads}", f"Each put synced; {threads} writing at once.", "put",
                  synced | {"threads": threads}, quick=ALL if threads == 1 else RIVALS)
    yield Row("fill4k", f"fillrandom of {large:,} values of 4 KiB; RocksDB uses blob files.", "put",
              fill | {"keys": large, "steps": large, "value_size": 4096}, quick=RIVALS,
              metrics=metrics)
    for batch in 64, 1024:
        yield Row(f"batchsync-{batch}", f"Synced batches of {batch:,}. The rate is of puts, the "
                  "latencies are of batches.", "batch", synced | {"batch": batch},
                  quick=RIVALS if batch == 64 else ())


def reads(scale: Scale) -> Iterator[Row]:
    warm = {"steps": ENDLESS, "limit_ms": scale.limit_ms, "warm": 1}
    cold = {"steps": max(scale.keys // 8000, 1), "batch": 32}
    metadata = scale.keys * INDEX_AND_FILTER_BYTES_PER_KEY
    counted = TIMING + ("read-bytes",)

    yield Row("readhit", "Random gets after compaction; all is in the system's cache.", "get", warm,
              quick=ALL, loaded={})
    yield Row("readmiss", "The same for absent keys, which lie between present ones.", "miss", warm,
              quick=ALL, loaded={})
    yield Row("scan100", "A new iterator, a seek and 100 keys; all is in the system's cache.",
              "scan", warm | {"batch": 100}, quick=ALL, loaded={})
    yield Row("multiget-cold", "32 random keys a call, from the disk. The rate is of keys, the "
              "latencies are of calls.", "multi-get", cold, quick=RIVALS, loaded={}, cold=True)
    yield Row("multiget-cold-posix", "multiget-cold without io_uring.", "multi-get",
              cold | {"io_uring": 0}, ALONE, loaded={}, cold=True)
    yield Row("readhit-pagecache", "readhit with a cache that holds the indexes and filters but "
              "little else; blocks come from the kernel's cache.", "get",
              warm | {"cache_size": 4 * metadata}, RIVALS, RIVALS, counted, loaded={})
    for threads in 1, 16:
        yield Row(f"smallcache-{threads}", "readhit with a cache of a quarter of the indexes and "
                  f"filters, the rest in the kernel's cache; {threads} reading at once.", "get",
                  warm | {"cache_size": metadata // 4, "threads": threads},
                  RIVALS, RIVALS if threads == 1 else (), counted, loaded={"small_cache": 1})

    for count, flushed in (0, 0), (128, 0), (8192, 0), (8192, 1):
        name = f"{count}-flushed" if flushed else count
        beside = (f"beside {count:,} range deletes that cover no key, in "
                  f"{'a table' if flushed else 'a memtable of full size'}.")
        deletes = warm | {"tombstones": count, "flush_first": flushed, "memtable_size": 32 * MIB}
        quick = () if count == 128 or flushed else RIVALS
        yield Row(f"tombstones-get-{name}", f"readhit {beside}", "get", deletes, RIVALS, quick,
                  loaded={}, changes_store=True)
        yield Row(f"tombstones-next-{name}", f"scan100 {beside}", "scan", deletes | {"batch": 100},
                  RIVALS, quick, loaded={}, changes_store=True)
    yield Row("tombstones-alternating", "A range delete and a get in turn; the rate is of pairs.",
              "alternate", warm, ALONE, loaded={}, changes_store=True)


def realistic(scale: Scale) -> Iterator[Row]:
    data = REALISTIC | {"cache_size": scale.keys * REALISTIC_PAIR_SIZE // 4}
    fill = data | {"steps": scale.keys, "limit_ms": scale.fill_limit_ms, "drain": 1}
    timed = {"steps": ENDLESS, "limit_ms": scale.limit_ms, "warm": 1}
    mix = timed | {"limit_ms": 4 * scale.limit_ms, "threads": 2, "update_percent": 50}
    overwrite = fill | {"steps": 3 * scale.keys, "threads": 4}
    metrics = TIMING + AMPLIFICATION + ("peak-memory",)

    yield Row("real-fill", "fillrandom of realistic data: keys of 22 to 48 bytes that share "
              "prefixes, and values of 20 to 400 that LZ4 can halve.", "put", fill,
              quick=RIVALS, metrics=metrics)
    yield Row("real-hit", "Random gets of realistic data. The system's cache holds a quarter of "
              "it, and the kernel's the rest.", "get", timed, quick=RIVALS, loaded=data)
    yield Row("real-miss", "real-hit for absent keys.", "miss", timed, quick=RIVALS, loaded=data)
    yield Row("real-mix", "Half gets and half puts by 2 threads, on the store of real-hit.", "mix",
              mix, quick=RIVALS, metrics=TIMING + ("peak-memory",), loaded=data, changes_store=True)
    yield Row("real-overwrite", f"{3 * scale.keys:,} puts over the keys of real-fill from 4 threads.",
              "put", overwrite, LSM, metrics=metrics)
    yield Row("real-overwrite-tiered", "real-overwrite; RocksDB uses universal compaction.", "put",
              overwrite | {"tiered": 1}, RIVALS, metrics=metrics)


def beyond_memory(scale: Scale) -> Iterator[Row]:
    keys = max(4 * scale.keys, BEYOND_MEMORY_KEYS_MIN)
    memory = keys * REALISTIC_STORED_SIZE // 4
    data = REALISTIC | {"keys": keys, "cache_size": memory // 4, "memtable_size": memory // 8}
    timed = {"steps": ENDLESS, "limit_ms": 4 * scale.limit_ms, "warm": 1}
    where = f"on {keys:,} keys, in a cgroup that allows {memory // MIB} MiB: a quarter of the store."

    yield Row("beyond-memory-fill", f"real-fill {where}", "put",
              data | {"steps": keys, "limit_ms": 4 * scale.fill_limit_ms, "drain": 1}, RIVALS,
              metrics=TIMING + AMPLIFICATION, memory=memory)
    yield Row("beyond-memory-hit", f"real-hit {where}", "get", timed, RIVALS, loaded=data,
              cold=True, memory=memory)
    yield Row("beyond-memory-miss", f"real-miss {where}", "miss", timed, RIVALS, loaded=data,
              cold=True, memory=memory)
    yield Row("beyond-memory-mix", f"real-mix {where}", "mix",
              timed | {"threads": 2, "update_percent": 50}, RIVALS, loaded=data, cold=True,
              changes_store=True, memory=memory)


def transactions(scale: Scale) -> Iterator[Row]:
    mixes: list[tuple[str, Parameters]] = [
        ("95% reads, 5% updates", {"update_percent": 5}),
        ("95% reads, 5% updates, Zipfian", {"update_percent": 5, "zipfian": 1}),
        ("50% reads, 50% updates", {"update_percent": 50}),
        ("5% reads, 95% updates", {"update_percent": 95}),
        ("70% reads, 25% updates, 5% scans of 100", {"update_percent": 25, "scan_percent": 5}),
        ("scans of 100", {"scan_percent": 100}),
    ]
    variants: list[tuple[str, str, Parameters, Parameters]] = [
        ("", "", {}, {}),
        ("-sync", " Commits are synced.", {"durability": SYNC}, {}),
        ("-1k", " Values are of 1 KiB.", {}, {"value_size": 1024, "keys": scale.keys // 8}),
    ]
    common = {"steps": ENDLESS, "limit_ms": scale.limit_ms, "warm": 1, "transactions": 1,
              "batch": 100}

    for suffix, remark, variant, data in variants:
        for number, (description, mix) in enumerate(mixes, 1):
            for threads in 1, 4:
                yield Row(f"W{number}{suffix}-{threads}", f"One transaction an operation, "
                          f"{threads} at once: {description}. All is in the cache.{remark}",
                          "transaction", common | mix | variant | {"threads": threads},
                          TRANSACTIONAL, RIVALS if threads == 1 and not suffix else (),
                          TIMING + ("conflicts",), loaded=data,
                          changes_store="update_percent" in mix)


def upkeep(scale: Scale) -> Iterator[Row]:
    overwrite = {"keys": 2 * scale.keys, "steps": 6 * scale.keys, "threads": 4, "drain": 1}
    metrics = TIMING + AMPLIFICATION + ("stalled", "peak-memory")
    text = f"{6 * scale.keys:,} puts over {2 * scale.keys:,} keys from 4 threads"

    yield Row("overwrite-leveled", f"{text}.", "put", overwrite, LSM, RIVALS, metrics)
    yield Row("overwrite-tiered", f"{text}; RocksDB uses universal compaction.", "put",
              overwrite | {"tiered": 1}, RIVALS, metrics=metrics)
    for threads in 1, 2, 8:
        yield Row(f"compaction-threads-{threads}", f"{text}; {threads} may compact at once.", "put",
                  overwrite | {"compaction_threads": threads, "statistics": 1}, ALONE,
                  metrics=metrics + ("level0-peak",))

    yield Row("logtrim", "Appends to 4 trees, while range deletes drop the older half.", "log",
              {"keys": 2 * scale.keys, "steps": 2 * scale.keys, "trees": 4, "statistics": 1,
               "drain": 1},
              RIVALS, RIVALS, TIMING + AMPLIFICATION + ("compaction-written",), live_share=0.5)

    beside = {"steps": ENDLESS, "limit_ms": 4 * scale.limit_ms, "durability": SYNC,
              "bulk_writer": 1}
    for suffix, remark, rate in ("", "", 0), ("-limited", " Compaction may write 32 MiB/s.", 32):
        yield Row(f"sync-beside-compaction{suffix}",
                  f"Synced puts, while another thread overwrites keys at full speed.{remark}",
                  "put", beside | {"background_rate": rate * MIB}, RIVALS,
                  metrics=("rate", "bulk-rate", "p99", "p99.9"), loaded={}, changes_store=True)


def durability(scale: Scale) -> Iterator[Row]:
    for name, mode in ("buffer", BUFFER), ("write", WRITE), ("sync", SYNC):
        yield Row(f"durability-{name}", f"fillseq with the durability \"{name}\", ended by SIGKILL "
                  "and not by a sync. What was lost had been acknowledged.", "put",
                  {"steps": scale.keys, "limit_ms": scale.limit_ms, "sequential": 1,
                   "durability": mode, "kill": 1}, ALONE, ALONE, ("rate", "p99", "p99.9", "lost"))
    yield Row("checkpoint", "A checkpoint of the store, by hard links.", "checkpoint", {"steps": 1},
              ALONE, ALONE, ("time",), loaded={}, changes_store=True)


def all_rows(scale: Scale) -> list[Row]:
    groups = fills, reads, realistic, beyond_memory, transactions, upkeep, durability
    return [row for group in groups for row in group(scale)]
