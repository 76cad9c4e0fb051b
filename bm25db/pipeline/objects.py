"""From the ids of hits back to the application's mapped objects."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy
from sqlalchemy import ColumnElement, Select, func, null, type_coerce
from sqlalchemy.types import NullType

from bm25db.errors import OptionError
from bm25db.follow.rows import id_of_row
from bm25db.pipeline import querysets
from bm25db.store import Followed, Reader, all_mappers, source_of_table

_BATCH = 2000  # Ids in one statement. Each takes up to five of SQLite's 32,766 parameters.


class Rows:
    """Which followed table each of some ids belongs to, as of a search.

    `classes` has the mapped class of each table that this process has followed as one, or its Django queryset.
    """

    def __init__(self, reader: Reader, ids: Sequence[str], classes: Mapping[str, Any]) -> None:
        self._follows, self._classes = reader.settings.follows, classes
        tables = {source_of_table(table): table for table in self._follows}
        self._tables = {id: tables[source] for id, (source, _) in reader.claims.owners(ids).items() if source in tables}

    def objects(self, session: Any, ids: Sequence[str], wanted: Sequence[Any]) -> list[Any]:
        """`wanted` has classes, or selects of one class each. Without any, the class of each table is looked for."""
        chosen = wanted or [self._class_of(table) for table in {self._tables[id] for id in ids if id in self._tables}]
        found: dict[str, Any] = {}
        for select, table, key in map(self._source, chosen):
            own = [id for id in ids if self._tables.get(id) == table]
            for start in range(0, len(own), _BATCH):
                found.update(_load(session, select, key, self._follows[table], own[start : start + _BATCH]))
        return [found[id] for id in ids if id in found]

    def model_objects(self, ids: Sequence[str], wanted: Sequence[Any]) -> list[Any]:
        """`wanted` has Django's models or querysets. Without any, each table's own model is taken."""
        tables = {self._tables[id] for id in ids if id in self._tables}
        found: dict[str, Any] = {}
        for one in wanted or [self._classes.get(table) for table in tables]:
            queryset = getattr(one, "_default_manager", one)
            if not hasattr(queryset, "values_list"):
                raise OptionError("`objects` takes a SQLAlchemy session, or Django's models or querysets")
            table, key = querysets.followed_key(queryset, self._follows)
            if queryset is not one and hasattr(self._classes.get(table), "db"):
                queryset = queryset.using(self._classes[table].db)
            own = [id for id in ids if self._tables.get(id) == table]
            for start in range(0, len(own), _BATCH):
                found.update(querysets.load(queryset, key, self._follows[table], own[start : start + _BATCH]))
        return [found[id] for id in ids if id in found]

    def _class_of(self, table: str) -> Any:
        if isinstance(self._classes.get(table), type):
            return self._classes[table]
        mappers = [one for one in all_mappers() if _name_in_main(one.local_table) == table]
        classes: list[type] = [one.class_ for one in mappers if not one.single]
        if len(classes) != 1:
            how_many = "several classes map" if classes else "no class that is imported maps"
            raise OptionError(f"{how_many} the table {table!r}; name one, as in `objects(session, Note)`")
        return classes[0]

    def _source(self, wanted: Any) -> tuple[Select[Any], str, ColumnElement[Any]]:
        """The select for a class, its followed table, and that table's key."""
        entity = wanted.column_descriptions[0]["expr"] if isinstance(wanted, Select) else wanted
        mapper = sqlalchemy.inspect(entity, raiseerr=False) if isinstance(entity, type) else None
        if mapper is None:
            raise OptionError(f"`objects` takes mapped classes, or a select of one, not {wanted!r:.60}")
        for table in (
            one.local_table for one in mapper.iterate_to_root() if _name_in_main(one.local_table) in self._follows
        ):
            key = self._follows[table.name].key
            for column in (column for column in table.c if column.name == key):
                return wanted if isinstance(wanted, Select) else sqlalchemy.select(wanted), table.name, column
        raise OptionError(f"{entity.__name__} maps none of the followed tables' keys: {', '.join(self._follows)}")


def _name_in_main(table: Any) -> str | None:
    """A table of another schema is another table, whatever its name."""
    return getattr(table, "name", None) if getattr(table, "schema", None) in (None, "main") else None


def _load(
    session: Any, select: Select[Any], key: ColumnElement[Any], followed: Followed, ids: Sequence[str]
) -> dict[str, Any]:
    """Keys are compared and read as SQLite stores them, so the type that the class gives them does not matter."""
    keys = [type_coerce(one, NullType()) for id in ids for one in _keys_of(followed, id)]
    stored = func.coalesce(key, null(), type_=NullType())
    rows = session.execute(select.add_columns(stored).where(key.in_(keys))).unique(lambda row: row[-1])
    return {id_of_row(followed, row[-1]): row[0] for row in rows}


def _keys_of(followed: Followed, id: str) -> Iterator[Any]:
    """Each value that gives this id: a key may be stored as text, a number or bytes."""
    text = id.removeprefix(followed.prefix)
    yield from {text, text.replace("\N{SYMBOL FOR NULL}", "\0"), "" if id == '""' else text}
    for parse in _integer, float, bytes.fromhex:
        with suppress(ValueError, OverflowError):
            if id_of_row(followed, key := parse(text)) == id:
                yield key


def _integer(text: str) -> int:
    int(text).to_bytes(8, signed=True)  # SQLite has none larger.
    return int(text)
