"""The index as the sync engine sees it: marks to compare with, and commits of whole items."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from bm25db.document.records import RecordBytes, same_document
from bm25db.errors import OptionError
from bm25db.ingest.source import Origin, Update
from bm25db.store import Tables
from bm25db.write.live import LiveStore
from bm25db.write.writing import SPLIT, Embedded, delete


class SyncTarget:
    def __init__(self, live: LiveStore) -> None:
        self._live = live

    def files(self) -> list[Path]:
        path = self._live.store.path
        return [Path(f"{path}{end}") for end in ("", "-wal", "-shm", "-journal", "-lock", "-queue")] if path else []

    def marks(self, source: str) -> dict[str, str]:
        with self._live.read() as reader:
            return reader.claims.marks_of(source)

    def sources(self) -> dict[str, Origin | None]:
        with self._live.read() as reader:
            return dict.fromkeys(reader.claims.source_names()) | origins_in(reader.resources.read("sources") or {})

    def remember(self, source: str, update: Callable[[Origin | None], Origin]) -> None:
        with self._live.write() as writer:
            stored = writer.resources.read("sources") or {}
            writer.resources.write("sources", stored | {source: described(update(origins_in(stored).get(source)))})

    def remove(self, name: str) -> int:
        with self._live.write() as writer:
            stored = writer.resources.read("sources") or {}
            refuse_unknown(name, {*writer.claims.sources(), *stored})
            deleted = delete(self._live, writer.claims.all_ids(name))
            writer.claims.unmark(name, list(writer.claims.marks_of(name)))
            stored.pop(name, None)
            writer.resources.write("sources", stored)
        return deleted

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        marked = [update for update in updates if update.records is None]
        updates = [update for update in updates if update.records is not None]
        if dry_run:
            with self._live.read() as reader:
                return _refusals(reader, source, updates)
        records = [record for update in updates for record in update.records or ()]
        ready = Embedded(self._live, records)
        with self._live.write() as writer:
            refused = _refusals(writer, source, updates)
            accepted = [record for update in updates if update.key not in refused for record in update.records or ()]
            refused = unfit(source, updates, writer.unfit(accepted)) | refused
            if refused:
                updates = [update for update in updates if update.key not in refused]
                records = [record for update in updates for record in update.records or ()]
            embedded, kept = ready.take(writer, records), {id for id, _ in records}
            former = writer.claims.ids_of(source, [*removals, *(update.key for update in updates)])
            writer.delete([id for id in former if id not in kept])
            writer.put(records, embedded)
            writer.claims.unmark(source, removals)
            writer.claims.claim(((id, source, update.key) for update in updates for id, _ in update.records or ()))
            writer.claims.mark((source, update.key, update.mark) for update in (*updates, *marked))
        return refused


def origins_in(stored: Mapping[str, str]) -> dict[str, Origin]:
    return {name: Origin(**json.loads(text)) for name, text in stored.items()}


def described(origin: Origin) -> str:
    """JSON text of its own, whose escapes can hold a path that is not UTF-8."""
    return json.dumps(asdict(origin))


def refuse_unknown(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise OptionError(f"there is no source {name!r}; there are {', '.join(map(repr, sorted(known))) or 'none'}")


def unfit(source: str, updates: Sequence[Update], reasons: Mapping[str, str]) -> dict[str, str]:
    """A message for each item that the index cannot take, given the reason for each such id."""
    return {
        update.key: f"{update.key!r} of {source} cannot be indexed: {reasons[id]}"
        for update in updates
        for id, _ in update.records or ()
        if id in reasons
    }


def _refusals(tables: Tables, source: str, updates: Sequence[Update]) -> dict[str, str]:
    def records_of(ids: Sequence[str]) -> dict[str, RecordBytes]:
        numbers = tables.blocks.numbers_of(ids)
        return dict(zip(numbers, tables.blocks.read_bytes(list(numbers.values())), strict=True))

    return refusals(source, updates, tables.claims.owners, records_of)


def refusals(
    source: str,
    updates: Sequence[Update],
    owners_of: Callable[[Sequence[str]], Mapping[str, tuple[str, str]]],
    records_of: Callable[[Sequence[str]], Mapping[str, RecordBytes]],
) -> dict[str, str]:
    """A message for each item that has another's id. One that was added directly is adopted if it is the same."""
    ids = [id for update in updates for id, _ in update.records or ()]
    owners, refused = {id: owner for id, owner in owners_of(ids).items() if owner[0] != SPLIT}, {}
    added = records_of([id for id in ids if id not in owners])
    for update in updates:
        for id, record in update.records or ():
            if owners.get(id, (source, update.key)) != (source, update.key):
                owner = f"{owners[id][1]!r} of {owners[id][0]}; if that source has moved, sync under its name (--name)"
                owner += ", and if both are SQL tables, give one a prefix (--prefix)" if "://" in source else ""
            elif id in added and not same_document(record, added[id]):
                owner = "a document that was added directly"
            else:
                continue
            refused[update.key] = f"{update.key!r} of {source} has the id {id!r}, which belongs to {owner}"
        if update.key not in refused:
            owners |= {id: (source, update.key) for id, _ in update.records or ()}
    return refused
