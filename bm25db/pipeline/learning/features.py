"""What a learned ranker knows about a hit. Training, serving and the log all get their numbers here."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import replace

from bm25db.arrays import Floats, Integers
from bm25db.document.documents import Document, id_key, id_of
from bm25db.document.values import DATE, DAY, NUMBER, order_key
from bm25db.errors import OptionError
from bm25db.pipeline.learning import past
from bm25db.pipeline.retrieval import Retrieval
from bm25db.query import tree
from bm25db.query.box.text import near_pairs
from bm25db.search.engine import SearchEngine
from bm25db.search.matches import Matcher, kth
from bm25db.search.primitives import Node, Scope, Sum, Tiers
from bm25db.search.scoring import TFIDF
from bm25db.store import Choice, Reader

SCHEMA = 3  # Raised when a feature's name comes to mean another number.
MAX_FIELDS = 16


def versions(reader: Reader) -> dict[str, Any]:
    """The definitions that features depend on. A ranker serves only under those that it was trained under."""
    settings = reader.settings
    language = list(settings.language) if isinstance(settings.language, tuple) else settings.language
    return {
        "feature schema": SCHEMA,
        "analyzer": [language, settings.analysis.rules, settings.analysis.stemmer, settings.weights],
        "query interpretation": tree.INTERPRETATION,
        "embedder": settings.embedding and settings.embedding.definition(),
    }


def corpus_state(reader: Reader) -> dict[str, Any]:
    digests = {name: digest for name, digest in reader.resources.digests().items() if name != "sources"}
    return {"documents": reader.document_count, "commit": f"{reader.commit:016x}", **digests}


def features(found: Retrieval, slots: Integers, judged: Sequence[Choice] | None = None) -> dict[str, Floats]:
    """A column for each feature, NaN where a document lacks it. A row does not depend on the other rows.

    Training gives `judged`, which stands in for the judgments that the index has kept.
    """
    order = slots.argsort()
    ascending = slots.take(order)
    documents = [record.document for record in found.reader.records(ascending.tolist())]
    columns = dict(_of_text(found, ascending)) | dict(_of_documents(found, documents))
    ids = dict.fromkeys(map(id_of, documents))
    choices = found.reader.log.choices(list(ids), judged=judged is None)
    choices += [choice for choice in judged or () if choice.document in ids]
    columns[past.FEATURE] = past.past_choices(found.reader, found.plan.words, list(ids), choices)
    back = order.argsort()
    return {name: column.take(back) for name, column in columns.items()}


def _of_text(found: Retrieval, slots: Integers) -> Iterator[tuple[str, Floats]]:
    reader, engine, scope, asked = found.reader, found.engine, found.scope, found.plan.asked

    def best(matcher: Matcher) -> float:
        return kth(matcher.best(1, found.allowed).scores, 1)

    def share_matched(nodes: list[tree.Node], within: Scope) -> Floats:
        """The share of the nodes' idf that each document has."""
        matchers = [engine.matcher(node, within) for node in nodes]
        total = sum((matcher.weight * matcher.has(slots) for matcher in matchers), np.zeros(len(slots)))
        return total / (sum(matcher.weight for matcher in matchers) or 1)

    yield "score", found.matcher.at(slots)
    yield "bm25", (bm25 := found.keyword.at(slots))
    yield "bm25 of best", bm25 / (best(found.keyword) or 1)
    if isinstance(found.plan.scored, tree.Bonuses):
        yield from _bonuses(engine, found.rewritten, slots).items()
    yield "tfidf", engine.matcher(tree.any_word(asked), replace(scope, scorer=TFIDF())).at(slots)
    words = tree.leaves(asked, bonus=False)
    yield "query words", np.full(len(slots), float(len(words)))
    yield "coverage", share_matched(words, scope)
    yield "proximity", share_matched(near_pairs(found.plan.words, reader.analyzer), scope)
    lengths = reader.lengths(slots)
    for name in list(found.plan.weights)[:MAX_FIELDS]:
        yield f"bm25:{name}", engine.matcher(tree.in_field(asked, name), scope).at(slots)
        yield f"coverage:{name}", share_matched(words, replace(scope, weights=((name, 1.0),)))
        yield f"length:{name}", lengths.get(name, np.zeros(len(slots)))
    if found.cosine:
        yield "cosine", (cosine := found.cosine.at(slots, np.nan))
        yield "cosine below best", best(found.cosine) - cosine


def _bonuses(engine: SearchEngine, node: Node, slots: Integers) -> dict[str, Floats]:
    found = {f"bonus:{name}": np.zeros(len(slots)) for name in ("title", "phrase", "line", "definition", "typed form")}
    if isinstance(node := node.tiers[-1] if isinstance(node, Tiers) else node, Sum):
        found |= {
            f"bonus:{name}": part.at(slots) for gain in node.gains for name, part in engine.gain(gain).parts().items()
        }
        found["bonus:typed form"] = engine.bind(Sum(should=node.typed)).at(slots)
    return found


def _of_documents(found: Retrieval, documents: list[Document]) -> Iterator[tuple[str, Floats]]:
    ids = list(map(id_of, documents))
    stored: dict[str, Floats] = defaultdict(lambda: np.full(len(documents), np.nan))
    for row, document in enumerate(documents):
        for key in sorted(document.keys() - {id_key(document)}):
            if isinstance(value := document[key], str) and len(value) > 40:
                continue
            kind, *order = order_key(int(value) if isinstance(value, bool) else value)
            if kind == NUMBER and abs(order[0]) < 1e38:
                stored[f"number:{key}"][row] = order[0]
            elif kind == DATE:
                stored[f"age:{key}"][row] = (found.plan.options.now - order[0]) / DAY
    yield from stored.items()
    if clicks := found.reader.log.clicks(ids):
        yield "click rate", np.array([clicks[id][0] / (clicks[id][1] + 1) if id in clicks else np.nan for id in ids])
    for name, given in found.plan.options.values.items():
        by_id = (
            {str(id): value for id, value in given.items()} if isinstance(given, Mapping) else dict.fromkeys(ids, given)
        )
        values = [by_id.get(id, np.nan) for id in ids]
        if wrong := [value for value in values if not isinstance(value, Real)]:
            raise OptionError(f"the value {name!r} is a number, or a mapping of ids to numbers, not {wrong[0]!r:.60}")
        yield f"value:{name}", np.array(values, np.float64)


def as_rows(columns: Mapping[str, Floats], size: int) -> list[dict[str, float]]:
    lists = {name: column.tolist() for name, column in columns.items()}
    return [{name: values[row] for name, values in lists.items() if not math.isnan(values[row])} for row in range(size)]
