"""Documents that a program gives, as a source."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bm25db.document.documents import Document, id_of
from bm25db.document.records import decode, encode
from bm25db.errors import DocumentError
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest


class GivenDocuments:
    parallel = False
    path: Path | None = None
    unsearched: tuple[str, ...] = ()

    def __init__(self, documents: Iterable[Mapping[str, Any]], name: str) -> None:
        self._documents, self.name = documents, name
        self.origin = Origin("documents", "a program's documents", None, {})

    def with_options(self, options: Mapping[str, Any]) -> "GivenDocuments":
        return self

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        for number, document in enumerate(self._documents, 1):
            id = None
            try:
                id = id_of(document)
                _, record = encode(document)
            except DocumentError as error:
                # Without an id it may be any stored document, so then none is deleted.
                yield Failure(id or "", f"{self.name}, document {number}: {error}", is_prefix=id is None)
            else:
                yield Item(id, digest(record), partial(_document, record))


def _document(record: bytes) -> Document:
    return decode(record).marked()
