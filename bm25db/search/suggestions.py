"""Completions, corrections and related documents, from the words that live documents have."""

from collections import Counter

import numpy as np

from bm25db.analysis import words
from bm25db.analysis.folding import fold
from bm25db.analysis.loose import MARK
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import Mask
from bm25db.query import tree
from bm25db.query.text import Interpreter, allowed_edits
from bm25db.search.expansion import prefixes
from bm25db.search.lexicon import forms_of
from bm25db.search.matchers import bind
from bm25db.search.scoring import BM25
from bm25db.search.terms import Scope
from bm25db.store import Reader, WordRow

SIMILAR_WORDS = 25
_COMPLETIONS_TRIED = 200


class _VisibleWords:
    """The words of the live documents that pass a filter. What a filter hides is neither offered nor counted."""

    def __init__(self, reader: Reader, allowed: Mask | None) -> None:
        self.reader, self.scope = reader, Scope(reader, BM25(), reader.weights)
        self.allowed = allowed

    def starting(self, prefix: str, most: int) -> list[WordRow]:
        if self.allowed is None:
            return self.reader.dictionary.commonest_words(prefix, most)
        return self._visible(self.reader.dictionary.words_starting(prefix))

    def find(self, folded: list[str]) -> list[WordRow]:
        return self._visible(self.reader.dictionary.find_words(folded))

    def has(self, folded: str) -> bool:
        """A loose spelling counts: where Wi-Fi is written, "wifi" is no slip."""
        ids = [row.id for row in self.reader.dictionary.find_words([folded])]
        if self.allowed is None or not ids:
            return bool(ids)
        return bool(self.reader.postings.documents_with_each(ids, self.allowed & self.reader.live))

    def _visible(self, rows: list[WordRow]) -> list[WordRow]:
        rows = [row for row in rows if not row.is_loose]
        if self.allowed is None or not rows:
            return rows
        counts = self.reader.postings.documents_with_each([row.id for row in rows], self.allowed & self.reader.live)
        return [row._replace(documents=counts[row.id]) for row in rows if row.id in counts]


def suggest(reader: Reader, text: str, limit: int, allowed: Mask | None) -> list[str]:
    """The text with its last word completed: first by words that occur with the earlier ones, then by common ones."""
    known = _VisibleWords(reader, allowed)
    last = next(reversed(list(words.locate(text))), None)
    if last is None or any(map(str.isspace, text[last.end :])):
        return []
    before, scope = text[: last.start], known.scope
    context = (
        bind(Interpreter(reader.analyzer, match_all=True).node(before), scope).allowed_matches(known.allowed).slots
    )
    tried = max(limit, _COMPLETIONS_TRIED) if len(context) else limit
    rows = [row for start in prefixes(last.spelling) for row in known.starting(start, tried)]
    spellings = list(dict.fromkeys(row.spelling for row in sorted(rows, key=lambda row: -row.documents)))[:tried]
    if len(context):
        spellings.sort(key=lambda spelling: -len(bind(tree.Word(spelling), scope).probe(context).slots))
    return [before + spelling for spelling in spellings[:limit]]


def correct(reader: Reader, text: str, allowed: Mask | None) -> str | None:
    """The text with each unknown word replaced by the closest known one; None if nothing changes."""
    known, fields = _VisibleWords(reader, allowed), {name.lower() + ":" for name in reader.weights}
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


def _closest(known: _VisibleWords, spelling: str) -> str | None:
    reader, typed, edits = known.reader, fold(spelling), allowed_edits(spelling)
    if not edits or reader.analyzer.is_stop_word(spelling) or known.has(typed):
        return None
    near = reader.word_list().near(typed, edits)
    rows = known.find(list(near))
    if len(bind(tree.Word(spelling), known.scope).allowed_matches(known.allowed).slots):
        # "invoices" is another form of an indexed "invoice", while "instalation" is a slip.
        (forms,) = forms_of(reader, [spelling])
        rows = [row for row in rows if row.spelling in forms.written and row.word[-3:] == typed[-3:]]
    return min(rows, key=lambda row: (near[row.word], -row.documents)).spelling if rows else None


def similar(reader: Reader, slot: int) -> tree.Node:
    """A query of the words that best set a document apart, and that another document has too."""
    vocabulary, analyzer = Vocabulary(), reader.analyzer
    tokens = vocabulary.tokens([text for _, text in reader.records([slot])[0].texts(reader.settings.weights)])
    occurrences = zip(vocabulary.spellings, np.bincount(tokens.words).tolist(), strict=True)
    telling = {word: count for word, count in occurrences if not (word.startswith(MARK) or analyzer.is_stop_word(word))}
    counts: Counter[str] = Counter()
    spelling_of = {}
    for spelling, (term, *_) in zip(telling, analyzer.terms(list(telling)), strict=True):
        counts[term] += telling[spelling]
        spelling_of[term] = spelling
    scorer, total = BM25(), reader.document_count
    shared = [row for row in reader.find_terms(counts) if row.documents > 1]
    shared.sort(key=lambda row: (-(counts[row.term] ** 0.5) * scorer.idf(row.documents, total), row.term))
    chosen = [row.term for row in shared[:SIMILAR_WORDS]]
    return tree.Bool(should=tuple(tree.boosted(tree.Word(spelling_of[term]), counts[term] ** 0.5) for term in chosen))
