"""Turning a row of a followed table into a document."""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from typing import Any

from bm25db.documents import Document, storable
from bm25db.store import Followed

_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "boolean": bool,
    "json": json.loads,
}
# The kind of value in a column, by its declared type. SQLite itself stores them all as text or numbers.
KINDS = {kind: kind for kind in _READERS} | {"timestamp": "datetime"}


def id_of_row(followed: Followed, key: Any) -> str:
    """An id is never empty, and holds no NUL."""
    text = key.hex() if isinstance(key, bytes) else str(key).replace("\0", "\N{SYMBOL FOR NULL}")
    return followed.prefix + text or '""'


def document_of_row(followed: Followed, key: Any, cells: Sequence[Any]) -> Document:
    document = {"id": key if type(key) is int and not followed.prefix else id_of_row(followed, key)}
    for column, cell in zip(followed.columns, cells, strict=True):
        document[followed.names.get(column, column)] = _value(cell, followed.kinds.get(column))
    return document


def _value(cell: Any, kind: str | None) -> Any:
    """A cell that cannot be converted stays text or becomes None. An error here would stop every search."""
    try:
        value = cell if kind is None or cell is None else _READERS[kind](cell)
        storable(value)
    except (TypeError, ValueError, RecursionError):
        return cell if isinstance(cell, str) else None
    return value
