"""Kills the daemon under load, over and over on one store. LSMFS_KILL_ROUNDS says how often."""

import os
import random
import threading

from harness import TINY, wait_until

ROUNDS = int(os.environ.get("LSMFS_KILL_ROUNDS", 4))
NAMES = [f"file-{number}" for number in range(6)]
FILE_SIZE = 300_000


def written(content, offset, data):
    content = content.ljust(offset, b"\0") if data else content
    return content[:offset] + data + content[offset + len(data):]


class Worker:
    """Changes the files of one directory, and knows what each must hold."""

    def __init__(self, directory, seed):
        self.directory = directory
        self.random = random.Random(seed)
        self.files = {}
        self.unanswered = None
        self.answered = 0

    def draw(self):
        name = self.random.choice(NAMES)
        if name not in self.files:
            return "create", name
        size = self.random.choice([10, 3000, 4096, 70000])
        pattern = self.random.randbytes(self.random.choice([7, size]))
        data = (pattern * (size // len(pattern) + 1))[:size]
        return self.random.choices([
            ("write", name, self.random.randrange(FILE_SIZE), data),
            ("truncate", name, self.random.randrange(FILE_SIZE)),
            ("rename", name, self.random.choice(NAMES)),
            ("unlink", name),
            ("fsync", name),
        ], weights=[30, 3, 3, 1, 1])[0]

    def perform(self, kind, name, *arguments):
        path = self.directory / name
        if kind == "rename":
            os.rename(path, self.directory / arguments[0])
        elif kind == "unlink":
            os.unlink(path)
        elif kind == "truncate":
            os.truncate(path, *arguments)
        else:
            with open(path, "xb" if kind == "create" else "r+b", buffering=0) as file:
                if kind == "fsync":
                    os.fsync(file.fileno())
                elif kind == "write":
                    offset, data = arguments
                    if os.pwrite(file.fileno(), data, offset) < len(data):
                        raise OSError("a short write")

    def after(self, kind, name, *arguments):
        files = dict(self.files)
        if kind == "create":
            files[name] = b""
        elif kind == "write":
            files[name] = written(files[name], *arguments)
        elif kind == "truncate":
            files[name] = files[name][:arguments[0]].ljust(arguments[0], b"\0")
        elif kind == "rename":
            files[arguments[0]] = files.pop(name)
        elif kind == "unlink":
            del files[name]
        return files

    def work_until_the_mount_fails(self):
        while True:
            self.unanswered = self.draw()
            try:
                self.perform(*self.unanswered)
            except OSError:
                return
            self.files = self.after(*self.unanswered)
            self.answered += 1

    def check(self):
        """All that was answered is there, and the last call may be. The kernel splits a write."""
        found = {path.name: path.read_bytes() for path in self.directory.iterdir()}
        kind, name, *arguments = self.unanswered
        if kind == "write":
            offset, data = arguments
            arguments = offset, os.path.commonprefix([data, found.get(name, b"")[offset:]])
        is_allowed = found in (self.files, self.after(kind, name, *arguments))
        assert is_allowed, f"{self.directory} is wrong after a {kind} of {name} was cut short"
        self.files = found


def kill_under_load(volume, workers, calls):
    goal = sum(worker.answered for worker in workers) + calls
    threads = [threading.Thread(target=worker.work_until_the_mount_fails) for worker in workers]
    for thread in threads:
        thread.start()
    wait_until(lambda: sum(worker.answered for worker in workers) >= goal, "some load")
    was_working = all(thread.is_alive() for thread in threads)
    volume.kill()
    for thread in threads:
        thread.join()
    assert was_working


def test_every_answered_call_outlives_round_after_round_of_kills(sandbox):
    volume = sandbox.volume(options=TINY).mount()
    workers = [Worker(volume / str(seed), seed) for seed in range(4)]
    for worker in workers:
        worker.directory.mkdir()

    for number in range(ROUNDS):
        kill_under_load(volume, workers, random.Random(number).randrange(10, 600))
        volume.fsck()
        volume.mount("durability=sync" if number % 4 == 2 else "")
        for worker in workers:
            worker.check()
    print(f"{ROUNDS} kills, {sum(worker.answered for worker in workers)} calls answered")
