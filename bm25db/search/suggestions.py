"""Completions, corrections and related documents, from the words that live documents have."""

from collections import Counter

import numpy as np

from bm25db.analysis import words
from bm25db.analysis.folding import fold
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.query import tree
from bm25db.query.text import Interpreter, allowed_edits
from bm25db.search.expansion import all_words, near_words, own_terms, prefixes
from bm25db.search.matchers import bind
from bm25db.search.scoring import BM25
from bm25db.search.terms import Scope
from bm25db.store import dictionary
from bm25db.store.inversion import texts_of
from bm25db.store.snapshot import Reader

SIMILAR_WORDS = 25
_COMPLETIONS_TRIED = 200


def suggest(reader: Reader, text: str, limit: int) -> list[str]:
    """The text with its last word completed: first by words that occur with the earlier ones, then by common ones."""
    last = next(reversed(list(words.locate(text))), None)
    if last is None or any(map(str.isspace, text[last.end :])):
        return []
    before = text[: last.start]
    scope = Scope(reader, BM25(), reader.snapshot.weights)
    context = bind(Interpreter(reader.analyzer, match_all=True).node(before), scope).matches().slots
    tried = max(limit, _COMPLETIONS_TRIED) if len(context) else limit
    rows = [row for start in prefixes(last.spelling) for row in dictionary.commonest_words(reader.db, start, tried)]
    spellings = list(dict.fromkeys(row.spelling for row in sorted(rows, key=lambda row: -row.occurrences)))
    if len(context):
        spellings.sort(key=lambda spelling: -len(bind(tree.Word(spelling), scope).probe(context).slots))
    return [before + spelling for spelling in spellings[:limit]]


def correct(reader: Reader, text: str) -> str | None:
    """The text with each unknown word replaced by the closest known one; None if nothing changes."""
    fields = {name.lower() + ":" for name in reader.snapshot.weights}
    corrections: dict[str, str | None] = {}
    parts, end = [], 0
    for word in words.locate(text):
        written = text[word.start : word.end]
        if written in ("AND", "OR", "NOT") or text[word.start : word.end + 1].lower() in fields:
            continue
        if word.spelling not in corrections:
            corrections[word.spelling] = _closest(reader, word.spelling)
        if better := corrections[word.spelling]:
            parts += [text[end : word.start], better]
            end = word.end
    return "".join(parts) + text[end:] if parts else None


def _closest(reader: Reader, spelling: str) -> str | None:
    typed, edits = fold(spelling), allowed_edits(spelling)
    if not edits or reader.analyzer.is_stop_word(spelling) or dictionary.find_words(reader.db, [typed]):
        return None
    near = near_words(all_words(reader), typed, edits)
    rows = dictionary.find_words(reader.db, list(near))
    if known := {row[0] for row in dictionary.find_terms(reader.db, own_terms(reader, spelling))}:
        # "invoices" is another form of an indexed "invoice", while "instalation" is a slip.
        rows = [row for row in rows if row.term in known and row.word[-3:] == typed[-3:]]
    return min(rows, key=lambda row: (near[row.word], -row.occurrences)).spelling if rows else None


def similar(reader: Reader, slot: int) -> tree.Node:
    """A query of the words that best set a document apart, and that another document has too."""
    vocabulary = Vocabulary(reader.analyzer)
    tokens = vocabulary.tokens([text for _, text in texts_of(reader.records([slot])[0], reader.state.weights)])
    counts: Counter[str] = Counter()
    spelling_of = {}
    for spelling, count in zip(vocabulary.spellings, np.bincount(tokens.words).tolist(), strict=True):
        if not reader.analyzer.is_stop_word(spelling):
            for term in own_terms(reader, spelling)[:1]:
                counts[term] += count
                spelling_of[term] = spelling
    scorer, shared = BM25(), [row for row in dictionary.find_terms(reader.db, list(counts)) if row[2] > 1]
    shared.sort(key=lambda row: (-(counts[row[0]] ** 0.5) * scorer.idf(row[2], reader.state.documents), row[0]))
    chosen = [term for term, _, _ in shared[:SIMILAR_WORDS]]
    return tree.Bool(should=tuple(tree.boosted(tree.Word(spelling_of[term]), counts[term] ** 0.5) for term in chosen))
