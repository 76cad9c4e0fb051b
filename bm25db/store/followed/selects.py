"""Running an application's `select` of a followed table's keys, on the connection and snapshot of a search."""

from collections.abc import Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, SelectBase, TableClause, TupleType
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.compiler import SQLCompiler

from bm25db.errors import OptionError, StorageError
from bm25db.store.followed.application import read_cells
from bm25db.store.sqlite.sql import Connection
from bm25db.store.tables.state import Followed

_DIALECT = sqlite.dialect(paramstyle="qmark")


class Selects:
    def __init__(self, db: Connection, follows: Mapping[str, Followed]) -> None:
        self._db, self._follows = db, follows

    def runs_on(self, driver: object) -> bool:
        """Whether the search uses this connection of the application."""
        return driver is not None and getattr(self._db, "driver", None) is driver

    def table_of(self, select: SelectBase) -> str:
        """The followed table whose keys it gives. Other numbers could name the wrong rows, so they are refused."""
        if not self._follows:
            raise OptionError("`within` takes a select only in an index that follows a table; pass the ids")
        keys = " or ".join(f"{name}.{followed.key}" for name, followed in self._follows.items())
        columns = select.subquery().c
        if len(columns) != 1:
            raise OptionError(f"`within` needs a select of one column, {keys}; this one has {len(columns)}")
        # A union has a column in each of its parts. Plain SQL and other expressions have none that names a table.
        parts = [one for one in columns[0].base_columns if isinstance(getattr(one, "table", None), TableClause)]
        tables = {next(self._keyed_by(part), "") for part in parts} or set(self._follows)
        if "" in tables:
            raise OptionError(f"`within` needs a select of {keys}, or of a foreign key to it, not of {parts[0]}")
        if len(tables) > 1:
            raise OptionError(f"`within` cannot tell whose keys this select gives; list a select for each of {keys}")
        return tables.pop()

    def _keyed_by(self, column: ColumnElement[Any]) -> Iterator[str]:
        """The followed tables that have this column as their key, and then those that it refers to."""
        own = f"{column.table.fullname}.{column.name}"
        for wanted in map(str.lower, [own, *(key.target_fullname for key in column.foreign_keys)]):
            for name, followed in self._follows.items():
                if wanted in (key := f"{name}.{followed.key}".lower(), f"main.{key}"):
                    yield name

    def keys(self, select: SelectBase) -> list[Any]:
        """Its values, as SQLite stores them. A plus sign keeps the application's converters away."""
        try:
            sql, parameters = _compiled(select)
        except (SQLAlchemyError, TypeError, ValueError, LookupError, AttributeError) as error:
            raise OptionError(f"the select in `within` or one of its parameters is wrong: {error}") from error
        query = f"WITH bm25db_within(key) AS ({sql}\n) SELECT +key FROM bm25db_within WHERE key NOT NULL"
        try:
            return [key for (key,) in read_cells(self._db, query, parameters)]
        except StorageError as error:
            if type(error) is not StorageError:  # The database is locked or damaged.
                raise
            raise OptionError(f"the select in `within` failed: {error}") from error


def _compiled(select: SelectBase) -> tuple[str, list[Any]]:
    """The SQL, and its parameters as their types would send them: a UUID as hex digits, an Enum as its name."""
    compiled = select.compile(dialect=_DIALECT)
    assert isinstance(compiled, SQLCompiler)
    expanded = compiled.construct_expanded_state(escape_names=False)
    converters = {
        name: parameter.type.dialect_impl(_DIALECT).bind_processor(_DIALECT)
        for parameter, name in compiled.bind_names.items()
        if not isinstance(parameter.type, TupleType)
    } | dict(expanded.processors)  # Those of the items of IN lists.
    values = [(converters.get(name), expanded.parameters[name]) for name in expanded.positiontup or ()]
    return expanded.statement, [convert(value) if convert else value for convert, value in values]
