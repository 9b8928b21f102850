"""Runs clang's thread-safety analysis on every source of a build folder, or on some.

Exits 1 if a field or a function is used without the mutex that base/lock.h's annotations ask for.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ANALYSIS = ["clang-19", "-fsyntax-only", "-Wno-everything", "-Wthread-safety", "-Werror"]
PREPROCESSOR_FLAGS = ("-I", "-isystem", "-D", "-U", "-std=", "-pthread")

# base/lock.h drops the annotations for a compiler that it does not know, and then all would pass.
UNLOCKED_READ = """
#include "base/lock.h"
struct counter { mutex_t mutex; int value GUARDED_BY(mutex); };
int peek(struct counter *counter) { return counter->value; }
int get(struct counter *counter) { WITH_MUTEX(&counter->mutex); return counter->value; }
"""


def finds_only_the_unlocked_read() -> bool:
    result = subprocess.run([*ANALYSIS, f"-I{ROOT}/base/include", "-xc", "-"], input=UNLOCKED_READ,
                            capture_output=True, text=True, check=False)
    return "requires holding mutex" in result.stderr and "1 error generated" in result.stderr


def analyse(source: Path, command: str, build: Path) -> bool:
    flags = [word for word in shlex.split(command) if word.startswith(PREPROCESSOR_FLAGS)]
    result = subprocess.run([*ANALYSIS, *flags, source], cwd=build, capture_output=True, text=True,
                            check=False)
    sys.stderr.write(result.stderr)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("only", nargs="*", type=Path, default=[ROOT], help="files or folders")
    arguments = parser.parse_args()
    build: Path = arguments.build

    commands = {(build / entry["file"]).resolve(): entry["command"]
                for entry in json.loads((build / "compile_commands.json").read_text())}
    sources = [source for source in commands
               if any(source.is_relative_to(path.resolve()) for path in arguments.only)]
    if not sources:
        sys.exit(f"{build} compiles none of those files")
    if not finds_only_the_unlocked_read():
        sys.exit(f"{ANALYSIS[0]} cannot tell a locked read from an unlocked one; see base/lock.h")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(lambda source: analyse(source, commands[source], build), sources))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
