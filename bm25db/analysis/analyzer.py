"""Words -> terms, in an index's languages. A term is a stem: what the inflections of a word have in common."""

import hashlib
import json
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from importlib import metadata
from itertools import pairwise
from typing import TypeAlias

import msgspec
import numpy as np
import regex
import Stemmer

from bm25db.analysis.folding import fold, normalize
from bm25db.analysis.lists import word_list
from bm25db.analysis.words import MAX_PROTECTED_PARTS, is_unspaced, split
from bm25db.errors import OptionError

Language: TypeAlias = str | Iterable[str] | None

RULES = 4
# The languages of each script. The first stems a word of that script where the index has none of them.
_SCRIPTS = {
    "Cyrillic": ("russian", "serbian"),
    "Greek": ("greek",),
    "Arabic": ("arabic", "persian"),
    "Devanagari": ("hindi", "nepali"),
    "Tamil": ("tamil",),
    "Armenian": ("armenian",),
}
_NOT_LATIN = {"yiddish", *(language for languages in _SCRIPTS.values() for language in languages)} - {"serbian"}
_SCRIPT = regex.compile("|".join(rf"(?P<{script}>\p{{{script}}})" for script in (*_SCRIPTS, "Hebrew")))
_SAME_AS = {"porter": "english", "dutch_porter": "dutch"}  # Snowball has two stemmers for these.
_COMPOUNDING = {"danish", "dutch", "estonian", "finnish", "german", "hungarian", "norwegian", "swedish"}
_PROTECTED = "="  # Starts the term of a protected word, which the stem of another must not equal.
_PROBES = "international organization generously added skies häusern continuellement canciones книгами"


class Fingerprint(msgspec.Struct, frozen=True):
    """What analysis depends on besides the text. An index stores it, to notice a change."""

    rules: int
    stemmer: str
    unicode: str


def check_language(given: object) -> str | tuple[str, ...] | None:
    """As it is stored: None, one language, or several in alphabetical order."""
    if given is None:
        return None
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names or [given]:
        if not isinstance(name, str) or name.lower() not in Stemmer.algorithms():
            raise OptionError(f"unknown language {name!r}; use None or any of {', '.join(Stemmer.algorithms())}")
    languages = tuple(sorted({str(name).lower() for name in names}))
    return languages if len(languages) > 1 else languages[0]


def check_words(name: str, given: object, most_parts: int = 1) -> tuple[str, ...]:
    """As they are stored: in lower case and in alphabetical order. Hyphens and full stops may link a word's parts."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise OptionError(f"{name} is a list of words, not {given!r:.60}")
    found = set()
    for word in given:
        text = normalize(word).strip() if isinstance(word, str) else ""
        parts = list(split(text))
        links = [text[one.end : other.start] for one, other in pairwise(parts)]
        is_word = parts and (parts[0].start, parts[-1].end) == (0, len(text)) and set(links) <= {"-", "."}
        if not is_word or len(parts) > most_parts:
            linked = f", or up to {most_parts} that hyphens or full stops link" if most_parts > 1 else ""
            raise OptionError(f"each of {name} is one word{linked}, not {word!r:.60}")
        found.add(text.replace("İ", "i").lower())
    return tuple(sorted(found))


def check_protected(given: object) -> tuple[str, ...]:
    """As they are stored: folded."""
    words = check_words("protected", () if given is None else given, MAX_PROTECTED_PARTS)
    if unfit := [word for word in words if any(map(is_unspaced, word))]:
        raise OptionError(f"{unfit[0]!r} cannot be protected: its script does not show where a word ends")
    return tuple(sorted(set(map(fold, words))))


class _Stemmers(threading.local):
    """A stemmer is not safe to share between threads."""

    def __init__(self) -> None:
        self.of = cache(lambda language: Stemmer.Stemmer(language, 0))


class Analyzer:
    def __init__(
        self, language: Language, stop_words: tuple[str, ...] | None = None, protected: tuple[str, ...] = ()
    ) -> None:
        self.language, self.own_words = check_language(language), (stop_words, protected)
        self.protected = frozenset(protected)
        self._languages = [self.language] if isinstance(self.language, str) else list(self.language or ())
        plain = {_SAME_AS.get(language, language) for language in self._languages}
        self.has_english = "english" in plain
        self.makes_compounds = bool(plain & _COMPOUNDING)
        # Stop words only affect queries, so their lists can change without indexing anew.
        listed = {word for language in plain for word in word_list(f"stopwords/{language}")}
        if stop_words is not None:
            listed = {word.removesuffix("'s") for word in stop_words}
        self._stop_words = {word for word in listed | set(map(fold, listed)) if fold(word) not in self.protected}
        self._by_script: dict[str | None, list[str]] = {
            script: [language for language in self._languages if language in languages] or [languages[0]]
            for script, languages in _SCRIPTS.items()
        }
        self._by_script["Hebrew"] = [language for language in self._languages if language == "yiddish"]
        self._by_script[None] = [language for language in self._languages if language not in _NOT_LATIN] or ["english"]
        self._stemmers = _Stemmers()

    def terms(self, spellings: list[str]) -> list[tuple[str, ...]]:
        """Each word's terms: one for each language that could be the word's, and an irregular plural's singular.

        A word with accents also has the terms that it would have without, so that it is found however it is typed.
        """
        found = self._stemmed(spellings)
        for at, word in enumerate(map(fold, spellings)) if self.protected else ():
            if word in self.protected:
                found[at] = (_PROTECTED + word,)
        return found

    def _stemmed(self, spellings: list[str]) -> list[tuple[str, ...]]:
        if not self._languages:
            return [(fold(spelling),) for spelling in spellings]
        if "".join(spellings).isascii():
            return self._terms(spellings, self._by_script[None])
        found = self._terms_by_script(spellings)
        if marked := [
            at for at, spelling in enumerate(spellings) if not spelling.isascii() and fold(spelling) != spelling
        ]:
            for at, terms in zip(marked, self._terms_by_script([fold(spellings[at]) for at in marked]), strict=True):
                found[at] = tuple(dict.fromkeys(found[at] + terms))
        return found

    def _terms_by_script(self, spellings: list[str]) -> list[tuple[str, ...]]:
        found = self._terms(spellings, self._by_script[None])
        others = defaultdict(list)
        for at, spelling in enumerate(spellings):
            if not spelling.isascii() and (script := _SCRIPT.search(spelling)):
                others[script.lastgroup].append(at)
        for name, places in others.items():
            for at, terms in zip(
                places, self._terms([spellings[at] for at in places], self._by_script[name]), strict=True
            ):
                found[at] = terms
        return found

    def _terms(self, spellings: list[str], languages: list[str]) -> list[tuple[str, ...]]:
        columns = [self._stems(spellings, language) for language in languages] or [list(map(fold, spellings))]
        found = list(zip(*columns, strict=True))
        if len(columns) > 1:
            found = [tuple(dict.fromkeys(terms)) for terms in found]
        if "english" in languages or "porter" in languages:
            english, singulars = "english" if "english" in languages else "porter", _singulars()
            for at in [at for at, spelling in enumerate(spellings) if spelling in singulars]:
                found[at] = tuple(dict.fromkeys([*found[at], *self._stem([singulars[spellings[at]]], english)]))
        return found

    def _stems(self, spellings: list[str], language: str) -> list[str]:
        if language in ("english", "porter"):  # They know no accents, so "résumés" stems best as "resumes".
            stems = self._stem(
                [word if word.isascii() and "'" not in word else fold(word) for word in spellings], language
            )
        else:  # Some stemmers cut at an apostrophe, which would count "l'avion" and its part as one word twice.
            stems = list(map(fold, self._stem([word.replace("'", "") for word in spellings], language)))
        if all(stems):
            return stems
        return [
            stem or fold(word) for stem, word in zip(stems, spellings, strict=True)
        ]  # It was all taken for a suffix.

    def _stem(self, words: list[str], language: str) -> list[str]:
        stems: list[str] = self._stemmers.of(language).stemWords(words)
        return stems

    def is_stop_word(self, spelling: str) -> bool:
        """Accents may be left out, but added ones make another word: "fur" is the German "für", "thé" is not "the"."""
        if spelling.isascii():
            return (fold(spelling) if "'" in spelling else spelling) in self._stop_words
        folded = fold(spelling)
        return (spelling if folded.isascii() else folded) in self._stop_words

    @cached_property
    def fingerprint(self) -> Fingerprint:
        stems = _digest(f"{self.terms(_PROBES.split())} {_singulars()}")
        stemmer = f"{_stemmer_release()} {stems}" if self.language else ""
        own = "" if self.own_words == (None, ()) else f" {_digest(json.dumps(self.own_words))}"
        return Fingerprint(RULES, stemmer + own, _unicode_release())


@cache
def _singulars() -> dict[str, str]:
    return dict(pair.split(":") for pair in word_list("english-plurals"))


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
