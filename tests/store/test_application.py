"""An index inside an application's database."""

import sqlite3
from datetime import date, datetime

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import ForeignKey, update
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from bm25db import DocumentError, Index, OptionError, include_name
from tests.helpers import found, sql


class Base(DeclarativeBase):
    pass


class Folder(Base):
    __tablename__ = "folders"
    id: Mapped[int] = mapped_column(primary_key=True)


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)
    folder: Mapped[int | None] = mapped_column(ForeignKey("folders.id", ondelete="CASCADE"))
    slug: Mapped[str | None] = mapped_column(unique=True)
    text: Mapped[str]
    secret: Mapped[str | None]
    edited: Mapped[datetime | None]


@pytest.fixture
def engine(path):
    engine = sqlalchemy.create_engine(f"sqlite:///{path}")
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA foreign_keys = ON"))
    Base.metadata.create_all(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def index(engine):
    with Index(engine) as index:
        yield index


@pytest.mark.parametrize("commit", [True, False])
@pytest.mark.parametrize("index_first", [True, False])
def test_rows_and_index_commit_or_roll_back_together(engine, index, path, commit, index_first):
    with Session(engine) as session:
        steps = [
            lambda: session.add(Note(id=1, text="kayak")),
            lambda: index.using(session).add({"id": 1, "text": "kayak"}),
        ]
        for step in reversed(steps) if index_first else steps:
            step()
        assert (index.using(session).count("kayak"), index.count("kayak")) == (1, 0)
        session.commit() if commit else session.rollback()
    assert (index.count("kayak"), sql(path, "SELECT count(*) FROM notes")) == (commit, [(commit,)])
    assert index.check() == []


def test_a_failed_write_does_not_end_the_applications_transaction(engine, index, path):
    with engine.begin() as connection:
        connection.execute(sqlalchemy.insert(Note), {"text": "kayak"})
        with pytest.raises(DocumentError), index.using(connection).transaction() as joined:
            joined.add({"id": 1})
            joined.add({})
    assert (len(index), sql(path, "SELECT text FROM notes")) == (0, [("kayak",)])


def test_no_write_leaves_a_followed_table_stale(engine, index, path):
    sql(path, "INSERT INTO notes (id, text, secret, slug) VALUES (1, 'kayak', 'password', 'first')")
    index.follow(Note, ["text", "edited"])
    assert (found(index, "kayak"), found(index, "password")) == ({"1"}, set())
    with Session(engine) as session:
        session.add(Folder(id=1))
        session.flush()
        session.add(Note(id=2, folder=1, text="canoe", edited=datetime(2024, 5, 1)))
        assert found(index.using(session), "canoe") == {"2"}
        session.execute(update(Note).values(text=Note.text + " paddle"))
        session.commit()
        assert found(index, "paddle", where={"edited": {"gte": "2024"}}) == {"2"}
        session.execute(sqlalchemy.delete(Folder))
        session.commit()
    assert found(index, "paddle") == {"1"}
    sql(path, "INSERT OR REPLACE INTO notes (id, text, slug) VALUES (3, 'raft', 'first')")
    sql(path, "UPDATE notes SET id = 4")
    assert list(index) == [{"id": 4, "text": "raft", "edited": None}]
    index.unfollow(Note)
    assert (len(index), sql(path, "SELECT name FROM sqlite_master WHERE type = 'trigger'")) == (0, [])


def test_a_table_that_a_migration_rebuilt_is_caught_up_with(index, path):
    sql(path, "INSERT INTO notes (id, text) VALUES (1, 'kayak')")
    index.follow("notes", ["text"], prefix="note ")
    sql(path, "DROP TABLE notes")
    sql(path, "CREATE TABLE notes AS SELECT 2 AS id, 'kayak' AS text")
    with Index(path) as by_path:
        assert found(by_path, "kayak") == {"note 2"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"table": "nots"}, "no table 'nots'"),
        ({"columns": ["txet"]}, "no column 'txet'"),
        ({"key": "text"}, "unique"),
        ({"prefix": None}, "prefix is text"),
    ],
)
def test_what_cannot_be_followed_is_named(index, arguments, cause):
    with pytest.raises(OptionError, match=cause):
        index.follow(**{"table": Note, "columns": ["text"]} | arguments)


def test_the_application_keeps_what_is_its_own(engine, path):
    sql(path, "PRAGMA user_version = 7")
    with Index(engine) as index:
        index.add_many({"id": at, "text": f"w{at}"} for at in range(3000))
        index.delete_many(range(3000))
        index.optimize()
    pragmas = [sql(path, f"PRAGMA {name}")[0][0] for name in ("journal_mode", "application_id", "user_version")]
    assert pragmas == ["delete", 0, 7]
    assert sql(path, "PRAGMA freelist_count")[0][0] > 0
    with engine.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts={"include_name": include_name}), Base.metadata)
            == []
        )


@pytest.mark.parametrize("pool", [sqlalchemy.StaticPool, sqlalchemy.SingletonThreadPool])
def test_an_in_memory_engine(pool):
    engine = sqlalchemy.create_engine("sqlite://", poolclass=pool)
    Base.metadata.create_all(engine)
    with Index(engine) as index, Session(engine) as session:
        index.follow(Note, ["text"])
        session.add(Note(text="kayak"))
        session.flush()
        index.search("kayak")
        session.commit()
        assert (index.count("kayak"), session.query(Note).count()) == (1, 1)


def test_a_deleted_row_leaves_the_index_without_a_search(engine, path):
    sql(path, "INSERT INTO notes (id, text) VALUES (1, 'quokka')")
    with Index(engine) as index:
        index.follow(Note, [Note.text])
        with pytest.raises(DocumentError, match="delete its row"):
            index.delete(1)
        with pytest.raises(OptionError, match="collide"):
            index.follow(Folder, ["id"])
        sql(path, "DELETE FROM notes")
    assert sql(path, "SELECT * FROM bm25db_words") == []


def test_odd_tables_and_cells_are_followed(path):
    sql(path, "CREATE TABLE pages (id INTEGER PRIMARY KEY, slug, day DATE)")
    sql(path, "CREATE UNIQUE INDEX slugs ON pages (lower(slug))")
    converting = {"detect_types": sqlite3.PARSE_DECLTYPES}
    with Index(
        sqlalchemy.create_engine(f"sqlite:///{path}", connect_args=converting, poolclass=sqlalchemy.NullPool)
    ) as index:
        index.follow("pages", ["slug", "day"])
        sql(path, "INSERT INTO pages VALUES (1, 'Kayak', NULL), (2, CAST(x'636174ff' AS TEXT), NULL)")
        assert found(index, "kayak cat") == {"1", "2"}
        sql(path, "INSERT OR REPLACE INTO pages VALUES (3, 'kayak', '2024-01-31')")
        assert [hit.document for hit in index.search("kayak")] == [{"id": 3, "slug": "kayak", "day": date(2024, 1, 31)}]


def test_writing_from_a_flush_event(engine, index):
    with Session(binds={Base: engine}) as session:
        sqlalchemy.event.listen(session, "after_flush", lambda *_: index.using(session).add({"id": 1}))
        session.add(Note(text="kayak"))
        session.commit()
        with index.transaction(), pytest.raises(OptionError, match="cannot join another transaction"):
            index.using(session).add({"id": 2})
    assert list(index) == [{"id": 1}]


def test_a_logged_search_outlives_the_session_that_made_it(engine, index):
    index.add({"id": 1, "text": "kayak"})
    index.log.enable()
    with Session(engine) as session:
        session.add(Note(text="never committed"))
        request = index.using(session).search("kayak").request_id
    index.log.feedback(request, 1)
    assert [entry["hits"][0]["clicked"] for entry in index.log] == [True]
