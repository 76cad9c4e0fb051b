"""Opening an index of an older format: in place or, if it is read-only, through a private copy."""

import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from tempfile import mkdtemp

from bm25db import forks
from bm25db.analysis.folding import fold
from bm25db.contexts import contextmanager
from bm25db.document.records import Record, decode_for_indexing
from bm25db.errors import BusyError, DamagedError, StorageError
from bm25db.store.cache import DEFAULT_MEGABYTES, Memory
from bm25db.store.sqlite import migrate, schema
from bm25db.store.sqlite.database import Database, transaction
from bm25db.store.sqlite.files import create_private, remove_scratch_folder
from bm25db.store.sqlite.sql import Connection, connect, copy_pages, execute
from bm25db.store.tables.state import MAX_FIELDS, read_token
from bm25db.store.upkeep.reanalysis import Reporter, reanalyse
from bm25db.store.writer import Writer


def upgrade(db: Connection, progress: Reporter, megabytes: float = DEFAULT_MEGABYTES) -> None:
    """All in the connection's write transaction, so a kill leaves the old format whole."""
    if migrate.revision(db) == schema.REVISION:
        return
    try:
        migrate.upgrade(db)
        writer = Writer(db, Memory(megabytes))
        _keep_within_field_limit(writer)
        _fold_rules(writer)
        _unmark_guessed_passages(writer)
        for table in writer.settings.follows:
            writer.application.triggers(table).upgrade()
        if writer.settings.analysis != writer.analyzer.fingerprint:
            reanalyse(writer, progress)
        writer.publish()
    except DamagedError as error:  # Its own advice would be `rebuild`, which needs the upgrade first.
        raise DamagedError(
            "the index is damaged, so it was not upgraded. Restore a backup, or repair it with the release of bm25db "
            "that wrote it: there `check` names the damage, and `rebuild` with `salvage` keeps the readable documents"
        ) from error
    if progress:
        progress(writer.document_count, writer.document_count)


def _keep_within_field_limit(writer: Writer) -> None:
    """Format 1 did not search nested text. If its keys are too many, the index goes on searching the fields it did."""
    if writer.settings.weights is None:
        keys = {key for _, record in writer.blocks.scan() for key, _ in decode_for_indexing(record).texts(None)}
        if len(keys) > MAX_FIELDS:
            writer.settings.weights = {name: writer.settings.weight(name) for name in writer.fields or ["text"]}


def _unmark_guessed_passages(writer: Writer) -> None:
    """Format 1 took any `{"id": "bug#1", "parent": "bug"}` for a passage, which adding "bug" would delete.

    One that was really split off has its offsets.
    """
    for id in writer.claims.all_ids(""):
        for number, head in writer.heads([id]).values():
            if not type(head.document.get("start")) is type(head.document.get("end")) is int:
                writer.blocks.rewrite({number: Record(head.document)})
                writer.claims.release([id])


def _fold_rules(writer: Writer) -> None:
    """A rule is stored under its folded query, and more letters are folded now. Rules that meet are joined."""
    rules: dict[str, dict[str, list[str]]] = {}
    for query, rule in (writer.resources.read("rules") or {}).items():
        joined = rules.setdefault(" ".join(map(fold, query.split())), {})
        for action, ids in rule.items():
            joined[action] = list(dict.fromkeys([*joined.get(action, ()), *(ids or ())]))
    writer.resources.write("rules", rules)


class _Copy:
    """An upgraded copy of one version of a database. Its folder is removed when no read refers to it any more."""

    def __init__(self, source: Connection, version: object, progress: Reporter, megabytes: float) -> None:
        self.version = version
        try:
            self.path = Path(mkdtemp(prefix="bm25db-"), "index.db")
            self.remove = weakref.finalize(self, remove_scratch_folder, self.path.parent)
            forks.in_child(self, lambda copy: copy.remove.detach())
            with ExitStack() as on_failure:
                on_failure.callback(self.remove)
                create_private(self.path)
                with closing(connect(self.path, "mode=rw", 0, ("synchronous=OFF",))) as db:
                    copy_pages(source, db)
                    execute(db, "PRAGMA journal_mode=OFF")
                    with transaction(db, "BEGIN"):
                        upgrade(db, progress, megabytes)
                on_failure.pop_all()
        except (BusyError, DamagedError):
            raise
        except (OSError, StorageError) as error:
            raise StorageError(
                f"a read-only index of an older format needs a copy in the temporary folder, which failed: {error}. "
                "Set TMPDIR to a folder with room, or upgrade the index with `bm25db migrate`"
            ) from error


class UpgradedCopy:
    """A read-only `Database` of an older format. Reads go to an upgraded copy in the system's temporary folder.

    The copy is made again when the original's documents or settings have changed, and removed once it is upgraded.
    """

    readonly = True

    def __init__(self, original: Database, progress: Reporter, megabytes: float) -> None:
        self.original, self.path, self._progress, self._megabytes = original, original.path, progress, megabytes
        self._lock = forks.lock()
        self._copy: _Copy | None = None
        forks.in_child(self, lambda own: setattr(own, "_copy", None))  # The parent may remove its copy at any time.

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.original.read() as db:
            if migrate.revision(db) == schema.REVISION:
                self._copy = None
                yield db
                return
            copy = self._current_copy(db)
        with closing(connect(copy.path, "mode=ro&immutable=1", 0)) as db:
            yield db

    def _current_copy(self, source: Connection) -> _Copy:
        version = read_token(source), execute(source, f"SELECT max(id) FROM {schema.queue.name}")
        with self._lock:
            copy = self._copy
            if not (copy and copy.version == version and copy.path.exists()):  # Systems clean out old temporary files.
                self._copy = copy = _Copy(source, version, self._progress, self._megabytes)
            return copy

    def write(self, join: bool = True, wait: bool = True) -> AbstractContextManager[Connection]:
        return self.original.write(join, wait)

    def outside_transaction(self) -> AbstractContextManager[Connection]:
        return self.original.outside_transaction()

    def close(self) -> None:
        self.original.close()
        if copy := self._copy:
            copy.remove()
