"""Writing to a cluster. It has no transactions, so each step leaves a state from which the next sync recovers."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from bm25db.cluster import tokens, values
from bm25db.cluster.holdings import Held, Holdings, key_of, version_of
from bm25db.cluster.schema import all_of, digest
from bm25db.cluster.server import Action, Json
from bm25db.cluster.snapshot import Statistics
from bm25db.contexts import contextmanager
from bm25db.document.documents import Document
from bm25db.document.records import Encoded, Entry, decode, encode
from bm25db.errors import DocumentError, StorageError
from bm25db.store import MAX_FIELDS, Changes
from bm25db.write.writing import SPLIT, WriteTarget, changed

_BULK_BYTES = 1 << 20  # Of records. Analysed, they take about ten times as much.
# A request to the server has up to 100 MB, and analysed Chinese takes 26 times the room of its text.
_MOST_BYTES, _MOST_TEXT_BYTES = 16 << 20, 3 << 20
_MOST_TEXTS = 500_000  # With the gaps between them, more could run out of the server's positions.
MARK = "mark-"  # What the id of a mark starts with.


class ClusterTarget(WriteTarget):
    def __init__(self, holdings: Holdings, copying: bool = False) -> None:
        """With `copying`, it may be the target of an unfinished copy."""
        self.holdings, self.server, self._copying = holdings, holdings.server, copying
        self._known: dict[str, Held | None] | None = None  # While it is writing, a batch reads each id once.

    def files(self) -> list[Path]:
        return []

    def entries(self) -> Iterator[Entry]:
        self.holdings.search_if_whole(copying=self._copying)
        return (held.entry for held in self.holdings.scan())

    def _held(self, ids: Sequence[str]) -> dict[str, Held]:
        known = {} if self._known is None else self._known
        new = [id for id in dict.fromkeys(ids) if id not in known]
        known |= dict.fromkeys(new) | self.holdings.get(new)
        return {id: one for id in ids if (one := known[id])}

    def records(self, ids: Sequence[str]) -> dict[str, bytes]:
        return {id: one.entry.record for id, one in self._held(ids).items()}

    def owners(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        return {id: one.entry.owner for id, one in self._held(ids).items() if one.entry.owner}

    def possible_passages(self, parents: Sequence[str]) -> list[str]:
        return list(self.holdings.ids({"terms": {"parent": parents}})) if parents else []

    def ids_of(self, source: str, keys: Sequence[str] | None = None) -> list[str]:
        wanted = {"source": [source]} if keys is None else {"item": [digest(source, key) for key in keys]}
        return list(self.holdings.ids({"terms": wanted}))

    def marks(self, source: str) -> dict[str, str]:
        self.server.refresh()  # A writer may have been killed before it did.
        query = all_of({"term": {"kind": "mark"}}, {"term": {"source": source}})
        return dict(json.loads(hit["_source"]["data"]) for hit in self.server.hits({"query": query, "sort": "item"}))

    def counts(self, kind: str) -> dict[str, int]:
        """How many documents or marks each source has."""
        return dict(Statistics(self.holdings, self._copying).groups({"term": {"kind": kind}}, {"field": "source"}))

    def marked_sources(self) -> Iterable[str]:
        return self.counts("mark")

    def resource(self, name: str) -> Json:
        (hit,) = self.server.get([name])
        found: Json = json.loads(hit["_source"]["data"]) if hit else {}
        return found

    def unfit(self, records: Sequence[Encoded]) -> dict[str, str]:
        return {id: reason for id, record in records if (reason := _unfit(record, self.holdings.settings.weights))}

    @contextmanager
    def writing(self, first: Sequence[Encoded] = (), alone: bool = True) -> Iterator[None]:
        """What was written before a bad document shows too. If the server is what failed, it is not asked again."""
        self.holdings.search_if_whole(copying=self._copying)
        self._known = {}
        try:
            yield
        except Exception as error:
            if not isinstance(error, StorageError):
                self.server.refresh()
            raise
        finally:
            self._known = None
        self.server.refresh()

    def replace(self, entries: Sequence[Entry], gone: Sequence[str]) -> Changes:
        before = {id: one.entry for id, one in self._held([entry.id for entry in entries]).items()}
        latest, unchanged = dict(before), 0
        for entry in entries:
            unchanged += latest.get(entry.id) == entry
            latest[entry.id] = entry
        new = [entry for id, entry in latest.items() if before.get(id) != entry]
        self._spoil_marks(new)
        self.put(new, {})
        self.drop(gone)
        if any(entry.owner and entry.owner[0] == SPLIT for entry in new):  # The next batch may have to find them.
            self.server.refresh()
        added = len(latest) - len(before)
        return Changes(added, len(entries) - added - unchanged, unchanged)

    def amend(self, given: dict[str, Document]) -> int:
        def attempt() -> int:
            self._known = {}
            changes = self._changes_by_id(given, self._held(list(given)))
            held, entries = self._held(list(changes)), []
            for id, (entry, _, _) in held.items():
                _, record = encode(changed(id, decode(entry.record), changes[id]).marked())
                if record != entry.record:
                    entries.append(entry._replace(record=record))
            self.put(entries, held)
            return len(changes)

        return self.server.until_unopposed(attempt)

    def drop(self, ids: Sequence[str]) -> int:
        held, self._known = self._held(ids), {}
        self._spoil_marks(one.entry for one in held.values())
        self.server.bulk(Action("delete", key_of(id), None, f"the deletion of {id!r}") for id in held)
        return len(held)

    def _spoil_marks(self, entries: Iterable[Entry]) -> None:
        """Before its documents change, an item gets a mark that no version has, so the next sync reads it again."""
        owners = {entry.owner for entry in entries}
        self.server.bulk(_marking(*owner, "") for owner in owners if owner and owner[0] != SPLIT)

    def mark(self, source: str, marks: Mapping[str, str | None]) -> None:
        self.server.bulk(_marking(source, key, mark) for key, mark in marks.items())

    def rewrite_resource(self, name: str, change: Callable[[Json], Mapping[str, Any]]) -> None:
        def attempt() -> None:
            (hit,) = self.server.get([name])
            value = change(json.loads(hit["_source"]["data"]) if hit else {})
            body = {"kind": "resource", "data": msgspec.json.encode(value).decode()}
            self.server.bulk([Action("index" if hit else "create", name, body, name, version_of(hit) if hit else {})])

        self.server.until_unopposed(attempt)

    def put(self, entries: Sequence[Entry], replaced: Mapping[str, Held]) -> None:
        """An entry in `replaced` keeps its place among equal hits, and is written only if nobody has changed it."""
        for entry in entries:
            if reason := _unfit(entry.record, self.holdings.settings.weights):
                raise DocumentError(f"document {entry.id!r} cannot be indexed: {reason}")
        start, size = 0, 0
        for end, entry in enumerate(entries, 1):
            if (size := size + len(entry.record)) >= _BULK_BYTES or end == len(entries):
                self.server.bulk(self._actions(entries[start:end], replaced))
                start, size = end, 0

    def _actions(self, entries: Sequence[Entry], replaced: Mapping[str, Held]) -> Iterator[Action]:
        fields, records = self.holdings.settings.weights, [decode(entry.record) for entry in entries]
        texts = tokens.analysed(self.holdings.analyzer, [list(record.texts(fields)) for record in records])
        now = time.time_ns()
        for at, ((id, data, owner), record, body) in enumerate(zip(entries, records, texts, strict=True)):
            key, before = key_of(id), replaced.get(id)
            body |= values.keywords(record, fields)
            body |= {"kind": "document", "id": id, "record": data, "sample": int(key[:12], 16)}
            body["added"] = before.added if before else now + at
            if record.whole_id != id:
                body["parent"] = record.whole_id
            if owner:
                body |= {"owner": owner, "source": owner[0], "item": digest(*owner)}
            yield Action("index", key, body, f"document {id!r}", before.version if before else {})


def _marking(source: str, key: str, mark: str | None) -> Action:
    item = digest(source, key)
    body = {"kind": "mark", "source": source, "item": item, "data": json.dumps([key, mark])}
    verb, kept = ("delete", None) if mark is None else ("index", body)
    return Action(verb, MARK + item, kept, f"the mark of {key!r}")


def _unfit(record: bytes, fields: Iterable[str] | None) -> str | None:
    """Why a cluster cannot take a record."""
    texts = list(decode(record).texts(fields))
    if len(dict(texts)) > MAX_FIELDS:
        return f"it has more than {MAX_FIELDS:,} searched fields; name the ones to search with `fields`"
    if any(len(name) > values.LONG_KEY for name, _ in texts):
        return f"a cluster searches no key of more than {values.LONG_KEY:,} characters; leave it out of `fields`"
    if sum(len(text.encode()) for _, text in texts) > _MOST_TEXT_BYTES:
        return f"a cluster takes up to {_MOST_TEXT_BYTES >> 20} MB of text in a document; split it into passages"
    if len(record) > _MOST_BYTES or len(texts) > _MOST_TEXTS:
        return f"a cluster takes a document of up to {_MOST_BYTES >> 20} MB and {_MOST_TEXTS:,} searched values"
    return None
