"""The rows of a SQL table or query as a source."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote, quote_plus, unquote
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.exc import NoSuchTableError, SQLAlchemyError

from bm25db.documents import Document, as_id
from bm25db.errors import DocumentError, OptionError, SourceError
from bm25db.ingest.options import SqlTableOptions, checked, to_store
from bm25db.ingest.records import adopt_id
from bm25db.ingest.scratch import Spool
from bm25db.ingest.source import Failure, Item, Origin, Scan, digest
from bm25db.records import decode, encode

# The URL parameters that say which database is meant. Any other may be a secret.
_ADDRESS = ("host", "port", "dbname", "database", "schema", "service", "service_name", "unix_socket")
_IDS_PER_QUERY = 500
_MOST_BY_ID = 5000


class SqlTable:
    """The rows of a SQL table or query, as a source for `Index.sync`. Each row becomes a document.

    Nothing is read before the sync. If `id` or `updated` is left out, it keeps the value that the index has stored.

    Args:
        database: A SQLAlchemy URL or engine. Its password is never stored or shown.
        query: A table's name, the text of a SELECT, or a SQLAlchemy select.
        id: The column that holds the id; by default "id".
        updated: A column that changes whenever its row does. With it, only new and changed rows are fetched in full.
        name: The source's name; by default the database's address and the query.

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
        self._file = None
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
        self._statement = " ".join(str(query).split())
        if not isinstance(query, str):
            self._statement += f" {digest(repr(query.compile().params).encode(), 4)}"
        self.name = name or f"{address} {self._statement}"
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

    def scan(self, marks: Mapping[str, str], avoid: Sequence[Path]) -> Scan:
        """Yield an `Item` for each row, or a `Failure` for one that cannot be a document.

        `marks`, those of the last sync, tell which rows need not be fetched again; `avoid` is not used. Raises
        SourceError if the database cannot be read or the query lacks a column that the options name.
        """
        if self._file and not self._file.is_file():
            raise SourceError(f"{self.name}: there is no database at {self._file}")
        # Finish reading before the index writes: the two may share a file, and a long read holds up the application.
        with closing(Spool()) as spool:
            count, problem = 0, None
            try:
                with ExitStack() as stack:
                    engine = self._engine or sa.create_engine(self._url)
                    if not self._engine:
                        stack.callback(engine.dispose)
                    for row in self._read(stack.enter_context(engine.connect()), marks):
                        spool.append(row)
                        count += 1
            except NoSuchTableError:
                problem = "there is no such table"
            except ImportError as error:
                problem = f"its driver is not installed ({error})"
            except (SQLAlchemyError, OSError, TypeError, ValueError) as error:
                problem = str(getattr(error, "orig", None) or error)
            if problem is not None:  # Raised outside `except`: a chained driver error could show the password.
                raise SourceError(f"{self.name} cannot be read: {self._censor(problem)}")
            for number, (key, mark, record) in enumerate(spool, 1):
                if mark is None:
                    yield Failure(key, f"{self.name}: {record}")
                else:
                    yield Item(key, mark, partial(_document, record), number / count)

    def _read(self, connection: sa.Connection, marks: Mapping[str, str]) -> Iterator[tuple[str, str | None, object]]:
        """The key, mark and record of each row; or its key, None and what is wrong with it."""
        query = self._select(connection)
        stream = partial(connection.execute, execution_options={"yield_per": 1000})
        if not self._updated or not marks:
            yield from self._rows(stream(query), marks)
            return
        rows = query.subquery("bm25db_rows")
        id, updated = (rows.c.get(name, sa.column(name)) for name in (self._id, self._updated))
        same, stale = [], []
        for value, stamp in stream(sa.select(id, updated).select_from(rows)):
            if stamp is not None and marks.get(key := str(value), "").startswith(self._stamp(stamp)):
                same.append((key, value, stamp))
            else:
                stale.append(value)
        # A row can change again and keep its `updated` time, so the newest rows are compared in full.
        newest = max((stamp for _, _, stamp in same), default=None)
        stale += [value for _, value, stamp in same if stamp == newest]
        if len(stale) > _MOST_BY_ID or None in stale:
            yield from self._rows(stream(query), marks)
            return
        yield from ((key, marks[key], b"") for key, _, stamp in same if stamp != newest)
        whole = sa.select(rows if len(rows.c) else sa.text("*")).select_from(rows)
        for start in range(0, len(stale), _IDS_PER_QUERY):
            yield from self._rows(stream(whole.where(id.in_(stale[start : start + _IDS_PER_QUERY]))), marks)

    def _select(self, connection: sa.Connection) -> sa.SelectBase:
        if not isinstance(self._query, str):
            return self._query
        if re.match(r"\s*((select|with|values)\b|[(]|--|/\*)", self._query, re.IGNORECASE):
            return sa.text(self._query.strip().rstrip(";").replace(":", r"\:") + "\n").columns()
        schema, _, table = self._query.rpartition(".")
        return sa.select(
            sa.Table(table, sa.MetaData(), schema=schema or None, autoload_with=connection, resolve_fks=False)
        )

    def _rows(self, result: sa.Result[Any], marks: Mapping[str, str]) -> Iterator[tuple[str, str | None, object]]:
        names = [str(name) for name in result.keys()]  # noqa: SIM118
        for name in filter(None, (self._id, self._updated, *names)):
            if names.count(name) != 1:
                raise SourceError(f"{self.name} must select one column named {name!r}, but selects {names}")
        for row in result:
            values, key = dict(zip(names, row, strict=True)), ""
            try:
                key = as_id(_plain(self._id, values[self._id]))
                document: Document = {name: _plain(name, value) for name, value in values.items()}
                adopt_id(document, self._id)
                _, record = encode(document)
            except DocumentError as error:
                yield key, None, f"the row with {self._id} {values[self._id]!r:.60}: {error}"
            else:
                mark = (self._stamp(values[self._updated]) if self._updated else "") + digest(record)
                yield key, mark, b"" if marks.get(key) == mark else record

    def _stamp(self, updated: object) -> str:
        return digest(f"{self._statement} {self._id} {updated!r}".encode(), 8)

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
        raise OptionError(
            "the database URL is not like dialect://user:password@host/name (write @ in a password as %40)"
        )
    return url


def _plain(column: str, value: object) -> object:
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, Decimal):
        if value.is_finite() and value == value.to_integral_value():
            return int(value)
        if value.is_finite() and Decimal(repr(float(value))) == value:
            return float(value)
        raise DocumentError(
            f"column {column!r} holds {value}, which a float cannot keep: round or cast it in the query"
        )
    if isinstance(value, bytes | memoryview):
        raise DocumentError(f"column {column!r} holds bytes: leave it out of the query, or cast it to text")
    return [_plain(column, item) for item in value] if isinstance(value, list) else value


def _document(record: bytes) -> Document:
    return decode(record).document
