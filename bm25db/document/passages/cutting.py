"""Where a text's passages start and end.

A section is cut into sentences, and a sentence that is too long into smaller pieces. Then neighbours are joined while
they fit, the worst cuts first. Equal cuts take turns by a checksum of the text after them, and not from left to right,
so a cut depends only on the text near it, and an edit leaves the other passages as they were.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from bm25db.arrays import Integers, Mask
from bm25db.document.outline import Outline
from bm25db.document.passages.structure import Break, breaks

# A run of bare words that fills at most so many passages is joined from the left, which gives the fewest.
_SHORT_RUN = 3
_CHECKED = 32  # The fewest characters in a checksum, since single words repeat too often.


def spans(text: str, starts: Integers, outline: Outline, words: int, overlap: int) -> Iterator[tuple[int, int]]:
    """The start and end of each passage. `starts` has the offset of each word."""
    kinds = breaks(text, starts, outline, words)
    is_cut, in_short_run = _finest_cuts(kinds, words)
    cuts = is_cut.nonzero()[0]
    offsets = np.append(starts, len(text)).take(cuts).tolist()
    checksums = [_checksum(text[start : max(end, start + _CHECKED)]) for start, end in pairwise(offsets)]
    turns = kinds[cuts].astype(np.int64) << 32 | np.where(in_short_run[cuts], 0, [*checksums, 0])
    places, kind_of = cuts.tolist(), kinds[cuts].tolist()  # From here on, a cut is an index of these.
    for first, last in pairwise((kinds[cuts] == Break.SECTION).nonzero()[0].tolist()):
        kept = _kept_cuts(places[first : last + 1], turns[first : last + 1], words, overlap)
        start = first - 1
        for own, end in pairwise(first + cut for cut in kept):
            # The overlap is of whole sentences, unless this cut is inside one.
            earliest = bisect_left(places, max(places[own] - overlap, places[end] - words), start + 1, own)
            start = next(cut for cut in range(earliest, own + 1) if kind_of[cut] >= min(kind_of[own], Break.SENTENCE))
            yield offsets[start], offsets[start] + len(text[offsets[start] : offsets[end]].rstrip())


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def _finest_cuts(kinds: NDArray[np.int8], words: int) -> tuple[Mask, Mask]:
    """For each word, whether there is a cut before it, and whether that is inside a short run of bare words."""
    is_cut = kinds >= Break.SENTENCE
    for kind in reversed(range(Break.SENTENCE)):
        lengths = np.diff(is_cut.nonzero()[0])
        around = np.append(lengths.repeat(lengths), 0)  # The length of the piece that each word is in.
        is_cut |= (kinds == kind) & (around > words)
    return is_cut, (kinds == Break.WORD) & (around <= _SHORT_RUN * words)


def _kept_cuts(places: list[int], turns: Integers, words: int, overlap: int) -> list[int]:
    """Which of a section's cuts remain. Each passage but the first leaves room for the overlap."""
    last = len(places) - 1
    if places[last] - places[0] <= words:
        return [0, last]
    before, after, kept = list(range(-1, last)), list(range(1, last + 2)), [0, last]
    for cut in (turns[1:last].argsort(kind="stable") + 1).tolist():
        left, right = before[cut], after[cut]
        if places[right] - places[left] <= (words - overlap if left else words):
            after[left], before[right] = right, left
        else:
            kept.append(cut)
    return sorted(kept)
