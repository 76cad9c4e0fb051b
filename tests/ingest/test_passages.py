import pytest

from bm25db import DocumentError, Passages

LONG = "tide " * 50


def test_without_a_text_key_the_longest_text_is_split(index):
    index.add_many([{"id": "a", "title": "Tides", "body": LONG}, {"id": "b", "title": "Short"}], passages=25)
    assert [document["id"] for document in index] == ["a#1", "a#2", "a#3", "b"]
    assert index.get("a#3")["body"].split() == ["tide"] * 10


@pytest.mark.parametrize(
    ("key", "document", "message"),
    [("content", {"body": LONG}, "no text under 'content'.*'body'"), (None, {"text": [LONG]}, "inside 'text'")],
)
def test_a_long_document_that_cannot_be_split_is_an_error(index, key, document, message):
    index.add_many([{"id": "short", "body": "tide", "tags": ["sea"] * 99}], passages=Passages(25, key=key))
    with pytest.raises(DocumentError, match=message):
        index.add_many([{"id": "long", **document}], passages=Passages(25, key=key))


def test_long_texts_stay_with_the_first_passage_and_filters_with_all(index):
    html, readers = "<p>kayak</p> " * 200, [f"user{number}" for number in range(500)]
    page = {"id": "a", "text": LONG, "html": html, "meta": {"raw": html, "readers": readers}, "parts": [html, "x"]}
    index.add_many([page], passages=25)
    first, *rest = index
    assert (first["html"], first["meta"]["raw"], first["parts"]) == (html, html, [html, "x"])
    assert len(rest) == 2 and "kayak" not in repr(rest)
    assert [hit.id for hit in index.search("kayak")] == ["a#1"]
    assert index.count("tide", where={"meta.readers": "user499"}) == 3


def test_what_passages_repeat_has_a_limit(index):
    page = {"id": "a", "text": "tide " * 2000, "readers": [f"user{number}" for number in range(10_000)]}
    with pytest.raises(DocumentError, match="limit of 64 MB: shorten 'readers'"):
        index.add_many([page], passages=1)
