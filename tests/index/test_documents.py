import io
from datetime import UTC, date, datetime, time

import numpy as np
import pytest

from bm25db import DocumentError, Index, RecordFile, StorageError
from tests.helpers import found, sql

EVERY_KIND = {
    "id": 7,
    "text": "naïve 猫 \0 '; DROP TABLE bm25db_terms; --",
    "numbers": [0, -1.5, 2**70, True, None],
    "dates": [date(2024, 2, 29), datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 1, tzinfo=UTC), time(9, 30)],
    "nested": {"$date": "2024-01-01"},
    "empty": {},
}


def nested(depth):
    return [nested(depth - 1)] if depth else []


def test_a_document_comes_back_as_it_went_in(index):
    index.add(EVERY_KIND)
    assert index.get(7) == index.get("7") == index.search("naive")[0].document == EVERY_KIND
    assert index.search("naive")[0].id == "7"
    assert (7 in index, "8" in index, index.get("8"), len(index)) == (True, False, None, 1)


def test_export_and_add_give_the_same_documents(index, tmp_path):
    index.add(EVERY_KIND)
    index.export(exported := io.StringIO())
    (tmp_path / "all.jsonl").write_text(exported.getvalue(), "utf-8")
    assert list(RecordFile(tmp_path / "all.jsonl")) == [EVERY_KIND]


def test_numpy_values_are_stored_as_plain_ones(index):
    index.add({"_id": np.int64(3), "size": np.float32(0.5), "flags": np.array([True])})
    assert index.get(np.int64(3)) == {"_id": 3, "size": 0.5, "flags": [True]}


def test_adding_replaces_the_whole_document(index):
    index.add({"id": 7, "title": "first", "text": "kayak"})
    changes = index.add_many([{"id": "7", "text": "canoe"}, {"id": 8}, {"id": 8}])
    assert (changes.added, changes.changed, changes.unchanged) == (1, 1, 1)
    assert (found(index, "first kayak"), found(index, "canoe")) == (set(), {"7"})


def test_an_unchanged_document_writes_nothing(index, path):
    index.add(EVERY_KIND)
    log = path.with_name(path.name + "-wal")
    before = log.stat().st_size, sql(path, "SELECT token FROM bm25db_state")
    index.add(EVERY_KIND)
    index.delete("absent")
    assert (log.stat().st_size, sql(path, "SELECT token FROM bm25db_state")) == before


def test_delete_tells_what_there_was(texts):
    index = texts(a="one", b="two", c="three")
    assert (index.delete("a"), index.delete("a"), index.delete_many(["b", "b", "x"])) == (True, False, 1)
    with pytest.raises(DocumentError, match="iterable of ids"):
        index.delete_many("cat")
    assert [document["id"] for document in index] == ["c"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"text": "x"}, "needs an 'id'"),
        ({"id": None}, "an id is"),
        ({"id": ""}, "an id is"),
        ({"id": 1.5}, "an id is"),
        ({"id": True}, "an id is"),
        ({"id": "\ud800"}, "an id is"),
        ("text", "a document is a mapping"),
        ({"id": "b", "size": float("inf")}, "'size', inf"),
        ({"id": "b", "blob": b"x"}, "'blob', a value of type bytes"),
        ({"id": "b", "tags": {"a"}}, "type set"),
        ({"id": "b", "text": "\ud800"}, "'b' cannot be stored"),
        ({"id": "b", 3: "x"}, "key 3 is not text"),
        ({"id": "b", "deep": nested(200)}, "nest more than 100"),
    ],
)
def test_a_bad_document_is_named_and_nothing_is_written(texts, tiny, bad, cause):
    index = texts(a="kept")
    with pytest.raises(DocumentError, match=cause):
        index.add_many([*({"id": number} for number in range(5000)), bad][-5000 if bad == "text" else -20 :])
    assert list(index) == [{"id": "a", "text": "kept"}]


def test_a_failed_write_inside_a_transaction_leaves_the_others(index):
    def failing():
        yield from ({"id": number, "text": "lost"} for number in range(9000))
        raise OSError

    with index.transaction():
        index.add({"id": "a", "text": "kept"})
        with pytest.raises(OSError):
            index.add_many(failing())
        index.add({"id": "b", "text": "kept"})
    assert found(index, "kept lost") == {"a", "b"}
    assert index.check() == []


def test_a_loop_over_the_index_may_write_to_it(index):
    index.add_many({"id": number, "text": "old"} for number in range(250))
    index.add_many(document | {"text": "new"} for document in index)
    assert (index.count("old"), index.count("new")) == (0, 250)


def test_passages_are_replaced_and_deleted_with_their_parent(index):
    text = " ".join(f"w{number}" for number in range(100))
    index.add_many([{"id": "long", "text": text}], passages=20)
    (hit,) = index.search("w99")
    assert hit.document["parent"] == "long"
    assert text[hit.document["start"] : hit.document["end"]] == hit.document["text"]
    index.add({"id": "long", "text": "short"})
    assert len(index) == 1
    index.add_many([{"id": "long", "text": text}], passages=20)
    index.delete("long")
    assert len(index) == 0


def test_exported_passages_still_belong_to_their_parent(index):
    index.add_many([{"id": "long", "text": "kayak " * 50}], passages=20)
    with Index(":memory:") as other:
        other.add_many(index)
        assert (list(other), other.count("long")) == (list(index), 0)
        assert other.delete("long") and len(other) == 0


def test_a_closed_index_says_so(index):
    index.close()
    index.close()
    for use in (lambda: index.search("x"), lambda: index.add({"id": 1})):
        with pytest.raises(StorageError, match="closed"):
            use()
