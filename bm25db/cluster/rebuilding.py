"""Analysing a cluster's documents again, and restoring what another program has stripped."""

import json
from collections.abc import Mapping
from functools import partial
from itertools import islice

from bm25db.cluster import schema
from bm25db.cluster.holdings import STRIPPED, record_in
from bm25db.cluster.server import Action
from bm25db.cluster.target import MARK, ClusterTarget


def rebuild(target: ClusterTarget) -> None:
    target.server.refresh()  # A writer may have been killed before it did.
    ids = target.holdings.ids(schema.ALL)
    while batch := list(islice(ids, 100)):
        target.server.until_unopposed(partial(_rewrite, target, batch))
    _restore_stripped(target)
    target.holdings.settings.analysis = target.holdings.analyzer.fingerprint
    schema.store_settings(target.server, target.holdings.settings)


def _restore_stripped(target: ClusterTarget) -> None:
    """Nothing puts stripped entries in a unique order, so a pass may miss some, and another one follows."""
    server, before = target.server, None
    while True:
        server.refresh()
        (answer,) = server.search([{"size": 0, "query": STRIPPED, "track_total_hits": True}])
        if (left := answer["hits"]["total"]["value"]) in (0, before):
            return
        hits, marks, before = server.hits({"query": STRIPPED, "sort": "_seq_no"}, 100), {}, left
        while batch := list(islice(hits, 100)):
            ids = [record_in(hit).id for hit in batch if "record" in hit["_source"]]
            target.server.until_unopposed(partial(_rewrite, target, ids))
            for hit in (hit for hit in batch if "data" in hit["_source"]):
                if hit["_id"].startswith(MARK):
                    marks[hit["_id"]] = json.loads(hit["_source"]["data"])
                else:
                    target.rewrite_resource(hit["_id"], dict)
        if marks:
            _restore_marks(target, marks)


def _restore_marks(target: ClusterTarget, marks: Mapping[str, tuple[str, str]]) -> None:
    """`marks` has each item's key and mark. They have lost the name of their source, which their id can confirm."""
    target.server.refresh()
    sources = {*target.resource("sources"), *(one.entry.owner[0] for one in target.holdings.scan() if one.entry.owner)}
    known = {id: one for id, (key, _) in marks.items() for one in sources if id == MARK + schema.digest(one, key)}
    for source in sources:
        target.mark(source, dict(marks[id] for id in known if known[id] == source))
    target.server.bulk(Action("delete", id, None, "a mark without a source") for id in marks.keys() - known.keys())


def _rewrite(target: ClusterTarget, ids: list[str]) -> None:
    held = target.holdings.get(ids)
    target.put([one.entry for one in held.values()], held)
