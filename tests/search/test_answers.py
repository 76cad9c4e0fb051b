"""Ordinary calls whose answers must be what they seem to ask for."""

import io
import sys
import tracemalloc

import pytest

from bm25db import DocumentError, Index, QueryError, RecordFile
from tests.helpers import found, ids, scores
from tests.store.test_storage import everything_in


def test_a_document_that_looks_like_a_passage_is_none(index):
    reply = {"id": "bug7#1", "parent": "bug7", "start": 0, "end": 5, "text": "reply"}
    index.add(reply)
    index.add({"id": "bug7", "text": "crash"})
    assert found(index, "bug7") == {"bug7#1"}
    assert found(index, "reply", hide="bug7") == {"bug7#1"}
    index.delete("bug7")
    assert list(index) == [reply]


def test_an_edited_passage_stays_one_while_it_names_its_parent(index):
    index.add_many([{"id": "long", "text": "kayak " * 50}], passages=20)
    index.add(index.get("long#1") | {"text": "canoe"})
    index.add({"id": "long#2", "text": "a note of its own"})
    index.delete("long")
    assert list(index) == [{"id": "long#2", "text": "a note of its own"}]


def test_an_export_is_searched_as_its_index_was(index, tmp_path):
    (tmp_path / "boats").mkdir()
    (tmp_path / "boats/a.md").write_text("# Trip\n" + "kayak " * 50)
    index.sync(tmp_path, include="*.md", name="notes", passages=20)
    index.add({"id": "odd", "$unsearched": ["text"], "$$unsearched": 1, "text": "kayak"})
    index.export(exported := io.StringIO())
    (tmp_path / "all.jsonl").write_text(exported.getvalue(), "utf-8")
    for load in ("add_many", "sync"):
        with Index(":memory:") as copy:
            getattr(copy, load)(RecordFile(tmp_path / "all.jsonl"))
            assert (list(copy), copy.stats()["fields"]) == (list(index), index.stats()["fields"])
            assert scores(copy.search("kayak md")) == scores(index.search("kayak md"))
            assert found(copy, "kayak", hide="notes/boats/a.md") == {"odd"}


def test_suggestions_come_only_from_documents_that_pass(index):
    index.add({"id": 1, "owner": "ann", "text": "merger connection connection"})
    index.add({"id": 2, "owner": "bob", "text": "merge connected"})
    bob = {"owner": "bob"}
    assert (index.suggest("merg", where=bob), index.suggest("conn", where=bob)) == (["merge"], ["connected"])
    assert (index.correct("merger", where=bob), index.correct("conection", where=bob)) == ("merge", None)
    assert index.suggest("merg", where={"owner": "cyd"}) == []


@pytest.mark.parametrize("value", ["noon", "noon " * 100])
def test_keys_that_only_deleted_documents_had_are_gone(path, value):
    with Index(path) as index, Index(":memory:") as fresh:
        index.add_many([{"id": "x", "quokka": value}, *({"id": at, "text": "quokka at noon"} for at in range(9))])
        index.delete("x")
        index.add({"id": "y", "title": "noon"})
        fresh.add_many(index)
        assert scores(index.search("quokka:noon")) == scores(fresh.search("quokka:noon"))
        index.add_many({"id": at, "text": "lunch"} for at in range(2))
        assert index.check() == []
    with Index(path) as index:
        index.add_many([{"id": "z", "wombat": value}, *({"id": f"n{at}"} for at in range(9))])
        index.delete("z")
    assert b"wombat" not in b"".join(everything_in(path.parent))


def test_keys_of_deleted_documents_do_not_count_toward_the_limit(index):
    for turn in range(3):
        index.add({"id": 1} | {f"key{turn}_{at}": "word" for at in range(3000)})
    assert (found(index, "key2_7:word"), index.check()) == ({"1"}, [])
    with pytest.raises(DocumentError, match="limit of 4096"):
        index.add({"id": 2} | {f"other{at}": "word" for at in range(3000)})


def test_a_field_that_is_empty_everywhere_can_be_named(index):
    index.add({"id": 1, "title": "", "text": "kayak"})
    assert found(index, "kayak", fields=["title", "text"]) == {"1"}
    assert index.request({"query": {"match": {"title": "kayak"}}}) == []


@pytest.mark.parametrize("query", ["-tag:spam", "NOT tag:spam", "-(tag:spam OR tag:junk)", '-tag:"spam" -eggs'])
def test_excluding_by_a_known_key_lists_the_rest(index, query):
    index.add_many([{"id": "a", "tag": "spam"}, {"id": "b", "tag": "work"}, {"id": "c", "text": "spam"}])
    assert found(index, query) == {"b", "c"}


def test_no_limit_and_no_query_mean_everything(index):
    index.add_many({"id": at, "text": "kayak"} for at in range(25))
    assert (len(index.search("kayak", limit=None)), len(index.search("kayak", limit=None, offset=20))) == (25, 5)
    assert (index.count(), index.count(where={"id": 3}), index.count("")) == (25, 1, 0)


def test_a_vector_is_used_without_naming_a_mode(texts):
    index = texts(a="kayak", b="soup")
    index.add_vectors({"a": [1, 0], "b": [0, 1]})
    assert scores(index.search(vector=[0, 1])) == {"b": 1, "a": 0}
    assert index.search("kayak", vector=[0, 1]) == index.search("kayak", vector=[0, 1], mode="hybrid")
    assert ids(index.search("kayak", vector=[0, 1], mode="keyword")) == ["a"]


def test_a_reranker_is_always_told_what_is_sought(texts):
    index, asked = texts(a="red kayak", b="blue kayak"), []

    def rerank(query, texts):
        asked.append(query)
        return range(len(texts))

    index.request(
        {"query": {"bool": {"must": {"match": {"text": "kayak"}}, "must_not": {"match": {"text": "x"}}}}}, rerank=rerank
    )
    index.similar("a", rerank=rerank)
    assert asked == ["kayak", "red kayak"]
    with pytest.raises(QueryError, match="needs a query's text"):
        index.request({}, rerank=rerank)


def test_a_dotted_key_and_a_path_are_both_found_in_any_segment(index):
    index.add({"id": 1, "a": {"b": 1}})
    index.add({"id": 2, "a.b": 1})
    before = found(index, where={"a.b": 1})
    index.optimize()
    assert before == found(index, where={"a.b": 1}) == {"1", "2"}


def test_facets_tell_booleans_from_numbers(index):
    index.add_many({"id": at, "done": value} for at, value in enumerate([True, True, True, 1, 1.0, False]))
    counts = index.search(where={}, facets="done").facets["done"]
    assert (counts[True], counts[1], counts[False], 0 in counts) == (3, 2, 1, False)
    assert repr(counts) == "{True: 3, 1: 2, False: 1}"


@pytest.mark.skipif(sys.platform == "win32", reason="slow under Wine, and the same on every system")
def test_deleting_large_documents_holds_only_a_segment_of_them(index, monkeypatch):
    monkeypatch.setattr("bm25db.store.postings.segments.MAX_BYTES", 200_000)
    index.add_many({"id": at, "text": "." * 100_000} for at in range(200))
    tracemalloc.start()
    index.delete_many(range(200))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15_000_000  # The documents have 20 MB.
