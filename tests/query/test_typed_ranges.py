from datetime import UTC, date, datetime

import pytest

from bm25db import Index
from tests.helpers import found

NOW = {"now": "2024-03-31T12:00Z", "timezone": "UTC"}  # A Sunday.
DAYS = {
    "a": datetime(2024, 3, 31, 9, tzinfo=UTC),
    "b": date(2024, 3, 25),
    "c": date(2024, 3, 24),
    "d": date(2024, 2, 29),
    "e": date(2023, 12, 31),
    "f": date(2024, 4, 1),
}


@pytest.fixture(scope="module")
def files():
    with Index(":memory:") as index:
        index.add_many(
            {"id": id, "added": day, "size": at << 19, "year": 2004 + at, "text": "tax"}
            for at, (id, day) in enumerate(DAYS.items())
        )
        index.configure(operators={"since": {"added": {"gte": "$"}}})
        yield index


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('added:"this week"', "ab"),
        ('added:"Last Week"', "c"),
        ('added:"last month"', "d"),
        ('added:"previous quarter"', "e"),
        ('added:"next quarter"', "f"),
        ('added:"this year"', "abcdf"),
        ('added:<"this month"', "de"),
        ('since:"this week"', "abf"),
        ("added:tomorrow", "f"),
        ("added:>-7d", "abf"),
        ("added:-1w..now", "abc"),
        ("added:-1mo", "d"),
        ("added:-4h..now", "a"),
        ("added:-2h..now", ""),
        ("added:>+1y", ""),
        ("added:>-9999999y tax", "abcdef"),
        ("year:[2005 TO 2007]", "bcd"),
        ("year:{2005 to 2007] tax", "cd"),
        ("year:[2005 TO 2005}", ""),
        ("-year:[* TO 2007}", "def"),
        ("year:[* TO *]", "abcdef"),
        ("year:([2004 TO 2005] OR {2008 TO *])", "abf"),
        ("added:{2023 TO 2024-03}", "d"),
        ('added:["last month" TO -7d]', "cd"),
        ("year:[tax TO pay]", "abcdef"),
        ("size:>1mb", "def"),
        ("size:1.5MiB", "d"),
        ("size:[512kb TO 1mb]", "bc"),
    ],
)
def test_periods_ages_ranges_and_sizes(files, query, expected):
    assert found(files, query, **NOW) == set(expected)


@pytest.mark.parametrize("typed", ["year:[2005 TO 2007]", 'added:"this week"', "added:>-30d", "size:>0.4mb"])
def test_the_hits_stay_while_one_is_typed(files, typed):
    for end in range(typed.index(":") + 1, len(typed) + 1):
        assert "b" in found(files, "tax " + typed[:end], prefix=True, match="all", **NOW), typed[:end]


def test_a_period_is_the_users(files):
    assert found(files, 'added:"this month"', now="2024-03-31T23:00Z", timezone="+02:00") == {"f"}
