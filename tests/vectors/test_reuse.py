import pytest

from bm25db import Index
from bm25db.ingest.sync import engine
from bm25db.write import batches


@pytest.fixture
def embedded(index):
    """The texts that the index's embedder has received."""
    texts = []
    index.embed(lambda new: texts.extend(new) or [[len(text), 1] for text in new])
    texts.clear()
    return texts


def test_a_stored_text_is_not_embedded_under_another_id(path):
    with Index(path) as index:
        index.add({"id": "a", "text": "kayak"})
        index.embed(lambda texts: [[len(text), 1] for text in texts])
    with Index(path, embedder=lambda texts: pytest.fail(f"embedded {texts}")) as index:
        index.add({"id": "b", "text": "kayak"})
        assert [hit.score for hit in index.search(vector=[5, 1], mode="semantic")] == pytest.approx([1, 1])


def test_texts_change_places_across_batches(index, embedded, tiny, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_DOCUMENTS", 1)
    texts = [f"text {number}" for number in range(30)]
    for order in texts, texts[::-1]:
        index.add_many({"id": id, "text": text} for id, text in enumerate(order))
    assert (embedded, index.stats()["vectors"]["documents"], index.check()) == (texts, 30, [])


def test_a_file_that_leaves_before_it_arrives(index, embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "BATCH_ITEMS", 1)
    (notes := tmp_path / "notes/old").mkdir(parents=True)
    (notes / "a.txt").write_text(" ".join(f"This is sentence {number}." for number in range(40)))
    index.sync(notes.parent, passages=20)
    embedded.clear()
    (notes / "a.txt").rename(notes / "z.txt")
    (notes / "a.txt").write_text("Another note.")
    index.sync()
    away = notes.rename(tmp_path / "away")
    index.sync(notes.parent, allow_empty=True)
    away.rename(notes.with_name("new"))
    index.sync()
    assert embedded == ["Another note."]
    assert index.stats()["vectors"]["documents"] == len(index) > 8


def test_vectors_of_another_model_or_of_the_caller_are_not_reused(index, embedded):
    index.add({"id": "a", "text": "kayak"})
    index.delete("a")
    index.embed(lambda texts: [[0, 1] for _ in texts], replace=True)
    index.add({"id": "b", "text": "kayak"})
    index.add_vectors({"b": [1, 0]})
    index.add({"id": "c", "text": "kayak"})
    assert {hit.id: hit.score for hit in index.search(vector=[1, 0], mode="semantic") if hit.score} == {"b": 1}
