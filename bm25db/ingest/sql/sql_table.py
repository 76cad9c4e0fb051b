"""The rows of a SQL table or query as a source."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote, quote_plus, unquote
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchTableError, SQLAlchemyError

from bm25db.document.checks import checked
from bm25db.document.documents import Document
from bm25db.document.records import decode, encode
from bm25db.errors import DocumentError, OptionError, SourceError
from bm25db.ingest.options import SqlTableOptions, to_store
from bm25db.ingest.records.record_file import adopt_id
from bm25db.ingest.scratch import Spool
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest
from bm25db.ingest.sql.postgresql import ViaJson, readable
from bm25db.ingest.sql.sql_values import MAX_BINARY, ColumnReading, checked_as_json, default_zone, plain, reading_of

# The URL parameters that say which database is meant. Any other may be a secret.
_ADDRESS = ("host", "port", "dbname", "database", "schema", "service", "service_name", "unix_socket")
_READING = 2  # Raise it when values come to be read differently, so that a sync fetches unchanged rows again.
_IDS_PER_QUERY = 500
_MOST_BY_ID = 5000
_DECLARED = """
    SELECT name, lower(type), coalesce(dflt_value, ''),
        (SELECT made.sql FROM {schema}.sqlite_master AS made WHERE made.name = :table COLLATE NOCASE)
    FROM pragma_table_xinfo(:table, :schema)
"""


class SqlTable:
    """The rows of a SQL table or query, as a source for `Index.sync`. Each row becomes a document.

    Nothing is read before the sync. An option that is left out keeps the value that the index has stored.

    Args:
        database: A SQLAlchemy URL or engine. Its password is never stored or shown.
        query: A table's name, the text of a SELECT, or a SQLAlchemy select.
        id: The column that holds the id; by default "id".
        updated: A column that changes whenever its row does. With it, only new and changed rows are fetched in full.
        prefix: Text before each id. It keeps apart the rows of tables that have the same ids.
        name: The source's name; by default the database's address and the query. Give it to change the query.

    Attributes:
        address: The database's URL without its driver and secrets.
        statement: The query on one line.
        has_own_name: Whether `name` was given.

    Raises:
        OptionError: An option is unknown, or the URL is malformed, or it names no database and there is no `name`.
    """

    parallel = False
    path: Path | None = None
    unsearched: tuple[str, ...] = ()

    def __init__(
        self, database: str | sa.URL | sa.Engine, query: str | sa.SelectBase, **options: Unpack[SqlTableOptions]
    ) -> None:
        checked(options, "SqlTable", SqlTableOptions)
        name = options.get("name")
        self._engine = database if isinstance(database, sa.Engine) else None
        self._url = url = _parse(database.url if isinstance(database, sa.Engine) else database)
        self._query, self._id, self._updated = query, options.get("id") or "id", options.get("updated")
        self._prefix, self._file = options.get("prefix") or "", None
        if (
            url.get_backend_name() == "sqlite"
            and url.database not in (None, "", ":memory:")
            and url.query.get("mode") != "memory"
        ):
            file = str(url.database)
            self._file = Path(unquote(file.removeprefix("file:")) if "uri" in url.query else file).resolve()
        place = {key: url.query[key] for key in _ADDRESS if key in url.query}
        if not (name or url.host or url.database or place):
            raise OptionError("the URL does not show which database this is: give the source a name (--name)")
        stored = self._file.as_posix() if self._file else url.database
        address = sa.URL.create(url.get_backend_name(), url.username, None, url.host, url.port, stored, place)
        self.statement = " ".join(str(query).split())
        if not isinstance(query, str):
            self.statement += f" {digest(repr(query.compile().params).encode(), 4)}"
        self.address = str(address)
        self.name, self.has_own_name = name or f"{address} {self.statement}", bool(name)
        self.origin = Origin(
            "sql",
            address.set(drivername=url.drivername).render_as_string(),
            str(self._file) if self._file else None,
            to_store(options, SqlTableOptions),
            query=query if isinstance(query, str) else None,
            is_censored=bool(url.password or url.query.keys() - place.keys()),
            had_parameters=bool(url.query.keys() - place.keys()),
        )

    def with_options(self, options: Mapping[str, Any]) -> "SqlTable":
        """A new `SqlTable` with this database, query and name, and with `options` in place of the other options."""
        return SqlTable(self._engine or self._url, self._query, name=self.name, **options)

    def keys(self) -> set[str]:
        """The rows' ids, without the prefix. Raises SourceError if the database cannot be read."""
        keys = set()

        def read(connection: sa.Connection) -> None:
            rows = self._select(connection)[0].subquery("bm25db_rows")
            self._names(connection.execute(sa.select(sa.text("*")).select_from(rows).where(sa.false())))
            for value in connection.scalars(sa.select(rows.c.get(self._id, sa.column(self._id))).select_from(rows)):
                keys.add(str(_as_id(value)))

        self._connected(read)
        return keys

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for each row, or a `Failure` for one that cannot be a document.

        `marks`, those of the last sync, tell which rows need not be fetched again; `avoid` is not used. Raises
        SourceError if the database cannot be read or the query lacks a column that the options name.
        """
        # Finish reading before the index writes: the two may share a file, and a long read holds up the application.
        with closing(Spool()) as spool:
            self._connected(lambda connection: spool.extend(self._read(connection, marks)))
            for number, (key, mark, record) in enumerate(spool, 1):
                if mark is None:
                    yield Failure(key, f"{self.name}: {record}")
                else:
                    yield Item(key, mark, partial(_document, record), number / spool.count)

    def _connected(self, read: Callable[[sa.Connection], None]) -> None:
        if self._file and not self._file.is_file():
            raise SourceError(f"{self.name}: there is no database at {self._file}")
        try:
            with ExitStack() as stack:
                engine = self._engine or sa.create_engine(self._url)
                if not self._engine:
                    stack.callback(engine.dispose)
                return read(stack.enter_context(engine.connect()))
        except NoSuchTableError:
            problem = "there is no such table"
        except ImportError as error:
            problem = f"its driver is not installed ({error})"
        except (SQLAlchemyError, OSError, TypeError, ValueError) as error:
            problem = str(getattr(error, "orig", None) or error)
        # Raised outside `except`: a chained driver error could show the password.
        raise SourceError(f"{self.name} cannot be read: {self._censor(problem)}")

    def _read(self, connection: sa.Connection, marks: Mapping[str, str]) -> Iterator[tuple[str, str | None, object]]:
        """The key, mark and record of each row; or its key, None and what is wrong with it."""
        query, readings = self._select(connection)
        stream = partial(connection.execute, execution_options={"yield_per": 1000})
        if not self._updated or not marks:
            yield from self._rows(stream(query), readings, marks)
            return
        rows = query.subquery("bm25db_rows")
        id, updated = (rows.c.get(name, sa.column(name)) for name in (self._id, self._updated))
        same, stale = [], []
        for value, stamp in stream(sa.select(id, updated).select_from(rows)):
            if stamp is not None and marks.get(key := str(_as_id(value)), "").startswith(self._stamp(stamp)):
                same.append((key, value, stamp))
            else:
                stale.append(value)
        whole = sa.select(rows if len(rows.c) else sa.text("*")).select_from(rows)

        def fetched(values: list[Any]) -> Iterator[tuple[str, str | None, object]]:
            for start in range(0, len(values), _IDS_PER_QUERY):
                some = whole.where(id.in_(values[start : start + _IDS_PER_QUERY]))
                yield from self._rows(stream(some), readings, marks)

        # A row can change again and keep its `updated` time, so the newest rows are compared in full.
        newest = max((stamp for *_, stamp in same), key=lambda stamp: (type(stamp) is not str, stamp), default=None)
        recent = [value for _, value, stamp in same if stamp == newest]
        by_id = len(stale) + len(recent) <= _MOST_BY_ID and None not in stale and not isinstance(id.type, ViaJson)
        # If one of them differs, the table may have gained a column, which changes every row and no time.
        if by_id and not [key for key, mark, _ in fetched(recent) if mark != marks.get(key)]:
            yield from ((key, marks[key], b"") for key, _, _ in same)
            yield from fetched(stale)
        else:
            yield from self._rows(stream(query), readings, marks)

    def _select(self, connection: sa.Connection) -> tuple[sa.SelectBase, dict[str, ColumnReading]]:
        """The query, and how to read those of its columns that `plain` alone would not read as `follow` does."""
        query, dialect = self._query, connection.dialect.name
        if isinstance(query, str) and re.match(r"\s*((select|with|values)\b|[(]|--|/\*)", query, re.IGNORECASE):
            query = sa.text(query.strip().rstrip(";").replace(":", r"\:") + "\n").columns()
        elif isinstance(query, str):
            schema, _, name = query.rpartition(".")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Did not recognize type")  # Such a column is read as text.
                table = sa.Table(
                    name, sa.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False
                )
            if dialect == "sqlite":
                # Without a type, cells come as they are stored.
                cells = (sa.column(one.name, one.type if one.name == self._id else None) for one in table.c)
                return sa.select(sa.table(name, *cells, schema=table.schema)), _declared_readings(connection, table)
            query = sa.select(table)
        if dialect == "sqlite":
            columns = (column for column in query.selected_columns if isinstance(column, sa.Column))
            return query, {column.name: ColumnReading(zone=default_zone("", column)) for column in columns}
        return readable(connection, query) if dialect == "postgresql" else query, {}

    def _names(self, result: sa.Result[Any]) -> list[str]:
        names = [str(name) for name in result.keys()]  # noqa: SIM118
        for name in filter(None, (self._id, self._updated, *names)):
            if names.count(name) != 1:
                raise SourceError(f"{self.name} must select one column named {name!r}, but selects {names}")
        return names

    def _rows(
        self, result: sa.Result[Any], readings: Mapping[str, ColumnReading], marks: Mapping[str, str]
    ) -> Iterator[tuple[str, str | None, object]]:
        names = self._names(result)
        readers = {name: readings[name].value if name in readings else plain for name in names} | {self._id: _as_id}
        for row in result:
            values, key = dict(zip(names, row, strict=True)), ""
            try:
                document: Document = {name: readers[name](value) for name, value in values.items()}
                key = adopt_id(document, self._id)
                if self._prefix:
                    document.setdefault("original_id", document[self._id])
                    document["id"] = self._prefix + key
                _, record = encode(document)
            except DocumentError as error:
                yield key, None, f"the row with {self._id} {values[self._id]!r:.60}: {error}"
            else:
                mark = (self._stamp(values[self._updated]) if self._updated else "") + digest(record)
                yield key, mark, b"" if marks.get(key) == mark else record

    def _stamp(self, updated: object) -> str:
        return digest(f"{_READING} {self.statement} {self._prefix}{self._id} {updated!r}".encode(), 8)

    def _censor(self, message: str) -> str:
        values = [
            value for key, values in self._url.normalized_query.items() if key not in _ADDRESS for value in values
        ]
        inner = [part for value in values for part in re.findall(r"(?i)(?:pwd|password)=\{?([^;}]+)", value)]
        for secret in sorted(filter(None, (self._url.password, *values, *inner)), key=len, reverse=True):
            for form in (secret, quote(secret, safe=""), quote_plus(secret)):
                message = message.replace(form, "***")
        return message


def _parse(database: str | sa.URL) -> sa.URL:
    url = None
    with suppress(SQLAlchemyError, ValueError):  # SQLAlchemy's message would show the URL and its password.
        url = sa.make_url(database)
    # An unescaped @ puts the rest of the password into the host, the database or a parameter's name.
    if url is None or "@" in f"{url.host}{list(url.query)}{url.host and url.database}":
        raise OptionError("the database URL is not like dialect://user:***@host/name (write @ in a password as %40)")
    return url


def _declared_readings(connection: sa.Connection, table: sa.Table) -> dict[str, ColumnReading]:
    """Reflection does not tell a type as SQLite's table declares it: a UUID, for one, becomes a number."""
    schema = table.schema or "main"
    query = sa.text(_DECLARED.format(schema=connection.dialect.identifier_preparer.quote_schema(schema)))
    return {
        name: reading_of("json" if checked_as_json(definition or "", name) else declared, default)
        for name, declared, default, definition in connection.execute(query, {"table": table.name, "schema": schema})
    }


def _as_id(value: Any) -> Any:
    """An id is a whole number, or else text as the database writes it."""
    if isinstance(value, Enum):
        return value.name
    value = value.hex() if isinstance(value, bytes) and len(value) <= MAX_BINARY else plain(value)
    if isinstance(value, Decimal) and value == value.to_integral_value():
        return int(value)
    return str(value) if isinstance(value, date | Decimal | UUID) else value


def _document(record: bytes) -> Document:
    return decode(record).document
