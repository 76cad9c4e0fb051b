"""An index inside the SQLite database of a Django project. It needs the extra `django`."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

from django.apps import apps
from django.db import connections, transaction
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from bm25db.contexts import contextmanager
from bm25db.errors import OptionError, StorageError
from bm25db.index import Index
from bm25db.integrations.django.schema import watch_migrations
from bm25db.integrations.django.tables import ModelTables
from bm25db.store import Followed, Lender, stored_follows

__all__ = ["DjangoIndex", "open_index"]

_STORED_OPTIONS = ("fields", "language", "stop_words", "protected")
_indexes: dict[str, "DjangoIndex"] = {}


def open_index(using: str = "default", **options: Any) -> "DjangoIndex":
    """The index in one of the project's databases, which joins the current transaction of whichever thread calls it.

    Every call gives the same object. It touches the database only when it is used.

    Args:
        using: The alias of a SQLite database.
        options: Those of `Index`. They hold for later calls that give none.

    Raises:
        OptionError: There is no such database, or it is not SQLite.
    """
    if using not in connections or connections[using].vendor != "sqlite":
        raise OptionError(
            f"{using!r} is no SQLite database in DATABASES; for others, open `Index(path)` and `sync` a `SqlTable`"
        )
    index = _indexes.setdefault(using, DjangoIndex(using))
    if options and options != index._options:
        index.close()
        index._options = options
    return index


class _DjangoLender(Lender):
    def __init__(self, alias: str) -> None:
        self._alias, self.name = alias, connections[alias].settings_dict["NAME"]

    @contextmanager
    def lend(self) -> Iterator[Any]:
        connection = connections[self._alias]
        if connection.settings_dict["NAME"] != self.name:
            raise StorageError(f"the index is in {self.name}, which is no longer the database {self._alias!r}")
        connection.ensure_connection()
        # A live test server shares one connection between its threads.
        with vars(connection).setdefault("bm25db_lock", threading.RLock()):
            yield connection.connection


class DjangoIndex(Index):
    """What `open_index` gives. It remembers its calls of `follow`, and repeats them in a database that lacks them.

    That is one that has just been migrated, or a test database.
    """

    def __init__(self, alias: str) -> None:
        self._alias = alias
        self._options: dict[str, Any] = {}
        self._declared: dict[str, tuple[Any, Sequence[str], dict[str, Any]]] = {}  # By the model's table.
        self._opened: tuple[Index, _DjangoLender] | None = None
        self._applied: dict[str, Followed] | None = None  # What the database followed after the declarations.
        self._committed = False  # Whether no rollback can undo that.
        self._opening = threading.Lock()

    @property
    def _live(self) -> Any:  # type: ignore[override]
        return self._ready()._live

    @property
    def log(self) -> Any:  # type: ignore[override]
        return self._ready().log

    def follow(self, table: Any, columns: Sequence[str], **options: Any) -> None:
        """As `Index.follow`, and it takes a model with its fields, such as "title" and "tags.name".

        While Django is starting, or the model's migration has yet to run, the work waits until the index is used.
        """
        name = table._meta.db_table if hasattr(table, "_meta") else None
        if name is None:
            super().follow(table, columns, **options)
            return
        remember = partial(self._declared.__setitem__, name, (table, columns, options))
        if apps.ready and (tables := self._tables(table, columns, options)):
            self._declared.pop(name, None)
            self._follow(self._ready(strict=False), tables, options)
            if connections[self._alias].in_atomic_block:
                transaction.on_commit(remember, self._alias)
            else:
                remember()
        else:
            remember()
            self._committed, self._applied = False, None

    def unfollow(self, table: Any) -> None:
        """As `Index.unfollow`, and it takes a model."""
        name = table._meta.db_table if hasattr(table, "_meta") else table
        self._declared.pop(name, None)
        super().unfollow(name)

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """As `Index.transaction`, inside an `atomic` block."""
        with transaction.atomic(self._alias), super().transaction():
            yield self

    def close(self) -> None:
        """As `Index.close`. Since the whole project shares the index, its next use opens it again."""
        opened, self._opened = self._opened, None
        if opened and opened[1].name == connections[self._alias].settings_dict["NAME"]:
            opened[0].close()

    def _joining(self, bind: Any) -> Any:
        return self._ready()._joining(bind)

    def _ready(self, strict: bool = True) -> Index:
        """The index in the database that the alias names now. With `strict`, every declared model is followed."""
        connection, opened = connections[self._alias], self._opened
        if opened and opened[1].name == connection.settings_dict["NAME"]:
            if self._committed or opened[0]._live.store.in_transaction:
                return opened[0]
            connection.ensure_connection()
            if self._applied is not None and self._applied == stored_follows(connection.connection):
                self._committed = not connection.connection.in_transaction
                return opened[0]
        self._committed, self._applied = False, None
        index = self._open()
        waiting = {}
        for name, (model, paths, options) in [] if index._live.store.readonly else list(self._declared.items()):
            if tables := self._tables(model, paths, options):
                self._follow(index, tables, options)
            else:  # Until it is migrated, what was followed before stays followed.
                waiting[name] = model._meta.label
        stored = stored_follows(connection.connection) or {}
        if not (lacking := [label for name, label in waiting.items() if name not in stored]):
            self._applied = stored
        elif strict:
            raise OptionError(f"the database lacks a followed field of {lacking[0]}; run `manage.py migrate`")
        return index

    def _open(self) -> Index:
        """Opening also creates the index anew after a rollback. Other threads keep the one that they are using."""
        lender = _DjangoLender(self._alias)
        index = Index(lender, **self._options)  # type: ignore[arg-type]
        for model in apps.get_models() if apps.models_ready else []:
            if not model._meta.proxy:
                index._live.classes[model._meta.db_table] = model._default_manager.using(self._alias)
        with self._opening:
            if self._opened is None or self._opened[1].name != lender.name:
                self._opened = index, lender
            return self._opened[0]

    def _tables(self, model: Any, paths: Sequence[str], options: dict[str, Any]) -> ModelTables | None:
        """None while the database lacks one of their columns."""
        connection = connections[self._alias]
        tables = ModelTables(model, paths, options.get("stored_timezone") or connection.timezone_name)
        query = "SELECT 1 FROM pragma_table_xinfo(%s) WHERE name = %s"
        with connection.cursor() as cursor:
            return tables if all(cursor.execute(query, names).fetchall() for names in tables.needed) else None

    def _follow(self, index: Index, tables: ModelTables, options: dict[str, Any]) -> None:
        joins = tables.joins | dict(options.get("joins") or {})
        options = options | {"joins": joins, "stored_timezone": None}  # Each column of times has its own zone.
        index.follow(tables.table, tables.paths, **options)
        index._live.classes[tables.table.name] = tables.model._default_manager.using(self._alias)

    def _migrate(self) -> None:
        """Take on what the code now asks for, outside any test's transaction and before the first visitor."""
        try:
            self._open()
        except OptionError:  # The stored options differ.
            stored = {name: self._options[name] for name in _STORED_OPTIONS if name in self._options}
            others = {name: value for name, value in self._options.items() if name not in stored}
            with Index(_DjangoLender(self._alias), **others) as index:  # type: ignore[arg-type]
                index.rebuild(**stored)
        self._committed, self._applied = False, None
        self._ready(strict=False)


def _after_migrating(using: str, app_config: Any, **_: Any) -> None:
    """The signal comes once for each app that has models."""
    last = [app for app in apps.get_app_configs() if app.models_module][-1]
    index = _indexes.get(using)
    if app_config is last and index is not None and (index._declared or index._options):
        index._migrate()


post_migrate.connect(_after_migrating)
connection_created.connect(watch_migrations)
for _connection in connections.all(initialized_only=True):
    watch_migrations(_connection)
