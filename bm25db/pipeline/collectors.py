"""What callers want from a ranking: a page, a count, facets, ids, or an entry for the log."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from bm25db.document.documents import selected
from bm25db.document.records import Record
from bm25db.document.values import iso_time
from bm25db.pipeline import learning
from bm25db.pipeline.locations import locations
from bm25db.pipeline.log import LogEntry, Shown
from bm25db.pipeline.objects import Rows
from bm25db.pipeline.ranking import Ranking
from bm25db.pipeline.results import Hit, Results
from bm25db.pipeline.visibility import pending
from bm25db.query.options import STORABLE, Options
from bm25db.query.plan import Plan
from bm25db.search.matches import Matcher, Matches
from bm25db.search.snippets.choosing import snippets_of
from bm25db.search.snippets.snippet import Snippet
from bm25db.search.values import columns
from bm25db.search.values.facets import count_facet
from bm25db.store import Reader


def page(ranking: Ranking) -> Matches:
    offset = ranking.options.offset
    slots, scores = ranking.first(offset + ranking.options.limit)
    return Matches(slots[offset:], scores[offset:])


def results(ranking: Ranking, shown: Matches, classes: Mapping[str, type]) -> Results:
    """The hits of a page, with the snippets, facets and total that the plan asks for. `classes` are as for `Rows`."""
    options, reader = ranking.options, ranking.reader
    hits = _hits(ranking, shown)
    if options.group and hits:
        _add_groups(ranking, hits, shown)
    if options.facets:
        hits.facets = facets(ranking)
    if options.total:
        hits.total = ranking.total()
    if reader.settings.follows:
        hits._rows = Rows(reader, [hit.id for hit in hits], classes)
        hits.pending = 0 if options.wait else pending(reader)
        hits.set_aside = reader.set_aside.count()
    return hits


def _hits(ranking: Ranking, shown: Matches) -> Results:
    options, reader, slots = ranking.options, ranking.reader, shown.slots.tolist()
    needs_all = options.select is None or options.snippets is True
    records = reader.records(slots, None if needs_all else {*options.select, *(options.snippets or ())})
    hits = hits_of(records, shown.scores.tolist(), options)
    for hit, slot in zip(hits, slots, strict=True) if ranking.pinned else ():
        hit.pinned = slot in ranking.found.pinned
    if ranking.found.cosine:
        by_words, by_meaning = ranking.found.sides(shown.slots)
        for hit, slot in zip(hits, slots, strict=True):
            hit.keyword_score, hit.similarity = by_words.get(slot), by_meaning.get(slot)
    if options.snippets and hits:
        add_snippets(hits, reader, ranking.found.keyword, slots, records, ranking.plan)
        for hit, location in zip(
            hits,
            locations(reader, records, [hit.snippets.get("text") for hit in hits], ranking.plan.weights),
            strict=True,
        ):
            hit.location = location
    return hits


def _add_groups(ranking: Ranking, hits: Results, shown: Matches) -> None:
    groups, sizes = ranking.groups.take(shown.slots), np.bincount(ranking.groups[ranking.matching])
    for hit, size in zip(hits, sizes.take(groups).tolist(), strict=True):
        hit.count, hit.inner = size, []
    if ranking.options.inner:
        parts = ranking.inner(groups)
        inner = iter(_hits(ranking, Matches(*map(np.concatenate, zip(*parts, strict=True)))))
        for hit, part in zip(hits, parts, strict=True):
            hit.inner = list(islice(inner, len(part.slots)))


def hits_of(records: list[Record], scores: list[float], options: Options) -> Results:
    hits = Results([Hit(record.id, score, record.document) for record, score in zip(records, scores, strict=True)])
    for hit in () if options.select is None else hits:
        hit.document = selected(hit.document, options.select)
    return hits


def add_snippets(
    hits: Results, reader: Reader, matcher: Matcher, slots: list[int], records: list[Record], plan: Plan
) -> None:
    lengths = None if plan.options.snippets is True else plan.options.snippets
    for hit, snippets in zip(
        hits, snippets_of(reader, list(matcher.highlights()), slots, records, lengths, plan.weights), strict=True
    ):
        hit.snippets = snippets
        hit.snippet = max(snippets.values(), key=lambda snippet: len(snippet.text), default=Snippet("", "", []))


def count(ranking: Ranking) -> int:
    return ranking.count()


def facets(ranking: Ranking) -> dict[str, Mapping[Any, int]]:
    options, counts = ranking.options, {}
    for facet in options.facets:
        counted = ranking.without_filter_on(facet.key) if facet.exclude_own else ranking
        groups = counted.groups if options.group else None
        counts[facet.key] = count_facet(ranking.reader, facet, counted.matching, options.timezone, groups)
    return counts


def ids(ranking: Ranking) -> list[str]:
    slots = page(ranking).slots
    order = slots.argsort()
    ascending = columns.ids(ranking.reader, slots.take(order))
    return [ascending[at] for at in order.argsort().tolist()]


def log_entry(ranking: Ranking, shown: Matches, hits: Results) -> LogEntry:
    """The request, complete enough to run again, and the features of each hit."""
    plan, reader = ranking.plan, ranking.reader
    options = {name: getattr(plan.options, name) for name in STORABLE if name not in ("fields", "functions")}
    options |= {"now": iso_time(plan.options.now), **plan.given}
    options |= {name: getattr(plan.options, name) for name in ("pin", "hide") if name in options}
    options.pop("within", None)  # It may be huge, or a select.
    request = {"query": plan.text, "words": plan.words, "context": options.pop("context", None), "options": options}
    request |= {"versions": learning.features.versions(reader), "corpus": learning.features.corpus_state(reader)}
    rows = enumerate(zip(hits, ranking.feature_rows(shown.slots), strict=True), plan.options.offset + 1)
    return LogEntry(request, [Shown(hit.id, position, hit.score, row) for position, (hit, row) in rows])
