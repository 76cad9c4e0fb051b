"""What an ordinary search may cost, in calls of Python functions and in SQL statements. Neither needs a clock."""

import random
import sys
from collections import Counter
from itertools import product

import pytest

from bm25db import Index

WORDS = ["".join(letters) for letters in product("bdkmt", "aiou", "lnr", ["ak", "ik", "om"])]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    chance, weights = random.Random(0), [1 / rank for rank in range(1, len(WORDS) + 1)]

    def text(words):
        return " ".join(word + chance.choice(["", "", "s", " the"]) for word in chance.choices(WORDS, weights, k=words))

    with Index(tmp_path_factory.mktemp("budget") / "library.db") as index:
        index.add_many({"id": at, "title": text(3), "text": text(30), "year": at % 9} for at in range(3000))
        yield index


def cost(search):
    counts = Counter()

    def count(frame, event, function):
        counts["calls"] += event == "call"
        counts["statements"] += event == "c_call" and function.__qualname__ == "OwnConnection.execute"

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        assert len(search()) == 10
    finally:
        sys.setprofile(before)
    return counts


@pytest.mark.parametrize(
    ("query", "options", "calls", "statements"),
    [
        ("{} {} {}", {}, 940, 10),
        ("{} {} {}", {"bonuses": False}, 540, 7),
        ("what is the {} of a {} in {}", {}, 1170, 8),
        ("+{} +{}", {}, 940, 10),
        ('"{} the"', {}, 730, 7),
        ("{} {} {}", {"where": {"year": {"gte": 4}}}, 1050, 12),
        ("{} {:.3}", {"prefix": True, "snippets": True, "facets": ["year"]}, 2050, 17),
    ],
)
def test_a_search_of_new_words_stays_within_its_budget(library, query, options, calls, statements):
    library.add({"id": "note", "text": f"{query} {options}"})  # A commit makes the index forget what it has scored.
    library.search(query.format(*WORDS[1:4]), **options)
    spent = cost(lambda: library.search(query.format(*WORDS[10:40:10]), **options))
    assert 0 < spent["calls"] <= calls and 0 < spent["statements"] <= statements, spent
