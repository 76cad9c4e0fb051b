"""Completions, corrections and related documents, from the words that live documents have."""

from collections import Counter

import numpy as np

from bm25db.analysis import words
from bm25db.analysis.folding import fold
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import union
from bm25db.query import tree
from bm25db.query.filters import parse_filter
from bm25db.query.text import Interpreter, allowed_edits
from bm25db.search import columns
from bm25db.search.expansion import all_words, near_words, own_terms, prefixes
from bm25db.search.matchers import bind
from bm25db.search.scoring import BM25
from bm25db.search.terms import Scope
from bm25db.store import Reader, WordRow

SIMILAR_WORDS = 25
_COMPLETIONS_TRIED = 200


class _WordList:
    """The words of the live documents that pass a filter. What a filter hides is neither offered nor counted."""

    def __init__(self, reader: Reader, where: object) -> None:
        self.reader, self.scope = reader, Scope(reader, BM25(), reader.weights)
        self.allowed = None if where is None else columns.passing(reader, parse_filter(where))

    def starting(self, prefix: str, most: int) -> list[WordRow]:
        if self.allowed is None:
            return self.reader.dictionary.commonest_words(prefix, most)
        return self._visible(self.reader.dictionary.words_starting(prefix))

    def find(self, folded: list[str]) -> list[WordRow]:
        return self._visible(self.reader.dictionary.find_words(folded))

    def _visible(self, rows: list[WordRow]) -> list[WordRow]:
        reader = self.reader
        if self.allowed is None or not rows:
            return rows
        terms = [id for _, id, _ in reader.dictionary.find_terms(list({row.term for row in rows}))]
        slots = union(*(read.slots for read in reader.postings.counts(terms)))
        slots = slots[(self.allowed & reader.live).take(slots)].tolist()
        vocabulary, counts = Vocabulary(reader.analyzer), Counter[str]()
        for start in range(0, len(slots), 256):
            records = reader.records(slots[start : start + 256])
            tokens = vocabulary.tokens([text for one in records for _, text in one.texts(reader.settings.weights)])
            counts.update(dict(zip(vocabulary.spellings, np.bincount(tokens.words).tolist(), strict=False)))
        return [row._replace(occurrences=counts[row.spelling]) for row in rows if counts[row.spelling]]


def suggest(reader: Reader, text: str, limit: int, where: object = None) -> list[str]:
    """The text with its last word completed: first by words that occur with the earlier ones, then by common ones."""
    known = _WordList(reader, where)
    last = next(reversed(list(words.locate(text))), None)
    if last is None or any(map(str.isspace, text[last.end :])):
        return []
    before, scope = text[: last.start], known.scope
    context = (
        bind(Interpreter(reader.analyzer, match_all=True).node(before), scope).allowed_matches(known.allowed).slots
    )
    tried = max(limit, _COMPLETIONS_TRIED) if len(context) else limit
    rows = [row for start in prefixes(last.spelling) for row in known.starting(start, tried)]
    spellings = list(dict.fromkeys(row.spelling for row in sorted(rows, key=lambda row: -row.occurrences)))[:tried]
    if len(context):
        spellings.sort(key=lambda spelling: -len(bind(tree.Word(spelling), scope).probe(context).slots))
    return [before + spelling for spelling in spellings[:limit]]


def correct(reader: Reader, text: str, where: object = None) -> str | None:
    """The text with each unknown word replaced by the closest known one; None if nothing changes."""
    known, fields = _WordList(reader, where), {name.lower() + ":" for name in reader.weights}
    corrections: dict[str, str | None] = {}
    parts, end = [], 0
    for word in words.locate(text):
        written = text[word.start : word.end]
        if written in ("AND", "OR", "NOT") or text[word.start : word.end + 1].lower() in fields:
            continue
        if word.spelling not in corrections:
            corrections[word.spelling] = _closest(known, word.spelling)
        if better := corrections[word.spelling]:
            parts += [text[end : word.start], better]
            end = word.end
    return "".join(parts) + text[end:] if parts else None


def _closest(known: _WordList, spelling: str) -> str | None:
    reader, typed, edits = known.reader, fold(spelling), allowed_edits(spelling)
    if not edits or reader.analyzer.is_stop_word(spelling) or known.find([typed]):
        return None
    near = near_words(all_words(reader), typed, edits)
    rows = known.find(list(near))
    if len(bind(tree.Word(spelling), known.scope).allowed_matches(known.allowed).slots):
        # "invoices" is another form of an indexed "invoice", while "instalation" is a slip.
        rows = [row for row in rows if row.term in own_terms(reader, spelling) and row.word[-3:] == typed[-3:]]
    return min(rows, key=lambda row: (near[row.word], -row.occurrences)).spelling if rows else None


def similar(reader: Reader, slot: int) -> tree.Node:
    """A query of the words that best set a document apart, and that another document has too."""
    vocabulary = Vocabulary(reader.analyzer)
    tokens = vocabulary.tokens([text for _, text in reader.records([slot])[0].texts(reader.settings.weights)])
    counts: Counter[str] = Counter()
    spelling_of = {}
    for spelling, count in zip(vocabulary.spellings, np.bincount(tokens.words).tolist(), strict=True):
        if not reader.analyzer.is_stop_word(spelling):
            for term in own_terms(reader, spelling)[:1]:
                counts[term] += count
                spelling_of[term] = spelling
    scorer, shared = BM25(), [row for row in reader.dictionary.find_terms(list(counts)) if row.documents > 1]
    shared.sort(
        key=lambda row: (-(counts[row.term] ** 0.5) * scorer.idf(row.documents, reader.document_count), row.term)
    )
    chosen = [term for term, _, _ in shared[:SIMILAR_WORDS]]
    return tree.Bool(should=tuple(tree.boosted(tree.Word(spelling_of[term]), counts[term] ** 0.5) for term in chosen))
