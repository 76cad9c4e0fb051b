"""Where one word may be written as several, and several as one: "log in" and "login", 2,750 and 2750."""

from collections.abc import Sequence
from itertools import chain, combinations, pairwise

import regex

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.lists import word_list
from bm25db.analysis.loose import unpadded

MAX_LENGTH = 40  # An IBAN has up to 34 characters.
CODE_DIGITS = 7  # People group a phone or account number in any way, and a shorter number only by thousands.
POINT = "."  # In a joined spelling, a place where one word must end and the next begin.
_LONGEST_GROUP = 12
_MOST_INITIALS = 3  # I/O, J. R. R.
_ONE_DIGIT = regex.compile(r"0?[1-9]")
_VERSION = regex.compile(r"v\d+\.")


def is_code(spelling: str) -> bool:
    return POINT not in spelling and sum(map(str.isdigit, spelling)) >= CODE_DIGITS


def may_be_spread(joined: str) -> bool:
    """Whether another grouping of what was typed as several words means the same."""
    return POINT in joined or is_code(joined)


def _as_one(spellings: Sequence[str]) -> str:
    """Words that punctuation links, with a POINT where digits have to stay apart: 1,299.99 gives 1299.99."""
    whole = spellings[0]
    for spelling in spellings[1:]:
        is_firm = whole[-1].isdigit() and not _may_cut(whole[-1] + spelling, 1)
        whole += POINT * is_firm + spelling
    return whole


def joined(units: Sequence[Sequence[str]]) -> list[str]:
    """The words of some units as one, in each way that could mean the same. 1.5 is not 15."""
    spellings = list(chain.from_iterable(units))
    if len(whole := "".join(spellings)) > MAX_LENGTH:
        return []
    if whole.isalpha():
        return [whole]
    if not all(spelling[0].isalnum() for spelling in spellings):
        return []
    found = [whole, *unpadded(whole)] if is_code(whole) and all(map(_may_be_groups, units)) else []
    pointed = _as_one(spellings)
    if pointed.count(POINT) == sum(_as_one(unit).count(POINT) for unit in units):
        found += [pointed, pointed[1:]] if _VERSION.match(pointed) else [pointed]
    return list(dict.fromkeys(found))


def _may_be_groups(unit: Sequence[str]) -> bool:
    """1.415.555.2671 may be a phone number, but 12345.67, 1.11.2024 and 192.168.1.10 are none."""
    groups = unit[1:] if len(unit) > 3 else unit
    return len(unit) == 1 or (len(unit) > 2 and min(map(len, groups)) > 1)


def repadded(spelling: str) -> list[str]:
    """A day or an hour with or without its zero. Longer numbers are indexed without their zeros."""
    return [spelling[1:] or "0" + spelling] if _ONE_DIGIT.fullmatch(spelling) else []


def pieces(spelling: str, analyzer: Analyzer) -> list[tuple[int, int, list[str]]]:
    """The spans of a word that may stand as words of their own, in order of their start, and how each is spelt."""
    if len(spelling) > MAX_LENGTH:
        return []
    found = []
    for start, end in _spans(spelling, analyzer):
        piece = spelling[start:end].removesuffix(POINT)
        if piece and POINT not in piece:
            may_pad = start == 0 or spelling.count(POINT) > 1  # 9:30 and 9.3.2024, but 1.5 is not 1.05.
            found.append((start, end, [piece, *repadded(piece)] if may_pad else [piece]))
    return found


def _spans(spelling: str, analyzer: Analyzer) -> list[tuple[int, int]]:
    size = len(spelling)
    if not any(map(str.isdigit, spelling)):
        cuts = [at for at in range(1, size - 1) if _may_be_halves(spelling[:at], spelling[at:], analyzer)]
        initials = pairwise(range(size + 1)) if 1 < size <= _MOST_INITIALS else ()
        return sorted({*((0, at) for at in cuts), *((at, size) for at in cuts), *initials})
    if is_code(spelling):
        cuts = list(range(size + 1))
    else:
        beside_digit = (at for at in range(1, size) if spelling[at - 1].isdigit() or spelling[at].isdigit())
        cuts = [0, *(at for at in beside_digit if spelling[at] != POINT and _may_cut(spelling, at)), size]
    return [(start, end) for start, end in combinations(cuts, 2) if end - start <= min(size - 1, _LONGEST_GROUP)]


def _may_cut(spelling: str, at: int) -> bool:
    """Digits are grouped in threes from the right."""
    digits_after = len(spelling) - at - len(spelling[at:].lstrip("0123456789"))
    return not spelling[at - 1].isdigit() or digits_after % 3 == 0


def _may_be_halves(first: str, last: str, analyzer: Analyzer) -> bool:
    """A stop word stands beside so many words that "form at" would be found for "format"."""
    return not analyzer.is_stop_word(first) and (
        not analyzer.is_stop_word(last) or last in word_list("english-particles")
    )
