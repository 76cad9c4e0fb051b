"""Reading the documents that the index holds, with their owners."""

import base64
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from bm25db.analysis.analyzer import Analyzer
from bm25db.cluster.schema import DOCUMENTS, all_of, any_of, digest
from bm25db.cluster.server import UNREAD, Json, Server
from bm25db.document.records import Entry, Record, decode
from bm25db.errors import StorageError
from bm25db.store import Settings
from bm25db.write.live import UNFINISHED_COPY, unfinished_copy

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
    return Held(entry, source["added"], version_of(hit))


def version_of(hit: Json) -> dict[str, int]:
    return {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}


class Holdings:
    def __init__(self, server: Server, settings: Settings) -> None:
        self.server, self.settings, self.analyzer = server, settings, Analyzer(settings.language)
        self.last_count = 0  # Of the documents, when they were last counted.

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
