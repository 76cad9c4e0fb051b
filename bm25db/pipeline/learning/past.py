"""The feature that ties a query to the documents that were chosen for queries like it."""

import math
from collections.abc import Sequence

import numpy as np

from bm25db.analysis import words
from bm25db.analysis.folding import normalize
from bm25db.arrays import Floats
from bm25db.search.scoring import BM25
from bm25db.store import Choice, Reader

FEATURE = "past choices"
POWER = 3  # Of the closeness, so that one close query outweighs many that share a word.
HALF = 0.25  # The evidence at which the feature is 0.5.


def past_choices(reader: Reader, query: str, ids: Sequence[str], choices: Sequence[Choice]) -> Floats:
    """For each document, from 0 towards 1: how often it was chosen, and for queries how close to this one.

    Closeness is the cosine of two queries' terms, weighted by idf. Only a document's own choices count for it, so
    those of a hidden document change nothing.
    """
    asked, evidence = _terms(reader, query), dict.fromkeys(ids, 0.0)
    related = [(choice, terms) for choice in choices if not asked.isdisjoint(terms := _terms(reader, choice.words))]
    needed = asked.union(*(terms for _, terms in related)) if related else frozenset()
    documents = {row.term: row.documents for row in reader.find_terms(needed)}
    squares = {term: BM25().idf(documents.get(term, 0), reader.document_count) ** 2 for term in needed}

    def length(terms: frozenset[str]) -> float:
        return math.sqrt(math.fsum(squares[term] for term in terms))

    for choice, terms in related:
        closeness = length(asked & terms) ** 2 / (length(asked) * length(terms))
        evidence[choice.document] += choice.times * closeness**POWER
    return np.array([evidence[id] / (evidence[id] + HALF) for id in ids])


def _terms(reader: Reader, query: str) -> frozenset[str]:
    known: dict[str, frozenset[str]] = reader.remembered("terms of queries")
    if query not in known:
        spellings = [word.spelling for word in words.split(normalize(query), reader.analyzer.protected)]
        known[query] = frozenset(term for terms in reader.analyzer.terms(spellings) for term in terms)
    return known[query]
