"""What callers want from a ranking: a page, a count, facets, ids, or an entry for the log."""

from collections.abc import Mapping
from typing import Any

from bm25db.learning import features
from bm25db.learning.log import Entry, Shown
from bm25db.pipeline.ranking import Ranking
from bm25db.query.options import STORABLE
from bm25db.results import Hit, Results
from bm25db.search import columns
from bm25db.search.matches import Matches
from bm25db.search.snippets import Snippets
from bm25db.values import iso_time


def page(ranking: Ranking) -> Matches:
    offset = ranking.options.offset
    slots, scores = ranking.first(offset + ranking.options.limit)
    return Matches(slots[offset:], scores[offset:])


def results(ranking: Ranking, shown: Matches) -> Results:
    """The hits of a page, with the snippets and facets that the plan asks for."""
    options, records = ranking.options, ranking.reader.records(shown.slots.tolist())
    scores = shown.scores.tolist()
    hits = Results([Hit(record.id, score, record.document) for record, score in zip(records, scores, strict=True)])
    for hit in hits[: max(0, len(ranking.found.pinned) - options.offset)]:
        hit.pinned = True
    if options.snippets:
        snippets = Snippets(ranking.reader, list(ranking.found.keyword.highlights()))
        for hit, record in zip(hits, records, strict=True):
            hit.snippet = snippets.of(record)
    if options.facets:
        hits.facets = facets(ranking)
    return hits


def count(ranking: Ranking) -> int:
    return len(ranking.all_slots())


def facets(ranking: Ranking) -> dict[str, Mapping[Any, int]]:
    matching = ranking.all_slots()
    return {key: columns.facet(ranking.reader, key, matching) for key in ranking.options.facets}


def log_entry(ranking: Ranking, shown: Matches, hits: Results) -> Entry:
    """The request, complete enough to run again, and the features of each hit."""
    plan, reader = ranking.plan, ranking.reader
    options = {name: getattr(plan.options, name) for name in STORABLE if name not in ("fields", "functions")}
    options |= {"now": iso_time(plan.options.now), **plan.given}
    options |= {name: getattr(plan.options, name) for name in ("pin", "hide") if name in options}
    request = {"query": plan.text, "context": options.pop("context", None), "options": options}
    request |= {"versions": features.versions(reader), "corpus": features.corpus_state(reader)}
    rows = enumerate(zip(hits, ranking.feature_rows(shown.slots), strict=True), plan.options.offset + 1)
    return Entry(request, [Shown(hit.id, position, hit.score, row) for position, (hit, row) in rows])
