"""Followed tables with rows that cannot be indexed, columns with two names, and unusual unique indexes."""

import sqlite3
from contextlib import closing

import pytest
import sqlalchemy
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from bm25db import Index, records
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
