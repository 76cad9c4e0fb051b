"""The server's hits -> `Results`. Snippets are made here, from a throwaway index of the page and the cluster's idf."""

import base64

from bm25db.cluster.collecting import Search
from bm25db.cluster.server import Json
from bm25db.document.records import Record, decode
from bm25db.pipeline import collectors
from bm25db.pipeline.locations import located, paths_of
from bm25db.pipeline.results import Results
from bm25db.search.engine import SearchEngine
from bm25db.store import scratch_reader


def results_of(search: Search) -> Results:
    options, hits = search.plan.options, search.page()
    packed = [base64.b64decode(hit["_source"]["record"]) for hit in hits]
    records = list(map(decode, packed))
    found = collectors.hits_of(records, [hit["_score"] or 0.0 for hit in hits], options)
    for hit in found[: max(0, len(search.pinned) - options.offset)]:
        hit.pinned = True
    if options.snippets and found:
        _add_snippets(search, found, records, packed)
        paths = paths_of(search.snapshot.resource("sources"))
        for hit, record, source in zip(found, records, map(_source, hits), strict=True):
            hit.location = located(paths, source, record, hit.snippets.get("text"), search.plan.weights)
    if options.facets:
        found.facets = {facet.key: search.facet(facet) for facet in options.facets}
    if options.total:
        found.total = search.total()
    return found


def _source(hit: Json) -> str:
    source: str = hit["_source"].get("owner", [""])[0]
    return source


def _add_snippets(search: Search, hits: Results, records: list[Record], packed: list[bytes]) -> None:
    plan, snapshot, ids = search.plan, search.snapshot, [record.id for record in records]
    with scratch_reader(snapshot.analyzer, snapshot.settings.weights, list(zip(ids, packed, strict=True))) as reader:
        matcher, slots = SearchEngine(reader).bind(search.shown), reader.slots_of(ids)
        collectors.add_snippets(hits, reader, matcher, [slots[id] for id in ids], records, plan)
