"""Numbering the chunks of a long text without making a Python object for each."""

from collections.abc import Callable

import numpy as np

from bm25db.arrays import Integers

MANY_BYTES = 100_000  # For less, `bytes.split` and a dict are faster.

_BITS = 18
_KEY_BYTES = 16
_MASKS = np.array([(1 << 8 * min(length, 8)) - 1 for length in range(_KEY_BYTES + 1)], np.uint64)
_HIGH_MASKS = np.append(np.zeros(8, np.uint64), _MASKS[:9])
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Chunks:
    """One row for each hash: the bytes of its latest chunk, as two integers padded with zeros, and its number."""

    def __init__(self) -> None:
        self._rows = np.zeros((1 << _BITS, 4), np.uint64)

    def numbers(self, data: bytes, number_of: Callable[[bytes], int]) -> Integers:
        """`number_of` each chunk between spaces. It is asked only about those that the table lacks. None has a NUL."""
        data = b" " + data + b" " * _KEY_BYTES
        codes = np.frombuffer(data, np.uint8)
        is_space = codes == ord(" ")
        is_space[:-1] |= is_space[1:] & (codes[:-1] == ord("."))  # Or each sentence's last word would be a new chunk.
        edges = (is_space[1:] != is_space[:-1]).nonzero()[0] + 1
        starts, ends = edges[::2], edges[1::2]
        lengths = ends - starts
        keys = np.ndarray(len(data) - _KEY_BYTES + 1, "V16", data, strides=(1,))[starts].view("<u8")
        low, high = keys[::2] & _MASKS.take(lengths, mode="clip"), keys[1::2] & _HIGH_MASKS.take(lengths, mode="clip")
        places = ((low ^ high * _MIX) * _MIX >> np.uint64(64 - _BITS)).view(np.int64)
        rows = self._rows.take(places, axis=0)
        numbers: Integers = rows[:, 2].astype(np.intp)
        missing = ((rows[:, 0] != low) | (rows[:, 1] != high) | (lengths > _KEY_BYTES)).nonzero()[0]
        spans = zip(starts[missing].tolist(), ends[missing].tolist(), strict=True)
        numbers[missing] = [number_of(data[start:end]) for start, end in spans]
        new = missing[lengths[missing] <= _KEY_BYTES]
        self._rows[places[new], :3] = np.column_stack([low[new], high[new], numbers[new].astype(np.uint64)])
        return numbers
