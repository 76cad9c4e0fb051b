"""Documents that small commits wrote answer exactly as they do from a segment."""

import random
from contextlib import suppress

import pytest

from bm25db import DamagedError, Index
from bm25db.store.postings import segments
from tests.helpers import found, sql

WORDS = ["tide", "tides", "tidal", "moon", "Moons", "café", "cafe", "wi-fi", "wifi", "kayak", "the", "2024", "\n"]
SEARCHES = [
    ("tide moon", {}),
    ('"the moon" wifi', {"snippets": True}),
    ("café 2024", {"facets": ["year", "tags"]}),
    ("t", {"prefix": True}),
    ("moon tid", {"prefix": True, "where": {"year": {"gte": 2}}}),
    ("kayac rare3", {"fuzzy": True}),
    ("*dal title:rare*", {}),
    ("", {"sort": "-year"}),
]


def document(chance, id):
    def text(most):
        return " ".join(chance.choices([*WORDS, f"rare{chance.randrange(9)}"], k=chance.randrange(most)))

    title, tags = text(3), [text(2), text(2)]
    return {"id": str(id), "title": title, "text": text(chance.choice([9, 9, 400])), "tags": tags, "year": id % 4}


def answers(index):
    pages = [index.search(query, limit=None, **options) for query, options in SEARCHES]
    hits = [{hit.id: (round(hit.score, 4), hit.snippets, hit.document) for hit in page} for page in pages]
    totals = {key: index.stats()[key] for key in ("documents", "terms", "fields")}
    words = [index.suggest(start) for start in ("t", "moon ra", "w")], index.correct("kayac"), index.terms(limit=12)
    return hits, [page.facets for page in pages], totals, words


@pytest.mark.parametrize("seed", range(3))
def test_any_small_commits_give_the_answers_of_a_fresh_index(path, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(segments, "MAX_DOCUMENTS", 64 * 6)  # So that six documents are folded.
    with Index(path) as index, Index(path, readonly=True) as beside:
        index.add_many(document(chance, id) for id in range(seed * 10))
        for step in range(24):
            id = chance.randrange(12)
            with suppress(InterruptedError), index.transaction():
                index.add(document(chance, id))
                if step % 3 == 0:
                    index.delete(str(chance.randrange(12)))
                if step % 4 == 0 and index.get(str(id)):
                    index.search("moon", facets=["year"])
                    index.update(str(id), {"year": 9})
                if chance.random() < 0.2:
                    index.search("tide", facets=["year"])
                    raise InterruptedError
            if step % 2:
                with Index(":memory:") as fresh:
                    fresh.add_many(iter(index))
                    fresh.optimize()
                    assert answers(index) == answers(beside) == answers(fresh)
        assert index.check() == []


def test_a_small_commit_writes_no_segment_until_many_are_folded(index, path):
    for id in range(40):
        index.add({"id": id, "text": f"kayak word{id}"})
    assert sql(path, "SELECT count(*) FROM bm25db_postings UNION ALL SELECT count(*) FROM bm25db_recent") == [
        (0,),
        (40,),
    ]
    index.close()
    assert sql(path, "SELECT count(*) FROM bm25db_segments UNION ALL SELECT count(*) FROM bm25db_recent") == [
        (1,),
        (0,),
    ]


def test_a_missing_row_is_damage_that_rebuild_repairs(path):
    with Index(path) as index:
        index.add_many({"id": id, "text": "kayak"} for id in "abc")
    sql(path, "DELETE FROM bm25db_recent WHERE number = 1")
    with Index(path) as index:
        with pytest.raises(DamagedError):
            index.search("kayak")
        assert index.check() != []
        index.rebuild()
        assert found(index, "kayak") == {"a", "b", "c"}
