"""Segments: up to 65,536 documents each, indexed once and masked on delete.

segments.deletions has a bit for each document, highest first: whether it is deleted. Segments in order of id hold
ascending ranges of document numbers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from sqlalchemy import bindparam, select

from bm25db.arrays import Integers, Mask
from bm25db.store.sqlite.schema import segments
from bm25db.store.sqlite.sql import Connection, Insert, Statement, replacing

MAX_DOCUMENTS = 1 << 16
MAX_BYTES = 24 << 20  # Of records. With MAX_DOCUMENTS it bounds a load's memory and a merge's pause.
RECENT = 1 << 30  # The id under which readers see the documents that are in no stored segment yet.

_READ = Statement(lambda: select(segments).order_by(segments.c.id))
_WRITE = Insert(segments, replacing)
_DROP = Statement(lambda: segments.delete().where(segments.c.id == bindparam("segment")))


@dataclass(frozen=True)
class Segment:
    id: int
    token: int  # Random, because a merge or a rollback hands an id on to other contents.
    first: int  # The lowest document number.
    size: int
    live_bytes: int
    dead_bytes: int = 0
    dead: int = 0
    scrubbed: int = 0  # How many of the dead are gone from the columns too.
    deletions: bytes | None = None

    def live(self) -> Mask:
        bits = np.frombuffer(self.deletions or b"\0", np.uint8)
        return ~np.unpackbits(bits, count=self.size).view(np.bool_)

    def lacks_all(self, deletions: bytes | None) -> bool:
        """Whether what was read while those documents were deleted is still complete. A rollback brings them back."""
        return not deletions or not int.from_bytes(deletions) & ~int.from_bytes(self.deletions or b"")

    def without(self, offsets: Integers, record_bytes: int) -> "Segment":
        deleted = ~self.live()
        deleted[offsets] = True
        return replace(
            self,
            live_bytes=self.live_bytes - record_bytes,
            dead_bytes=self.dead_bytes + record_bytes,
            dead=self.dead + len(offsets),
            deletions=np.packbits(deleted).tobytes(),
        )

    def save(self, db: Connection) -> None:
        _WRITE(db, [tuple(vars(self).values())])

    def drop(self, db: Connection) -> None:
        _DROP(db, segment=self.id)


class Segments(list[Segment]):
    """The segments of one commit, which give each document its slot: its segment's base plus its offset there."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        super().__init__(segments)
        *self.bases, self.slots = accumulate((segment.size for segment in segments), initial=0)
        self.by_id = {segment.id: (segment, base) for segment, base in zip(segments, self.bases, strict=True)}

    def settled(self) -> int:
        """How many there are up to the last large one. Small commits leave those as they are."""
        largest = max((segment.live_bytes for segment in self), default=0)
        return max((at + 1 for at, segment in enumerate(self) if 16 * segment.live_bytes > largest), default=0)

    def split(self, slots: Integers) -> Iterator[tuple[Segment, slice, Integers]]:
        """For ascending slots: each segment that has some, their range in `slots`, and their offsets."""
        cuts = slots.searchsorted([*self.bases, self.slots]).tolist()
        for segment, base, start, end in zip(self, self.bases, cuts, cuts[1:], strict=False):
            if start < end:
                yield segment, slice(start, end), slots[start:end] - base


def read_segments(db: Connection) -> list[Segment]:
    return [Segment(*row) for row in _READ(db)]
