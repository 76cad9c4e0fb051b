"""Followed tables with rows that cannot be indexed, columns with two names, and unusual unique indexes."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from bm25db import Index, OptionError
from bm25db.document import records
from bm25db.store.tables.state import MAX_FIELDS
from tests.helpers import found, sql


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str] = mapped_column("body")


@pytest.fixture
def engine(path):
    engine = sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool)
    Base.metadata.create_all(engine)
    sql(path, "INSERT INTO notes VALUES ('a', 'kayak')")
    return engine


@pytest.fixture
def index(engine):
    with Index(engine) as index:
        index.follow("notes", ["body"])
        yield index


def test_a_key_that_is_too_long_is_set_aside_until_its_row_goes(index, path):
    sql(path, "INSERT INTO notes VALUES (?, 'kayak'), ('b', 'kayak')", "x" * 5000)
    assert (found(index, "kayak"), len(index), index.stats()["documents"]) == ({"a", "b"}, 2, 2)
    [problem] = index.check()
    assert "'xxx" in problem and "4096 characters" in problem
    with Index(path, readonly=True) as reader:
        assert len(list(reader)) == 2
    sql(path, "DELETE FROM notes WHERE length(id) > 1")
    assert (len(index), index.check()) == (2, [])


def test_keys_that_are_not_valid_text_are_indexed(index, path):
    sql(path, "INSERT INTO notes VALUES (?, 'kayak'), (CAST(x'61ff' AS TEXT), 'kayak')", "a\0b")
    assert index.count("kayak") == 3
    sql(path, "DELETE FROM notes WHERE id != 'a'")
    assert (found(index, "kayak"), index.check()) == ({"a"}, [])


def test_a_row_that_grew_too_large_leaves_no_stale_document(index, path, monkeypatch):
    monkeypatch.setattr(records, "MAX_BYTES", 1000)
    sql(path, "UPDATE notes SET body = ?", "canoe " * 200)
    assert index.get("a") is None
    assert "larger than" in index.check()[0]
    sql(path, "UPDATE notes SET body = 'canoe'")
    assert (found(index, "canoe"), index.check()) == ({"a"}, [])


@pytest.mark.parametrize("unfollow", [False, True])
def test_a_row_waits_for_its_id(index, path, unfollow):
    index.add({"id": "b", "body": "help"})
    sql(path, "INSERT INTO notes VALUES ('b', 'kayak')")
    assert (found(index, "kayak"), found(index, "help")) == ({"a"}, {"b"})
    assert "'b': not indexed: the id is another document's" in index.check()[0]
    if unfollow:
        index.unfollow("notes")
        assert sql(path, "SELECT * FROM bm25db_marks") == []
    index.delete("b")
    assert (found(index, "kayak"), index.check()) == (set() if unfollow else {"a", "b"}, [])


def test_a_row_waits_for_room_among_the_fields(engine):
    with Index(engine) as index:
        index.add({"id": "wide"} | {f"key{at}": "word" for at in range(MAX_FIELDS)})
        index.follow("notes", ["body"])
        assert len(index) == 1
        assert "searched fields" in index.check()[0]
        index.rebuild(fields=["body"])
        assert (found(index, "kayak"), index.check()) == ({"a"}, [])


def embedder(texts):
    if "poison" in texts:
        raise RuntimeError("no such luck")
    return [[1, len(text)] for text in texts]


def test_a_failing_embedder_costs_one_row_its_vector(index, path):
    index.embed(embedder)
    sql(path, "INSERT INTO notes VALUES ('b', 'poison'), ('c', 'canoe')")
    assert (found(index, "poison", mode="keyword"), found(index, "boat", mode="semantic")) == ({"b"}, {"a", "c"})
    [problem] = index.check()
    assert "'b'" in problem and "no such luck" in problem


@pytest.mark.parametrize("remedy", ["embed", "follow", "another row"])
def test_a_row_that_came_without_the_embedder_gets_its_vector_later(index, engine, path, remedy):
    index.embed(embedder)
    sql(path, "INSERT INTO notes VALUES ('b', 'canoe')")
    with Index(engine) as without:
        assert found(without, "canoe", mode="keyword") == {"b"}
        assert "`embedder`" in without.check()[0]
    {
        "embed": index.embed,
        "follow": lambda: index.follow("notes", ["body"]),
        "another row": lambda: sql(path, "UPDATE notes SET body = 'raft' WHERE id = 'a'"),
    }[remedy]()
    assert (found(index, "boat", mode="semantic"), index.check()) == ({"a", "b"}, [])


@pytest.mark.parametrize(
    ("fields", "column", "key"),
    [
        (["text"], "text", "text"),
        (["text"], Note.text, "text"),
        (None, "text", "text"),
        (None, "body", "body"),
        (["body"], "text", "body"),
    ],
)
def test_a_column_has_the_name_that_the_caller_used(engine, fields, column, key):
    with Index(engine, fields=fields) as index:
        for _ in range(2):
            index.follow(Note, [column])
            assert [hit.document for hit in index.search("kayak")] == [{"id": "a", key: "kayak"}]


def test_a_column_that_is_followed_under_its_own_name_keeps_it(index):
    index.follow(Note, ["text"])
    assert found(index, "kayak", where={"body": "kayak"}) == {"a"}


@pytest.mark.parametrize(
    "unique",
    [
        "(slug) WHERE gone IS NULL",
        "(slug /* where */) where (pages.gone IS NULL OR gone = ') WHERE --') AND team = 1 -- the live ones",
        "(team, lower(slug))",
        "(lower(slug), team) WHERE gone IS NULL",
    ],
)
@pytest.mark.parametrize("key", ["INTEGER", "TEXT COLLATE NOCASE"])
def test_a_unique_index_keeps_inserts_cheap_and_replacements_seen(engine, path, unique, key):
    sql(path, f"CREATE TABLE pages (id {key} PRIMARY KEY, code UNIQUE, slug, team DEFAULT 1, gone, text DEFAULT 'a')")
    sql(path, f'CREATE UNIQUE INDEX "where" ON pages {unique}')

    def steps_to_insert(numbers):
        steps = []
        with closing(sqlite3.connect(path)) as db, db:
            db.set_progress_handler(lambda: steps.append(1), 10)
            db.executemany("INSERT INTO pages (id, code, slug) VALUES (?, ?, ?)", [(at, at, at) for at in numbers])
        return len(steps)

    with Index(engine) as index:
        index.follow("pages", ["text"], key="code")
        first, second = steps_to_insert(range(200)), steps_to_insert(range(200, 400))
        assert second < 1.2 * first
        assert len(index) == 400
        sql(path, "INSERT OR REPLACE INTO pages (id, code, slug) VALUES (400, 400, 0)")
        assert (index.get(0), len(index)) == (None, 400)
        sql(path, "UPDATE OR REPLACE pages SET slug = 1 WHERE code = 2")
        assert (index.get(1), len(index)) == (None, 399)


def test_a_searcher_is_told_of_rows_that_cannot_be_indexed(index, path, run):
    assert index.search("kayak").set_aside == 0
    sql(path, "INSERT INTO notes VALUES (?, 'kayak')", "x" * 5000)
    assert index.search("kayak").set_aside == index.search("canoe", wait=False).set_aside == 1
    assert "cannot be indexed: 1" in run("search", path, "kayak").err
    sql(path, "DELETE FROM notes WHERE length(id) > 1")
    assert index.search("kayak").set_aside == 0


@pytest.mark.parametrize(
    "declared",
    [
        "DATETIME DEFAULT CURRENT_TIMESTAMP",
        "TEXT DEFAULT current_timestamp",
        "TIMESTAMP DEFAULT (datetime('now'))",
        "DEFAULT (datetime())",
        "TEXT DEFAULT (strftime('%Y-%m-%dT%H:%M:%f', 'now'))",
    ],
)
@pytest.mark.parametrize("stored_timezone", [None, "Asia/Tokyo"])
def test_a_time_that_sqlite_fills_in_is_utc(index, path, declared, stored_timezone):
    sql(path, f"CREATE TABLE log (id INTEGER PRIMARY KEY, made {declared})")
    sql(path, "INSERT INTO log DEFAULT VALUES")
    index.follow("log", ["made"], prefix="log ", stored_timezone=stored_timezone)
    now, hour = datetime.now(UTC), timedelta(hours=1)
    for zone in "America/New_York", "Asia/Tokyo":
        assert index.count(where={"made": {"gt": now - hour, "lt": now + hour}}, timezone=zone) == 1


@pytest.mark.parametrize("filler", [{"default": sqlalchemy.func.now()}, {"onupdate": sqlalchemy.func.datetime("now")}])
def test_a_time_that_sqlalchemy_has_sqlite_fill_in_is_utc(index, engine, filler):
    key, made = sqlalchemy.Column("id", sqlalchemy.Integer, primary_key=True), sqlalchemy.DateTime
    log = sqlalchemy.Table("log", sqlalchemy.MetaData(), key, sqlalchemy.Column("made", made, **filler))
    with engine.begin() as connection:
        log.create(connection)
        connection.execute(log.insert().values(id=1))
        connection.execute(log.update().values(id=1))
    index.follow(log, ["made"], prefix="log ")
    assert index.get("log 1")["made"].utcoffset() == timedelta()


def test_stored_timezone_declares_the_zone_of_other_times(index, path):
    sql(path, "CREATE TABLE log (id INTEGER PRIMARY KEY, due DATETIME DEFAULT (datetime('now', 'localtime')), a, b)")
    sql(path, "INSERT INTO log VALUES (1, '2024-07-01 12:00:00', '2024-01-01 12:00:00', '2024-01-01T12:00Z')")
    index.follow("log", ["due"], prefix="log ")
    assert index.get("log 1")["due"] == datetime(2024, 7, 1, 12)
    for zone, summer, winter in ("Europe/Paris", 10, "+01:00"), (UTC, 12, "+00:00"), ("-03:00", 15, "-03:00"):
        index.follow("log", ["due", "a", "b"], prefix="log ", stored_timezone=zone)
        due, a, b = datetime(2024, 7, 1, summer, tzinfo=UTC), f"2024-01-01 12:00:00{winter}", "2024-01-01T12:00Z"
        assert index.get("log 1") == {"id": "log 1", "due": due, "a": a, "b": b}
    with pytest.raises(OptionError, match="stored_timezone"):
        index.follow("log", ["due"], prefix="log ", stored_timezone="Atlantis")


@pytest.mark.parametrize(
    ("declared", "cell", "value"),
    [
        ("JSONB", b"\xcc\x0c\x17a\x9b\x57kayak\x131\x00", {"a": ["kayak", 1, None]}),
        ("BLOB", b"\x8c\x17a\x57kayak", {"a": "kayak"}),
        ("JSON", b"\xbb\x01\x02\x440x1F\x35-.5", [True, False, 31, -0.5]),
        ("JSONB", b"\x88\\u00e9\\n", "é\n"),
        ("JSONB", b"\xa9\\x41\\'\"\\\\x", "A'\"\\x"),
        ("JSONB", b"\xd7\x01\x00" + b"k" * 256, "k" * 256),
        ("JSONB", '{"a": 1}', {"a": 1}),
        ("JSON", b'{"a":12}', {"a": 12}),
        ("JSONB", b"\x8c\x17a\x57kay", "8c1761576b6179"),
        ("BLOB", b"\x89PNG", "89504e47"),
        ("DATETIME", 1700000000, 1700000000),
    ],
)
def test_binary_json_is_read_and_a_cell_of_another_type_is_kept(index, path, declared, cell, value):
    sql(path, f"CREATE TABLE data (id INTEGER PRIMARY KEY, cell {declared})")
    sql(path, "INSERT INTO data VALUES (1, ?)", cell)
    index.follow("data", ["cell"], prefix="data ")
    assert index.get("data 1")["cell"] == value


@pytest.mark.skipif(sqlite3.sqlite_version_info < (3, 45), reason="this SQLite has no JSONB")
def test_the_binary_json_that_sqlite_writes_is_read(index, path):
    text = r"""{a: [1, -0x1f, +2, 1., 2e3, true, null, {}], 'b"': 'é\n\x41\'', c: "\ud83d\ude00", d: "%s"}""" % (
        "k" * 300
    )
    sql(path, "CREATE TABLE data (id INTEGER PRIMARY KEY, cell JSONB)")
    sql(path, "INSERT INTO data VALUES (1, jsonb(?))", text)
    index.follow("data", ["cell"], prefix="data ")
    assert index.get("data 1")["cell"] == json.loads(sql(path, "SELECT json(cell) FROM data")[0][0])


def test_a_table_of_another_schema_is_not_taken_from_main(index):
    archived, own = (Note.__table__.to_metadata(sqlalchemy.MetaData(), schema=name) for name in ("archive", "main"))
    for refused in lambda: index.follow(archived, ["body"]), lambda: index.unfollow(archived):
        with pytest.raises(OptionError, match="schema 'archive'"):
            refused()
    with pytest.raises(OptionError, match=r"needs a select of notes\.id"):
        index.search("kayak", within=sqlalchemy.select(archived.c.id))
    index.follow(own, ["body"])
    assert found(index, "kayak", within=sqlalchemy.select(own.c.id)) == {"a"}


def test_a_relationship_into_another_schema_is_refused(index, path):
    class Models(DeclarativeBase):
        pass

    class Archived(Models):
        __tablename__, __table_args__ = "notes", {"schema": "archive"}
        id: Mapped[str] = mapped_column(primary_key=True)
        body: Mapped[str]

    class Link(Models):
        __tablename__ = "links"
        id: Mapped[int] = mapped_column(primary_key=True)
        note_id: Mapped[str] = mapped_column(sqlalchemy.ForeignKey("archive.notes.id"))
        note: Mapped[Archived] = relationship()

    sql(path, "CREATE TABLE links (id INTEGER PRIMARY KEY, note_id TEXT)")
    with pytest.raises(OptionError, match="schema 'archive'"):
        index.follow(Link, ["note.body"], prefix="link ")
    Models.registry.dispose()  # Other tests look for the one class that maps "notes".
