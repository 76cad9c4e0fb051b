"""The index as the sync engine sees it: marks to compare with, and commits of whole items."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from bm25db.documents import same_document
from bm25db.errors import OptionError
from bm25db.ingest.source import Origin, Update
from bm25db.store.sqlite.sql import Connection
from bm25db.store.store import Store
from bm25db.store.tables import blocks, claims, resources
from bm25db.store.tables.state import State
from bm25db.store.writer import Writer
from bm25db.writing import SPLIT, Embedded, delete


class SyncTarget:
    def __init__(self, store: Store) -> None:
        self._store = store

    def files(self) -> list[Path]:
        path = self._store.database.path
        return [Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal", "-lock", "-queue")] if path else []

    def marks(self, source: str) -> dict[str, str]:
        with self._store.read() as reader:
            return claims.marks_of(reader.db, source)

    def origin(self, source: str) -> Origin | None:
        with self._store.read() as reader:
            return _origins(reader.db, reader.state).get(source)

    def remember(self, source: str, update: Callable[[Origin | None], Origin]) -> None:
        with self._store.write() as writer:
            origins = _origins(writer.db, writer.state)
            _store_origins(writer, origins | {source: update(origins.get(source))})

    def remove(self, name: str) -> int:
        with self._store.write() as writer:
            origins = _origins(writer.db, writer.state)
            if name not in (known := sorted({*claims.sources(writer.db), *origins})):
                raise OptionError(f"there is no source {name!r}; there are {', '.join(map(repr, known)) or 'none'}")
            deleted = delete(self._store, claims.all_ids(writer.db, name))
            claims.unmark(writer.db, name, list(claims.marks_of(writer.db, name)))
            origins.pop(name, None)
            _store_origins(writer, origins)
        return deleted

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        if dry_run:
            with self._store.read() as reader:
                return _refusals(reader.db, source, updates)
        records = [record for update in updates for record in update.records]
        ready = Embedded(self._store, records)
        with self._store.write() as writer:
            refused = _refusals(writer.db, source, updates)
            refused |= _unfit(writer, source, [update for update in updates if update.key not in refused])
            if refused:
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


def _origins(db: Connection, state: State) -> dict[str, Origin]:
    stored = resources.read(db, state, "sources") or {}
    return {name: Origin(**json.loads(text)) for name, text in stored.items()}


def _store_origins(writer: Writer, origins: dict[str, Origin]) -> None:
    # Each is JSON text of its own, whose escapes can hold a path that is not UTF-8.
    texts = {name: json.dumps(asdict(origin)) for name, origin in origins.items()}
    resources.write(writer.db, writer.state, "sources", texts)
    writer.dirty = True


def _unfit(writer: Writer, source: str, updates: Sequence[Update]) -> dict[str, str]:
    """A message for each item that the index cannot take."""
    reasons = writer.unfit([record for update in updates for record in update.records])
    return {
        update.key: f"{update.key!r} of {source} cannot be indexed: {reasons[id]}"
        for update in updates
        for id, _ in update.records
        if id in reasons
    }


def _refusals(db: Connection, source: str, updates: Sequence[Update]) -> dict[str, str]:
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
