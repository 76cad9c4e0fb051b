import random

import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st

from bm25db import Index
from tests.helpers import found, scores


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Running DOGS", "run dog"),
        ("C++ C# F# C++17", "c++ c# f# c++ 17"),
        ("ASP.NET or .NET", "asp net or net .net"),
        ("parseHTTPResponse", "parsehttprespons"),
        ("Ｆｕｌｌ ﬁt x²", "full fit x2"),
        ("Łódź Øl Đà", "lodz ol da"),
        ("東京都", "東 東京 京 京都 都"),
        ("👍🏽 🇫🇷", "👍 🇫🇷"),
        ("zero\u200bwidth", "zerowidth"),
        ("?! \0 --", ""),
    ],
)
def test_the_terms_of_a_text(index, text, terms):
    assert [one["term"] for one in index.analyze(text)] == terms.split()


@pytest.mark.parametrize(
    ("language", "text", "typed"),
    [
        ("french", "les élèves", "eleves"),
        ("french", "l'avion", "avion"),
        ("french", "créée", "creee"),
        ("spanish", "información", "informacion"),
        ("spanish", "canciones", "canción"),
        ("portuguese", "informações", "informacoes"),
        ("german", "Häuser", "haus"),
        ("turkish", "ışıkları", "isiklari"),
        ("turkish", "IŞIK", "ışık"),
        ("greek", "ΟΔΌΣ", "οδος"),
        ("russian", "ёлками", "елка"),
        ("english", "Việt Nam", "viet"),
        ("english", "שָׁלוֹם", "שלום"),
        ("english", "ｶﾞｲﾄﾞ", "ガイド"),
        ("english", "한국어를 배워요", "한국어"),
        ("english", "O'Brien", "obrien"),
        ("english", "two PDFs", "pdf"),
        ("english", "one CPU", "CPUs"),
        ("english", "Hawaiʻi", "hawaii"),
        ("english", "getUserName", "get_user_name"),
        (None, "Café", "CAFE"),
    ],
)
def test_a_word_is_found_as_people_type_it(language, text, typed):
    with Index(":memory:", language=language) as index:
        index.add_many([{"id": "a", "text": text}, {"id": "b", "text": "other"}])
        assert found(index, typed) == {"a"}


@pytest.mark.parametrize(
    ("text", "other"), [("かき", "かぎ"), ("ข้าว", "ข่าว"), ("कम", "काम"), ("йод", "иод"), ("C++", "C#")]
)
def test_marks_that_make_another_word_stay(texts, text, other):
    assert found(texts(a=text, b=other), text) == {"a"}


@pytest.mark.parametrize("language", [*Stemmer.algorithms(), None])
def test_every_language_finds_each_word_that_it_indexed(language):
    words = ["nationales", "Übungen", "książkami", "книгами", "الكتب", "किताबें", "άνθρωποι", "s", "ing"]
    with Index(":memory:", language=language) as index:
        index.add_many({"id": word, "text": word} for word in words)
        assert [word for word in words if word not in found(index, word)] == []


def test_no_language_means_no_stems_and_no_stop_words():
    with Index(":memory:", language=None) as index:
        index.add_many([{"id": "a", "text": "the"}, {"id": "b", "text": "dogs"}])
        assert found(index, "the dog") == {"a"}


def test_the_parts_of_a_name_add_no_length(texts):
    found = scores(texts(a="kayak parseInvoiceHeader", b="kayak paddle").search("kayak"))
    assert found["a"] == found["b"]


def test_a_text_is_indexed_as_it_is_analysed(index):
    """Loading takes a fast path round the analysis that queries get."""

    @given(
        st.text(st.one_of(st.sampled_from("aB1 .'+#_-’é\u0301猫\u200bİ\n"), st.characters(codec="utf-8")), max_size=30)
    )
    def check(text):
        index.add({"id": 1, "text": text})
        expected = {(one["term"], one["position"]) for one in index.analyze(text)}
        stored = index.terms(text, 1000) if text else []
        assert {
            (one["term"], at) for one in stored for posting in one["postings"] for at in posting["positions"]
        } == expected
        assert {one["term"] for one in index.terms(limit=1000)} == {term for term, _ in expected}

    check()


def test_a_large_load_is_analysed_as_single_documents_are(index):
    """Long texts take a path of their own, on which long words that start alike must stay apart."""
    chance = random.Random(0)
    stems = ["a", "Kayak.", "x" * 7, "y" * 8, "z" * 15, "parseInvoiceHeader", "größe", "猫犬", "C++", "a.b", ".."]
    words = [stem + ending for stem in stems for ending in ("", "s", "1", "22")] + [f"w{n}" for n in range(3000)]
    texts = [" ".join(chance.choices(words[:44], k=200) + chance.choices(words, k=100)) for _ in range(1800)]
    documents = [{"id": at, "text": text} for at, text in enumerate(texts)]
    index.add_many(documents)
    with Index(":memory:") as piecewise:
        with piecewise.transaction():
            for start in range(0, len(documents), 30):
                piecewise.add_many(documents[start : start + 30])
                len(piecewise)  # A read writes out what has been collected.
        assert index.terms(limit=10**6) == piecewise.terms(limit=10**6)
    assert index.check() == []


def test_a_word_after_a_colour_code_is_found_and_marked(index):
    index.add({"id": "log", "text": "build \x1b[1;31mfailed\x1b[0m today"})
    assert index.ids('"build failed today"') == ["log"] and index.ids("31mfailed") == []
    assert "<mark>failed</mark>" in index.search("failed", snippets=True)[0].snippet.html
