"""Zstandard frames with a checksum. No trained dictionary: it would keep pieces of deleted text."""

import threading

import zstandard

from bm25db.store.sqlite.sql import damaged


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(data: bytes) -> bytes:
    return _contexts.compressor.compress(data)


def decompress(data: bytes) -> bytes:
    try:
        return _contexts.decompressor.decompress(data)
    except (zstandard.ZstdError, TypeError, MemoryError) as error:
        raise damaged(f"compressed data cannot be read: {error}") from error
