"""Splitting text into words, in any script and without a dictionary."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import regex

from bm25db.analysis.folding import normalize, origins

MAX_WORD_LENGTH = 255
_MAX_NAME_LENGTH = 80  # Anything longer in mixed case is encoded data, whose parts are noise.

_UNSPACED = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\p{L}]"
_START = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_LETTERS = rf"{_START}[{_START}\p{{M}}]*+"
_WORD = regex.compile(
    rf"""
    (?P<word> \p{{L}}(?<={_START})\#(?!{_START}) | {_LETTERS} (?:'{_LETTERS})*+ (?:\+\+(?![{_START}--\d]))? )
  | (?P<run> (?:{_UNSPACED}\p{{M}}*+)++ )
  | (?P<emoji> \p{{Regional_Indicator}}{{2}} | \p{{Extended_Pictographic}} )
    """,
    regex.VERBOSE | regex.VERSION1,
)
_CHARACTER = regex.compile(r"\P{M}\p{M}*+")
_LEADING_DOT = regex.compile(rf"(?<![{_START}\p{{M}}.])\.\p{{L}}", regex.VERSION1)
_HUMP = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll}{2})")
_UNSPACED_START = regex.compile(_UNSPACED, regex.VERSION1)


class Occurrence(NamedTuple):
    """A word at one position in a text."""

    spelling: str  # In lower case, with its accents.
    start: int
    end: int
    # Other spellings that are found here and add no length: the parts of a name,
    # or the pair that an unspaced character makes with the next one.
    parts: tuple[str, ...] = ()


def split(text: str) -> Iterator[Occurrence]:
    """The words of a normalized text."""
    for match in _WORD.finditer(text):
        start, end = match.span()
        if match.lastgroup == "run":
            characters = _CHARACTER.findall(match[0])
            for character, following in zip(characters, [*characters[1:], ""], strict=True):
                pair = (_bounded(character + following),) if following else ()
                yield Occurrence(_bounded(character), start, start + len(character), pair)
                start += len(character)
            continue
        written = match[0][:-2] if match[0].endswith(("'s", "'S")) else match[0]
        spelling = _spell(written)
        parts = _parts(written)
        if start and text[start - 1] == "." and _LEADING_DOT.match(text, start - 1):
            parts += ("." + spelling,)
        yield Occurrence(spelling, start, end, parts)


def locate(text: str) -> Iterator[Occurrence]:
    """The words of any text, with offsets into that text."""
    normal = normalize(text)
    if normal == text:
        return split(text)
    spans = origins(text)
    last = len(spans) - 1
    return (
        word._replace(start=spans[min(word.start, last)][0], end=spans[min(word.end - 1, last)][1])
        for word in split(normal)
    )


def is_unspaced(spelling: str) -> bool:
    """Whether this is a character or pair of a script that is written without spaces."""
    return not spelling.isascii() and _UNSPACED_START.match(spelling) is not None


def is_plural_acronym(written: str) -> bool:
    return len(written) > 2 and written[-1] == "s" and written[-2] != "'" and written[:-1].isupper()


def _parts(written: str) -> tuple[str, ...]:
    if (written.isalpha() and written.islower()) or len(written) > _MAX_NAME_LENGTH:
        return ()
    if "'" in written:  # l'avion, O'Brien, İzmir'de; but "won't" has nothing to do with "won".
        longest = max(written.split("'"), key=len)
        return (_spell(longest),) if len(longest) > 2 and not written.lower().endswith("n't") else ()
    name = written.removesuffix("++")
    pieces = [name] if name.islower() or name.istitle() or is_plural_acronym(name) else _HUMP.split(name)
    return tuple(dict.fromkeys(_spell(piece) for piece in pieces if 1 < len(piece) < len(written)))


def _spell(written: str) -> str:
    return _bounded(written.replace("İ", "i").lower())


def _bounded(spelling: str) -> str:
    if len(spelling) <= MAX_WORD_LENGTH:
        return spelling
    return f"{spelling[: MAX_WORD_LENGTH - 8]}{zlib.crc32(spelling.encode()):08x}"
