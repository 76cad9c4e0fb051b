"""Long documents as overlapping passages."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bm25db import outline
from bm25db.documents import MAX_DEPTH, Document, id_key, id_of
from bm25db.errors import DocumentError, OptionError
from bm25db.records import MAX_BYTES, encode

KEYS = ("parent", "start", "end")

# A text of more characters is kept in the first passage only. The limit is lower within a list, where tags and
# permissions must be copied but paragraphs must not.
MAX_COPIED_TEXT = 1024
MAX_COPIED_LIST_ITEM = 256
# Copied values of up to this many bytes are always accepted; larger ones only while all copies fit in MAX_BYTES.
ALWAYS_COPIED = 4096

# Scripts without spaces (Thai to Myanmar, Khmer, kana, Han) count two characters as a word, or they would never split.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_COUNTED_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")


@dataclass(frozen=True)
class Passages:
    """How to split long documents into overlapping passages, each of which is indexed as a document.

    Args:
        words: The most words in a passage.
        overlap: How many words neighbouring passages share; by default a fifth of `words`.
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
            `start` and `end`. A short document gives one passage, which keeps the document's id.

        Raises:
            DocumentError: The document has no id or already has one of those three keys; its long text is not
                under `key`; or the values that every passage repeats are too large.
        """
        parent = id_of(document)
        if taken := [key for key in KEYS if key in document]:
            raise DocumentError(f"document {parent!r} has a key {taken[0]!r}, which passages need: rename it")
        key = self._key_to_split(document)
        if not isinstance(text := document.get(key), str):
            return [document | {"parent": parent}]
        starts = [word.start() for word in _COUNTED_WORD.finditer(text)]
        if len(starts) <= self.words:
            return [document | {"parent": parent, "start": 0, "end": len(text)}]
        overlap = self.words // 5 if self.overlap is None else self.overlap
        firsts = range(0, len(starts) - overlap, self.words - overlap)
        outlined = outline.outline_of(document) if outline.KEY in filtered and outline.KEY in document else None
        copied = _copied(
            document | {key: ""} | ({outline.KEY: {}} if outlined else {}), (id_key(document), *filtered), len(firsts)
        )
        passages = []
        for number, first in enumerate(firsts, 1):
            start, after = starts[first], first + self.words
            part = text[start : starts[after] if after < len(starts) else None].rstrip()
            place: Document = {"parent": parent, "start": start, "end": start + len(part)}
            if outlined:
                place[outline.KEY] = outlined.of_part(text, start, start + len(part)).stored()
            others = document if number == 1 else copied
            passages.append(others | {id_key(document): f"{parent}#{number}", key: part} | place)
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


def _prose_words(value: Any) -> int:
    """The words of a text, or of the sentences in a list or mapping. Tags and names, however many, are no long text."""
    if isinstance(value, str):
        return len(_COUNTED_WORD.findall(value))
    return sum(words for text in _texts(value) if (words := len(_COUNTED_WORD.findall(text))) >= 10)


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    _check_depth(depth)
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item, depth + 1)


def _copied(document: Document, whole: tuple[str, ...], passages: int) -> Document:
    """What every passage repeats."""
    copied: Document = _without_long_texts(document) | {key: document[key] for key in whole if key in document}
    id, record = encode(copied)
    if len(record) > ALWAYS_COPIED and len(record) * passages > MAX_BYTES:
        largest = max(copied, key=lambda key: len(repr(copied[key])))
        raise DocumentError(
            f"document {id!r} would repeat {len(record):,} bytes in each of {passages:,} passages, which passes the "
            f"limit of {MAX_BYTES >> 20} MB: shorten {largest!r} or use longer passages"
        )
    return copied


def _without_long_texts(value: Any, limit: int = MAX_COPIED_TEXT, depth: int = 0) -> Any:
    _check_depth(depth)
    if isinstance(value, Mapping):
        return {key: _without_long_texts(item, limit, depth + 1) for key, item in value.items() if _fits(item, limit)}
    if isinstance(value, list | tuple):
        limit = MAX_COPIED_LIST_ITEM
        return [_without_long_texts(item, limit, depth + 1) for item in value if _fits(item, limit)]
    return value


def _fits(value: Any, limit: int) -> bool:
    return not isinstance(value, str) or len(value) <= limit


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH + 1:
        raise DocumentError(f"a document cannot be split: its values nest more than {MAX_DEPTH} deep")


def as_passages(given: Passages | int | None) -> Passages | None:
    """The `passages` option may also be a number of words, or True."""
    if given is None or isinstance(given, bool):
        return Passages() if given else None
    return given if isinstance(given, Passages) else Passages(given)
