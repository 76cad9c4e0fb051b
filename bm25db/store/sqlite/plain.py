"""An application's connection as the store needs it: tuples, plain text, no converters, and the errors of `sqlite3`.

The application's own code may run between two of our statements, so nothing of its connection stays changed.
"""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from bm25db.errors import StorageError
from bm25db.store.sqlite.sql import Connection, explained

_OUR_TYPES = frozenset(["INTEGER", "TEXT", "BLOB", "FLOAT", "NUMERIC"])


def is_connection(given: object) -> bool:
    """One of `sqlite3`, or of a driver that is derived from it, such as SQLCipher's."""
    return all(hasattr(type(given), name) for name in ("text_factory", "in_transaction", "OperationalError"))


def plain(driver: Any) -> Connection:
    return cast(Connection, _PlainConnection(driver))


class _PlainConnection:
    def __init__(self, driver: Any) -> None:
        self.driver = driver
        self.text_factory: Callable[[bytes], str] = str

    def __getattr__(self, name: str) -> Any:
        try:
            return getattr(self.driver, name)
        except self.driver.Error as error:  # It has been closed.
            raise explained(error) from error

    def cursor(self) -> "_PlainCursor":
        cursor = self.call(self.driver.cursor)
        cursor.row_factory = None
        return _PlainCursor(self, cursor)

    def execute(self, sql: str, parameters: Any = ()) -> "_PlainCursor":
        cursor = self.cursor()
        if not _OUR_TYPES.isdisjoint(sqlite3.converters):
            sql = _untyped(cursor, sql, parameters)
        cursor.execute(sql, parameters)
        return cursor

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the driver with our `text_factory`."""
        driver = self.driver
        theirs, driver.text_factory = driver.text_factory, self.text_factory
        try:
            return method(*arguments)
        except driver.Error as error:
            if isinstance(error, sqlite3.Error):
                raise
            same = sqlite3.DatabaseError(str(error))
            same.sqlite_errorcode = getattr(error, "sqlite_errorcode", 0)
            if same.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise StorageError("the key is wrong, or the file is no database") from error
            raise same from error
        finally:
            driver.text_factory = theirs


class _PlainCursor:
    def __init__(self, connection: _PlainConnection, cursor: Any) -> None:
        self._connection, self._cursor = connection, cursor

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._cursor, name)
        return partial(self._connection.call, found) if callable(found) else found


def _untyped(cursor: _PlainCursor, sql: str, parameters: Any) -> str:
    """Converters go by a column's declared type, which it loses behind a plus sign."""
    if not sql.startswith("SELECT"):
        statement, _, returned = sql.partition(" RETURNING ")
        return f"{statement} RETURNING +{returned.replace(', ', ', +')}" if returned else sql
    cursor.execute(f"SELECT * FROM ({sql}) LIMIT 0", parameters)
    names = [f"c{at}" for at in range(len(cursor.description))]
    return f"WITH bm25db_plain({', '.join(names)}) AS ({sql}) SELECT +{', +'.join(names)} FROM bm25db_plain"
