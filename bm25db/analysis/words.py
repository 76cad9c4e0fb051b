"""Splitting text into words, in any script and without a dictionary."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import regex

from bm25db.analysis.folding import fold, normalize, origins

Protected: TypeAlias = frozenset[str]  # The words that are neither stemmed nor split, folded.

MAX_WORD_LENGTH = 255
MAX_PROTECTED_PARTS = 4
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
    # Other spellings that are written here and add no length: avion in l'avion, .net in ASP.NET,
    # or the pair that an unspaced character makes with the next one.
    parts: tuple[str, ...] = ()
    humps: tuple[str, ...] = ()  # The parts of a name such as parseInvoice. They are loose spellings.


def split(text: str, protected: Protected = frozenset()) -> Iterator[Occurrence]:
    """The words of a normalized text."""
    if protected:
        yield from _keeping_whole(text, list(split(text)), protected)
        return
    for match in _WORD.finditer(text):
        start, end = match.span()
        written = match[0]
        if (
            written.isascii()
            and written.isalpha()
            and written.islower()
            and end - start <= MAX_WORD_LENGTH
            and text[start - 1] != "."
        ):
            yield Occurrence(written, start, end)  # As most words are, which need nothing of the rest.
            continue
        if match.lastgroup == "run":
            characters = _CHARACTER.findall(written)
            for character, following in zip(characters, [*characters[1:], ""], strict=True):
                pair = (_bounded(character + following),) if following else ()
                yield Occurrence(_bounded(character), start, start + len(character), pair)
                start += len(character)
            continue
        written = written[:-2] if written.endswith(("'s", "'S")) else written
        spelling = _spell(written)
        parts, humps = (_beside_apostrophe(written), ()) if "'" in written else ((), _humps(written))
        if start and text[start - 1] == "." and _LEADING_DOT.match(text, start - 1):
            parts += ("." + spelling,)
        yield Occurrence(spelling, start, end, parts, humps)


def _keeping_whole(text: str, words: list[Occurrence], protected: Protected) -> Iterator[Occurrence]:
    """Where a protected word is written, it takes the place of its parts. The longest one wins."""
    at = 0
    while at < len(words):
        word, count = words[at], 1
        for parts, last in enumerate(words[at : at + MAX_PROTECTED_PARTS], 1):
            if fold(spelling := _spell(text[word.start : last.start]) + last.spelling) in protected:
                word, count = Occurrence(spelling, word.start, last.end), parts
        yield word
        at += count


def locate(text: str, protected: Protected = frozenset()) -> Iterator[Occurrence]:
    """The words of any text, with offsets into that text."""
    normal = normalize(text)
    if normal == text:
        return split(text, protected)
    spans = origins(text)
    last = len(spans) - 1
    return (
        word._replace(start=spans[min(word.start, last)][0], end=spans[min(word.end - 1, last)][1])
        for word in split(normal, protected)
    )


def is_unspaced(spelling: str) -> bool:
    """Whether this is a character or pair of a script that is written without spaces."""
    return not spelling.isascii() and _UNSPACED_START.match(spelling) is not None


def is_plural_acronym(written: str) -> bool:
    return len(written) > 2 and written[-1] == "s" and written[-2] != "'" and written[:-1].isupper()


def _beside_apostrophe(written: str) -> tuple[str, ...]:
    """l'avion, O'Brien, İzmir'de; but "won't" has nothing to do with "won"."""
    longest = max(written.split("'"), key=len)
    is_word = len(longest) > 2 and len(written) <= _MAX_NAME_LENGTH and not written.lower().endswith("n't")
    return (_spell(longest),) if is_word else ()


def _humps(written: str) -> tuple[str, ...]:
    if (written.isalpha() and written.islower()) or len(written) > _MAX_NAME_LENGTH:
        return ()
    name = written.removesuffix("++")
    pieces = [name] if name.islower() or name.istitle() or is_plural_acronym(name) else _HUMP.split(name)
    return tuple(dict.fromkeys(_spell(piece) for piece in pieces if 1 < len(piece) < len(written)))


def _spell(written: str) -> str:
    return _bounded(written.replace("İ", "i").lower())


def _bounded(spelling: str) -> str:
    if len(spelling) <= MAX_WORD_LENGTH:
        return spelling
    return f"{spelling[: MAX_WORD_LENGTH - 8]}{zlib.crc32(spelling.encode()):08x}"
