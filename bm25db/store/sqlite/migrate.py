"""Creating and upgrading the tables, with the Alembic revisions in migrations/."""

from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy.exc import DBAPIError, PendingRollbackError

from bm25db.errors import StorageError
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import Connection, Statement, damaged, execute, explained

_PACKAGE = Path(__file__).parents[2]
# A wheel has the revisions inside the package, and a checkout beside it.
SCRIPTS = _PACKAGE / "migrations" if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent / "migrations"

_VERSION = Statement(lambda: sqlalchemy.select(schema.version))


class _Borrowed:
    """Lends a connection to SQLAlchemy, but not the right to end its transaction or to replace its functions."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def __getattr__(self, name: str) -> Any:
        withheld = name in ("commit", "rollback", "close", "create_function")
        return (lambda *_, **__: None) if withheld else getattr(self._db, name)


def table_names(db: Connection) -> set[str]:
    return {name for (name,) in execute(db, "SELECT name FROM sqlite_master WHERE type = 'table'")}


def revision(db: Connection) -> str | None:
    """The format of the index in this database, or None if it holds no index."""
    if schema.version.name not in table_names(db):
        return None
    rows = _VERSION(db)
    if not rows:
        raise damaged("its format version is missing")
    found = str(rows[0][0])
    if found > schema.REVISION:
        raise StorageError(
            f"the index is from a newer release of bm25db (format {found}, while this release reads up to "
            f"{schema.REVISION}); upgrade bm25db"
        )
    return found


def upgrade(db: Connection) -> None:
    """Run the missing revisions inside the connection's write transaction.

    Alembic's commands would take over `alembic.op` and `alembic.context`, which are global and which a migration of
    the application may be using. So the revisions are loaded afresh, and given an `op` of their own.
    """
    from alembic.migration import MigrationContext  # Slow to import, and rarely needed.
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory
    from alembic.util import CommandError

    scripts, current = ScriptDirectory(str(SCRIPTS)), revision(db)
    engine = sqlalchemy.create_engine("sqlite://", creator=lambda: _Borrowed(db), poolclass=sqlalchemy.NullPool)
    try:
        with engine.begin() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": schema.version.name})
            for script in reversed(list(scripts.walk_revisions(current or "base", schema.REVISION))):
                if script.revision != current:
                    vars(script.module)["op"] = Operations(context)
                    script.module.upgrade()
            context.stamp(scripts, schema.REVISION)
    except DBAPIError as error:
        raise explained(error.orig) from error  # type: ignore[arg-type]
    except PendingRollbackError as error:  # Alembic tried to clean up after an interrupt, which must go on its way.
        raise error.__context__ or error from None
    except CommandError as error:
        raise StorageError(f"the index cannot be migrated: {error}") from error
