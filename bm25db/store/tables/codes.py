"""Vectors at one byte a dimension, which tell a search whose exact vectors it must read.

A row of `codes` stands for SPAN document numbers from `first`, and gets a new token whenever their vectors change.
codes.data is then empty until it is written again. Otherwise it holds, in little-endian:

    u64        the sum of `first` and all the following 8-byte words
    u32, f32   how many vectors there are, and the farthest that one is from its codes times its scale
    f32 each   the scale
    u32 each   the sum of the exact vector's 4-byte words
    u16 each   the document's number less `first`
    i8 each    the codes, vector by vector, and then zeros up to a multiple of 8 bytes
"""

import struct

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Integers
from bm25db.store.sqlite.sql import damaged

SPAN = 2048
_WIDENED_AT_ONCE = 512  # So many vectors stay in the processor's cache.


def sums_of(rows: NDArray[np.float32]) -> Integers:
    sums: Integers = rows.view("<u4").sum(axis=1, dtype=np.uint32)
    return sums


def _checksum(first: int, body: bytes | memoryview) -> bytes:
    return struct.pack("<Q", (first + int(np.frombuffer(body, "<u8").sum())) % 2**64)


def encode(first: int, numbers: Integers, rows: NDArray[np.float32]) -> bytes:
    scales = (np.abs(rows).max(axis=1, keepdims=True) / 127).clip(min=1e-30)
    codes = np.rint(rows / scales)
    error = np.linalg.norm(rows - codes * scales, axis=1).max(initial=0)
    parts = scales.astype("<f4"), sums_of(rows).astype("<u4"), (numbers - first).astype("<u2"), codes.astype("i1")
    body = struct.pack("<If", len(rows), error) + b"".join(part.tobytes() for part in parts)
    body += bytes(-len(body) % 8)
    return _checksum(first, body) + body


class Codes:
    """The vectors of one span."""

    def __init__(self, first: int, data: bytes, dimension: int) -> None:
        if not isinstance(data, bytes) or len(data) % 8 or data[:8] != _checksum(first, memoryview(data)[8:]):
            raise damaged("the codes of some vectors fail their checksum")
        count, self.error = struct.unpack_from("<If", data, 8)
        if not 0 <= len(data) - 16 - count * (10 + dimension) < 8:
            raise damaged("the codes of some vectors have the wrong size")
        self.first = first
        self._scales = np.frombuffer(data, "<f4", count, 16)
        self.sums = np.frombuffer(data, "<u4", count, 16 + 4 * count)
        self._offsets = np.frombuffer(data, "<u2", count, 16 + 8 * count)
        self._codes = np.frombuffer(data, "i1", count * dimension, 16 + 10 * count).reshape(count, dimension)
        self.exact: NDArray[np.float32] | None = None  # The vectors themselves, once a search has needed many.

    @property
    def numbers(self) -> Integers:
        """Of each vector's document."""
        return self._offsets.astype(np.int64) + self.first

    def estimate(self, query: NDArray[np.float32], chosen: Integers | None, out: NDArray[np.float32]) -> None:
        """The products of the chosen vectors, or all, with a query no longer than 1. Each is right within `error`."""
        codes = self._codes if chosen is None else self._codes.take(chosen, axis=0)
        for start in range(0, len(codes), _WIDENED_AT_ONCE):
            part = slice(start, start + _WIDENED_AT_ONCE)
            codes[part].astype(np.float32).dot(query, out=out[part])
        out *= self._scales if chosen is None else self._scales.take(chosen)
