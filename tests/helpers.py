"""What several test files share, above all a scorer written straight from the formula."""

import math
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager


def ids(hits):
    return [hit.id for hit in hits]


def scores(hits):
    return {hit.id: hit.score for hit in hits}


def found(index, query="", **options):
    return set(ids(index.search(query, limit=1000, **options)))


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


def words_of(document, field):
    value = document.get(field, [])
    return " ".join(value if isinstance(value, list) else [value]).split()


def bm25f(documents, query, weights, k1=1.2, b=0.75):
    """The score of each matching document. Every word must be its own term, and none a stop word."""
    fields = {key for document in documents for key in document} - {"id"}
    totals = {}
    for word in query.split():
        n = sum(any(word in words_of(document, field) for field in fields) for document in documents)
        idf = math.log(1 + (len(documents) - n + 0.5) / (n + 0.5))
        for document in documents:
            tf = 0
            for field, weight in weights.items():
                if word in (words := words_of(document, field)):
                    lengths = [len(words_of(other, field)) for other in documents if words_of(other, field)]
                    tf += weight * words.count(word) / (1 - b + b * len(words) * len(lengths) / sum(lengths))
            if tf:
                totals[document["id"]] = totals.get(document["id"], 0) + idf * tf * (k1 + 1) / (tf + k1)
    return totals


def with_bonuses(documents, query, weights):
    """The same with the bonuses for a title, a phrase and a line. No word may have a second form."""
    totals, words = bm25f(documents, query, weights), query.split()
    counts = {word: sum(any(word in words_of(one, field) for field in weights) for one in documents) for word in words}
    idf = {word: math.log(1 + (len(documents) - n + 0.5) / (n + 0.5)) for word, n in counts.items()}
    total = sum(idf[word] for word in words)

    def has_phrase(text):
        return f" {query} " in f" {' '.join(text.split())} "

    for document in documents:
        values = [document.get(field, []) for field in weights]
        texts = [text for value in values for text in (value if isinstance(value, list) else [value])]
        share = max(
            (len(words) / len(line.split()) for text in texts for line in text.split("\n") if has_phrase(line)),
            default=0,
        )
        gain = 0.5 * (share == 1) if len(words) == 1 else 0.5 * any(map(has_phrase, texts)) + 2 * share**2
        gain *= total
        title, factor = words_of(document, "title"), max(0, min(len(idf) - 1, 2, (7 - len(idf)) * 2 / 3))
        shared = idf.keys() & set(title)
        if shared == idf.keys():
            covered = sum(min(title.count(word), words.count(word)) for word in shared)
            gain += (factor + 1) * total * covered / max(len(title), len(words))
        elif shared:
            gain += factor * sum(idf[word] for word in shared) * len(shared) / len(title)
        if gain:
            totals[document["id"]] += gain
    return totals


@contextmanager
def open_transaction(index):
    """Another thread is in the middle of a write."""
    inside, done = threading.Event(), threading.Event()

    def write():
        with index.transaction():
            index.add({"id": "new", "text": "kayak"})
            index.search("kayak")
            inside.set()
            done.wait(30)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        assert inside.wait(30)
        try:
            yield
        finally:
            done.set()
        writing.result()
