"""However a word was written, it is found; but a looser reading ranks lower, and brings no fragments."""

import pytest

from bm25db import Index, OptionError
from tests.helpers import found, ids

SAME = [
    ("Wi-Fi", "wifi"),
    ("log in", "login"),
    ("X-ray", "xray"),
    ("state-of-the-art", "stateoftheart"),
    ("U.K.", "UK"),
    ("GTX 1080", "GTX1080"),
    ("1,250,000", "1250000"),
    ("12.500", "12500"),
    ("+44 20 7946 0958", "442079460958"),
    ("(202) 555-0147", "2025550147"),
    ("DE89 3704 0044 0532 0130 00", "DE89370400440532013000"),
    ("+44 (0)20 7946 0958", "02079460958"),
    ("+14155552671", "415 555 2671"),
    ("+49 30 901820", "030 901820"),
    ("to NL91 ABNA 0417 1643 00", "to NL91ABNA0417164300"),
    ("$1,299.99", "1299.99"),
    ("2.5 kg", "2.5kg"),
    ("10:30 am", "10:30am"),
    ("v1.2.3", "1.2.3"),
    ("Python 3.11", "python3.11"),
    ("09.03.2024", "9.3.2024"),
    ("03/09/2024", "3/9/2024"),
    ("J. R. R. Tolkien", "JRR Tolkien"),
    ("I/O", "IO"),
    ("والكتاب", "كتاب"),
    ("000731", "731"),
    ("Müller", "Mueller"),
    ("Søren", "Soeren"),
    ("knives", "knife"),
    ("והספר", "ספר"),
    ("می\u200cروم", "میروم"),
]


@pytest.mark.parametrize(("one", "other"), [*SAME, *(pair[::-1] for pair in SAME)])
@pytest.mark.parametrize("match", ["any", "all"])
def test_each_way_round_with_the_written_form_first(texts, one, other, match):
    index = texts(other=f"see {other} now", written=f"see {one} now", third="see nothing now")
    assert ids(index.search(one, match=match)) == ["written", "other"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("call 0207 946 0123", "020 7946 0123"),
        ("the docu-\r\n  ments", "document"),
        ("a Wi-Fi-enabled kettle", "wifi"),
        ("order PO0004821", "4821"),
        ("학교 앞", "학교에서는"),
        ("οι άνθρωποι", "άνθρωπος"),
        ("Stromrechnungen", "*rechnung*"),
        ("Regards, Ann\n--\n", "ann"),
        ("O'Brien", "o'b*n"),
        ("2*3 is six", "2*3"),
        ("a todo", "to-do"),
        ("at 9 a.m.", "am"),
        ("コンピュータ", "コンピューター"),
    ],
)
def test_found(texts, text, query):
    assert found(texts(a=text, b="other 020 946"), query, match="all") == {"a"}


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("version 1.5", "15"),
        ("room 15", "1.5"),
        ("paid 2,050", "50"),
        ("1.05", "1.5"),
        ("1.5", "1.05"),
        ("15kg", "1.5 kg"),
        ("1234567", "12345.67"),
        ("192.168.11.0", "192.168.1.10"),
        ("11.1.2024", "1.11.2024"),
        ("the form at the desk", "format"),
        ("party", "art"),
        ("keyboard", "board"),
        ("the market", '"marketing"'),
        ("Wi-Fi", '"wifi"'),
        ("a poet", "pot"),
        ("ice\n", "icecream"),
    ],
)
def test_not_found(texts, text, query):
    assert not found(texts(a=text), query, match="all")


@pytest.mark.parametrize(("text", "query"), [("wifi", "wi-fi"), ("XR500", "xr-500")])
def test_a_hyphenated_word_finds_the_solid_one_at_every_keystroke(texts, text, query):
    index = texts(a=text)
    assert all(found(index, query[:end], prefix=True, match="all") for end in range(1, len(query) + 1))


@pytest.mark.parametrize(
    ("language", "text", "query", "is_part"),
    [
        ("german", "Steuererklärung", "Erklaerung", True),
        ("german", "Rechnungsnummer", "Rechnungen", True),
        ("german", "Schulbuch", "Schule", True),
        ("german", "Kartoffel", "Karte", False),
        ("german", "Schweine", "eine", False),
        ("german", "Schweine", "Wein", False),
        ("german", "Rotweine", "Wein", True),
        ("dutch", "zorgverzekering", "verzekeringen", True),
        ("dutch", "ziekenhuis", "huizen", True),
    ],
)
def test_parts_of_compounds(language, text, query, is_part):
    with Index(":memory:", language=language) as index:
        index.add({"id": 1, "text": text})
        assert bool(found(index, query)) == is_part


def test_a_pasted_text_has_no_fuzzy_words(texts):
    index = texts(a="kayak")
    assert (found(index, "kayka~"), found(index, "kayka~ " + "filler " * 200)) == ({"a"}, set())


def test_quotes_ignore_case_and_accents_and_a_tilde_allows_inflection(texts):
    index = texts(a="Café Plans", b="cafe plan")
    assert (found(index, '"cafe plans"'), found(index, '"cafe plans"~')) == ({"a"}, {"a", "b"})


def test_a_looser_reading_never_outranks_the_written_one(texts):
    index = texts(loose="Wi-Fi Wi-Fi Wi-Fi", written="wifi " + "filler " * 500, slip="wife")
    assert ids(index.search("wifi")) == ["written", "loose"]
    assert ids(index.search("wifi", fuzzy=True)) == ["written", "loose", "slip"]
    assert found(index, "wif", prefix=True) == {"loose", "written", "slip"}
    assert index.suggest("wif") == ["wife", "wifi"]


def test_a_looser_reading_excludes_nothing(texts):
    assert found(texts(a="kettle Wi-Fi", b="kettle wifi"), "kettle -wifi") >= {"a"}


def test_compounds_follow_the_words_that_come_and_go(path):
    with Index(path, language="german") as index, Index(path) as other:
        index.add_many({"id": word, "text": word} for word in ["Vertrag", "Berechnung", "Kreditkarten", "Vertragsende"])
        assert ids(index.search("Vertrag")) == ["Vertrag", "Vertragsende"]
        assert (found(index, "Karte"), found(index, "Rechnung"), found(index, "art")) == (
            {"Kreditkarten"},
            set(),
            set(),
        )
        index.add({"id": "ours", "text": "Mietverträge"})
        other.add({"id": "theirs", "text": "Kaufvertrag"})
        index.delete("Vertragsende")
        assert found(index, "Vertrag") == {"Vertrag", "ours", "theirs"}


def test_several_languages_are_stored(path):
    with Index(path, language=["German", "english"]) as index:
        index.add_many([{"id": "de", "text": "die Häuser"}, {"id": "en", "text": "running mice"}])
    with Index(path, language=("english", "german")) as index:
        assert [found(index, word) for word in ("Haus", "runs", "mouse")] == [{"de"}, {"en"}, {"en"}]
        assert (index.stats()["language"], index.check()) == (["english", "german"], [])
    with pytest.raises(OptionError, match="unknown language"):
        Index(":memory:", language=[])


def test_whole_numbers_are_found_only_where_all_text_is(index):
    documents = [{"id": 7, "address": {"zip": 60614, "city": "Chicago"}, "open": True}]
    index.add_many(documents)
    assert [bool(found(index, query, match="all")) for query in ("chicago 60614", "7", "1")] == [True, False, False]
    index.rebuild(fields=["address.city"])
    assert not found(index, "60614")


def test_a_possessive_is_no_plural_acronym(texts):
    index = texts(a="NASA's grades were E's")
    assert (index.ids("nasa"), index.ids("nas", fuzzy=False), index.check()) == (["a"], [], [])


def test_two_forms_of_a_word_that_must_be_near_need_an_occurrence_each(texts):
    index = texts(once="a high tide", twice="tide after tide")
    assert found(index, '"tide tides"~~2') == found(index, '"tide tide"~~2') == {"twice"}


@pytest.mark.parametrize(
    ("british", "american"),
    [
        ("authorisation", "authorization"),
        ("prioritised", "prioritized"),
        ("analyse", "analyze"),
        ("colours", "colors"),
        ("neighbourhood", "neighborhood"),
        ("kilometres", "kilometers"),
        ("centred", "centered"),
        ("defence", "defense"),
        ("colourise", "colorize"),
    ],
)
def test_british_and_american_spellings_find_each_other(texts, british, american):
    index = texts(british=british, american=american)
    assert (index.ids(british), index.ids(american)) == (["british", "american"], ["american", "british"])
    assert index.ids(british, spellings=False) == index.ids(f'"{british}"') == ["british"]


def test_words_that_only_look_british_find_nothing_else(texts):
    index = texts(a="for prize acer tor timber")
    assert index.ids("four prise acre tour timbre") == []


def test_a_part_of_a_name_is_a_looser_reading(texts):
    index = texts(script="JavaScript JavaScript guide", java="Java guide " + "filler " * 50)
    assert index.ids("java") == ["java", "script"]
    assert index.ids('"java"') == index.ids("java", spellings=False) == ["java"]
    assert index.ids("guide -java") == ["script"]


def test_without_spellings_only_the_word_and_its_inflections_match():
    with Index(":memory:", language="german") as index:
        index.add_many({"id": text, "text": text} for text in ["Tische", "praktisch", "Wi-Fi", "log in"])
        assert found(index, "Tisch wifi login") == {"Tische", "praktisch", "Wi-Fi", "log in"}
        assert found(index, "Tisch wifi login", spellings=False) == {"Tische"}


@pytest.mark.parametrize("query", ["*024-0042*", "*024-004*", "*v-2024-0042", "text:*024-0042*"])
def test_stars_round_a_text_with_punctuation(texts, query):
    index = texts(a="Invoice INV-2024-0042", b="Invoice INV-2024-0052", c="0042 in 2024")
    (hit,) = index.search(query, snippets=True)
    assert hit.id == "a" and "<mark>2024</mark>-<mark>0042</mark>" in hit.snippet.html


def test_wildcards_past_the_fifth_are_words(texts):
    index = texts(a="kayak")
    assert (index.ids("q*z " * 4 + "k*k"), index.ids("q*z " * 5 + "k*k")) == (["a"], [])


@pytest.mark.parametrize(
    ("language", "mine", "query", "options", "other"),
    [
        ("english", "ice cream", "icecream", {}, "icecream"),
        ("english", "ice cream van", "icecream van", {"match": "all"}, "icecream van"),
        ("english", "ice cream", "what is the best icecream here", {}, "icecream"),
        ("english", "2,750", "2750", {}, "2750"),
        ("english", "kayaks", "kayka", {"fuzzy": True}, "kayak"),
        ("english", "bicycle", "bicyl", {"fuzzy": True, "prefix": True}, "bicyl"),
        ("french", "arrivées", "arrivee", {}, "arrivée"),
    ],
)
def test_other_documents_never_decide_whether_one_matches(language, mine, query, options, other):
    with Index(":memory:", language=language) as index:
        index.add({"id": "mine", "text": mine})
        for at in range(12):
            assert "mine" in index.ids(query, **options)
            assert index.count(query, **options) == at + 1
            (hit,) = index.search(query, within="mine", snippets=True, **options)
            assert hit.snippet.spans and index.explain(query, "mine", **options).value == hit.score > 0
            index.add({"id": at, "text": other})
