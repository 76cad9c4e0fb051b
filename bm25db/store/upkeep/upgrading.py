"""Opening an index of an older format: in place or, if it is read-only, through a private copy."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from bm25db.contexts import contextmanager
from bm25db.store.cache import Memory
from bm25db.store.sqlite import migrate, schema
from bm25db.store.sqlite.database import Database, transaction
from bm25db.store.sqlite.sql import Connection, connect, copy_pages, execute
from bm25db.store.tables.state import read_token
from bm25db.store.upkeep.reanalysis import Reporter, reanalyse
from bm25db.store.writer import Writer


def upgrade(db: Connection, progress: Reporter) -> None:
    """All in the connection's write transaction, so a kill leaves the old format whole."""
    if migrate.revision(db) != schema.REVISION:
        migrate.upgrade(db)
        writer = Writer(db, Memory())
        if writer.settings.analysis != writer.analyzer.fingerprint:
            reanalyse(writer, progress)
        writer.publish()


class UpgradedCopy:
    """A read-only `Database` of an older format. Reads go to an upgraded copy in the system's temporary folder.

    The copy is made again when the original has changed, and is not needed once the original is upgraded.
    """

    readonly = True

    def __init__(self, original: Database, progress: Reporter) -> None:
        self.original, self.path, self._progress = original, original.path, progress
        self._lock = threading.Lock()
        self._folder: TemporaryDirectory[str] | None = None
        self._version: object = None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.original.read() as db:
            if migrate.revision(db) == schema.REVISION:
                yield db
                return
            folder = self._current_copy(db)  # Holding it keeps its files.
        with closing(connect(Path(folder.name, "index.db"), "immutable=1", 0)) as db:
            yield db

    def _current_copy(self, source: Connection) -> TemporaryDirectory[str]:
        version = read_token(source), execute(source, f"SELECT max(id) FROM {schema.queue.name}")
        with self._lock:
            if self._folder is None or version != self._version:
                folder = TemporaryDirectory(prefix="bm25db-", ignore_cleanup_errors=True)
                with closing(connect(Path(folder.name, "index.db"), "mode=rwc", 0, ("synchronous=OFF",))) as db:
                    copy_pages(source, db)
                    execute(db, "PRAGMA journal_mode=OFF")
                    with transaction(db, "BEGIN"):
                        upgrade(db, self._progress)
                self._folder, self._version = folder, version
            return self._folder

    def write(self, join: bool = True, wait: bool = True) -> AbstractContextManager[Connection]:
        return self.original.write(join, wait)

    def outside_transaction(self) -> AbstractContextManager[Connection]:
        return self.original.outside_transaction()

    def close(self) -> None:
        self.original.close()
        if self._folder:
            self._folder.cleanup()
