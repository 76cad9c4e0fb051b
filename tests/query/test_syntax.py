import pytest

from bm25db import QueryError
from tests.helpers import found, ids, scores

DOCUMENTS = [
    {"id": "a", "title": "Red kayak", "text": "paddle down the river"},
    {"id": "b", "title": "Blue canoe", "text": "a red paddle and a kayak"},
    {"id": "c", "title": "River maps", "text": "kayak routes", "tags": ["deep red", "canoe club"]},
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('"red kayak"', "a"),
        ("“red kayaks”~", "a"),
        ('"kayak red"', ""),
        ('"kayak paddle"', ""),  # Across two fields.
        ('"red canoe"', ""),  # Across two list items.
        ('"red canoe"~1000', ""),
        ('"red kayak"~2', "a"),
        ('"kayak red"~3', "ab"),
        ('"red kay"*', "a"),
        ('"red kay*"', "a"),
        ("+paddle canoe", "ab"),
        ("kayak -canoe", "a"),
        ('kayak -"red paddle"', "ac"),
        ("kayak -(blue maps)", "a"),
        ("paddle AND river", "a"),
        ("paddle and river", "abc"),
        ("blue OR maps", "bc"),
        ("kayak NOT river", "b"),
        ("kayak AND NOT river", "b"),
        ("blue OR paddle AND river", "ab"),
        ("(blue OR maps) AND river", "c"),
        ("title:river", "c"),
        ("Title:(river blue)", "bc"),
        ('text:"red paddle"', "b"),
        ("kayak -title:red", "bc"),
        ("rou*", "c"),
        ("cano~", "bc"),
        ("rivre~1", "ac"),
        ("canoe)", "bc"),
        ("((blue", "b"),
        ("AND blue OR", "b"),
        ("colour:blue", "b"),
        ("https://example.org/maps?x=(1", "c"),
        ("--blue", "b"),
        ("* ~ ^ : - + ()", ""),
    ],
)
def test_matching(index, query, expected):
    index.add_many(DOCUMENTS)
    assert found(index, query) == set(expected)


def test_match_all_and_plain_words(index):
    index.add_many(DOCUMENTS)
    assert found(index, "the paddle river", match="all") == {"a"}
    assert found(index, 'blue -maps "', syntax=False) == {"b", "c"}


@pytest.mark.parametrize("query", ["blue", "(blue canoes)", '"blue canoe"', "(title:blue OR the boat)"])
def test_a_boost_multiplies(index, query):
    index.add_many([*DOCUMENTS, {"id": "titled", "title": "Blue canoe"}, {"id": "partly", "title": "Canoes"}])
    expected = {id: 2.5 * score for id, score in scores(index.search(query)).items()}
    assert expected and scores(index.search(f"{query}^2.5")) == pytest.approx(expected)


def test_a_word_that_is_played_down_wins_by_no_bonus(index):
    index.add_many([{"id": "titled", "title": "Canoe"}, {"id": "wanted", "text": "A kayak for two people"}])
    assert index.search("canoe^0.1 kayak")[0].id == "wanted"


@pytest.mark.parametrize(
    "line",
    [
        "tar -xzf backup.tar.gz -C /srv",
        "git push --force",
        "ls -la",
        "gcc -Wall -O2 main.c",
        "-rf",
        "it was -5 outside",
        "ERROR: file NOT found",
        "DO NOT DISTURB",
        "NOT NULL constraint failed: users.email",
        "TERMS AND CONDITIONS",
        "title: draft",
        "title:draft",
        "Call +44 20 7946",
        "2^10 * 3 ~ 3000",
        r"C:\Users\me\notes (1).txt",
        'KeyError: "name',
        "SELECT * FROM t WHERE a AND NOT (b OR c)",
    ],
)
def test_an_operator_never_hides_what_is_quoted(index, line):
    index.add_many([{"id": "a", "text": f"Seen today: {line} again"}, {"id": "b", "title": "Other", "text": "soup"}])
    assert ids(index.search(line))[:1] == ["a"]


def test_a_switch_counts_wherever_it_stands(texts):
    index = texts(a="docker run --rm -it ubuntu", b="docker is it")
    assert found(index, "docker run -it") == {"a"}


def test_limits_are_stated_and_lie_above_a_pasted_page(texts):
    index = texts(a="w77 kayak")
    assert found(index, " ".join(f"w{number}" for number in range(10_000))) == {"a"}
    assert found(index, "(" * 50 + "kayak" + ")" * 50) == found(index, "(" * 5000 + "kayak") == {"a"}
    with pytest.raises(QueryError, match="limit is 100,000"):
        index.search("x" * 100_001)
    with pytest.raises(QueryError, match="more than 50 deep"):
        index.search("( " * 51 + "kayak" + " )" * 51)


def test_a_switch_is_told_from_its_word_in_any_form_and_after_an_edit(texts):
    index = texts(a="café\nls\n－Ａ", b="ls a well-aimed café", c="ls -a", d="ls", e=["ls a", "-", "a"])
    assert found(index, "ls -a") == {"a", "c", "d"}
    index.add_many([{"id": "b", "text": "ls -a"}, {"id": "c", "text": "ls a"}])
    assert found(index, "ls -a") == {"a", "b", "d"}
