"""Turning the rows of a followed table, with their related rows, into documents."""

from collections.abc import Iterator, Mapping
from typing import Any

from bm25db.document.documents import Document
from bm25db.ingest.sql.sql_values import ColumnReading
from bm25db.store import Application, Followed, Related, Selection


def id_of_row(followed: Followed, key: Any) -> str:
    """An id is never empty, and holds no NUL."""
    text = key.hex() if isinstance(key, bytes) else str(key).replace("\0", "\N{SYMBOL FOR NULL}")
    return followed.prefix + text or '""'


def documents_of_rows(
    application: Application, table: str, followed: Followed, last: int
) -> Iterator[tuple[Any, Document]]:
    """The key and document of each row that is in the queue up to `last`."""
    joined = {id(route[-1]): application.related_rows(table, route, last) for route in followed.routes()}

    def values(selection: Selection, row: Mapping[str, Any]) -> Document:
        document = {}
        for column in selection.columns:
            kind, zone = selection.kinds.get(column), selection.zones.get(column)
            reading = ColumnReading(kind, zone, selection.members.get(column))
            document[selection.names.get(column, column)] = reading.value(row[column])
        for name, related in selection.related.items():
            found = reached(related, row)
            document[name] = found if related.many else next(iter(found), None)
        return document

    def reached(related: Related, row: Mapping[str, Any]) -> list[Document]:
        rows = joined[id(related)].get(tuple(row[column] for column in related.near), [])
        if related.is_link:
            [following] = related.related.values()
            return [document for link in rows for document in reached(following, link)]
        return [values(related, one) for one in rows]

    for row in application.queued_rows(table, last):
        key = row[followed.key]
        shown = key if type(key) is int and not followed.prefix else id_of_row(followed, key)
        yield key, {"id": shown} | values(followed, row)
