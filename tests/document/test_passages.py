import io
import random
from itertools import pairwise
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bm25db import DocumentError, Field, Index, Passages, RecordFile
from bm25db.document.passages.joining import joined
from bm25db.document.records import decode, encode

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


def texts_of(text, words, overlap=0):
    return [passage["text"] for passage in Passages(words, overlap).split({"id": 1, "text": text})]


def prose(seed, count, end=".", gap=" "):
    pick = random.Random(seed)
    words = ["".join(pick.choices("abcdefgh", k=5)) for _ in range(200)]
    return gap.join(" ".join(pick.choices(words, k=pick.randint(4, 12))).capitalize() + end for _ in range(count))


@pytest.mark.parametrize(
    ("words", "marked"),
    [
        (6, "One two. Three.\n\n|Four. Five six seven."),
        (6, "We were there. |Dr. Lee, e.g. J. Lee."),
        (5, 'He said "go home." |Then she left!'),
        (5, "A wrapped\nsentence ends. |Another\none here."),
        (4, "first thing here, |second thing here"),
        (8, "潮は月に従う。|「海は青いか\uff1f」|川は海へ流れる。"),
        (4, "नदी बहती है। |सागर गहरा है।"),
        (7, "# A\n\nOne.\n\n|## B\n### C\n\nTwo."),
        (9, "Run this now.\n|```\n## Stop. Go\n\nx = 1\n```\n|Then rest."),
        (7, "Run this now.\n\n|a = 1. B\n\n    c = 2\n\n|Then rest.".replace("|a", "    |a")),
        (5, "One ends.\n\f|Two goes\n\fon here."),
    ],
)
def test_where_passages_end(words, marked):
    assert texts_of(marked.replace("|", ""), words) == [part.strip() for part in marked.split("|")]


def test_the_overlap_is_of_whole_sentences_within_a_section():
    text = f"## One\n\n{prose(1, 40)}\n\n## Two\n\n{prose(2, 40)}"
    passages = Passages(60).split({"id": 1, "text": text})
    assert all(one["text"].endswith(".") and not one["text"][0].islower() for one in passages)
    for one, following in pairwise(passages):
        shared = len(text[following["start"] : one["end"]].split())
        assert 0 < shared <= 12 if one["heading"] == following["heading"] else shared == 0


PIECES = ["tide", "Moon", ". ", " ", " ", "\n", "\n\n", "\r\n", "\f", "```", "## ", "    ", "潮汐", "。", ","]


@given(st.lists(st.sampled_from(PIECES), min_size=20, max_size=80), st.integers(1, 8), st.integers(0, 7))
def test_any_text_is_split_within_the_limit_and_joined_again(pieces, words, overlap):
    document = {"id": 7, "text": (text := "".join(pieces))}
    passages = Passages(words, overlap % words).split(document)
    assert all(text[one["start"] : one["end"]] == one["text"] for one in passages)
    assert all(len(one["text"].split()) <= words for one in passages)
    assert joined(decode(encode(one, ("parent",))[1]) for one in reversed(passages)) == document


@pytest.mark.parametrize(("end", "gap"), [(".", " "), (".", "\n\n"), ("", "\n"), ("", " ")])
def test_an_edit_embeds_only_the_passages_near_it(index, end, gap):
    embedded, text = [], prose(3, 300, end, gap)
    index.embed(lambda texts: embedded.extend(texts) or [[len(text), 1] for text in texts])
    for version in text, "Word " + text, prose(4, 10, end, gap) + gap + text:
        embedded.clear()
        index.add_many([{"id": "a", "text": version}], passages=50)
        assert len(embedded) > 50 if version is text else 0 < len(embedded) <= (2 if version[0] == "W" else 5)
    assert index.stats()["vectors"]["documents"] == len(index)


def test_a_synced_file_embeds_little_for_a_new_title_or_a_moved_paragraph(index, root, write):
    embedded, paragraphs = [], [prose(seed, 4) for seed in range(30)]
    index.embed(lambda texts: embedded.extend(texts) or [[len(text), 1] for text in texts])
    write("a.md", "# Tides\n\n" + "\n\n".join(paragraphs))
    index.sync(root, passages=Passages(50, 0))
    for order, most in (paragraphs, 1), (paragraphs[:5] + paragraphs[6:] + paragraphs[5:6], 2):
        embedded.clear()
        write("a.md", "# Spring tides\n\n" + "\n\n".join(order))
        assert index.sync().changed == 1
        assert len(embedded) <= most


def test_a_passage_of_a_file_can_be_cited(index, root, write):
    source = f"---\ntags: [sea]\n---\n# Trips\n## Spring\n\n{prose(1, 9, gap=chr(10))}\n\n## Fall\n\nThe kayak sank.\n"
    write("a.md", source)
    index.sync(root, name="n")
    whole = index.get("n/a.md")
    index.sync(root, name="n", passages=30)
    passage = index.get(index.search("kayak")[0].id)
    assert [passage[key] for key in ("path", "heading", "line")] == ["a.md", "Fall", 17]
    assert source.splitlines()[16] == "## Fall"
    assert whole["text"][passage["start"] : passage["end"]] == passage["text"] == "Fall\n\nThe kayak sank."
    assert index.get("n/a.md#1")["heading"] == "Spring"
    assert index.get("n/a.md") == whole
    assert index.ids("fall") == index.ids(where={"heading": "Fall"}) == [passage["id"]]


def test_passages_of_a_pdf_have_their_page(index, root):
    pdfium = pytest.importorskip("pypdfium2")
    with pdfium.PdfDocument.new() as pdf:
        pdf.new_page(100, 100)
        for name in "pdf-junk-title.pdf", "pdf-real-hyphen-at-line-end.pdf":
            pdf.import_pages(pdfium.PdfDocument(Path(__file__).parents[1] / "samples/files" / name))
        pdf.save(root / "joined.pdf")
    index.sync(root, passages=4)
    assert index.search("stainless")[0].document["page"] == 3


def test_a_web_pages_code_block_stays_whole(index, root, write):
    write("a.html", "<p>One two three.<pre>a = 1 # Set.\nb = 2 # Too.</pre><p>Four five six.")
    index.sync(root, passages=Passages(10, 0))
    assert [passage["text"] for passage in index] == ["One two three.", "a = 1 # Set.\nb = 2 # Too.", "Four five six."]


@pytest.mark.parametrize(
    "document",
    [
        {"id": 7, "text": f"\n {prose(1, 30)}\n\n## Next\n\n{prose(2, 30)}\n", "page": 4, "raw": "x" * 2000},
        {"_id": UUID(int=5), "body": prose(1, 30), "heading": "Mine", "outline": "mine"},
        {"id": "short", "text": "# Tides\n\nShort."},
        {"id": "textless", "year": 1999},
    ],
)
def test_get_gives_the_parent_as_it_was_added(index, tmp_path, document):
    id = next(iter(document.values()))
    index.add_many([document], passages=20)
    index.export(exported := io.StringIO())
    (tmp_path / "all.jsonl").write_text(exported.getvalue(), "utf-8")
    with Index(":memory:") as copy:
        copy.add_many(RecordFile(tmp_path / "all.jsonl"))
        assert index.get(id) == copy.get(id) == document and id in index
    assert index.delete(id) and index.get(id) is None and id not in index


def test_get_shows_what_became_of_the_passages(index):
    index.add_many(
        [{"id": "a", "text": "## Sea\n\nOne two. Three four. Five six. Seven eight."}], passages=Passages(3, 0)
    )
    assert index.search("seven", snippets=True)[0].location.heading == "Sea"
    index.update("a", {"read": True})
    index.update("a#3", {"text": "Changed."})
    index.delete("a#4")
    assert index.get("a") == {"id": "a", "text": "## Sea\n\nOne two. Changed.  Seven eight.", "read": True}
    with pytest.raises(DocumentError, match="comes from its text"):
        index.update("a", {"heading": "Lake"})


@pytest.mark.parametrize("mode", ["keyword", "semantic"])
def test_similar_takes_the_parent_and_leaves_out_its_passages(index, mode):
    own = prose(1, 12)  # Repeated, its words outnumber those that other documents have too.
    index.add_many([{"id": "a", "text": f"{own} {own} {own} A kayak."}, {"id": "b", "text": "kayak"}], passages=20)
    index.embed(lambda texts: [[len(text), 1] for text in texts])
    assert [hit.id for hit in index.similar("a", mode=mode)] == ["b"]


def test_explain_takes_the_parents_best_passage(index):
    index.add_many([{"id": "a", "text": f"A kayak. {prose(1, 9)} Kayak and kayak. {prose(2, 9)}"}], passages=20)
    best, explanation = index.search("kayak")[0], index.explain("kayak", "a")
    assert best.id != "a#1" and best.id in str(explanation)
    assert explanation.value == pytest.approx(best.score)
    assert index.explain("canoe", "a").value == 0
    with pytest.raises(DocumentError, match="no document 'b'"):
        index.explain("kayak", "b")


def title_bonuses(index, query):
    return {hit.id for hit in index.search(query, limit=99) if "title bonus" in str(index.explain(query, hit.id))}


@pytest.mark.parametrize("fields", [None, {"title": 2, "name": 1, "text": 1, "_heading": 1}])
def test_only_the_first_passage_gains_by_a_title_or_a_heading(root, write, fields):
    prose = "Rinse the hull well. " * 12
    write("boats.md", f"# Boats\n\n{prose}\n\n## Sea kayaks\n\n{prose}")
    write("other.md", "# Other\n\nWe sell boats, boats and more boats.")
    with Index(":memory:", fields) as index:
        index.sync(root, passages=20)
        passages = [passage for passage in index if passage["path"] == "boats.md"]
        opening = next(passage for passage in passages if passage["text"].startswith("Sea kayaks"))
        assert title_bonuses(index, "rinse boats") == {passages[0]["id"]}
        assert title_bonuses(index, "rinse kayaks") == {opening["id"]}
        assert index.search("boats")[0].id == passages[0]["id"]
        assert index.count("+title:boats +hull") == len(passages) > 4
        assert "_heading" not in index.get(opening["parent"])


def test_passages_without_headings_do_not_gain_by_the_title(index):
    index.add_many([{"id": "a", "title": "Moon", "text": LONG}], passages=25)
    assert title_bonuses(index, "moon tide") == {"a#1"}


def test_an_html_field_is_not_split(root, write):
    page = {"id": "a", "text": f"<script>{LONG}</script>"}
    with Index(":memory:", {"text": Field(html=True)}) as index:
        with pytest.raises(DocumentError, match="'text' is read as HTML"):
            index.add_many([{"id": "b", "text": "short"}, page], passages=25)
        write("a.txt", page["text"])
        assert "is read as HTML" in str(index.sync(root, passages=25).failures)
        assert len(index) == 0
        index.add_many([{"id": "c", "text": "<b>sun</b>", "body": LONG}], passages=Passages(25, key="body"))
        with pytest.raises(DocumentError, match="'body' is read as HTML"):
            index.rebuild({"body": Field(html=True)})
        assert index.count("sun") == len(index) == 3


def test_a_first_passage_gains_by_a_heading_that_is_not_the_title(index):
    index.add_many([{"id": "a", "text": f"# Moon\n\n{LONG}"}], passages=25)
    assert title_bonuses(index, "moon tide") == {"a#1"}
