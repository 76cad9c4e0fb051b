"""A cluster as the sync engine and `copy` see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bm25db.cluster import writing
from bm25db.cluster.holdings import Holdings, unfit
from bm25db.cluster.options import unsupported
from bm25db.cluster.snapshot import Statistics
from bm25db.document.records import Entry
from bm25db.ingest.source import Origin, Update
from bm25db.write import syncing


class ClusterTarget:
    """There are no transactions, so a mark is written after its documents: what was cut short is read again."""

    def __init__(self, holdings: Holdings, copying: bool = False) -> None:
        """With `copying`, it may be the target of an unfinished copy."""
        self._holdings, self._server, self._copying = holdings, holdings.server, copying
        holdings.search_if_whole(copying=copying)

    def files(self) -> list[Path]:
        return []

    def marks(self, source: str) -> dict[str, str]:
        self._server.refresh()  # A writer may have been killed before it did.
        return self._holdings.marks(source)

    def counts(self, kind: str) -> dict[str, int]:
        """How many documents or marks each source has."""
        return dict(Statistics(self._holdings, self._copying).groups({"term": {"kind": kind}}, {"field": "source"}))

    def sources(self) -> dict[str, Origin | None]:
        return dict.fromkeys(self.counts("mark")) | syncing.origins_in(self._holdings.resource("sources"))

    def remember(self, source: str, update: Callable[[Origin | None], Origin]) -> None:
        def change(stored: dict[str, str]) -> dict[str, str]:
            return stored | {source: syncing.described(update(syncing.origins_in(stored).get(source)))}

        self._holdings.change_resource("sources", change)
        self._server.refresh()

    def remove(self, name: str) -> int:
        syncing.refuse_unknown(name, self.sources())
        deleted = writing.delete(self._holdings, self._holdings.ids({"term": {"source": name}}))
        self._holdings.mark((name, key, None) for key in self.marks(name))
        self._holdings.change_resource("sources", lambda stored: {one: stored[one] for one in stored if one != name})
        self._server.refresh()
        return deleted

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        holdings, stored = self._holdings, writing.Stored(self._holdings)
        refused = syncing.refusals(source, updates, stored.owners, stored.records)
        holdings.search_if_whole()  # A `watch` may have started long ago.
        records = [record for update in updates for record in update.records or ()]
        reasons = {id: reason for id, record in records if (reason := unfit(record, holdings.settings.weights))}
        refused = syncing.unfit(source, updates, reasons) | refused
        if dry_run:
            return refused
        updates = [update for update in updates if update.key not in refused]
        entries = [Entry(id, data, (source, update.key)) for update in updates for id, data in update.records or ()]
        keys = [*removals, *(update.key for update in updates if update.records is not None)]
        former = holdings.ids_of(source, keys)
        # Until their documents are whole, these items have marks that no version has.
        holdings.mark((source, key, "") for key in keys)
        stored.put(entries)
        holdings.delete(set(former) - {entry.id for entry in entries})
        holdings.mark([*((source, key, None) for key in removals), *((source, one.key, one.mark) for one in updates)])
        self._server.refresh()
        return refused

    def entries(self) -> Iterator[Entry]:
        self._server.refresh()
        return (held.entry for held in self._holdings.scan())

    def replace(self, entries: Sequence[Entry], deleted: Sequence[str]) -> None:
        self._holdings.put(entries)
        self._holdings.delete(deleted)

    def resource(self, name: str) -> dict[str, Any]:
        return self._holdings.resource(name)

    def set_resource(self, name: str, value: Mapping[str, Any]) -> list[str]:
        left = unsupported(value) if name == "defaults" else []
        self._holdings.change_resource(name, lambda _: {key: value[key] for key in value if key not in left})
        self._server.refresh()
        return [f"the default option {key!r}" for key in left]

    def set_marks(self, source: str, marks: Mapping[str, str]) -> None:
        self._holdings.mark((source, key, mark) for key, mark in {**dict.fromkeys(self.marks(source)), **marks}.items())

    def uncopied(self) -> list[str]:
        return []
