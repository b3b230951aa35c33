"""Compiled kernels on disk. Each file is a SHA-256 checksum, then the object code that it covers."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from abreast.storage import write_atomically

log = logging.getLogger(__name__)

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    """The folder of compiled kernels: under `ABREAST_CACHE` if that is set, else in the user's cache."""
    return Path(os.environ.get("ABREAST_CACHE") or platformdirs.user_cache_path("abreast")) / "kernels"


def is_cached(key: str) -> bool:
    """Whether anything is stored under `key`."""
    return os.path.isfile(_path(key))  # noqa: PTH113 (Unlike Path's, it is false for a folder that is shut.)


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """The code stored under `key`. If it is missing or damaged, builds and stores it."""
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        stored = b""
    code = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != _checksum(key, code):
        code = build()
        try:
            # Processes that start together write the same bytes, so no lock is needed.
            write_atomically(path, _checksum(key, code) + code)
        except OSError as error:
            log.warning("The kernel is not cached (%s). Set ABREAST_CACHE to a writable folder.", error)
    return code


def _path(key: str) -> Path:
    return cache_folder() / f"{key}.kernel"


def _checksum(key: str, code: bytes) -> bytes:
    # With the key in it, another model's kernel under this name counts as damage too.
    return hashlib.sha256(key.encode() + code).digest()
