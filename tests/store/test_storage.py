"""What is read and what is kept, seen from outside the index."""

import random
import re
import sqlite3
import subprocess
import sys
import tracemalloc

import pytest
import sqlalchemy
import zstandard

from bm25db import Index, OptionError
from tests.helpers import found, ids, sql


def test_a_search_reads_only_its_own_terms_postings(path, tiny):
    engine, statements = sqlalchemy.create_engine(f"sqlite:///{path}"), []
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.set_trace_callback(statements.append))
    with Index(engine) as index:
        index.add_many({"id": at, "text": f"kayak paddle w{at} w{at % 3}"} for at in range(30))
        statements.clear()
        assert index.search('"paddle w7" w2')
    engine.dispose()
    read = set()
    for statement in statements:
        if "bm25db_postings" in statement:
            read.update(sql(path, re.sub("^SELECT .*", "SELECT bm25db_postings.key & 0xFFFFFFFF", statement)))
            assert not any("SCAN bm25db_postings" in step[-1] for step in sql(path, f"EXPLAIN QUERY PLAN {statement}"))
    assert read == set(sql(path, "SELECT id FROM bm25db_words WHERE word IN ('paddle', 'w7', 'w2')"))


def test_endless_edits_grow_neither_the_file_nor_the_segments(index):
    chance = random.Random(0)

    def edit(ids):
        index.add_many({"id": id, "text": " ".join(f"w{chance.randrange(10**6)}" for _ in range(40))} for id in ids)
        return index.stats()

    edit(range(200))
    early, late = ([edit(chance.sample(range(200), 5)) for _ in range(150)] for _ in range(2))
    assert late[-1]["bytes"] <= 1.1 * early[-1]["bytes"]
    assert max(stats["segments"] for stats in early + late) <= 12
    index.delete_many(range(190))
    index.optimize()
    stats = index.stats()
    assert (stats["segments"], stats["deleted"], stats["bytes"] < late[-1]["bytes"] / 4) == (1, 0, True)


def test_a_large_merge_takes_many_commits_and_changes_no_answer(path, tiny):
    chance, model = random.Random(0), {}
    states = set()
    for commit in range(70):
        with Index(path) as index:
            id = chance.randrange(14)
            if id in model and commit % 3 == 0:
                index.update(id, {"stars": commit})
                model[id]["stars"] = commit
            else:
                model[id] = {"id": id, "text": " ".join(f"w{chance.randrange(40)}" for _ in range(9)), "stars": 0}
                index.add(model[id])
            assert found(index, "w1* w7", where={"stars": {"gt": 0}}) == {
                str(one["id"]) for one in model.values() if one["stars"] and re.search(r"w1|w7\b", one["text"])
            }
            assert index.check() == []
        states.update(
            sql(path, "SELECT json_type(data, '$.merge'), json_array_length(data, '$.discarded') > 0 FROM bm25db_state")
        )
    assert states >= {("object", 0), ("null", 1)}


def everything_in(folder):
    """The bytes of all files, and of every compressed frame in them, in live pages or free ones."""
    data = b"".join(file.read_bytes() for file in folder.iterdir())
    for start in re.finditer(re.escape(zstandard.FRAME_HEADER), data):
        try:
            yield zstandard.ZstdDecompressor().decompressobj().decompress(data[start.start() :])
        except zstandard.ZstdError:
            continue
    yield data


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize(
    "remove", [lambda index: index.delete("xylophone"), lambda index: index.add({"id": "xylophone"})]
)
def test_deleted_means_gone(path, journal, remove):
    with Index(path, journal=journal) as index:
        index.add_many(
            [
                *({"id": at, "title": "note"} for at in range(50)),
                {"id": "xylophone", "title": "Quokka note", "wombat": 1},
            ]
        )
    assert all(word in b"".join(everything_in(path.parent)) for word in (b"Quokka", b"quokka", b"wombat"))
    with Index(path, readonly=True) as bystander:
        assert len(bystander) == 51
        with Index(path) as index:
            remove(index)
            kept = "xylophone" in index
            assert (found(index, "quokka quok* quoka~"), index.suggest("q"), index.correct("quoka")) == (
                set(),
                [],
                None,
            )
            assert index.search(where={}, facets="title").facets["title"] == {"note": 50}
    left = b"".join(everything_in(path.parent)).lower()
    assert (b"quokka" in left, b"wombat" in left, b"xylophone" in left) == (False, False, kept)


def test_deleted_text_is_in_no_backup_and_does_not_outlast_a_killed_writer(tmp_path):
    program = "import os, sys, bm25db; index = bm25db.Index(sys.argv[1]); index.delete('x'); os._exit(0)"
    (copies := tmp_path / "copies").mkdir()
    (home := tmp_path / "home").mkdir()
    with Index(home / "index.db") as index:
        index.add_many([*({"id": at, "title": "note"} for at in range(50)), {"id": "x", "title": "quokka"}])
    subprocess.run([sys.executable, "-c", program, home / "index.db"], check=True)
    with Index(home / "index.db") as index:
        index.backup(copies / "copy.db")
    assert b"quokka" not in b"".join([*everything_in(home), *everything_in(copies)])


def is_open(db):
    try:
        db.cursor()
    except sqlite3.ProgrammingError:
        return False
    return True


def test_the_pragmas_that_safety_rests_on(path, monkeypatch):
    connections, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connections.append(connect(*a, **k)) or connections[-1])
    with Index(path) as index:
        assert len(index) == 0
        writer, reader = filter(is_open, connections)
        names = "journal_mode", "synchronous", "fullfsync", "secure_delete", "mmap_size", "foreign_keys"
        assert [writer.execute(f"PRAGMA {name}").fetchone()[0] for name in names] == ["wal", 2, 1, 1, 0, 0]
        assert reader.execute("PRAGMA query_only").fetchone() == (1,)


def test_few_variables_are_enough(path, monkeypatch):
    """Most builds of SQLite allow far fewer than Debian's."""

    def connect(*arguments, real=sqlite3.connect, **options):
        db = real(*arguments, **options)
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return db

    monkeypatch.setattr(sqlite3, "connect", connect)
    with Index(path) as index:
        index.add_many({"id": at, "text": f"w{at}"} for at in range(3000))
        assert len(index.search("w*", limit=3000)) == index.delete_many(range(3000)) == 3000


def test_the_journal_mode_is_remembered_and_can_change(path):
    Index(path, journal="delete").close()
    with Index(path) as index:
        index.add({"id": 1})
    assert sql(path, "PRAGMA journal_mode") == [("delete",)]
    Index(path, journal="wal").close()
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("notes", ["LL", "LLL", "LLS", "LML", "SLL"])
@pytest.mark.parametrize("other", ["short", "y " * 5000], ids=["short", "long"])
def test_versions_in_one_commit_while_an_unsearched_text_grows_long(path, notes, other):
    texts = {"S": "brief", "L": "x " * 5000, "M": "z " * 5000}
    first = {"id": 1, "text": "kayak", "note": "short", "other": other}
    versions = [first | {"note": texts[note], "n": at} for at, note in enumerate(notes)]
    with Index(path, fields=["text"]) as index:
        index.add(first)
        index.add_many(versions)
        assert (index.get(1), index.check()) == (versions[-1], [])
        assert index.count(where={"note": versions[-1]["note"], "n": len(notes) - 1}) == 1


def test_the_memory_budget_bounds_what_searches_keep_and_changes_no_answer(path):
    chance = random.Random(0)
    words = [f"w{number}x" for number in range(60)]
    with Index(path) as index:
        index.add_many({"id": id, "text": " ".join(chance.sample(words, 30)), "n": id} for id in range(6000))

    def searched(memory):
        with Index(path, memory=memory) as index:
            index.search("w0x", snippets=True, where={"n": {"gt": 5}})
            tracemalloc.start()
            pages = [ids(index.search(f'"{word} w1x" {word}', where={"n": {"gt": 5}})) for word in words]
            kept = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
        return pages, kept

    (small_pages, small), (large_pages, large) = searched(1), searched(320)
    assert small_pages == large_pages and small < 1 << 20 < large / 2


@pytest.mark.parametrize("memory", [-1, "lots", None, float("nan")])
def test_a_budget_is_a_number(path, memory):
    with pytest.raises(OptionError, match="memory"):
        Index(path, memory=memory)
    assert not path.exists()


def test_a_filter_on_long_texts_is_not_worked_out_again_when_they_pass_the_budget(path, monkeypatch):
    monkeypatch.setattr("bm25db.store.postings.segments.MAX_DOCUMENTS", 40)
    engine, statements = sqlalchemy.create_engine(f"sqlite:///{path}"), []
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.set_trace_callback(statements.append))
    with Index(engine, memory=1) as index:
        index.add_many({"id": at, "text": f"{at} " + "kayak " * 100} for at in range(400))
        assert index.count(where={"text": {"prefix": "39"}}) == 11
        statements.clear()
        assert index.count(where={"text": {"prefix": "39"}}) == 11
        assert not [statement for statement in statements if "bm25db_blocks" in statement]
    engine.dispose()
