"""Which texts pass a `Like` filter. Both texts are brought to one form, so that comparing them is one plain step."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat

from bm25db.analysis import words
from bm25db.analysis.folding import fold, normalize
from bm25db.document.values import caseless
from bm25db.query.filters import Like

_ASCII_WORD = re.compile("[a-z0-9]+")
_NEEDS_ANALYSIS = re.compile(rf"['+#]|\w{{{words.MAX_WORD_LENGTH + 1}}}")
_TESTS: dict[str, Callable[[str, str], bool]] = {"whole": operator.eq, "start": str.startswith, "end": str.endswith}


def wording_of(text: str) -> str:
    """Its folded words with spaces round each, so that a phrase is a substring."""
    if text.isascii() and not _NEEDS_ANALYSIS.search(text):
        return " ".join(["", *_ASCII_WORD.findall(text.lower()), ""])
    return " ".join(["", *(fold(word.spelling) for word in words.split(normalize(text))), ""])


def form_for(like: Like) -> Callable[[str], str]:
    return wording_of if like.how in ("words", "unfinished words") else caseless


def wanted_by(like: Like) -> str:
    wanted = form_for(like)(like.text)
    return wanted[:-1] if like.how == "unfinished words" else wanted


def passes(like: Like, forms: Iterable[str]) -> Iterator[bool]:
    """For each text, given in the form that the filter asks for."""
    return map(_TESTS.get(like.how, operator.contains), forms, repeat(wanted_by(like)))
