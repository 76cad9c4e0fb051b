"""The looser spellings under which a word is also indexed: "wifi" for Wi-Fi, "java" for JavaScript.

They add no length, are never suggested, and rank below any word that is written so.
"""

from collections.abc import Iterator, Sequence

import regex

from bm25db.analysis.folding import fold
from bm25db.analysis.words import MAX_WORD_LENGTH, Occurrence, Protected, is_plural_acronym, is_unspaced

MARK = "~"  # Starts a loose spelling wherever it is stored. No word can start so.
MAX_PIECES = 4  # A word or chain with more is a hash, a path or a sentence.
_LONGEST_INITIALS = 2  # Ph.D. is one word, and example.org is two.

_HYPHEN = regex.compile(r"[-\u2010](?:[ \t\r]*\n[ \t\r\n]*)?")
_PIECE = regex.compile(r"\d+|\D+")
_AFTER_NUMBER = regex.compile(r"(?<=\d[.,])")
_BEFORE_NUMBER = regex.compile(r"[.,]\d")
# A calling code of one, two or three digits (ITU-T E.164), and the 0 that is dialled only at home.
_INTERNATIONAL = regex.compile(r"(?>[17]|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|[2-9]\d\d)0?(\d{7,12})")
_HASH = regex.compile(r"(?<=(?<![\p{L}\p{N}\p{M}#])#)")
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# "And", then "that" or "when", then a preposition, then the article: Hebrew writes them all onto the next word.
_HEBREW_PREFIXES = "ו?(?:כ?ש)?[בכלמ]?ה?"
_ARABIC_PREFIXES = "[وف](?:[بك]?ال|لل)"  # The stemmer takes the article off, but not after "and" or "so".
_PREFIXES = regex.compile(f"{_HEBREW_PREFIXES}|{_ARABIC_PREFIXES}")


def loose_spellings(
    text: str, words: Sequence[Occurrence], protected: Protected = frozenset()
) -> Iterator[tuple[int, str]]:
    """For the words of a normalized text: each loose spelling, with the position at which it starts."""
    for position, word in enumerate(words):
        if is_hashtag(text, word):
            yield position, "#" + word.spelling
        if protected and fold(word.spelling) in protected:
            continue
        yield from ((position, hump) for hump in word.humps)
        pieces = _PIECE.findall(word.spelling)
        if 1 < len(pieces) <= MAX_PIECES:
            yield from ((position, one) for piece in pieces if len(piece) > 1 for one in (piece, *unpadded(piece)))
            # One character is no word, but it may belong to a longer number: v1.2, 2.5kg.
            if pieces[0].isdigit() and _AFTER_NUMBER.match(text, word.start):
                yield position, pieces[0]
            if pieces[-1].isdigit() and _BEFORE_NUMBER.match(text, word.end):
                yield position, pieces[-1]
        elif text[word.start - 1 : word.start] == "+":
            yield from ((position, number) for number in without_calling_code(word.spelling))
        if not _AFTER_NUMBER.match(text, word.start):  # The 050 of 2,050 is no 50.
            yield from ((position, spelling) for spelling in respellings(text[word.start : word.end], word.spelling))
    yield from _joins(text, words)


def definition_sign(words: int) -> str:
    """The loose spelling at the first word of a name of so many words, where it is defined. Nobody can type it."""
    return f"({words})"


def respellings(written: str, spelling: str) -> list[str]:
    """Other ways to write the whole of a word. A query tries them too, so they match each way round."""
    if spelling.isascii():
        if written == spelling and spelling.isalpha():
            return []
        return [spelling[:-1]] if is_plural_acronym(written) else unpadded(spelling)  # Stemmers leave "PDFs" alone.
    if (spelt_out := spelling.translate(_SPELT_OUT)) != spelling:
        return [spelt_out]
    return [spelling[at:] for at in range(1, min(6, len(spelling) - 2)) if _PREFIXES.fullmatch(spelling, 0, at)]


def is_hashtag(text: str, word: Occurrence) -> bool:
    return _HASH.match(text, word.start) is not None and not is_unspaced(word.spelling)


def without_calling_code(digits: str) -> list[str]:
    return [found[1]] if (found := _INTERNATIONAL.fullmatch(digits)) else []


def unpadded(spelling: str) -> list[str]:
    number = spelling.lstrip("0")
    return [number] if len(spelling) > 2 and number != spelling and number.isdigit() else []


def _joins(text: str, words: Sequence[Occurrence]) -> Iterator[tuple[int, str]]:
    """Each two linked words as one, and a whole chain of them too."""
    start = 0
    for end in range(1, len(words) + 1):
        if end < len(words) and _are_linked(text, words[end - 1], words[end]):
            continue
        chain = [word.spelling for word in words[start:end]]
        if len(chain) > 1 and len(whole := "".join(chain)) <= MAX_WORD_LENGTH:
            if len(chain) <= MAX_PIECES or len(whole) == len(chain):
                yield start, whole
            if 2 < len(chain) <= MAX_PIECES and len(whole) > len(chain):
                yield from ((start + at, chain[at] + chain[at + 1]) for at in range(len(chain) - 1))
        start = end


def _are_linked(text: str, one: Occurrence, other: Occurrence) -> bool:
    if (
        (one.spelling[-1].isdigit() and other.spelling[0].isdigit())
        or is_unspaced(one.spelling)
        or is_unspaced(other.spelling)
    ):
        return False
    gap = text[one.end : other.start]
    if gap == ".":
        return max(len(one.spelling), len(other.spelling)) <= _LONGEST_INITIALS
    return _HYPHEN.fullmatch(gap) is not None
