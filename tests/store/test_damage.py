"""A flipped bit gives the right answer or an error of ours."""

import random

import pytest

from bm25db import DamagedError, Error, Index
from tests.helpers import sql

CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices("bdgkmaiou", k=6)) for _ in range(120)]
TEXTS = [" ".join(CHANCE.choices(WORDS, k=25)) for _ in range(60)]


@pytest.fixture
def closed(path):
    with Index(path) as index:
        index.add_many({"id": f"d{at}", "text": text, "year": at % 5} for at, text in enumerate(TEXTS))
        index.delete("d3")
    return path


def answers(path):
    queries = [" ".join(WORDS), *(f'"{text[:41]}"' for text in TEXTS[:4]), *(f"{word[:3]}*" for word in WORDS[:4])]
    with Index(path, readonly=True) as index:
        found = [index.search(query, limit=None) for query in queries]
        found.append(index.search(WORDS[0], where={"year": {"gte": 2}}))
        return [[(hit.id, hit.score) for hit in hits] for hits in found], [index.get(f"d{at}") for at in range(60)]


def test_at_most_one_flip_in_a_hundred_is_silent(closed, tmp_path):
    good, data, chance, silent, noticed = answers(closed), closed.read_bytes(), random.Random(1), [], 0
    for at in chance.sample([at for at, byte in enumerate(data) if byte], 200):
        flipped = bytearray(data)
        flipped[at] ^= 1 << chance.randrange(8)
        (copy := tmp_path / f"{at}.db").write_bytes(flipped)
        try:
            silent += [at] * (answers(copy) != good)
        except Error:
            noticed += 1
    assert len(silent) <= 2 and noticed > 50, silent


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE bm25db_terms SET term = term || 'a' WHERE term = (SELECT min(term) FROM bm25db_terms)",
        "UPDATE bm25db_terms SET documents = documents + 1 WHERE term = (SELECT min(term) FROM bm25db_terms)",
        f"UPDATE bm25db_words SET id = id + 1 WHERE word = '{WORDS[0]}'",
        "UPDATE bm25db_documents SET id = 'd7!' WHERE id = 'd7'",
        "UPDATE bm25db_documents SET number = number + 1 WHERE id = 'd7'",
        "UPDATE bm25db_segments SET deletions = x'40'",
        "UPDATE bm25db_state SET data = json_set(data, '$.fields.text.words', 5)",
        "DELETE FROM bm25db_postings WHERE key = 5",
    ],
)
def test_damage_is_noticed_by_a_read_and_repaired(closed, damage):
    good = answers(closed)
    sql(closed, damage)
    with pytest.raises(DamagedError):
        answers(closed)
    with Index(closed) as index:
        assert index.check()
        assert (index.rebuild(), index.check()) == ([], [])
    assert answers(closed) == good
