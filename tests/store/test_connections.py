"""An index on the application's own `sqlite3` connection, or on SQLCipher."""

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy

from bm25db import BusyError, Index, OptionError, StorageError
from tests.helpers import sql

NOTES = "CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)"
MODES = [{"isolation_level": level} for level in ("", "IMMEDIATE", None)]
MODES += [{"autocommit": True}, {"autocommit": False}] if sys.version_info >= (3, 12) else []


@pytest.fixture
def db(path):
    with closing(sqlite3.connect(path, check_same_thread=False)) as db:
        db.execute(NOTES)
        yield db


def end(db, how):
    if getattr(db, "autocommit", None) is not True:
        getattr(db, how)()
    elif db.in_transaction:
        db.execute(how)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_the_index_joins_the_connections_transaction(path, mode):
    with closing(sqlite3.connect(path, **mode)) as db, Index(db) as index:
        db.execute(NOTES)
        index.follow("notes", ["text"])
        end(db, "commit")
        for how, kept in ("rollback", []), ("commit", ["1", "help"]):
            if mode in ({"isolation_level": None}, {"autocommit": True}):
                db.execute("BEGIN")
            index.add({"id": "help", "text": "kayak"})
            db.execute("INSERT INTO notes VALUES (1, 'kayak')")
            assert sorted(index.ids("kayak")) == ["1", "help"] and db.in_transaction
            end(db, how)
            assert sorted(index.ids("kayak")) == kept
            end(db, "commit")
        assert index.check() == []
    with Index(path) as other:
        assert other.count("kayak") == 2


def test_only_a_write_that_was_asked_for_leaves_a_transaction_open(db, path, tmp_path):
    with Index(db) as index:
        assert not db.in_transaction
        index.follow("notes", ["text"])
        db.commit()
        for call in index.search, index.check, index.optimize, lambda: index.backup(tmp_path / "copy"), index.close:
            sql(path, "REPLACE INTO notes VALUES (1, random())")
            call()
            assert not db.in_transaction


def test_the_applications_factories_and_converters_change_nothing_and_stay(path, monkeypatch):
    for name in "TEXT", "INTEGER", "BLOB":
        monkeypatch.setitem(sqlite3.converters, name, lambda data: [data])
    with closing(sqlite3.connect(path, detect_types=sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES)) as db:
        db.row_factory, db.text_factory = lambda cursor, row: {"row": row}, bytes
        db.create_function("regexp", 2, lambda pattern, text: 7)
        db.execute(NOTES)
        with Index(db) as index:
            index.follow("notes", ["text"])
            db.execute("INSERT INTO notes VALUES (1, 'café kayak')")
            index.add_many({"id": f"n{number}", "text": f"kayak word{number}"} for number in range(300))
            with index.transaction():
                index.delete("n7")
                assert db.execute("SELECT 'a', 1 REGEXP 1, id FROM notes").fetchall() == [{"row": (b"a", 7, [b"1"])}]
            assert [hit.document for hit in index.search("cafe")] == [{"id": 1, "text": "café kayak"}]
            db.commit()
            index.optimize()
            assert (index.count("kayak"), index.check()) == (300, [])


def test_using_takes_a_connection_of_the_same_database_only(db, path, tmp_path):
    engine = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=str(path)))
    with Index(engine) as index:
        index.follow("notes", ["text"])
        db.execute("INSERT INTO notes VALUES (1, 'kayak')")
        assert (index.using(db).ids("kayak"), index.ids("kayak")) == (["1"], [])
        db.rollback()
        with closing(sqlite3.connect(tmp_path / "other")) as other, pytest.raises(OptionError, match="that holds"):
            index.using(other).add({"id": 1})
    with Index(db) as index, engine.begin() as connection:
        index.using(connection).add({"id": "a", "text": "kayak"})
    engine.dispose()
    with closing(sqlite3.connect(":memory:")) as one, closing(sqlite3.connect(":memory:")) as two, Index(one) as index:
        assert index.using(one).count() == 0
        with pytest.raises(OptionError, match="that holds"):
            index.using(two).count()


def test_threads_take_turns_on_the_one_connection(db):
    db.isolation_level = None
    with Index(db) as index, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id: (index.add({"id": id, "text": "kayak"}), index.search("kayak")), range(40)))
        assert (index.count("kayak"), index.check()) == (40, [])


def test_a_connection_that_cannot_serve_is_a_storage_error(db, tmp_path):
    with closing(sqlite3.connect(":memory:")) as own, Index(own) as index, ThreadPoolExecutor(1) as pool:
        with pytest.raises(StorageError, match="same thread"):
            pool.submit(index.count).result()
        index.add({"id": 1})
        with pytest.raises(StorageError, match="commit first"):
            index.backup(tmp_path / "copy")
    index = Index(db)
    db.close()
    with pytest.raises(StorageError, match="closed database"):
        index.count()


def test_an_encrypted_database(path, tmp_path):
    sqlcipher = pytest.importorskip("sqlcipher3", reason="needs sqlcipher3")

    def engine(key):
        return sqlalchemy.create_engine(f"sqlite+pysqlcipher://:{key}@/{path}?kdf_iter=1")

    with Index(right := engine("secret"), timeout=0) as index, closing(sqlcipher.connect(str(path))) as db:
        index.add({"id": 1, "text": "kayak"})
        db.executescript("PRAGMA key='secret'; PRAGMA kdf_iter=1")
        index.using(db).add({"id": 2, "text": "kayak"})
        with pytest.raises(BusyError):
            index.add({"id": 3})
        db.commit()
        assert (index.count("kayak"), index.check()) == (2, [])
        with pytest.raises(StorageError, match="encrypted"):
            index.backup(tmp_path / "copy")
    with pytest.raises(StorageError, match=r"key is wrong|not a database"):
        Index(wrong := engine("guess"))
    right.dispose()
    wrong.dispose()
    assert list(tmp_path.glob("copy*")) == [] and b"kayak" not in path.read_bytes()
