import asyncio
import copy
from datetime import date
from pathlib import Path
from threading import get_ident

import pytest

from bm25db import DocumentError, Index, OptionError

pytest.importorskip("langchain_core", reason="needs the extra langchain")

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings

from bm25db.integrations.langchain import BM25DBRetriever


def ids(documents):
    return [document.id for document in documents]


def test_a_synced_passage_says_where_it_is(index, sea):
    (found,) = BM25DBRetriever(index=index, k=1, score_key="score").invoke("What follows the full moon?")
    assert "Neap tides come" in found.page_content and "Wind" not in found.page_content
    assert [found.metadata[key] for key in ("source", "line", "heading")] == [str(sea), 7, "Tides"]
    assert found.metadata["score"] == index.search("What follows the full moon?")[0].score
    (first,) = BM25DBRetriever(index=index, k=1).invoke("wind")
    assert not {"outline", "_split"} & first.metadata.keys()


def test_a_filter_takes_the_source_that_a_passage_gave(index, sea):
    (other := sea.parents[1] / "other").mkdir()
    (other / "sea.md").write_text("Tides")
    index.sync(other, name="other")
    retriever = BM25DBRetriever(index=index)
    retriever.add_documents([Document("Tides", id="own", metadata={"source": str(sea)})])
    for condition in str(sea), {"in": [str(sea), "moon.md"]}:
        assert set(ids(retriever.invoke("tides", filter={"source": condition}))) == {"own", "notes/sea.md#2"}
    assert ids(retriever.invoke("tides", filter={"not": {"source": str(sea)}})) == ["other/sea.md"]
    assert ids(retriever.invoke("tides", filter={"source": str(sea), "line": 7})) == ["notes/sea.md#2"]


def test_metadata_comes_back_and_is_filtered_by_its_own_keys(index, awkward):
    retriever = BM25DBRetriever(index=index)
    document = Document(
        "tide", id="a", metadata=awkward | {"outline": {"line": 1}, "day": date(2024, 3, 9), "by": {"name": ["Ann"]}}
    )
    retriever.add_documents([document, Document("tide", id="b")])
    assert retriever.invoke("tide") == [document, Document("tide", id="b")]
    for key in awkward.keys() - {"and", "not", "none"}:
        assert ids(retriever.invoke("tide", filter={"or": [{key: awkward[key]}]})) == ["a"]
    assert ids(retriever.invoke("tide", filter={"not": {"by.name": "Ann"}})) == ["b"]
    assert (retriever.invoke("Ann heading"), retriever.delete(["my parent"]), index.check()) == ([], 0, [])


def test_every_filter_must_pass(index):
    retriever = BM25DBRetriever(index=index, filter={"user": 1}, search_kwargs={"where": {"year": {"gt": 2000}}})
    rows = {"a": (1, 2020), "b": (2, 2020), "c": (1, 1990), "d": (1, 2021)}
    retriever.add_documents(
        [Document("tide", metadata={"user": user, "year": year}) for user, year in rows.values()], ids=list(rows)
    )
    assert ids(retriever.invoke("tide", filter=None, verbose=False)) == ["a", "d"]
    assert ids(retriever.invoke("tide", filter={"year": 2020})) == ["a"]
    assert ids(retriever.invoke("tide", where={"year": 1990})) == []


def test_adding_replaces_and_is_all_or_nothing(index):
    retriever = BM25DBRetriever(index=index)
    one, other = retriever.add_documents(Document("tide") for _ in range(2))
    retriever.add_documents([Document("moon")], ids=[one])
    with pytest.raises(DocumentError, match="under 'file'"):
        retriever.add_documents([Document("tide"), Document("tide", metadata={"file": Path()})])
    with pytest.raises(OptionError, match="one id for each of the 1 documents"):
        retriever.add_documents([Document("tide")], ids=["a", "b"])
    assert (ids(retriever.invoke("tide")), retriever.delete([one, "unknown"]), len(index)) == ([other], 1, 1)


def test_a_question_has_no_operators_unless_asked(texts):
    retriever = BM25DBRetriever(index=texts(a="ls lists files", b="the flag la lists all files"))
    assert ids(retriever.invoke("files -la")) == ["b", "a"]
    assert ids(retriever.invoke("files -la", syntax=True)) == ["a"]


def test_misnamed_options_are_refused(index):
    with pytest.raises(ValueError, match="filters"):
        BM25DBRetriever(index=index, filters={"user": 1})
    with pytest.raises(OptionError, match="filters"):
        BM25DBRetriever(index=index).invoke("tide", filters={"user": 1})
    with pytest.raises(OptionError, match=r"\$in"):
        BM25DBRetriever(index=index).invoke("tide", filter={"user": {"$in": [1]}})


def test_the_text_may_be_under_another_key(path):
    with Index(path, fields=["title", "body"]) as index:
        index.add({"id": "row", "title": "Tide", "body": "The sea rises."})
        assert BM25DBRetriever(index=index).invoke("tide") == [
            Document("The sea rises.", id="row", metadata={"title": "Tide"})
        ]
        retriever = BM25DBRetriever(index=index, text_key="body")
        retriever.add_documents([document := Document("moon", id="a", metadata={"body": "x", "title": "Night"})])
        assert retriever.invoke("moon") == retriever.invoke("night") == [document]


def test_async_calls_leave_the_loop_and_need_no_real_index(elsewhere):
    async def run():
        retriever = BM25DBRetriever(index=elsewhere)
        await retriever.aadd_documents([Document("tide", metadata={"n": n}) for n in range(3)], ids=["a", "b", "c"])
        await retriever.adelete(["b"])
        return await retriever.ainvoke("tide", k=1, filter={"n": {"gt": 0}})

    assert ids(asyncio.run(run())) == ["c"]
    assert elsewhere.threads and get_ident() not in elsewhere.threads


class Topics(Embeddings):
    """Questions and documents have different words for the same things."""

    def embed_query(self, text):
        return ["car" in text, "lunch" in text, 0.01]

    def embed_documents(self, texts):
        return [["automobile" in text, "soup" in text, 0.01] for text in texts]


def test_hybrid_search_with_an_embeddings_object(path):
    with Index(path) as index:
        index.embed(Topics())
        documents = [Document("soup", id="a", metadata={"note": "automobile"}), Document("automobile", id="b")]
        BM25DBRetriever(index=index).add_documents(documents)
    with Index(path, embedder=Topics()) as index:
        retriever = BM25DBRetriever(index=index, mode="hybrid", search_kwargs={"min_similarity": 0.5})
        assert [ids(retriever.invoke(question)) for question in ("car", "lunch", "qwzx")] == [["b"], ["a"], []]
        assert retriever.invoke("car", mode="keyword") == []


def test_a_deep_copy_has_its_own_options_and_the_same_index(texts):
    retriever = BM25DBRetriever(index=texts(a="kayak"), k=1)
    twin = copy.deepcopy(retriever)
    twin.k = 2
    texts(b="kayak")
    assert (len(retriever.invoke("kayak")), len(twin.invoke("kayak"))) == (1, 2)
