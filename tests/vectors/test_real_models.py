"""Published models give their published results. Some are exported to ONNX here, which takes a few seconds each."""

import shutil

import pytest

from bm25db import CrossEncoder, OnnxEmbedder
from scripts.tools.export_bert import export
from tests.helpers import ids

NOTES = {
    "tyres": "The automobile needs new tyres",
    "pills": "My physician prescribed antibiotics",
    "login": "Reset your password from the account page",
    "codes": "a3f9 7be2 c01d 88e4",
}


@pytest.fixture
def exported(models, tmp_path):
    yield lambda name: export(name, tmp_path / "model")
    shutil.rmtree(tmp_path / "model", ignore_errors=True)


def test_the_export_agrees_with_a_published_one(exported):
    ours, theirs = (
        OnnxEmbedder(exported("sentence-transformers/all-MiniLM-L6-v2")),
        OnnxEmbedder("Xenova/all-MiniLM-L6-v2"),
    )
    assert ours(list(NOTES.values())) == pytest.approx(theirs(list(NOTES.values())), abs=1e-4)


def test_a_cross_encoder_gives_the_scores_on_its_card(exported, texts):
    folder, query = exported("cross-encoder/ms-marco-MiniLM-L6-v2"), "How many people live in Berlin?"
    answer = "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers."
    other = "Berlin is well known for its museums."
    assert CrossEncoder(folder)(query, [answer, other]) == pytest.approx([8.607138, -4.320078], abs=1e-3)
    index = texts(answer=answer, echo="Many people like to hear live music in Berlin.")
    assert ids(index.search(query)) == ["echo", "answer"]
    assert ids(index.search(query, rerank=folder)) == ["answer", "echo"]


@pytest.mark.parametrize("model", ["MiniLM", "e5"])
def test_meaning_is_found_and_nonsense_is_not(exported, texts, model):
    index = texts(**NOTES)
    if model == "e5":
        index.embed(exported("intfloat/e5-small-v2"), query_prompt="query: ", document_prompt="passage: ")
    else:
        index.embed("Xenova/all-MiniLM-L6-v2")
    for query, expected in ("car repair", ["tyres"]), ("doctor", ["pills"]), ("qwzx", []), ("asdfgh jkl", []):
        assert ids(index.search(query, mode="hybrid")) == expected, query
