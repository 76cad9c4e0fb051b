"""A record file's bytes as text, a block at a time."""

import codecs
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, TextIO

from bm25db.ingest.text import ASCII_RUN, codec, detected, is_mostly_lost

BLOCK = 1 << 18
SAMPLE = 1 << 20
_SEAM = 1 << 12


class BlockStream(io.RawIOBase):
    """Blocks of bytes as a stream. It counts the bytes read, which a pipe cannot tell."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest, self.count = filter(None, blocks), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        self.count += size
        return size


def blocks_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.read, BLOCK), b"")


def unspliced_blocks(file: BinaryIO) -> Iterator[bytes]:
    """The blocks of a file on disk. They end where it was rewritten, so that no line joins two of its versions."""
    seam = b""
    while (block := file.read(len(seam) + BLOCK)).startswith(seam) and len(block) > len(seam):
        yield block[len(seam) :]
        seam = block[-_SEAM:]
        file.seek(-len(seam), io.SEEK_CUR)


def as_text(file: BinaryIO, encoding: str | None) -> tuple[str, TextIO]:
    """The start of the text, and all of it. Bad bytes pass as surrogates, so that a reader can name their line."""
    data = io.BufferedReader(BlockStream(_as_utf8(file, encoding)), BLOCK)
    return data.peek()[:4096].decode(errors="ignore"), io.TextIOWrapper(data, "utf-8", "surrogateescape")


def _is_mostly_utf8(data: bytes) -> bool:
    """Damaged UTF-8 would pass for a code page, and all its other accents be misread."""
    text = data.decode(errors="replace")
    return "\0" not in text and "\ufffd" in text and not is_mostly_lost(text)


def _as_utf8(file: BinaryIO, encoding: str | None) -> Iterator[bytes]:
    # ASCII reads the same in every code page, so the sample starts where it ends and leaves out long runs of it.
    while (sample := file.read(BLOCK)) and not encoding and sample.isascii() and b"\0" not in sample:
        yield sample
    if sample:
        sample += file.read(SAMPLE)
        if not encoding and _is_mostly_utf8(sample):
            encoding = "utf-8"
        if not (encoding := encoding or detected(ASCII_RUN.sub(rb"\1\2", sample))):
            raise UnicodeError
        for text in codecs.iterdecode(chain([sample], blocks_of(file)), codec(encoding), "surrogateescape"):
            yield text.encode(errors="surrogatepass")
