import numpy as np
import pytest

from bm25db import Index, ModelError, OptionError, fuse
from tests.helpers import found, ids, scores

TOPICS = [{"car", "automobile", "engine"}, {"boat", "kayak", "paddle"}, {"soup", "lentil"}]
DOCUMENTS = [
    {"id": "a", "text": "automobile engine", "year": 1},
    {"id": "b", "text": "car kayak paddle paddle", "year": 2},
    {"id": "c", "text": "lentil soup", "year": 2},
]


class Topics:
    """Counts the words of each topic, and remembers what it was asked."""

    def __init__(self):
        self.seen = []

    def __call__(self, texts):
        self.seen += texts
        return [[sum(word in topic for word in text.split()) for topic in TOPICS] for text in texts]


@pytest.fixture
def model():
    return Topics()


@pytest.fixture
def embedded(index, model):
    index.add_many(DOCUMENTS)
    assert index.embed(model) == 3
    model.seen.clear()
    return index


def test_cosines_are_exact_and_filters_come_first(embedded):
    assert scores(embedded.search("car", mode="semantic")) == pytest.approx({"a": 1, "b": 10**-0.5, "c": 0})
    assert ids(embedded.search("car", mode="semantic", where={"year": 2}, limit=1)) == ["b"]
    assert ids(embedded.search("car -engine", mode="semantic")) == ["b", "c"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [("(car -engine)^2", "b"), ("car AND NOT engine", "b"), ("car AND kayak", "b"), ("(+car)", "b")],
)
def test_operators_bind_the_semantic_side_too(embedded, query, expected):
    assert ids(embedded.search(query, mode="hybrid")) == list(expected)


def test_mistakes_do_not_spoil_the_vectors(index):
    index.add_many(DOCUMENTS)
    index.embed(lambda texts: [[1, 0]] * len(texts))
    with pytest.raises(ModelError, match="other vectors"):
        index.embed(lambda texts: [[0, 1]] * len(texts))
    with pytest.raises(OptionError, match="'txet'"):
        index.embed(fields=["txet"], replace=True)
    with pytest.raises(OptionError, match="mapping"):
        index.add_vectors(np.ones((3, 2)))
    assert index.stats()["vectors"]["documents"] == 3


def test_vectors_keep_their_fields_through_a_rebuild(embedded, model):
    embedded.rebuild(fields=["title"])
    embedded.add({"id": "d", "title": "car", "text": "soup"})
    assert model.seen == ["soup"]


def test_fusion(embedded):
    expected = {"a": 0.75, "b": 0.25 + 0.75 * 10**-0.5}
    assert scores(embedded.search("car", mode="hybrid", fusion="sum", semantic_weight=0.75)) == pytest.approx(expected)
    expected = {"a": 0.5 / 61, "b": 0.5 / 61 + 0.5 / 62}
    assert scores(embedded.search("car", mode="hybrid", fusion="rrf", semantic_weight=0.5)) == pytest.approx(expected)


def test_fusing_any_lists(embedded):
    assert fuse([["x", "y"], ["y"]]) == [("y", 1 / 62 + 1 / 61), ("x", 1 / 61)]
    assert fuse([[("x", 9), ("y", 5), ("b", 1)], embedded.search("car")], "sum", [1, 2]) == [
        ("b", 2),
        ("x", 1),
        ("y", 0.5),
    ]
    with pytest.raises(OptionError, match="needs a finite score"):
        fuse([["x"]], "sum")


@pytest.mark.parametrize("mode", ["keyword", "semantic", "hybrid"])
@pytest.mark.parametrize(
    "extra", [{}, {"fusion": "rrf"}, {"rerank": lambda _, texts: map(len, texts), "candidates": 2}]
)
def test_every_stage_works_in_every_mode(embedded, mode, extra):
    query, options = "car engine soup", {"mode": mode, **extra}
    hits = embedded.search(query, snippets=True, facets="year", **options)
    assert [embedded.explain(query, hit.id, **options).value for hit in hits] == [hit.score for hit in hits]
    assert [embedded.search(query, offset=at, limit=1, **options)[0].id for at in range(3)] == ids(hits)
    assert all(hit.snippet.spans for hit in hits) and hits.facets == {"year": {2: 2, 1: 1}}
    assert ids(embedded.search(query, pin="c", hide="a", **options)) == ["c", "b"]
    assert len(embedded.search(query, diversify="year", **options)) == 2


def test_a_reranker_orders_the_candidates_and_must_score_each(texts):
    index = texts(a="kayak", b="kayak trip", c="kayak trip to the sea")
    assert ids(index.search("kayak", rerank=lambda query, texts: [len(text) for text in texts], candidates=2)) == list(
        "bac"
    )
    with pytest.raises(ModelError, match="each of 3 texts"):
        index.search("kayak", rerank=lambda query, texts: [1])


def test_vectors_follow_their_documents(embedded, model, tiny, tmp_path):
    embedded.add_many([DOCUMENTS[0] | {"year": 5}, {"id": "b", "text": "soup"}])
    embedded.delete("c")
    with pytest.raises(KeyError), embedded.transaction():
        embedded.delete("a")
        assert found(embedded, mode="semantic", vector=[1, 0, 0]) == {"b"}
        raise KeyError
    (tmp_path / "more.jsonl").write_text('{"id": "d", "text": "boat"}')
    embedded.sync(tmp_path / "more.jsonl")
    embedded.optimize()
    embedded.rebuild()
    assert (embedded.embed(), model.seen, embedded.check()) == (0, ["soup", "boat"], [])
    assert scores(embedded.search(mode="semantic", vector=[0, 3, 4])) == pytest.approx({"a": 0, "b": 0.8, "d": 0.6})


def test_a_failing_embedder_writes_nothing(embedded, path):
    def broken(texts):
        return [[1, 2]] * len(texts)

    for embedder, cause in (None, "cannot load by itself"), (broken, "not 'broken'"):
        with Index(path, embedder=embedder) as other, pytest.raises(ModelError, match=cause):
            other.add({"id": "d", "text": "boat"})
    with pytest.raises(ModelError, match="2 dimensions"):
        embedded.search(mode="semantic", vector=[1, 2])
    assert len(embedded) == 3
    assert embedded.embed(broken, replace=True) == 3
    assert embedded.stats()["vectors"] == {"model": "broken", "dimension": 2, "documents": 3}


def test_embedding_resumes(index, model):
    index.add_many({"id": at, "text": "boat"} for at in range(150))
    first = index.embed(model, progress=lambda done, total: False)
    assert 0 < first < 150
    assert index.embed() == 150 - first


def test_the_end_of_a_long_text_is_embedded(embedded):
    embedded.add({"id": "long", "text": "soup " * 2000 + "x " * 1000 + "boat"})
    assert embedded.search("kayak", mode="semantic")[0].id == "long"


def test_vectors_of_ones_own(index, tiny):
    rows = np.random.default_rng(0).normal(size=(40, 8))
    index.add_many({"id": at} for at in range(41))
    with pytest.raises(ModelError, match="`embed` it first"):
        index.search("x", mode="hybrid")
    index.add_vectors(dict(enumerate(rows)), model="mine")
    cosines = rows @ rows[7] / np.linalg.norm(rows, axis=1)
    order = [str(at) for at in np.argsort(-cosines)]
    assert ids(index.search(mode="semantic", vector=rows[7], limit=99, min_similarity=-1)) == order
    assert ids(index.search(mode="semantic", vector=rows[7], limit=99)) == order[: (cosines >= 0).sum()]
    assert ids(index.similar(7, mode="semantic", limit=3)) == order[1:4]
    index.remove_vectors()
    assert index.stats()["vectors"] is None


class TwoSided:
    """Like one of LangChain's embeddings, it cannot be called."""

    def __init__(self, model="small"):
        self.model, self.queries, self.documents = model, Topics(), Topics()

    def embed_query(self, text):
        return self.queries([text])[0]

    def embed_documents(self, texts):
        return self.documents(texts)


def test_an_embedder_tells_queries_from_documents_and_prompts_are_stored(texts, path):
    texts(a="automobile").embed(TwoSided(), query_prompt="ask: ", document_prompt="read: ")
    with Index(path, embedder=(model := TwoSided())) as again:
        again.add({"id": "b", "text": "soup " * 300})
        assert ids(again.search("car", mode="hybrid")) == ["a"]
        assert again.stats()["vectors"]["prompts"] == {"query": "ask: ", "document": "read: "}
    assert model.queries.seen == ["ask: car"]
    assert [text[:10] for text in model.documents.seen] == ["read: soup"] * 2
    with Index(path, embedder=TwoSided("large")) as other, pytest.raises(ModelError, match=r"TwoSided\(small\)"):
        other.search("car", mode="hybrid")


def test_prompts_change_only_with_all_vectors(embedded, model):
    with pytest.raises(ModelError, match="other prompts"):
        embedded.embed(query_prompt="ask: ")
    with pytest.raises(OptionError, match="document_prompt is a text"):
        embedded.embed(document_prompt=3, replace=True)
    with pytest.raises(OptionError, match="for an ONNX model"):
        embedded.embed(pooling="cls", replace=True)
    assert embedded.embed(query_prompt="ask: ", replace=True) == 3
    assert embedded.embed(document_prompt="read: ", replace=True) == 3
    assert embedded.embed(query_prompt="ask: ") == 0
    embedded.search("car", mode="hybrid")
    assert model.seen[-2:] == ["read: lentil soup", "ask: car"]


def test_a_named_model_loads_itself(models, path):
    with Index(path) as index:
        index.add_many([{"id": "a", "text": "The automobile needs new tyres"}, {"id": "b", "text": "Lentil soup"}])
        index.embed("Xenova/all-MiniLM-L6-v2")
    with Index(path) as index:
        index.add({"id": "c", "text": "My physician prescribed antibiotics"})
        assert [index.search(text, mode="hybrid")[0].id for text in ("car repair", "doctor")] == ["a", "c"]
