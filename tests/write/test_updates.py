from datetime import UTC, date, datetime

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from bm25db import DocumentError, Index
from tests.helpers import found, ids, scores, sql

BOOK = "Call me a kayak. " * 2000
VALUES = [
    None,
    True,
    False,
    0,
    1,
    1.0,
    7,
    2**70,
    date(2024, 5, 1),
    datetime(2024, 5, 1, tzinfo=UTC),
    [1, 7],
    {"n": 7},
    "a",
    "B",
    BOOK,
]


@pytest.mark.parametrize("how", ["update", "add"])
def test_a_flag_changes_neither_postings_nor_the_long_text(index, path, how):
    book = {"id": "book", "title": "Kayaks", "text": BOOK, "read": False}
    index.add(book)
    before = [sql(path, f"SELECT * FROM bm25db_{table}") for table in ("postings", "bodies")]
    changes = {"read": True, "opened": date(2024, 5, 1), "times": 41}
    index.update("book", changes) if how == "update" else index.add(book | changes)
    assert [sql(path, f"SELECT * FROM bm25db_{table}") for table in ("postings", "bodies")] == before
    assert index.get("book") == book | changes
    assert found(index, "kayak 41", match="all", where={"read": True, "opened": "2024"}) == {"book"}
    assert index.check() == []


def test_updates_in_any_order_give_a_fresh_index(tiny):
    change = st.tuples(st.integers(0, 11), st.dictionaries(st.sampled_from(["x", "y"]), st.sampled_from(VALUES)))

    @settings(max_examples=settings().max_examples // 4)
    @given(st.lists(st.lists(change, max_size=5), max_size=5), st.booleans())
    def check(commits, named):
        model = {at: {"id": at, "text": "kayak " * at, "x": VALUES[at]} for at in range(12)}
        with (
            Index(":memory:", ["text"] if named else None) as index,
            Index(":memory:", ["text"] if named else None) as fresh,
        ):
            index.add_many(model.values())
            for changes in commits:
                index.search(where={}, facets=["x", "y"])  # Fills the caches.
                index.update_many(changes)
                for id, values in changes:
                    model[id] |= values
            fresh.add_many(model.values())
            assert (list(index), index.check()) == (list(fresh), [])
            assert scores(index.search("kayak 7", limit=None)) == scores(fresh.search("kayak 7", limit=None))
            for where in {"x": 1}, {"y": {"exists": True}}, {"x.n": 7}, {"y": {"gte": "2024"}}, {"x": BOOK}:
                assert found(index, where=where) == found(fresh, where=where)
            assert index.ids(sort=["-x", "y", "id"]) == fresh.ids(sort=["-x", "y", "id"])

    check()


def test_a_replaced_value_leaves_the_file(path):
    with Index(path, ["text"]) as index:
        index.add({"id": 1, "text": "kayak", "pin": "zq7x"})
        index.update(1, {"pin": None})
    assert b"zq7x" not in path.read_bytes()


def test_the_id_of_a_split_document_stands_for_its_passages(index):
    index.add_many([{"id": "long", "text": " ".join(f"w{at}" for at in range(50))}], passages=20)
    index.update("long", {"read": True})
    assert index.count(where={"read": True}) == len(index) == 3
    for values in {"text": "short"}, {"summary": "Every passage would copy this. " * 50}:
        with pytest.raises(DocumentError, match="split into passages"):
            index.update("long", values)


def test_a_vector_follows_only_its_text(path):
    embedded = []
    with Index(path) as index:
        index.add({"id": 1, "text": "kayak"})
        index.embed(lambda texts: embedded.extend(texts) or [[len(text), 1] for text in texts])
        embedded.clear()
        index.update(1, {"read": True})
        index.update(1, {"text": "canoe"})
        assert (embedded, ids(index.search(vector=[1, 1]))) == (["canoe"], ["1"])


@pytest.mark.parametrize(
    ("id", "values", "cause"),
    [
        ("absent", {"x": 1}, "no document 'absent'"),
        ("a", {"id": "b"}, "cannot change the id"),
        ("a", {"x": object()}, "cannot be stored"),
        ("a", "read", "are a mapping"),
        ("notes/n.txt", {"x": 1}, "belongs to notes"),
    ],
)
def test_a_bad_update_changes_nothing(texts, tmp_path, id, values, cause):
    index = texts(a="kayak", ok="canoe")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/n.txt").write_text("tide")
    index.sync(tmp_path / "notes", name="notes")
    with pytest.raises(DocumentError, match=cause):
        index.update_many({"ok": {"x": 1}, id: values})
    assert not index.count(where={"x": 1})


def test_a_few_updates_leave_the_column_until_closing(path):
    with Index(path, fields=["text"]) as index:
        index.add_many({"id": at, "text": "kayak", "shelf": f"s{at}"} for at in range(300))
        before = sql(path, "SELECT token FROM bm25db_columns")
        for shelf in "top", ["top", "low"]:
            index.update(7, {"shelf": shelf})
            assert [hit.id for hit in index.search("kayak", where={"shelf": "top"})] == ["7"]
        index.update(8, {"shelf": None})
        assert not index.search("kayak", where={"shelf": ["s7", "s8"]})
        assert sql(path, "SELECT token FROM bm25db_columns") == before
        assert not index.check()
    assert not sql(path, "SELECT * FROM bm25db_corrections")
    stored = b"".join(zstandard.decompress(data) for (data,) in sql(path, "SELECT data FROM bm25db_columns"))
    assert b"\xa2s9" in stored
    assert b"\xa2s7" not in stored


def test_a_column_follows_the_length_of_its_values(path):
    with Index(path, fields=["text"]) as index:
        index.add_many({"id": at, "text": "kayak", "note": None} for at in range(300))
        for note, long in ("long " * 60, 1), ("short", 0):
            index.update_many({at: {"note": f"{note}{at}"} for at in range(300)})
            assert sql(path, "SELECT long FROM bm25db_columns WHERE key = 'note'") == [(long,)]
            assert [hit.id for hit in index.search("kayak", where={"note": f"{note}7"})] == ["7"]
            assert not index.check()


def test_documents_that_grow_large_leave_their_block(path):
    with Index(path, fields=["text"]) as index:
        index.add_many({"id": at, "text": "kayak"} for at in range(60))
        index.update_many({at: {"note": "long " * 600} for at in range(60)})
        assert sql(path, "SELECT count(*) FROM bm25db_blocks") == [(60,)]
        assert not index.check()
