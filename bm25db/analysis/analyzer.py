"""Words -> terms, in one language."""

import hashlib
import threading
import unicodedata
from collections.abc import Mapping
from functools import cache, cached_property
from importlib import metadata

import msgspec
import numpy as np
import regex
import Stemmer

from bm25db.analysis.folding import fold
from bm25db.analysis.stopwords import stop_words
from bm25db.errors import OptionError

RULES = 1

# Snowball's English stemmers know no accents, so "résumés" stems best as "resumes". The others need theirs.
_STEMS_FOLDED_WORDS = {"english", "porter", None}
_PROBES = "international organization generously added skies häusern continuellement canciones книгами"


class Fingerprint(msgspec.Struct, frozen=True):
    """What analysis depends on besides the text. An index stores it, to notice a change."""

    rules: int
    stemmer: str
    unicode: str


def check_language(language: object) -> str | None:
    if language is None:
        return None
    if isinstance(language, str) and language.lower() in Stemmer.algorithms():
        return language.lower()
    raise OptionError(f"unknown language {language!r}; use None or one of {', '.join(Stemmer.algorithms())}")


class Analyzer:
    """`stems` overrides the stemmer for some spellings, to repeat what another stemmer made of them."""

    def __init__(self, language: str | None, stems: Mapping[str, str] | None = None) -> None:
        self.language = check_language(language)
        self.folds_first = language in _STEMS_FOLDED_WORDS
        self._stop_words = stop_words(self.language)
        self._stems = stems
        self._local = threading.local()  # A stemmer is not safe to share between threads.

    def terms(self, spellings: list[str]) -> list[str]:
        if self.folds_first:
            terms = self._stem([word if word.isascii() and "'" not in word else fold(word) for word in spellings])
        else:
            # Some stemmers cut at an apostrophe, which would count "l'avion" and its part as one word twice.
            terms = list(map(fold, self._stem([word.replace("'", "") for word in spellings])))
        if not all(terms):  # A stemmer can take a whole word for a suffix.
            terms = [term or fold(word) for term, word in zip(terms, spellings, strict=True)]
        return list(map(self._stems.get, spellings, terms)) if self._stems else terms

    def term(self, spelling: str) -> str:
        return self.terms([spelling])[0]

    def is_stop_word(self, spelling: str) -> bool:
        return fold(spelling) in self._stop_words

    @cached_property
    def fingerprint(self) -> Fingerprint:
        stems = _digest(" ".join(self._stem(_PROBES.split())))
        return Fingerprint(RULES, f"{_stemmer_release()} {stems}" if self.language else "", _unicode_release())

    def _stem(self, words: list[str]) -> list[str]:
        if self.language is None:
            return words
        if not hasattr(self._local, "stemmer"):
            self._local.stemmer = Stemmer.Stemmer(self.language, 0)
        stems: list[str] = self._local.stemmer.stemWords(words)
        return stems


@cache
def _stemmer_release() -> str:
    """`Stemmer.version()` stays the same across releases that stem differently; the package's version does not."""
    return next((package.version for package in metadata.distributions(name="pystemmer")), "")


@cache
def _unicode_release() -> str:
    """Python and `regex` each bring their own tables. `regex` names no version, so ask what it has unassigned."""
    characters = np.arange(0x10000, 0x20000, dtype="<u4").tobytes().decode("utf-32-le")
    gaps = [gap.span() for gap in regex.finditer(r"\p{Cn}+", characters)]
    return f"{unicodedata.unidata_version} {_digest(str(gaps))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
