"""Rejects an include against the order of folders that a LAYERS file gives.

A LAYERS file has a line for each folder beside it: the name, then a few words on what the folder
owns. "." stands for the sources beside the file, and "#" starts a comment. A source may include
only its own folder and those above it in the list, and a header named *_private.h only from the
same directory.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def read_order(layers: Path) -> list[str]:
    lines = (line.partition("#")[0].split() for line in layers.read_text("utf-8").splitlines())
    return [words[0].rstrip("/:") for words in lines if words]


def folder_of(root: Path, source: Path) -> str:
    parts = source.relative_to(root).parts
    return parts[0] if len(parts) > 1 else "."


def includes_of(root: Path, source: Path) -> Iterator[tuple[int, Path]]:
    """The headers under `root` that it includes, each after its line number."""
    for number, line in enumerate(source.read_text("utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            paths = (base / match[1] for base in (source.parent, root, root / "include"))
            header = next((path.resolve() for path in paths if path.is_file()), None)
            if header and header.is_relative_to(root):
                yield number, header


def check(layers: Path) -> Iterator[str]:
    root = layers.parent
    order = read_order(layers)
    sources = sorted(root.rglob("*.[ch]"))
    folders = {folder_of(root, source) for source in sources}

    for folder in sorted(folders - set(order)):
        yield f"{layers}: {folder} is not listed; add it below all that it includes"
    for folder in sorted(set(order) - folders):
        yield f"{layers}: {folder} has no sources; take it off the list"
    for folder in sorted({folder for folder in order if order.count(folder) > 1}):
        yield f"{layers}: {folder} is listed twice"

    for source in sources:
        for number, header in includes_of(root, source):
            user, used = folder_of(root, source), folder_of(root, header)
            start = f"{source}:{number}: {header.relative_to(root)}"
            if header.name.endswith("_private.h") and header.parent != source.parent:
                yield f"{start} is private to its folder"
            elif user in order and used in order[order.index(user) + 1:]:
                yield f"{start} is in {used}, which {layers} lists after {user}"


def main() -> int:
    project = (Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]).resolve()
    files = sorted(project.glob("*/LAYERS"))
    errors = [error for layers in files for error in check(layers)]
    if not files:
        errors.append(f"{project}: no folder has a LAYERS file")
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
