"""The index as the sync engine sees it: marks to compare with, and commits of whole items."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bm25db.documents import same_document
from bm25db.errors import OptionError
from bm25db.store import blocks, claims
from bm25db.store.sql import Connection
from bm25db.store.store import Store
from bm25db.writing import SPLIT, Embedded, delete

if TYPE_CHECKING:
    from bm25db.ingest.source import Update


class SyncTarget:
    def __init__(self, store: Store) -> None:
        self._store = store

    def files(self) -> list[Path]:
        path = self._store.database.path
        return [Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal", "-lock", "-queue")] if path else []

    def marks(self, source: str) -> dict[str, str]:
        with self._store.read() as reader:
            return claims.marks_of(reader.db, source)

    def remove(self, name: str) -> int:
        with self._store.write() as writer:
            if name not in (known := claims.sources(writer.db)):
                raise OptionError(f"there is no source {name!r}; there are {', '.join(map(repr, known)) or 'none'}")
            deleted = delete(self._store, claims.all_ids(writer.db, name))
            claims.unmark(writer.db, name, list(claims.marks_of(writer.db, name)))
        return deleted

    def commit(
        self, source: str, updates: Sequence["Update"], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        if dry_run:
            with self._store.read() as reader:
                return _refusals(reader.db, source, updates)
        records = [record for update in updates for record in update.records]
        ready = Embedded(self._store, records)
        with self._store.write() as writer:
            if refused := _refusals(writer.db, source, updates):
                updates = [update for update in updates if update.key not in refused]
                records = [record for update in updates for record in update.records]
            embedded, kept = ready.take(writer, records), {id for id, _ in records}
            former = claims.ids_of(writer.db, source, [*removals, *(update.key for update in updates)])
            writer.delete([id for id in former if id not in kept])
            writer.put(records, embedded)
            claims.unmark(writer.db, source, removals)
            claims.claim(writer.db, ((id, source, update.key) for update in updates for id, _ in update.records))
            claims.mark(writer.db, ((source, update.key, update.mark) for update in updates))
        return refused


def _refusals(db: Connection, source: str, updates: Sequence["Update"]) -> dict[str, str]:
    """A message for each item that has another's id. One that was added directly is adopted if it is the same."""
    ids = [id for update in updates for id, _ in update.records]
    owners, refused = {id: owner for id, owner in claims.owners(db, ids).items() if owner[0] != SPLIT}, {}
    added = blocks.numbers_of(db, [id for id in ids if id not in owners])
    for update in updates:
        for id, record in update.records:
            if owners.get(id, (source, update.key)) != (source, update.key):
                owner = f"{owners[id][1]!r} of {owners[id][0]}; if that source has moved, sync under its name (--name)"
            elif id in added and not same_document(record, blocks.read(db, [added[id]])[0]):
                owner = "a document that was added directly"
            else:
                continue
            refused[update.key] = f"{update.key!r} of {source} has the id {id!r}, which belongs to {owner}"
        if update.key not in refused:
            owners |= {id: (source, update.key) for id, _ in update.records}
    return refused
