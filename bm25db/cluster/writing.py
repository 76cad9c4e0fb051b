"""Adding, updating, deleting and rebuilding on a cluster, by the rules of writing.py and updating.py."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from bm25db.cluster import schema
from bm25db.cluster.holdings import MARK, STRIPPED, Held, Holdings, record_in
from bm25db.cluster.server import Action
from bm25db.document.documents import Document
from bm25db.document.passages.splitting import Passages
from bm25db.document.records import Entry, decode, encode
from bm25db.store import Changes
from bm25db.write import updating, writing
from bm25db.write.writing import SPLIT


class Stored:
    """The `Stored` of writing.py for one batch. It reads each id once."""

    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        self._known: dict[str, Held | None] = {}

    @property
    def claims(self) -> "Stored":
        return self

    def held(self, ids: Sequence[str]) -> dict[str, Held]:
        new = [id for id in dict.fromkeys(ids) if id not in self._known]
        self._known |= dict.fromkeys(new) | self._holdings.get(new)
        return {id: one for id in ids if (one := self._known[id])}

    def records(self, ids: Sequence[str]) -> dict[str, bytes]:
        return {id: one.entry.record for id, one in self.held(ids).items()}

    def owners(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        return {id: one.entry.owner for id, one in self.held(ids).items() if one.entry.owner}

    def numbered(self, ids: Sequence[str]) -> list[str]:
        return list(self._holdings.ids({"terms": {"parent": ids}})) if ids else []

    def put(self, entries: Iterable[Entry]) -> Changes:
        """Of several entries with one id, the last counts. Those that are stored already are not sent."""
        entries = list(entries)
        before = {id: one.entry for id, one in self.held([entry.id for entry in entries]).items()}
        latest, unchanged = dict(before), 0
        for entry in entries:
            unchanged += latest.get(entry.id) == entry
            latest[entry.id] = entry
        self._holdings.put([entry for id, entry in latest.items() if before.get(id) != entry])
        added = len(latest) - len(before)
        return Changes(added, len(entries) - added - unchanged, unchanged)


def add(holdings: Holdings, documents: Iterable[Mapping[str, Any]], passages: Passages | None = None) -> Changes:
    changes = Changes()
    for records, parents, restored in writing.batches(documents, passages):
        stored = Stored(holdings)
        outdated = writing.outdated(stored, records, parents)
        owners = {id: (SPLIT, parent) for id, parent in (parents | restored).items()}
        owners |= stored.owners([id for id, _ in records])
        changes += stored.put(Entry(id, record, owners.get(id)) for id, record in records)
        _drop(holdings, stored.held(outdated))
        if parents or restored:  # The next batch may have to find these passages.
            holdings.server.refresh()
    return changes


def delete(holdings: Holdings, ids: Iterable[str | int]) -> int:
    deleted = 0
    for batch in writing.id_batches(ids):
        stored = Stored(holdings)
        deleted += _drop(holdings, stored.held(batch + writing.passages_of(stored, batch)))
    return deleted


def _drop(holdings: Holdings, held: Mapping[str, Held]) -> int:
    """The items that lose a document get an empty mark first, so that the next sync reads them again."""
    owners = {one.entry.owner for one in held.values()}
    holdings.mark((*owner, "") for owner in owners if owner and owner[0] != SPLIT)
    holdings.delete(held)
    return len(held)


def update(holdings: Holdings, changes: Mapping[Any, Mapping[str, Any]] | Iterable[Any]) -> int:
    return sum(holdings.until_unopposed(partial(_update, holdings, batch)) for batch in updating.batches(changes))


def _update(holdings: Holdings, given: dict[str, Document]) -> int:
    stored = Stored(holdings)
    changes = updating.of_stored(stored, given, stored.held(list(given)))
    held, entries = stored.held(list(changes)), []
    for id, (entry, _, _) in held.items():
        _, record = encode(updating.changed(id, decode(entry.record), changes[id]).marked())
        if record != entry.record:
            entries.append(entry._replace(record=record))
    holdings.put(entries, held)
    return len(changes)


def rebuild(holdings: Holdings) -> None:
    holdings.server.refresh()  # A writer may have been killed before it did.
    ids = holdings.ids(schema.ALL)
    while batch := list(islice(ids, 100)):
        holdings.until_unopposed(partial(_rewrite, holdings, batch))
    _restore_stripped(holdings)
    holdings.settings.analysis = holdings.analyzer.fingerprint
    schema.store_settings(holdings.server, holdings.settings)


def _restore_stripped(holdings: Holdings) -> None:
    """Nothing puts stripped entries in a unique order, so a pass may miss some, and another one follows."""
    server, before = holdings.server, None
    while True:
        server.refresh()
        (answer,) = server.search([{"size": 0, "query": STRIPPED, "track_total_hits": True}])
        if (left := answer["hits"]["total"]["value"]) in (0, before):
            return
        hits, marks, before = server.hits({"query": STRIPPED, "sort": "_seq_no"}, 100), {}, left
        while batch := list(islice(hits, 100)):
            ids = [record_in(hit).id for hit in batch if "record" in hit["_source"]]
            holdings.until_unopposed(partial(_rewrite, holdings, ids))
            for hit in (hit for hit in batch if "data" in hit["_source"]):
                if hit["_id"].startswith(MARK):
                    marks[hit["_id"]] = json.loads(hit["_source"]["data"])
                else:
                    holdings.change_resource(hit["_id"], dict)
        if marks:
            _restore_marks(holdings, marks)


def _restore_marks(holdings: Holdings, marks: Mapping[str, tuple[str, str]]) -> None:
    """`marks` has each item's key and mark. They have lost the name of their source, which their id can confirm."""
    holdings.server.refresh()
    sources = {*holdings.resource("sources"), *(one.entry.owner[0] for one in holdings.scan() if one.entry.owner)}
    known = {id: one for id, (key, _) in marks.items() for one in sources if id == MARK + schema.digest(one, key)}
    holdings.mark((source, *marks[id]) for id, source in known.items())
    holdings.server.bulk(Action("delete", id, None, "a mark without a source") for id in marks.keys() - known.keys())


def _rewrite(holdings: Holdings, ids: list[str]) -> None:
    held = holdings.get(ids)
    holdings.put([one.entry for one in held.values()], held)
