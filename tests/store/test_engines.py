"""However the application has set up its engine, and its own migrations."""

import sqlite3
import sys

import pytest
import sqlalchemy
from alembic import command
from alembic.config import Config

from bm25db import Index, StorageError
from tests.helpers import found, sql

NEW = pytest.mark.skipif(sys.version_info < (3, 12), reason="the driver's `autocommit` came with Python 3.12")
MODES = [
    pytest.param({}, id="default"),
    pytest.param({"isolation_level": "AUTOCOMMIT"}, id="AUTOCOMMIT"),
    pytest.param({"connect_args": {"autocommit": True}}, id="True", marks=NEW),
    pytest.param({"connect_args": {"autocommit": True}, "isolation_level": "AUTOCOMMIT"}, id="both", marks=NEW),
    pytest.param({"connect_args": {"autocommit": False}}, id="False", marks=NEW),
]
SHARING = ["StaticPool", "SingletonThreadPool"]
PLACES = [("file", pool) for pool in ("QueuePool", "NullPool", *SHARING)] + [("memory", pool) for pool in SHARING]


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture(params=PLACES, ids="-".join)
def engine(request, mode, path):
    place, pool = request.param
    url = f"sqlite:///{path}" if place == "file" else "sqlite://"
    engine = sqlalchemy.create_engine(url, poolclass=getattr(sqlalchemy, pool), **mode)
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE notes (id INTEGER PRIMARY KEY, text)")
    yield engine
    engine.dispose()


@pytest.mark.parametrize("commit", [True, False])
def test_a_document_lasts_exactly_if_the_applications_row_does(engine, mode, path, tmp_path, commit):
    lasts = commit or mode not in ({}, {"connect_args": {"autocommit": False}})
    with Index(engine) as index:
        index.follow("notes", ["text"])
        with index.transaction():
            index.add({"id": "alone", "text": "kayak"})
        with engine.connect() as connection:
            index.using(connection).add({"id": "joined", "text": "kayak"})
            connection.exec_driver_sql("INSERT INTO notes VALUES (1, 'kayak')")
            assert len(index) >= 1
            connection.commit() if commit else connection.rollback()
        expected = {"alone", "joined", "1"} if lasts else {"alone"}
        assert (found(index, "kayak"), index.check()) == (expected, [])
        index.backup(tmp_path / "copy.db")
    for file in [tmp_path / "copy.db", path] if engine.url.database else [tmp_path / "copy.db"]:
        assert sql(file, "SELECT count(*) FROM notes") == [(lasts,)]
        assert {id for (id,) in sql(file, "SELECT id FROM bm25db_documents")} == expected


@pytest.mark.parametrize("how", ["uri", "creator", "relative"])
def test_a_backup_knows_the_real_file(tmp_path, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    url = {"uri": "sqlite:///file:x.db?uri=true", "creator": "sqlite://", "relative": "sqlite:///x.db"}[how]
    options = {"creator": lambda: sqlite3.connect("x.db")} if how == "creator" else {}
    engine = sqlalchemy.create_engine(url, **options)
    with Index(engine) as index:
        index.add({"id": 1, "text": "kayak"})
        monkeypatch.chdir(tmp_path.parent)
        index.backup(tmp_path / "copy.db")
        with pytest.raises(StorageError, match="the index itself"):
            index.backup(tmp_path / "x.db", overwrite=True)
    engine.dispose()
    with Index(tmp_path / "copy.db") as copy:
        assert found(copy, "kayak") == {"1"}


ENVIRONMENT = """
from alembic import context
with context.config.attributes["engine"].begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
"""
REVISION = """
from alembic import context, op
from bm25db import Index
revision, down_revision = "a", None
def upgrade():
    op.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, text)")
    with Index(op.get_bind().engine) as index:
        index.follow("notes", ["text"])
    op.execute("INSERT INTO notes VALUES (1, 'kayak')")
    assert context.get_head_revision() == "a"
"""


def test_an_index_is_created_inside_the_applications_migration(tmp_path, path):
    (tmp_path / "versions").mkdir()
    (tmp_path / "env.py").write_text(ENVIRONMENT)
    (tmp_path / "versions/a.py").write_text(REVISION)
    engine = sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool)
    config = Config(attributes={"engine": engine})
    config.set_main_option("script_location", str(tmp_path))
    command.upgrade(config, "head")
    with Index(engine) as index:
        assert (found(index, "kayak"), sql(path, "SELECT * FROM alembic_version")) == ({"1"}, [("a",)])
