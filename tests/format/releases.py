"""The golden folders, and the secrets of those that are encrypted."""

from pathlib import Path

GOLDEN = Path(__file__).with_name("golden")
RELEASES = sorted(GOLDEN.iterdir(), key=lambda path: [int(part) for part in path.name.split(".")])
PASSPHRASE = b"golden passphrase"
RECOVERY_KEY = b"0123-4567-89AB-CDEF-GHJK-MNPQ-RSTV-WXYZ"


def folders_of(release):
    """Each has a store, a bucket, an evicted store, and the contents of all three."""
    return [release, *release.glob("encrypted")]


def secret_of(folder):
    return PASSPHRASE if folder.name == "encrypted" else None


def name_of(folder):
    return "-".join(folder.relative_to(GOLDEN).parts)


FOLDERS = [folder for release in RELEASES for folder in folders_of(release)]
