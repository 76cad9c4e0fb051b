"""What the index holds by id: documents with their owners, the marks of syncs, and resources."""

import base64
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

import msgspec

from bm25db.analysis.analyzer import Analyzer
from bm25db.cluster import tokens, values
from bm25db.cluster.schema import DOCUMENTS, all_of, any_of, digest
from bm25db.cluster.server import UNREAD, Action, ConflictError, Json, Server
from bm25db.document.records import Entry, Record, decode
from bm25db.errors import DocumentError, StorageError
from bm25db.store import MAX_FIELDS, Settings
from bm25db.write.live import UNFINISHED_COPY, unfinished_copy

T = TypeVar("T")

_BULK_BYTES = 1 << 20  # Of records. Analysed, they take about ten times as much.
# A request to the server has up to 100 MB, and analysed Chinese takes 26 times the room of its text.
_MOST_BYTES, _MOST_TEXT_BYTES = 16 << 20, 3 << 20
_MOST_TEXTS = 500_000  # With the gaps between them, more could run out of the server's positions.
MARK = "mark-"  # What the id of a mark starts with.
# `_update_by_query` and `_reindex` write entries anew from their `_source`, which lacks all that is searched.
STRIPPED = all_of(but=[{"exists": {"field": "kind"}}])


class Held(NamedTuple):
    entry: Entry
    added: int
    version: Mapping[str, int]


def key_of(id: str) -> str:
    """The server's own ids are too short for ours."""
    return digest(id)


def with_ids(ids: Iterable[str]) -> Json:
    """A parent's id stands for its passages."""
    listed = list(ids)
    return any_of({"terms": {"id": listed}}, {"terms": {"parent": listed}})


def record_in(hit: Json) -> Record:
    return decode(base64.b64decode(hit["_source"]["record"]))


def _held(hit: Json) -> Held:
    source = hit["_source"]
    record, owner = base64.b64decode(source["record"]), source.get("owner")
    entry = Entry(decode(record).id, record, (owner[0], owner[1]) if owner else None)
    return Held(entry, source["added"], _version(hit))


def _version(hit: Json) -> dict[str, int]:
    return {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}


def _marking(source: str, key: str, mark: str | None) -> Action:
    item = digest(source, key)
    body = {"kind": "mark", "source": source, "item": item, "data": json.dumps([key, mark])}
    verb, kept = ("delete", None) if mark is None else ("index", body)
    return Action(verb, MARK + item, kept, f"the mark of {key!r}")


def unfit(record: bytes, fields: Iterable[str] | None) -> str | None:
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


class Holdings:
    """Nothing here refreshes the index, so the caller must before it returns."""

    def __init__(self, server: Server, settings: Settings) -> None:
        self.server, self.settings, self.analyzer = server, settings, Analyzer(settings.language)

    def search_if_whole(self, bodies: Sequence[Json] = (), copying: bool = False) -> list[Json]:
        """The same request tells whether the index is fit for use. An unfinished copy is fit only for `copying`."""
        checks: list[Json] = [{"size": 0, "query": STRIPPED}, {"query": {"ids": {"values": [UNFINISHED_COPY]}}}]
        stripped, marks, *answers = self.server.search([*checks, *bodies])
        if stripped["hits"]["total"]["value"]:
            raise StorageError(
                f"{self.server.address} has been rewritten by another program, as by _update_by_query, "
                "and cannot be searched; run `bm25db rebuild` on it"
            )
        if not copying and any(json.loads(hit["_source"]["data"]) for hit in marks["hits"]["hits"]):
            raise unfinished_copy(self.server.address)
        return answers

    def get(self, ids: Iterable[str]) -> dict[str, Held]:
        found = map(_held, filter(None, self.server.get(list(map(key_of, ids)))))
        return {one.entry.id: one for one in found}

    def scan(self, *queries: Json) -> Iterator[Held]:
        """In order of id."""
        body = {"query": all_of(DOCUMENTS, *queries), "sort": "id", "seq_no_primary_term": True}
        return map(_held, self.server.hits(body, 100))

    def ids(self, query: Json) -> Iterator[str]:
        body = {"query": all_of(DOCUMENTS, query), "sort": "id", **UNREAD}
        return (hit["sort"][0] for hit in self.server.hits(body))

    def ids_of(self, source: str, keys: Iterable[str]) -> list[str]:
        return list(self.ids({"terms": {"item": [digest(source, key) for key in keys]}}))

    def put(self, entries: Sequence[Entry], replaced: Mapping[str, Held] | None = None) -> None:
        """An entry in `replaced` keeps its place among equal hits, and is written only if nobody has changed it."""
        for entry in entries:
            if reason := unfit(entry.record, self.settings.weights):
                raise DocumentError(f"document {entry.id!r} cannot be indexed: {reason}")
        start, size = 0, 0
        for end, entry in enumerate(entries, 1):
            if (size := size + len(entry.record)) >= _BULK_BYTES or end == len(entries):
                self.server.bulk(self._actions(entries[start:end], replaced or {}))
                start, size = end, 0

    def _actions(self, entries: Sequence[Entry], replaced: Mapping[str, Held]) -> Iterator[Action]:
        fields, records = self.settings.weights, [decode(entry.record) for entry in entries]
        texts = tokens.analysed(self.analyzer, [list(record.texts(fields)) for record in records])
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

    def delete(self, ids: Iterable[str]) -> None:
        self.server.bulk(Action("delete", key_of(id), None, f"the deletion of {id!r}") for id in ids)

    def marks(self, source: str) -> dict[str, str]:
        query = all_of({"term": {"kind": "mark"}}, {"term": {"source": source}})
        return dict(json.loads(hit["_source"]["data"]) for hit in self.server.hits({"query": query, "sort": "item"}))

    def mark(self, rows: Iterable[tuple[str, str, str | None]]) -> None:
        """Each row is a source, an item's key and its mark. None removes the mark."""
        self.server.bulk(starmap(_marking, rows))

    def resource(self, name: str) -> Json:
        (hit,) = self.server.get([name])
        found: Json = json.loads(hit["_source"]["data"]) if hit else {}
        return found

    def change_resource(self, name: str, change: Callable[[Json], Mapping[str, Any]]) -> None:
        def attempt() -> None:
            (hit,) = self.server.get([name])
            value = change(json.loads(hit["_source"]["data"]) if hit else {})
            body = {"kind": "resource", "data": msgspec.json.encode(value).decode()}
            self.server.bulk([Action("index" if hit else "create", name, body, name, _version(hit) if hit else {})])

        self.until_unopposed(attempt)

    def until_unopposed(self, attempt: Callable[[], T]) -> T:
        """Read, change and write again for as long as another writer gets in between."""
        deadline = time.monotonic() + self.server.timeout
        while True:
            try:
                return attempt()
            except ConflictError:
                if time.monotonic() > deadline:
                    raise
