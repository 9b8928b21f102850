"""The file systems that are compared: how each is made, mounted and taken down. Needs root."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from bench.results import RunFailed

TIMEOUT_S = 3600
QUIET_S = 5  # lsmfs begins its idle work after 3
USER_READ_AHEAD_KIB = 128


def run(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env={**os.environ, **(env or {})}, timeout=TIMEOUT_S,
                            stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RunFailed(f"{' '.join(words)} gave {result.returncode}: {result.stderr.strip()}")
    return result.stdout + result.stderr


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise RunFailed(f"gave up waiting for {what}")
        time.sleep(0.002)


def drop_caches() -> None:
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")


def write_key(directory: Path) -> Path:
    key = directory / "key"
    key.touch(0o600)
    key.write_text("the benchmark's passphrase")
    return key


class System:
    """The host's own directory, and the base of the others. All of it lies under `directory`."""

    keeps_data = True

    def __init__(self, directory: Path, build: Path, capacity: int, codec: str) -> None:
        self.directory = directory
        self.point = directory / "point"
        self.backing = directory / "backing"
        self.build = build
        self.capacity = capacity
        self.codec = codec  # empty for the system's default
        self.daemon: subprocess.Popen[bytes] | None = None

    def version(self) -> str:
        return "directory"

    def format(self) -> None:
        pass

    def mount(self) -> None:
        pass

    def unmount(self) -> None:
        if self.daemon or self.point.is_mount():
            run("umount", self.point)
        if self.daemon:
            self.daemon.wait(TIMEOUT_S)
            self.daemon = None

    def start_daemon(self, *command: object) -> None:
        daemon = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
        self.daemon = daemon
        wait_until(lambda: daemon.poll() is not None or self.point.is_mount(), "a mount")
        if daemon.poll() is not None:
            self.daemon = None
            raise RunFailed(f"{command[0]} gave {daemon.returncode}")

    def make_cold(self) -> None:
        self.unmount()
        drop_caches()
        self.mount()

    def drain(self) -> float:
        """Lets background work end, and returns the seconds that it took."""
        return 0

    def used_bytes(self, synced: bool = True) -> int:
        if synced:
            os.sync()
        status = os.statvfs(self.point)
        return (status.f_blocks - status.f_bfree) * status.f_frsize

    def __enter__(self) -> "System":
        self.point.mkdir(parents=True)
        # Keeps the mounts of every program that is started out of the user's history.
        os.environ["LSMFS_HOME"] = str(self.directory / "home")
        try:
            self.format()
            self.mount()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.unmount()
        shutil.rmtree(self.directory)
        os.sync()


class UsersMount(System):
    """Has none of what root's lsmfs helps itself to: the wide readahead, and PR_SET_IO_FLUSHER."""

    def start_daemon(self, *command: object) -> None:
        super().start_daemon("setpriv", "--bounding-set=-sys_resource", *command)
        device = self.point.stat().st_dev
        setting = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}/read_ahead_kb")
        wait_until(lambda: int(setting.read_text()) > USER_READ_AHEAD_KIB, "the daemon to start")
        setting.write_text(str(USER_READ_AHEAD_KIB))


class Lsmfs(UsersMount):
    def version(self) -> str:
        return run(self.build / "src/lsmfs", "--version").split()[1]

    def options(self) -> list[str]:
        return [f"compress={self.codec}"] if self.codec else []

    def mount(self) -> None:
        self.start_daemon(self.build / "src/lsmfs", "-f", *(f"-o{o}" for o in self.options()),
                          self.backing, self.point)

    def drain(self) -> float:
        start = changed = time.monotonic()
        self.unmount()  # which flushes
        self.mount()
        files: set[Path] = set()
        while time.monotonic() - changed < QUIET_S:
            if files != (files := set(self.backing.iterdir())):
                changed = time.monotonic()
            time.sleep(0.1)
        return changed - start


class RootsLsmfs(Lsmfs):
    start_daemon = System.start_daemon


class EncryptedLsmfs(Lsmfs):
    def options(self) -> list[str]:
        return [*super().options(), "encrypt", f"keyfile={write_key(self.directory)}"]


class DedupingLsmfs(Lsmfs):
    def options(self) -> list[str]:
        return [*super().options(), "dedupe"]


class LsmfsWithParity(Lsmfs):
    def options(self) -> list[str]:
        return [*super().options(), "parity=5"]


class LsmfsWithoutParity(Lsmfs):
    def options(self) -> list[str]:
        return [*super().options(), "parity=none"]


class SupervisedLsmfs(Lsmfs):
    def options(self) -> list[str]:
        return [*super().options(), "supervise"]


class LsmfsWithoutPolling(Lsmfs):
    def options(self) -> list[str]:
        return [*super().options(), "nopoll"]


class Gocryptfs(System):
    def version(self) -> str:
        return run("gocryptfs", "--version").split()[1].rstrip(";")

    def format(self) -> None:
        self.backing.mkdir()
        run("gocryptfs", "-init", "-passfile", write_key(self.directory), self.backing)

    def mount(self) -> None:
        self.start_daemon("gocryptfs", "-fg", "-q", "-passfile", write_key(self.directory),
                          self.backing, self.point)


class Nullfs(UsersMount):
    keeps_data = False

    def version(self) -> str:
        return "(does nothing)"

    def mount(self) -> None:
        self.start_daemon(self.build / "bench/fs/nullfs", self.point)

    def make_cold(self) -> None:
        drop_caches()  # a remount would lose its names


class Bindfs(System):
    def version(self) -> str:
        return run("bindfs", "--version").split()[1]

    def format(self) -> None:
        self.backing.mkdir()

    def mount(self) -> None:
        self.start_daemon("bindfs", "-f", self.backing, self.point)


class Ext4(System):
    """On a loop device with direct I/O, so that nothing is cached twice."""

    kind = "ext4"

    def version(self) -> str:
        return "(kernel)"

    def format(self) -> None:
        run("fallocate", "-l", self.capacity, self.backing)
        self.make_file_system()

    def make_file_system(self) -> None:
        run("mkfs.ext4", "-q", "-i", 8192, "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0",
            self.backing)

    def options(self) -> str:
        return "defaults"

    def mount(self) -> None:
        device = run("losetup", "--find", "--show", "--direct-io=on", self.backing).strip()
        try:
            run("mount", "-t", self.kind, "-o", self.options(), device, self.point)
        finally:
            run("losetup", "--detach", device)  # takes effect at the unmount


class Btrfs(Ext4):
    kind = "btrfs"

    def make_file_system(self) -> None:
        run("mkfs.btrfs", "-q", "--nodiscard", self.backing)

    def options(self) -> str:
        return {"": "nodiscard", "lz4": "nodiscard,compress=lzo",
                "zstd": "nodiscard,compress=zstd"}[self.codec]


class Fuse2fs(Ext4):
    def version(self) -> str:
        return run("mkfs.ext4", "-V").split()[1]

    def make_file_system(self) -> None:
        run("mkfs.ext4", "-q", "-i", 8192, "-O", "^has_journal", "-E", "nodiscard", self.backing)

    def mount(self) -> None:
        self.start_daemon("fuse2fs", self.backing, self.point, "-f")


SYSTEMS: dict[str, type[System]] = {
    "lsmfs": Lsmfs, "nullfs": Nullfs, "btrfs": Btrfs, "ext4": Ext4, "fuse2fs": Fuse2fs,
    "bindfs": Bindfs, "host": System, "lsmfs-root": RootsLsmfs,
    "lsmfs-encrypted": EncryptedLsmfs, "gocryptfs": Gocryptfs, "lsmfs-dedupe": DedupingLsmfs,
    "lsmfs-parity": LsmfsWithParity, "lsmfs-no-parity": LsmfsWithoutParity,
    "lsmfs-supervised": SupervisedLsmfs, "lsmfs-nopoll": LsmfsWithoutPolling,
}
