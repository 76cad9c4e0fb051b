"""Long documents as overlapping passages."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from bm25db.document import outline
from bm25db.document.documents import Document, Marked, check_depth, id_key, id_of, walk
from bm25db.document.passages import cutting, structure
from bm25db.document.passages.joining import OWN_HEADING_KEY, PLACE_KEYS, SPLIT_KEY, Split
from bm25db.document.records import MAX_BYTES, Record, encode
from bm25db.errors import DocumentError, OptionError

# A text of more characters is kept in the first passage only. The limit is lower within a list, where tags and
# permissions must be copied but paragraphs must not.
MAX_COPIED_TEXT = 1024
MAX_COPIED_LIST_ITEM = 256
# Copied values of up to this many bytes are always accepted; larger ones only while all copies fit in MAX_BYTES.
ALWAYS_COPIED = 4096


@dataclass(frozen=True)
class Passages:
    """How to split long documents into overlapping passages, each of which is indexed as a document.

    A passage ends at a heading, a page, a paragraph or a sentence, and a code block stays whole if it fits.

    Args:
        words: The most words in a passage.
        overlap: The most words that a passage repeats of the one before it; by default a fifth of `words`.
        key: The key of the text to split; by default "text" or, in a document without one, that of its longest text.

    Raises:
        OptionError: `words` is below 1, `overlap` is not from 0 to `words` - 1, or a value has the wrong type.
    """

    words: int = 200
    overlap: int | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if type(self.words) is not int or self.words < 1:
            raise OptionError(f"a passage has a whole number of words from 1, not {self.words!r}")
        if self.overlap is not None and (type(self.overlap) is not int or not 0 <= self.overlap < self.words):
            raise OptionError(f"overlap is a whole number from 0 to {self.words - 1}, not {self.overlap!r}")
        if self.key is not None and not isinstance(self.key, str):
            raise OptionError(f"key names the text to split, so it cannot be {self.key!r}")

    def split(self, document: Document, filtered: tuple[str, ...] = ()) -> list[Document]:
        """Split one document. The first passage keeps all its other values; the later ones leave out long texts.

        Args:
            document: The document, which is not changed.
            filtered: Keys whose values every passage keeps, however long they are.

        Returns:
            The passages, with ids like "report#1", the document's id as `parent`, and their offsets in its text as
            `start` and `end`. They have the `heading`, `page` and `line` at which they begin, where those are known.
            A short document gives one passage, which keeps the document's id.

        Raises:
            DocumentError: The document has no id or already has `parent`, `start`, `end`, `_split` or `_heading`; its
                long text is not under `key`; or the values that every passage repeats are too large.
        """
        parent = id_of(document)
        if taken := [key for key in (*PLACE_KEYS, SPLIT_KEY, OWN_HEADING_KEY) if key in document]:
            raise DocumentError(f"document {parent!r} has a key {taken[0]!r}, which passages need: rename it")
        key = self._key_to_split(document)
        if not isinstance(text := document.get(key), str):
            return [document | {"parent": parent}]
        is_outlined = key == "text" and outline.KEY in filtered and outline.KEY in document
        shape = outline.outline_of(document) if is_outlined else structure.markdown_outline(text)
        starts = np.fromiter((word.start() for word in structure.WORD.finditer(text)), np.int64)
        if len(starts) <= self.words:
            cited = _citation(shape, structure.headings(text, shape), len(text) - len(text.lstrip()))
            return [_with_unsearched(document | {"parent": parent, "start": 0, "end": len(text)}, cited)]
        overlap = self.words // 5 if self.overlap is None else self.overlap
        spans = list(cutting.spans(text, starts, shape, self.words, overlap))
        replaced = {name: document[name] for name in (id_key(document), *([outline.KEY] if is_outlined else ()))}
        copied = _copied(document | {key: ""} | ({outline.KEY: {}} if is_outlined else {}), filtered, len(spans))
        headings, passages = structure.headings(text, shape), []
        for number, ((start, end), part) in enumerate(zip(spans, shape.of_parts(text, spans), strict=True), 1):
            own: Document = {id_key(document): f"{parent}#{number}", key: text[start:end]}
            own |= {"parent": parent, "start": start, "end": end} | (
                {outline.KEY: part.stored()} if is_outlined else {}
            )
            added = _citation(part, headings, start)
            if number == 1:
                added[SPLIT_KEY] = msgspec.structs.asdict(Split(key, _gaps(text, spans), replaced))
            opening = _opening_heading(headings, spans[number - 2][0] if number > 1 else -1, start)
            own[OWN_HEADING_KEY] = "" if opening == document.get("title") else opening
            passages.append(_with_unsearched((document if number == 1 else copied) | own, added))
        return passages

    def _key_to_split(self, document: Document) -> str:
        """Raises if the document is long and that key has no text, since then nothing would be split."""
        key = self.key or "text"
        if isinstance(text := document.get(key), str) and (text or self.key):
            return key
        words = {name: _prose_words(value) for name, value in document.items() if name != id_key(document)}
        long = sorted((name for name in words if words[name] > self.words), key=lambda name: -words[name])
        if not long:
            return key
        texts = [name for name in long if isinstance(document[name], str)]
        if texts and not self.key:
            return texts[0]
        if texts:
            problem = f"has no text under {key!r}, but a long one under {texts[0]!r}: name that as the passages' key"
        else:
            problem = f"has its long text inside {long[0]!r}: join it into one text under {key!r}"
        raise DocumentError(f"document {id_of(document)!r} cannot be split, because it {problem}")


def _citation(part: outline.Outline, headings: list[structure.Heading], start: int) -> Document:
    above = bisect_right(headings, start, key=lambda heading: heading.start)
    cited = {"heading": headings[above - 1].name if above else None, "page": part.page, "line": part.line}
    return {key: value for key, value in cited.items() if value}


def _opening_heading(headings: list[structure.Heading], previous_start: int, start: int) -> str:
    """A section's heading is only its first passage's, or a long section would fill the page."""
    above = bisect_right(headings, start, key=lambda heading: heading.start)
    return headings[above - 1].name if above and headings[above - 1].start > previous_start else ""


def _with_unsearched(passage: Document, values: Document) -> Document:
    """Where the document has such a key of its own, that stays."""
    added = {key: value for key, value in values.items() if key not in passage}
    return Marked({**passage, **added}, (*getattr(passage, "unsearched", ()), *added))


def _gaps(text: str, spans: list[tuple[int, int]]) -> list[tuple[int, str]]:
    ends, starts = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return [(end, text[end:start]) for end, start in zip(ends, starts, strict=True) if end < start]


def _prose_words(value: Any) -> int:
    """The words of a text, or of the sentences in a list or mapping. Tags and names, however many, are no long text."""
    if isinstance(value, str):
        return len(structure.WORD.findall(value))
    return sum(words for text in _texts(value) if (words := len(structure.WORD.findall(text))) >= 10)


def _texts(value: Any) -> list[str]:
    return [item for _, item in walk(value) if isinstance(item, str)]


def _copied(document: Document, whole: tuple[str, ...], passages: int) -> Document:
    """What every passage repeats."""
    kept = {key: document[key] for key in (id_key(document), *whole) if key in document}
    copied: Document = _without_long_texts(document) | kept
    id, record = encode(copied)
    if len(record) > ALWAYS_COPIED and len(record) * passages > MAX_BYTES:
        largest = max(copied, key=lambda key: len(repr(copied[key])))
        raise DocumentError(
            f"document {id!r} would repeat {len(record):,} bytes in each of {passages:,} passages, which passes the "
            f"limit of {MAX_BYTES >> 20} MB: shorten {largest!r} or use longer passages"
        )
    return copied


def has_long_text(value: Any) -> bool:
    """Whether some of this value would stay with the first passage."""
    return _texts(_without_long_texts({"": value})) != _texts(value)


def keeps_to_itself(first: Record, key: str) -> bool:
    """Whether a first passage has some of its document's value under a key, which the later ones lack."""
    own = {id_key(first.document), first.split_key, *first.unsearched}
    return first.parent is not None and key not in own and has_long_text(first.document.get(key))


def _without_long_texts(value: Any, limit: int = MAX_COPIED_TEXT, depth: int = 0) -> Any:
    check_depth(depth)
    if isinstance(value, Mapping):
        return {key: _without_long_texts(item, limit, depth + 1) for key, item in value.items() if _fits(item, limit)}
    if isinstance(value, list | tuple):
        limit = MAX_COPIED_LIST_ITEM
        return [_without_long_texts(item, limit, depth + 1) for item in value if _fits(item, limit)]
    return value


def _fits(value: Any, limit: int) -> bool:
    return not isinstance(value, str) or len(value) <= limit


def as_passages(given: Passages | int | None) -> Passages | None:
    """The `passages` option may also be a number of words, or True."""
    if given is None or isinstance(given, bool):
        return Passages() if given else None
    return given if isinstance(given, Passages) else Passages(given)
