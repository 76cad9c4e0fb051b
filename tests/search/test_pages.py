"""A whole page in one call: totals, chosen keys, facets, and the order and days that people expect."""

import os
import time
import unicodedata
from datetime import UTC, date, datetime

import pytest

from bm25db import OptionError
from tests.helpers import found, ids

MAIL = [
    {"id": 1, "text": "leak", "sent": datetime(2024, 3, 31, 23, 30, tzinfo=UTC), "size": 5, "tags": ["a", "b"]},
    {"id": 2, "text": "leak leak", "sent": "2024-03-31T23:45:00", "size": [100, 200], "tags": ["b", "c"]},
    {"_id": "c", "text": "leak " * 9000, "sent": date(2023, 12, 31), "size": 5000, "by": {"name": "Ann", "age": 9}},
    {"id": 4, "text": "dry", "sent": "2024-04-01T00:30:00+02:00", "size": -1},
]


@pytest.fixture
def mail(index):
    index.add_many(MAIL)
    return index


def test_total_select_and_ids(mail):
    results = mail.search("leak", limit=2, total=True, select=["size", "by.name"], sort="-size")
    assert (results.total, mail.search("leak").total) == (3, None)
    assert [hit.document for hit in results] == [{"size": 5000, "by": {"name": "Ann"}}, {"size": [100, 200]}]
    assert mail.search("leak", select="text", sort="-size")[0].document == {"text": MAIL[2]["text"]}
    assert mail.ids("leak") == ids(mail.search("leak"))
    assert mail.ids(sort="sent", limit=2, offset=1, timezone="UTC") == ["4", "1"]


@pytest.mark.parametrize(
    ("facet", "expected"),
    [
        ({"sent": "year"}, {"2023": 1, "2024": 3}),
        ({"sent": "month"}, {"2023-12": 1, "2024-03": 1, "2024-04": 2}),
        ({"sent": "day"}, {"2023-12-31": 1, "2024-03-31": 1, "2024-04-01": 2}),
        ({"sent": ["2024", date(2024, 4, 1)]}, {"2024": 1, date(2024, 4, 1): 2}),
        ({"size": [0, 100, 1000, 2000]}, {0: 1, 100: 1, 1000: 0, 2000: 1}),
        ({"tags": 2}, {"b": 2, "a": 1}),
    ],
)
def test_facets(mail, facet, expected):
    (counts,) = mail.search(where={}, facets=facet, timezone="Europe/Paris").facets.values()
    assert list(counts.items()) == list(expected.items())


@pytest.mark.parametrize(
    "options",
    [
        {"facets": {"sent": "week"}},
        {"facets": {"size": [5, 1]}},
        {"facets": {"tags": 0}},
        {"timezone": "Mars/Base"},
        {"snippets": {"text": 0}},
    ],
)
def test_a_bad_page_option_is_refused(mail, options):
    with pytest.raises(OptionError):
        mail.search("leak", **options)


def test_a_day_is_the_users_and_a_time_without_a_zone_is_as_written(mail):
    assert found(mail, where={"sent": "2024-03-31"}, timezone="UTC") == {"1", "2", "4"}
    assert found(mail, where={"sent": "2024-03-31"}, timezone="+02:00") == {"2"}
    assert mail.ids(sort="sent", timezone="Asia/Tokyo") == ["c", "2", "4", "1"]


@pytest.mark.skipif(os.name == "nt", reason="a process cannot change its zone there")
def test_the_default_zone_is_the_machines(mail):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "Asia/Tokyo")
            time.tzset()
            assert found(mail, where={"sent": "2024-04-01"}) == {"1", "4"}
    finally:
        time.tzset()


def test_text_sorts_as_in_a_dictionary(index, tiny):
    names = ["2", "10", "apple", "eclair", "Éclair", "ecology", "Łódź", "Ore", "Part 2", "part 10", "Part 10b", "Zebra"]
    index.add_many({"id": name, "name": name} for name in sorted(names))
    assert index.ids(sort="name") == names
    assert index.ids(sort="-name", limit=3) == names[:-4:-1]


def test_filters_and_facets_ignore_composition(index):
    index.add_many({"id": form, "tag": unicodedata.normalize(form, "café")} for form in ("NFC", "NFD"))
    for condition in "cafe\u0301", {"prefix": "café"}, ["café", *map(str, range(99))]:
        assert index.count(where={"tag": condition}) == 2
    assert index.search(where={}, facets="tag").facets == {"tag": {"café": 2}}
