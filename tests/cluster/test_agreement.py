"""A cluster of three shards answers as a file does."""

import itertools
import random
import uuid
from contextlib import ExitStack
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from bm25db import Cluster, Index
from tests.helpers import scores
from tests.search.test_cases import CASES

WORDS = "the of in sea seas tide tides tidal moon moons spring neap rise rising wave waves"
WORDS += " café cafe wi-fi log-in 東京 東京都"
VALUES = [
    0,
    1,
    1.0,
    -1,
    -12,
    -1.2,
    2.5,
    10,
    1e20,
    10**20 + 1,
    Decimal("2.50"),
    True,
    False,
    None,
    [],
    [3, "b"],
    time(9),
]
VALUES += ["a", "A", "á", "ab", "file2", "file10", "2024", "", uuid.UUID(int=7), {"x": 1}, [{"x": 2}, {"x": "a"}]]
VALUES += [date(2024, 3, 31), "2024-04-01", datetime(2024, 3, 31, 23, 30), datetime(2024, 3, 31, 22, 30, tzinfo=UTC)]
VALUES += [datetime(2023, 12, 31, 20, tzinfo=timezone(timedelta(hours=-8))), [date(1960, 1, 1), date(1960, 1, 2)]]


@pytest.fixture(scope="module")
def both(server, client, tmp_path_factory):
    chance, name = random.Random(0), f"test-{uuid.uuid4().hex}"

    def text(most):
        return " ".join(chance.choices(WORDS.split(), k=chance.randint(1, most)))

    documents = [
        {"id": n, "title": text(3), "text": f"{text(30)}\n{text(4)}", "year": 2000 + n % 20, "tags": [text(1), text(1)]}
        for n in range(150)
    ]
    documents += [{"id": f"v{at}", "v": value} for at, value in enumerate(VALUES)]
    documents += [{"id": "mail", "from": {"name": "Zoë O'Brien"}, "text": "run rm -rf now", "read": True}]
    with Index(tmp_path_factory.mktemp("both") / "db") as index, Cluster(f"{server}/{name}", shards=3) as cluster:
        for one in index, cluster:
            one.add_many({"id": f"gone{n}", "text": "sea moon " * n, "old": "tide"} for n in range(30))
            one.add_many(documents)
            one.delete_many(f"gone{n}" for n in range(30))
        yield index, cluster
    client.indices.delete(index=name)


SCORED = ["sea", "the moon", "tide tides rising", '"spring tide"', '"sea moon"~2', '"moon moon"~1', "sea^3 OR neap"]
SCORED += ["+sea -moon", "title:tide", 'title:"sea moon" wave', "wave AND (neap OR rise)", "cafe"]
SCORED += ["東京都", "sea year:>2010", "old:tide", "2005", "rm -rf", "sea NOT tags:moon", "the of", "nothing sea"]


@pytest.mark.parametrize("options", [{}, {"match": "all", "k1": 2, "b": 0.3}, {"fields": {"title": 0.5, "tags": 3}}])
def test_textbook_scores_are_equal(both, options):
    for query in SCORED:
        expected, found = (scores(one.search(query, limit=None, bonuses=False, **options)) for one in both)
        assert found == pytest.approx(expected, rel=1e-4), query


@pytest.mark.parametrize("options", [{"scorer": "tfidf"}, {"combine": "best_fields"}, {"proximity": 1}])
def test_other_ways_of_scoring_are_equal(both, options):
    expected, found = (scores(one.search("neap moon", limit=None, bonuses=False, **options)) for one in both)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"prefix": True}, {"fuzzy": True}, {"prefix": True, "fuzzy": True}])
def test_the_same_documents_match(both, options):
    typed = [
        "wifi",
        "login",
        "t",
        "ti",
        "tid",
        "sea m",
        '"sea mo',
        "ti*l",
        "sprnig",
        "tdie",
        "mooon rsi",
        "spirn",
        "moon~",
        "wif",
        '"sea logi',
        "title:wif",
        "wi-f",
        "title:ne",
    ]
    typed += [
        "from.name:obrien",
        'from.name:="zoë o\'brien"',
        "read:true",
        "year:2003..2005",
        "tags:=se",
        "v:*",
        '"',
        "-sea",
    ]
    finds_nothing = {
        (): {"t", "ti", "tid", "sprnig", "tdie", "mooon rsi", "spirn", "wif", "title:wif", "title:ne", "tags:=se"},
        ("prefix",): {"sprnig", "tdie", "mooon rsi", "spirn"},
        ("fuzzy",): {"t", "ti", "spirn", "title:ne", "tags:=se"},
        ("prefix", "fuzzy"): set(),
    }[tuple(options)] | {'"'}
    for query in SCORED + typed:
        expected, found = (set(one.ids(query, **options)) for one in both)
        assert found == expected, query
        assert bool(found) == (query not in finds_nothing), query
        assert both[1].count(query, **options) == len(expected)


def test_bonuses_put_the_same_hit_first(both):
    for query in ("neap", "spring tide", "rising seas", "wave of moons", "café"):
        expected, found = (one.search(query) for one in both)
        assert found[0].id == expected[0].id, query
        # A cluster gives no bonus for a line that has many words besides the query's, and a file a small one.
        lost = 0.01 if query == "wave of moons" else 1e-4
        assert 1 - lost < found[0].score / expected[0].score < 1 + 1e-4, query


def test_filters_pass_the_same_documents(both):
    operands = [value for value in VALUES if not isinstance(value, list | dict | None)] + ["2024-03", float("inf")]
    conditions = [{name: one} for one in operands for name in ("eq", "gt", "lte")]
    conditions += [{"contains": "ILE"}, {"contains": ""}, {"contains": "é"}, {"contains": "1"}]
    conditions += [{"exists": True}, None, {"prefix": "file"}, {"prefix": "2024-"}, {"gte": 1, "lt": 10}, {"ne": "a"}]
    for where in [*({"v": one} for one in conditions), {"v.x": [1, "a"]}, {"id": [3, "4"]}, {"not": {"year": 2001}}]:
        expected, found = (one.ids(where=where, timezone="Europe/Paris") for one in both)
        assert found == expected, where


@pytest.mark.parametrize("sort", ["v", "-v", ["-year", "title"], "tags"])
def test_sorting_gives_the_same_order(both, sort):
    expected, found = (one.ids(sort=sort, timezone="Europe/Paris") for one in both)
    assert found == expected


@pytest.mark.parametrize("how", [None, 3, "year", "month", "day", [0, 2, 100], ["2024", "2024-04"]])
def test_facets_count_the_same(both, how):
    for key, query in ("v", ""), ("tags", "neap"), ("year", "title:sea"):
        expected, found = (one.search(query, where={}, facets={key: how}, timezone="Europe/Paris") for one in both)
        assert list(found.facets[key].items()) == list(expected.facets[key].items())


def test_the_shared_cases(new_url, tmp_path):
    """One index for each language, since creating one takes the server longer than a case."""
    by_language = itertools.groupby(sorted(CASES, key=language_of), language_of)
    for at, (_, cases) in enumerate((key, list(group)) for key, group in by_language):
        language = cases[0].get("language", "english")
        with Index(tmp_path / str(at), language=language) as index, Cluster(new_url(), language=language) as cluster:
            for case in cases:
                documents = [
                    {"id": id} | (one if isinstance(one, dict) else {"text": one}) for id, one in case["docs"].items()
                ]
                for one in index, cluster:
                    one.add_many(documents)
                expected, found = (
                    scores(one.search(case["query"], **case.get("options", {}))) for one in (index, cluster)
                )
                assert found.keys() == expected.keys(), case
                if case["first"]:
                    assert found.pop(case["first"]) > max(found.values(), default=0), case
                for one in index, cluster:
                    one.delete_many(case["docs"])


def language_of(case):
    return str(case.get("language", "english"))


def test_a_short_prefix_in_a_phrase_has_every_completion(cluster):
    cluster.add_many({"id": n, "text": f"order a{n}x"} for n in range(3000))
    assert cluster.count('"order a', prefix=True) == 3000


@pytest.fixture
def pair(url):
    """Makes a file and a cluster with the same documents."""
    with ExitStack() as stack:

        def make(documents, **options):
            made = [stack.enter_context(one) for one in (Index(":memory:", **options), Cluster(url, **options))]
            for one in made:
                one.add_many(documents)
            return made

        yield make


def assert_same_hits(pair, query, **options):
    expected, found = (set(one.ids(query, **options)) for one in pair)
    assert found == expected != set(), query[:50]
    assert pair[1].count(query, **options) == len(expected)


@pytest.mark.parametrize("options", [{}, {"match": "all"}])
def test_bonuses_are_equal_on_short_lines(pair, options):
    chance, words = random.Random(0), ["the", "sea", "tide", "moon", "spring", "neap", "wave"]
    made = pair(
        [
            {"id": n} | {key: " ".join(chance.sample(words, chance.randint(1, 5))) for key in ("title", "name", "text")}
            for n in range(60)
        ]
    )
    for query in "sea", "neap tide", "the spring tide", "moon^2 sea^3", "wave unknown neap", " ".join(words):
        expected, found = (scores(one.search(query, limit=None, **options)) for one in made)
        assert found == pytest.approx(expected, rel=1e-4), query


def test_a_phrase_that_runs_over_a_line_break_is_no_heading(pair):
    texts = ["spring tide", "a b c spring\ntide now", "late spring\ntide now", "spring\ntide", "a\nno spring tide\nb"]
    texts += ["東京都\nspring", "北東\n京都", "a\n東京都庁"]
    made = pair([{"id": at, "text": text} for at, text in enumerate(texts)])
    for query in "spring tide", "spring", "東京都", "東京":
        expected, found = (scores(one.search(query)) for one in made)
        assert found, query
        assert found == pytest.approx(expected, rel=1e-4), query


def test_parts_of_compounds_are_the_same(pair):
    texts = "Schwein Rotweine Weinkeller Schweinestall Glühweinstand Stromrechnung Gasrechnungen Taschenrechner"
    texts += " Lettland anders gleichzeitig Eiszeiten"
    made = pair([{"id": text, "text": text} for text in texts.split()], language="german")
    for query in "Wein", "Rechnung", "Rechnungen", "anderem", "Zeit":
        assert_same_hits(made, query)


def test_a_number_that_is_grouped_in_many_ways_fits_the_server(pair):
    gaps = itertools.product(["", " "], repeat=5)
    texts = ["".join(map(str.__add__, ["49", "15", "11", "23", "45"], own)) + "678" for own in gaps]
    made = pair([{"id": text, "text": text} for text in texts])
    for query in "49 15 11 23 45 678", "49 15 11 23 45 6":
        assert_same_hits(made, query, prefix=True, match="all")


def test_a_match_in_another_spelling_is_the_same_at_each_keystroke(pair):
    texts = "020 7946 0123", "02079460123", "020 7947 0123", "DE89 3704 0044 0532", "max_retry_count", "Stromrechnung"
    documents = [{"id": text, key: text} for text, key in zip(texts, itertools.cycle(["text", "title"]))]
    made = pair(documents, language="german")
    for typed in "02079460123", "0207 946 01 23", "text:02079460123", "DE89370400440532", "maxRetryCount", "rechnung":
        for end in range(3, len(typed) + 1):
            options = {"prefix": True, "match": "all", "snippets": True}
            expected, found = ({hit.id: hit.snippet.html for hit in one.search(typed[:end], **options)} for one in made)
            assert found == expected, typed[:end]
        assert found


def test_slips_are_found_for_common_and_short_words_but_not_through_deleted_ones(pair):
    words = ["plan"] * 9 + ["plank", "ab", "xy", "running", "runs", *(f"filler{n}" for n in range(40))]
    made = pair([{"id": at, "text": word} for at, word in enumerate(words)])
    for one in made:
        one.delete(words.index("runs"))
    for query in "plan~", "ab~2", "rans~1 ab":
        assert_same_hits(made, query)


def test_a_word_without_its_accents_finds_their_inflections(pair):
    words = ["arrivée", "arrivées", "arriver", "marchee", "marchees"]
    made = pair([{"id": word, "text": word} for word in words], language="french")
    for query in "arrivee", "marchée", "arrivex~1":
        assert_same_hits(made, query)


def test_a_snippet_does_not_depend_on_the_rest_of_its_page(pair):
    documents = [{"id": n, "text": "common"} for n in range(20)]
    made = pair([*documents, {"id": "it", "text": "common " + "filler " * 100 + "rare"}])
    expected, found = (one.search("common rare", limit=1, snippets=True)[0].snippet.html for one in made)
    assert found == expected
    assert "<mark>rare" in found


def test_a_pasted_text_finds_every_document_and_the_rarest_words_decide(pair):
    words, characters = [f"word{chr(97 + n % 26)}{n}" for n in range(1200)], "".join(map(chr, range(0x4E00, 0x5100)))
    documents = [{"id": n, "text": " ".join(words[n * 40 : n * 40 + 120])} for n in range(30)]
    made = pair([*documents, {"id": "common", "text": words[-1]}, {"id": "unspaced", "text": characters}])
    for query in " ".join(words), f"({' '.join(words[:600])}) {' '.join(words[600:])}", characters:
        assert_same_hits(made, query)
    assert made[1].search(" ".join(words))[0].id == "0"


def test_a_sentence_of_many_unspaced_runs_fits_the_server(pair):
    text = "春潮，满月，海浪，升起，渔船，回港，灯塔，闪烁，夜色，渐深，风平，浪静"
    made = pair([{"id": "all", "text": text}, {"id": "part", "text": text[6:]}])
    for query in text, f'"{text}"':
        assert_same_hits(made, query, match="all")


def test_many_fields_alternatives_and_boosts_fit_the_server(pair):
    made = pair([{"id": n, "n": n, **{f"k{n * 60 + at}": "sea tide" for at in range(60)}} for n in range(20)])
    fields = {f"k{at}": at + 1 for at in range(1140)}
    assert_same_hits(made, '"sea tide"', fields=fields)
    assert_same_hits(made, "sea ti", fields=fields, prefix=True)
    assert_same_hits(made, "", where={"or": [{"n": n} for n in range(5, 2000)]})
    assert_same_hits(made, "(" * 20 + "sea" + ")^999" * 20)


def test_odd_keys_and_values_are_read_as_on_a_file(pair):
    values = ["a\0cut", "2024-03-01", "room 03", uuid.UUID(int=10)]
    made = pair([{"id": at, "m": {"v": value, "k" * 40_000: 1}} for at, value in enumerate(values)])
    for query in "m.v:03", "m.v:0000", "m.v:cut":
        assert_same_hits(made, query)
    expected, found = (one.search(where={}, facets="m.v").facets for one in made)
    assert found == expected


def test_a_common_word_in_pieces_follows_all_other_hits(pair):
    documents = [{"id": n, "text": "icecream " + "cone " * n} for n in range(12)]
    made = pair([{"id": "apart", "text": "ice cream"}, *documents, {"id": "part", "text": "myIcecream"}])
    for options in {}, {"limit": 5}, {"limit": 3, "offset": 12}, {"sort": "id"}, {"pin": ["3"]}, {"spellings": False}:
        expected, found = (one.search("icecream", **{"limit": 20, "total": True} | options) for one in made)
        assert [hit.id for hit in found] == [hit.id for hit in expected], options
        assert found.total == expected.total == (12 if "spellings" in options else 14)
    expected, found = (one.search("icecream", limit=20, snippets=True)[-1].snippet.html for one in made)
    assert found == expected != "ice cream"


@pytest.mark.parametrize("scorer", ["bm25", "tfidf"])
def test_looser_readings_are_scaled_alike(pair, scorer):
    texts = ["color", "color of a long wall", "colour", "myColor wall", "colorful wall", "colon", "collar", "wall"]
    made = pair([{"id": text, "text": text} for text in texts])
    for query, prefix in ("color", False), ("wall color", True), ("color~2 wall", False):
        expected, found = (scores(one.search(query, prefix=prefix, scorer=scorer, bonuses=False)) for one in made)
        assert len(found) > 3
        assert found == pytest.approx(expected, rel=1e-4), query


def test_stars_round_several_words_find_them_only_in_a_row(pair):
    texts = "INV-2024-0042", "INV-2024-00421", "0042 of 2024", "INV-2023-0042", "v1.2", "2 v1"
    made = pair([{"id": text, "text": text} for text in texts])
    for query in "*024-0042*", "*024-0042", "2024-*42", "*1.2*":
        assert_same_hits(made, query)


def test_the_same_definitions_gain(server, client):
    name = f"test-{uuid.uuid4().hex}"
    texts = ["def read_tide(port):", "read_tide()\nmoor()", "x = read_tide(1)", "def read_tide_at(x):", "def moor(x):"]
    with Index(":memory:") as index, Cluster(f"{server}/{name}") as cluster:
        for one in index, cluster:
            one.add_many({"id": at, "text": text} for at, text in enumerate(texts))
        for query in "read_tide", "tide_at", "read tide", "moor", "read":
            on_server, in_file = ({hit.id: hit.score for hit in one.search(query)} for one in (cluster, index))
            assert on_server == pytest.approx(in_file, rel=1e-4), query
    client.indices.delete(index=name)
