"""The example of lsmfs-format(5), from the bytes of a store.

usage: example.py FOLDER PAGE    writes each contents.txt in FOLDER, and the example into PAGE
"""

import re
import sys
from pathlib import Path

from contents import lines_of_store, read_meta
from files import FRAMES
from releases import folders_of, secret_of
from store import NOW, Store

ROW_BYTES = 8
MEANING_WIDTH = 42


def rows(fields):
    """Short fields that follow each other share a row."""
    joined = []
    for field in fields:
        last = joined[-1] if joined else None
        if (last and not field.leads and len(last.data + field.data) <= ROW_BYTES
                and len(last.meaning + field.meaning) + 2 <= MEANING_WIDTH):
            joined[-1] = last._replace(data=last.data + field.data,
                                       meaning=f"{last.meaning}, {field.meaning}")
        else:
            joined.append(field)

    for offset, data, meaning, _ in joined:
        for at in range(0, len(data), ROW_BYTES):
            shown = data[at:at + ROW_BYTES].hex(" ")
            yield f"{offset + at:03x}  {shown:23}  {'' if at else meaning}".rstrip()


def part(file, start, end):
    fields = sorted(field for field in file.fields.trace if start <= field.offset < end)
    assert b"".join(field.data for field in fields) == file.data[start:end]
    return list(rows(fields))


def sections(store):
    segment, table = store.files["000001.log"], store.files["000002.sst"]
    write, mark = next((batch, after) for batch, after in zip(segment.contents, segment.contents[1:])
                       if batch[2] == "B" and any(op == FRAMES for _, op, _ in batch[4]))
    flush = next(record for record in store.manifest.contents
                 if record[2] == "E" and "table" in dict(record[4]))
    keys = []
    for key, value in store.trees[0].scan(b"", NOW):
        read_meta(key, value, trace := [])
        keys += ["", *rows(trace)]

    assert table.tree == 1 and mark[2] == "M"
    return {
        "segment": [*part(segment, 0, 80), "...", *part(segment, write[0], mark[1])],
        "table": part(table, 80, len(table.data)),
        "manifest": part(store.manifest, *flush[:2]),
        "keys": keys[1:],
    }


def with_example(page, store):
    for name, lines in sections(store).items():
        text = "".join(f"{line}\n" for line in lines).replace("-", r"\-").replace("\n.", "\n\\&.")
        head, tail = re.split(rf'(?s)(?<=\.\\" begin {name}\n).*?(?=\.\\" end\n)', page, maxsplit=1)
        page = f"{head}.EX\n{text}.EE\n{tail}"
    return page


def main(folder, page):
    for each in folders_of(folder):
        lines = lines_of_store(Store.in_directory(each / "store", secret_of(each)))
        (each / "contents.txt").write_text("".join(f"{line}\n" for line in lines))
    page.write_text(with_example(page.read_text(), Store.in_directory(folder / "example")))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
