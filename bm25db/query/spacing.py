"""Where one word may be written as several, and several as one: "log in" and "login", 2,750 and 2750."""

from collections.abc import Sequence
from itertools import accumulate, combinations

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.lists import word_list

MAX_LENGTH = 40  # An IBAN has up to 34 characters.
CODE_DIGITS = 7  # People group a phone or account number in any way, and a shorter number only by thousands.
_LONGEST_GROUP = 12


def is_code(spelling: str) -> bool:
    return sum(map(str.isdigit, spelling)) >= CODE_DIGITS


def joined(spellings: Sequence[str]) -> str | None:
    """The words as one, if that could mean the same. 1.5 is not 15."""
    whole = "".join(spellings)
    if len(whole) > MAX_LENGTH or not all(spelling[0].isalnum() for spelling in spellings):
        return None
    if whole.isalpha() or is_code(whole):
        return whole
    return whole if all(_may_cut(whole, at) for at in accumulate(map(len, spellings[:-1]))) else None


def pieces(spelling: str, analyzer: Analyzer) -> list[tuple[int, int]]:
    """The spans of a word that may stand as words of their own, in order of their start."""
    size = len(spelling)
    if size > MAX_LENGTH:
        return []
    if not any(map(str.isdigit, spelling)):
        cuts = [at for at in range(1, size - 1) if _may_be_halves(spelling[:at], spelling[at:], analyzer)]
        return [(0, at) for at in cuts] + [(at, size) for at in cuts]
    if is_code(spelling):
        cuts = list(range(size + 1))
    else:
        beside_digit = (at for at in range(1, size) if spelling[at - 1].isdigit() or spelling[at].isdigit())
        cuts = [0, *(at for at in beside_digit if _may_cut(spelling, at)), size]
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
