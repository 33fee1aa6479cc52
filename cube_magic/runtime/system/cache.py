"""Bytes by key, on disk, shared between processes. Any trouble with the disk is only a miss.

An entry is named by a hash of its key, and opens with a hash of its name and contents. It appears by a
rename, so a reader sees all of it or none. The cache is split into shards, each trimmed on its own to its
share of the limit, so that a write never has to list the whole cache.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

FORMAT = "v1"
LIMIT = 512 << 20
SHARDS = 64
_DIGEST_SIZE = hashlib.sha256().digest_size

Key = Sequence[str | bytes]


def folder() -> Path:
    chosen = os.environ.get("CUBE_CACHE_DIR")
    if chosen:
        return Path(chosen).expanduser() / FORMAT
    import platformdirs

    return platformdirs.user_cache_path("cube_magic", appauthor=False) / FORMAT


def fetch(key: Key, build: Callable[[], bytes]) -> bytes:
    """What `build` gives. The key must hold everything that this depends on."""
    data = load(key)
    if data is None:
        data = build()
        store(key, data)
    return data


def load(key: Key) -> bytes | None:
    path = _path(key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    data = entry[_DIGEST_SIZE:]
    if entry[:_DIGEST_SIZE] != _seal(path, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the oldest go first
    return data


def store(key: Key, data: bytes) -> None:
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, suffix=".draft")
        try:
            with open(handle, "wb") as file:
                file.write(_seal(path, data) + data)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        _trim(path.parent)


def _path(key: Key) -> Path:
    parts = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in key)
    digest = hashlib.sha256(b"".join(parts)).digest()
    return folder() / f"{digest[0] % SHARDS:02x}" / digest.hex()


def _seal(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def _trim(shard: Path) -> None:
    """Drafts that a killed process left behind count, and age, like entries."""
    files = []
    for path in shard.iterdir():
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > LIMIT // SHARDS:
            path.unlink(missing_ok=True)
