"""Cutting texts into chunks at ASCII spaces and punctuation, and numbering those without a Python object for each."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bm25db.arrays import Integers

MANY_BYTES = 3000  # For less, a dict alone is faster than `Chunks`.

_KEY_BYTES = 16
_MASKS = np.array([(1 << 8 * min(length, 8)) - 1 for length in range(_KEY_BYTES + 1)], np.uint64)
_HIGH_MASKS = np.append(np.zeros(8, np.uint64), _MASKS[:9])
_MIX = np.uint64(0x9E3779B97F4A7C15)


END_OF_TEXT = b"\xff"  # Never occurs in UTF-8.
LINE_BREAK = b"\x1f"  # Stands in a chunk for the blanks after a hyphen at the end of a line.
_COLOUR = re.compile(rb"\x1b\[[\d;]*[A-Za-z]")  # A terminal's code, whose last letter would stick to the next word.
_BROKEN_WORD = re.compile(rb"-[ \t\r]*\n[ \t\r\n]*+(?!\xff)")
# An ASCII character that cannot be part of a word, or change or link one, ends a chunk.
_BLANKED = bytes(code if code > 127 or chr(code).isalnum() or chr(code) in "+#.',-\x1f" else 32 for code in range(256))


class Cut(NamedTuple):
    """Some texts as one row of bytes, with a chunk END_OF_TEXT after each. Offsets are those of their UTF-8."""

    data: bytes
    starts: Integers
    ends: Integers
    line_breaks: Integers

    def characters(self, offsets: Integers) -> Integers:
        """How many characters come before each of some offsets."""
        continuations = (np.frombuffer(self.data, np.uint8) >> 6 == 0b10).nonzero()[0]
        characters: Integers = offsets - continuations.searchsorted(offsets)
        return characters


def cut_texts(texts: list[str]) -> Cut:
    data = b" " + b" \xff ".join([*map(str.encode, texts), b" " * _KEY_BYTES]).replace(LINE_BREAK, b" ")
    data = _COLOUR.sub(lambda found: b" " * len(found[0]), data) if b"\x1b" in data else data
    data = _BROKEN_WORD.sub(lambda found: b"-".ljust(len(found[0]), LINE_BREAK), data)
    line_breaks = (np.frombuffer(data, np.uint8) - ord("\n") <= ord("\r") - ord("\n")).nonzero()[0]
    data = data.translate(_BLANKED)
    codes = np.frombuffer(data, np.uint8)
    is_space = codes == ord(" ")
    # Without its comma, hyphen or full stop, the last word of a clause is a chunk that is known already.
    is_space[:-1] |= is_space[1:] & (codes[:-1] - ord(",") <= ord(".") - ord(","))
    edges = (is_space[1:] != is_space[:-1]).nonzero()[0] + 1
    return Cut(data, edges[::2], edges[1::2], line_breaks)


class Chunks:
    """One row for each hash: the bytes of its latest chunk, as two integers padded with zeros, and its number."""

    def __init__(self, bits: int) -> None:
        self.bits, self._rows = bits, np.zeros((1 << bits, 4), np.uint64)

    def numbers(self, cut: Cut, number_of: Callable[[bytes], int]) -> Integers:
        """`number_of` each chunk. It is asked only about those that the table lacks. None has a NUL."""
        data, starts, ends = cut.data, cut.starts, cut.ends
        lengths = ends - starts
        keys = np.ndarray(len(data) - _KEY_BYTES + 1, "V16", data, strides=(1,))[starts].view("<u8")
        low, high = keys[::2] & _MASKS.take(lengths, mode="clip"), keys[1::2] & _HIGH_MASKS.take(lengths, mode="clip")
        places = ((low ^ high * _MIX) * _MIX >> np.uint64(64 - self.bits)).view(np.int64)
        rows = self._rows.take(places, axis=0)
        numbers: Integers = rows[:, 2].astype(np.intp)
        missing = ((rows[:, 0] != low) | (rows[:, 1] != high) | (lengths > _KEY_BYTES)).nonzero()[0]
        spans = zip(starts[missing].tolist(), ends[missing].tolist(), strict=True)
        numbers[missing] = [number_of(data[start:end]) for start, end in spans]
        new = missing[lengths[missing] <= _KEY_BYTES]
        self._rows[places[new], :3] = np.column_stack([low[new], high[new], numbers[new].astype(np.uint64)])
        return numbers
