import sqlite3
from contextlib import closing

import numpy as np
import pytest

from bm25db import DamagedError, Index, OptionError

SIZE = 2600
CHANCE = np.random.default_rng(0)
QUERY = CHANCE.standard_normal(16)
# The first 300 are too alike for their codes to tell them apart.
ROWS = np.concatenate([QUERY + 0.5 + 0.004 * CHANCE.standard_normal((300, 16)), CHANCE.standard_normal((2300, 16))])
COSINES = ROWS @ QUERY / np.linalg.norm(ROWS, axis=1) / np.linalg.norm(QUERY)


@pytest.fixture
def file(tmp_path):
    with Index(tmp_path / "coded.db") as index:
        index.add_many({"id": at, "text": "tide " * (at % 7) + "sea", "shelf": at % 5} for at in range(SIZE))
        index.add_vectors(dict(enumerate(ROWS)))
    return tmp_path / "coded.db"


def sql(file, statement, *values):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement, values).fetchall()


def scored(results):
    return [(hit.id, hit.score) for hit in results]


def test_scores_and_the_floor_are_exact_where_codes_are_not(file):
    ordered = np.sort(COSINES)[::-1]
    with Index(file) as index:
        assert [hit.score for hit in index.search(vector=QUERY)] == pytest.approx(ordered[:10], abs=3e-7)
        least = float(ordered[20] + ordered[21]) / 2
        found = index.search(vector=QUERY, min_similarity=least, limit=SIZE)
        assert len(found) == (least - 1e-6 <= COSINES).sum()


@pytest.mark.parametrize("options", [{"mode": "semantic"}, {}, {"fusion": "rrf"}, {"where": {"shelf": 2}}])
def test_a_page_is_the_start_of_the_whole_ranking(file, options):
    with Index(file) as index:
        page = scored(index.search("tide", vector=QUERY, **options))
        assert page == scored(index.search("tide", vector=QUERY, limit=SIZE, **options))[:10]


def test_fusion_scales_by_the_exact_extremes(file):
    with Index(file) as index:
        for hit in index.search("tide", vector=QUERY, semantic_weight=1):
            assert hit.score == pytest.approx((COSINES[int(hit.id)] - COSINES.min()) / np.ptp(COSINES), abs=3e-7)


def test_a_reader_follows_changes_and_closing_codes_them(file):
    with Index(file) as reader, Index(file) as writer:
        assert reader.search(vector=-QUERY)[0].id != "5"
        writer.add_vectors({5: -QUERY})
        assert reader.search(vector=-QUERY)[0].id == "5"
        writer.delete(5)
        assert reader.search(vector=-QUERY)[0].id != "5"
        assert [size > 0 for (size,) in sql(file, "SELECT length(data) FROM bm25db_codes")] == [False, True]
    assert all(size for (size,) in sql(file, "SELECT length(data) FROM bm25db_codes"))


@pytest.mark.parametrize(("table", "key", "left"), [("codes", "first", SIZE), ("vectors", "number", SIZE - 1)])
def test_a_flipped_sign_is_noticed_and_repaired(file, table, key, left):
    [(at, data)] = sql(file, f"SELECT {key}, data FROM bm25db_{table} ORDER BY {key} LIMIT 1")
    sql(file, f"UPDATE bm25db_{table} SET data = ? WHERE {key} = ?", data[:-1] + bytes([data[-1] ^ 128]), at)
    with Index(file) as index:
        with pytest.raises(DamagedError):
            index.search(vector=QUERY, limit=400)
        assert "the vectors" in str(index.check())
        index.rebuild()
        assert not index.check()
        assert len(index.search(vector=QUERY, min_similarity=-1, limit=SIZE)) == left


@pytest.mark.parametrize("threads", [0, -1, "two"])
def test_threads_are_a_count(file, threads):
    with Index(file) as index, pytest.raises(OptionError, match="threads"):
        index.embed(threads=threads)


def test_a_scan_on_several_threads_finds_the_same(file, monkeypatch):
    monkeypatch.setattr("bm25db.vectors.cosine._PER_THREAD", 100)
    with Index(file) as index:
        assert [index.search(vector=ROWS[at])[0].id for at in (400, SIZE - 1)] == ["400", str(SIZE - 1)]
