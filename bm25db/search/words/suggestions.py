"""Completions, corrections and related documents, from the words that live documents have."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import regex

from bm25db.analysis import words
from bm25db.analysis.folding import fold, normalize
from bm25db.analysis.loose import MARK
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import Mask
from bm25db.document.records import Record
from bm25db.query import tree
from bm25db.query.box.keys import Keys
from bm25db.query.box.syntax import blanked, parse
from bm25db.query.box.text import Interpreter, allowed_edits
from bm25db.query.box.units import phrase
from bm25db.search.engine import SearchEngine
from bm25db.search.matches import Matcher
from bm25db.search.primitives import FORMS
from bm25db.search.scoring import BM25
from bm25db.search.values import completions
from bm25db.search.words.readings import starts
from bm25db.search.words.rewriting import scope_of
from bm25db.store import Reader, WordRow

SIMILAR_WORDS = 25
_COMPLETIONS_TRIED = 200
_LINKED = regex.compile(r"(?r)\w[^\s:(]{0,100}\Z")


class _VisibleWords:
    """The words of the live documents that pass a filter. What a filter hides is neither offered nor counted."""

    def __init__(self, reader: Reader, keys: Keys, allowed: Mask | None) -> None:
        self.reader, self.engine = reader, SearchEngine(reader)
        self._scope = scope_of(self.engine, BM25(), keys.weights)
        self._hides_fields = len(keys.weights) < len(reader.weights)
        self.allowed = allowed

    def matcher(self, node: tree.Node) -> Matcher:
        return self.engine.matcher(node, self._scope)

    def _documents_with_each(self, ids: list[int], allowed: Mask) -> Counter[int]:
        reader, allowed = self.reader, allowed & self.reader.live
        return Counter(
            id for strip in reader.strips for id in strip.documents_with_each(reader.db, ids, allowed).tolist()
        )

    def starting(self, prefix: str, most: int) -> list[WordRow]:
        if self.allowed is None and not self._hides_fields:
            return self.reader.dictionary.commonest_words(prefix, most)
        rows = sorted(self._visible(self.reader.dictionary.words_starting(prefix)), key=lambda row: -row.documents)
        return list(islice(self._in_fields(rows), max(most, _COMPLETIONS_TRIED)))

    def find(self, folded: list[str]) -> list[WordRow]:
        return list(self._in_fields(self._visible(self.reader.dictionary.find_words(folded))))

    def has(self, folded: str) -> bool:
        """A loose spelling counts: where Wi-Fi is written, "wifi" is no slip."""
        ids = [row.id for row in self._in_fields(self.reader.dictionary.find_words([folded]))]
        if self.allowed is None or not ids:
            return bool(ids)
        return bool(self._documents_with_each(ids, self.allowed))

    def _in_fields(self, rows: Iterable[WordRow]) -> Iterator[WordRow]:
        """The dictionary knows no fields, so where some are left out, each word is searched for."""
        if not self._hides_fields:
            yield from rows
            return
        for row in rows:
            word = tree.Word(row.spelling.removeprefix(MARK), exact=True)
            node = tree.Loose(word, word.spelling) if row.is_loose else word
            if count := len(self.matcher(node).matches(self.allowed).slots):
                yield row._replace(documents=count)

    def _visible(self, rows: list[WordRow]) -> list[WordRow]:
        rows = [row for row in rows if not row.is_loose]
        if self.allowed is None or not rows:
            return rows
        counts = self._documents_with_each([row.id for row in rows], self.allowed)
        return [row._replace(documents=counts[row.id]) for row in rows if row.id in counts]


def suggest(reader: Reader, keys: Keys, text: str, limit: int, allowed: Mask | None) -> list[str]:
    """The text with its last filter completed, or else its last word, to a word or an operator."""
    known = _VisibleWords(reader, keys, allowed)
    visible = reader.live if allowed is None else reader.live & allowed
    if (found := completions.values(reader, keys, text, visible, limit)) is None:
        operators = completions.operators(reader, keys, text, visible)
        found = _completed_words(known, keys, text, limit - min(len(operators), limit // 2)) + operators
    return found[:limit]


def _completed_words(known: _VisibleWords, keys: Keys, text: str, limit: int) -> list[str]:
    """The text with its last word completed: first by words that occur with the earlier ones, then by common ones."""
    last = next(reversed(list(words.locate(text, known.reader.analyzer.protected))), None)
    if last is None or normalize(text[last.end :]) not in ("", "'"):
        return []
    before = text[: last.start]
    interpreter = Interpreter(known.reader.analyzer, match_all=True)
    earlier = parse(before, interpreter, keys).node if ":" in before else interpreter.node(before)
    context = known.matcher(earlier).matches(known.allowed).slots
    tried = max(limit, _COMPLETIONS_TRIED) if len(context) else limit
    rows = [row for start in starts(last.spelling) for row in known.starting(start, tried)]
    spellings = list(dict.fromkeys(row.spelling for row in sorted(rows, key=lambda row: -row.documents)))[:tried]

    def most_found(after: str) -> Counter[str]:
        nodes = {
            one: node
            for one in spellings
            if (node := phrase(after + one, exact=True, protected=known.reader.analyzer.protected))
        }
        return Counter({one: int(known.matcher(node).has(context).sum()) for one, node in nodes.items()})

    if len(context):
        linked = _LINKED.search(before)  # What follows "pg_" has to stand just there, if any word does.
        counts = (linked and +most_found(linked[0])) or most_found("")
        spellings = [spelling for spelling, _ in counts.most_common()]
    return [before + spelling for spelling in spellings[:limit]]


def correct(reader: Reader, keys: Keys, text: str, allowed: Mask | None) -> str | None:
    """The text with each unknown word replaced by the closest known one; None if nothing changes."""
    known = _VisibleWords(reader, keys, allowed)
    filters = parse(text, Interpreter(reader.analyzer), keys).filters if ":" in text else ()
    # A word of a named-only field is never offered, but it is no slip where the text names that field.
    named = tuple((name, 1.0) for name in keys.nameable.keys() - keys.weights if f"{name}:".lower() in text.lower())
    corrections: dict[str, str | None] = {}
    parts, end = [], 0
    for word in words.locate(blanked(text, filters), reader.analyzer.protected):
        is_fragment = text.endswith("*", 0, word.start) or text.startswith("*", word.end)
        if is_fragment or text[word.start : word.end] in ("AND", "OR", "NOT"):
            continue
        if word.spelling not in corrections:
            is_known = named and len(known.matcher(tree.Fields(tree.Word(word.spelling), named)).matches(allowed).slots)
            corrections[word.spelling] = None if is_known else _closest(known, word.spelling)
        if better := corrections[word.spelling]:
            parts += [text[end : word.start], better]
            end = word.end
    return "".join(parts) + text[end:] if parts else None


def _closest(known: _VisibleWords, spelling: str) -> str | None:
    reader, typed, edits = known.reader, fold(spelling), allowed_edits(spelling)
    if not edits or reader.analyzer.is_stop_word(spelling) or known.has(typed):
        return None
    near = reader.word_list().near(typed, edits)
    rows = known.find(list(near))
    if len(known.matcher(tree.Word(spelling)).matches(known.allowed).slots):
        # "invoices" is another form of an indexed "invoice", while "instalation" is a slip.
        forms = known.engine.find(((FORMS, spelling),)).spellings
        rows = [row for row in rows if row.spelling in forms and row.word[-3:] == typed[-3:]]
    return min(rows, key=lambda row: (near[row.word], -row.documents)).spelling if rows else None


def similar(reader: Reader, records: Sequence[Record], fields: Container[str]) -> tree.Node:
    """A query of the words that best set a document or its passages apart, and that another document has too."""
    analyzer = reader.analyzer
    counts: Counter[str] = Counter()
    own: Counter[str] = Counter()  # How many of the records have each term.
    spelling_of = {}
    for record in records:
        vocabulary = Vocabulary(analyzer.protected)
        tokens = vocabulary.tokens(
            [text for field, text in record.texts(reader.settings.weights, reader.settings.html) if field in fields]
        )
        found = zip(vocabulary.spellings, np.bincount(tokens.words).tolist(), strict=True)
        telling = {word: count for word, count in found if not (word.startswith(MARK) or analyzer.is_stop_word(word))}
        terms = [term for term, *_ in analyzer.terms(list(telling))]
        own.update(set(terms))
        for spelling, term in zip(telling, terms, strict=True):
            counts[term] += telling[spelling]
            spelling_of[term] = spelling
    scorer, total = BM25(), reader.document_count
    shared = [row for row in reader.find_terms(counts) if row.documents > own[row.term]]
    shared.sort(key=lambda row: (-(counts[row.term] ** 0.5) * scorer.idf(row.documents, total), row.term))
    chosen = [row.term for row in shared[:SIMILAR_WORDS]]
    return tree.Bool(should=tuple(tree.boosted(tree.Word(spelling_of[term]), counts[term] ** 0.5) for term in chosen))
