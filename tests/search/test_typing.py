"""Prefixes, spelling, synonyms and similar documents."""

from itertools import product

import pytest

from bm25db import DocumentError, Index, OptionError
from tests.helpers import found, ids, scores


@pytest.mark.parametrize(
    ("language", "word"),
    [
        ("english", word)
        for word in (
            "installation",
            "Generously",
            "they'll",
            "résumés",
            "max_retry",
            "東京都庁舎前",
            "theory",
            "O'Malley",
            "O'Reilly",
        )
    ]
    + [("german", "Häusern"), ("french", "générations"), (None, "running")],
)
def test_every_prefix_finds_its_word(language, word):
    with Index(":memory:", language=language) as index:
        index.add_many([{"id": "a", "text": f"note {word}"}, {"id": "b", "text": "x"}])
        assert [end for end in range(1, len(word) + 1) if found(index, word[:end], prefix=True) != {"a"}] == []


def test_a_korean_syllable_may_be_unfinished(texts):
    assert found(texts(a="안녕하세요", b="안나"), "안녀", prefix=True) == {"a"}


def test_only_the_word_being_typed_is_a_prefix(texts):
    index = texts(a="kayak", b="paddle")
    assert found(index, "kay pad", prefix=True) == {"b"}
    assert found(index, "kay pad ", prefix=True) == set()


@pytest.mark.parametrize(("query", "options"), [("plan", {"prefix": True}), ("plan", {"fuzzy": True}), ("plan*", {})])
def test_a_rare_expansion_never_beats_the_word(texts, query, options):
    common = {f"c{number}": "plan " + "filler " * number for number in range(30)}
    assert ids(texts(rare="plank plank plank", **common).search(query, limit=99, **options))[-1] == "rare"


def test_no_cap_hides_a_document_that_other_words_or_a_filter_single_out(index):
    index.add_many({"id": at, "text": f"a{at} a{at} a{at}", "kind": "common"} for at in range(5000))
    index.add({"id": "one", "text": "kayak azzz", "kind": "rare"})
    assert found(index, "kayak a", prefix=True, match="all") == {"one"}
    assert found(index, "a", prefix=True, where={"kind": "rare"}) == {"one"}
    assert index.count("a*") == 5001


def test_fuzzy_search_ranks_closer_words_first(texts):
    index = texts(two="recipe", one="receive", none="bicycle")
    assert found(index, "recieve") == set()
    assert ids(index.search("recieve", fuzzy=True)) == ["one", "two"]
    assert found(index, "bicyl", fuzzy=True, prefix=True) == {"none"}


def test_suggestions_and_corrections_are_real_words(texts):
    index = texts(a="Installation of the café printer", b="installation guide", c="instant coffee")
    assert index.suggest("inst") == ["installation", "instant"]
    assert index.suggest("coffee inst", limit=1) == ["coffee instant"]
    assert index.suggest("caf") == ["café"]
    assert index.suggest("") == index.suggest("zeb") == []
    assert index.correct("Printer instalation AND cofee") == "Printer installation AND coffee"
    assert index.correct("the printers") is index.correct("zeppelin") is None


def test_words_of_deleted_documents_are_not_offered(texts):
    index = texts(a="connection", b="connected", **{f"x{number}": "filler" for number in range(9)})
    assert index.correct("conection") == "connection"
    index.delete("a")
    assert index.suggest("conn") == ["connected"]
    assert index.correct("conection") is None
    assert found(index, "connecti*") == set()


def test_synonyms_work_both_ways_and_over_several_words(texts, path):
    index = texts(a="flights to NYC", b="New York hotels", c="York is new to me", d="television")
    index.set_synonyms([["nyc", "new york"], ["TV", "television"]])
    with Index(path) as reopened:
        assert ids(reopened.search("nyc")) == ["a", "b"]
        assert "a" in found(reopened, "new york")
        assert found(reopened, "tv") == {"d"}
        assert found(reopened, "nyc", synonyms=False) == {"a"}
    index.set_synonyms({"telly": ["television"]})
    assert (index.synonyms(), found(index, "tv"), found(index, "telly")) == ({"telly": ["television"]}, set(), {"d"})
    with pytest.raises(OptionError, match="groups of two"):
        index.set_synonyms(["tv", "television"])


def test_a_rare_synonym_does_not_beat_the_word(texts):
    index = texts(rare="automobile", **{f"c{number}": "car" for number in range(9)})
    index.set_synonyms([["car", "automobile"]])
    hits = scores(index.search("car"))
    assert hits["rare"] < hits["c0"]


def test_similar_documents(texts):
    index = texts(a="the kayak paddle river", b="kayak paddle lake", c="river bank loan", d="the lentil soup")
    assert ids(index.similar("a")) == ["b", "c"]
    assert ids(index.similar("a", where={"id": ["a", "c"]})) == ["c"]
    with pytest.raises(DocumentError, match="no document 'z'"):
        index.similar("z")


@pytest.fixture
def many_words(index):
    """More words start with "s" than a search reads one by one."""
    endings = ["".join(letters) for letters in product("abcdefg", repeat=3)]
    index.add_many({"id": ending, "title": "Note", "text": f"bread and s{ending}"} for ending in endings)
    index.add_many([{"id": "s", "text": "size S"}, {"id": "other", "title": "Bread rolls", "text": "so good"}])
    index.add({"id": "title", "title": "Bread starter", "text": "Mix it"})
    index.delete("aaa")
    return index


def test_one_letter_finds_every_word_that_starts_so(many_words):
    results = many_words.search("s", prefix=True, total=True, snippets=True, facets="title")
    assert (results.total, results.facets["title"]["Note"]) == (345, 342)
    assert [hit.snippet.html for hit in results[:2]] == [
        "<mark>size</mark> <mark>S</mark>",
        "bread and <mark>saab</mark>",
    ]
    assert (found(many_words, "title:s*"), found(many_words, '"bread s"*')) == ({"title"}, {"title"})
    assert many_words.check() == []


def test_one_letter_after_a_word_earns_the_title_bonus(many_words):
    assert ids(many_words.search("bread s", prefix=True))[0] == "title"


def test_a_misspelt_start_is_completed(texts):
    index = texts(a="bicycle", b="tricycle")
    index.add({"id": "c", "text": "bisector"})
    assert [found(index, typed, prefix=True, fuzzy=True) for typed in ("ibcy", "xicy")] == [{"a"}, {"a"}]
    index.add({"id": "d", "text": "xylophone"})
    assert found(index, "xyloh", prefix=True, fuzzy=True) == {"d"}


def test_suggestions_continue_what_is_written(texts):
    index = texts(a="pg_dump during the night", b="pg is due during e-mail", c="during May pg, don't model", d="models")
    assert (index.suggest("pg_du"), index.suggest("e-m")) == (["pg_dump"], ["e-mail"])
    assert index.suggest("pg du")[0] == "pg during"
    assert index.suggest("pg_du_") == index.suggest('"pg du"') == []
    assert index.suggest("don’") == ["don't"]
    index.add({"id": "e", "text": "models"})
    assert index.suggest("pg mod") == ["pg model", "pg models"]


def test_the_letters_beside_a_star_are_no_slip(texts):
    index = texts(a="vacuum vac table")
    assert (index.correct("vacu* *acuum"), index.correct("vacu* tabel")) == (None, "vacu* table")


def test_prose_is_not_offered_as_a_whole_value(texts):
    assert texts(a="kayak " * 1000, b="kayak").suggest("text:=ka") == []


@pytest.mark.parametrize(
    ("text", "start", "rest"),
    [
        ("020 7946 0123", "0207946", "0123"),
        ("02079460123", "020 7946", " 0123"),
        ("020 7946 0123", "0207 946", " 01 23"),
        ("DE89 3704 0044 0532 0130 00", "DE8937040", "0440532013000"),
        ("max_retry_count", "max", "RetryCount"),
        ("Stromrechnung", "rech", "nung"),
        ("Stromrechnungen", "*rec", "hnung"),
    ],
)
def test_a_match_in_another_spelling_stays_while_it_is_typed(text, start, rest):
    with Index(":memory:", language="german") as index:
        index.add_many([{"id": "a", "text": text}, {"id": "b", "text": "020 7947 0123, sprechen"}])
        for end in range(len(rest) + 1):
            (hit,) = index.search((start + rest[:end]).strip(), prefix=True, match="all", snippets=True, within=["a"])
            assert hit.snippet.spans
        assert found(index, start + rest, prefix=True, match="all") == {"a"}
        assert found(index, start + rest[:-1] + "x", prefix=True, match="all") == set()


def test_a_finished_number_is_not_completed(texts):
    index = texts(a="020 7946 0123", b="02079460123")
    assert found(index, "020794601", prefix=True) == {"a", "b"}
    assert found(index, "020794601") == found(index, "020 7946 01 ", prefix=True, match="all") == set()
