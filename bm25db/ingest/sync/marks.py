"""A mark as the index stores it: the source's own, after a digest of the passage options, and before a remark."""

import re
from enum import StrEnum
from typing import NamedTuple

SPLIT = "\x1e"  # Starts the mark of an item that was split into passages. Eight digits follow.


class Holds(StrEnum):
    """What the index has of an item. Any but the first starts a remark."""

    ALL = ""
    SOME = "\x1c"  # A document that lacks some or all of its text.
    EARLIER = "\x1b"  # The documents of an earlier version, since this one cannot be read.
    NAME = "\x1d"  # A stand-in for a document that cannot be read.
    NOTHING = "\x1f"


class Mark(NamedTuple):
    prefix: str
    own: str
    holds: Holds = Holds.ALL
    options: str = ""  # A digest of the options under which the remark was made. Others may give another result.
    remark: str = ""

    def stored(self) -> str:
        return "".join(self)


_PARTS = re.compile(f"({SPLIT}.{{8}}|)([^{''.join(Holds)}]*)(.?)(.{{0,8}})(.*)", re.DOTALL)


def parsed(stored: str) -> Mark:
    parts = _PARTS.match(stored)
    assert parts  # Each part may be empty.
    prefix, own, holds, options, remark = parts.groups()
    return Mark(prefix, own, Holds(holds), options, remark)
