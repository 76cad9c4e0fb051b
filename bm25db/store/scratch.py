"""A throwaway index in memory, so that a text that is stored nowhere can be matched by the rules of a search."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache

from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateTable

from bm25db.analysis.analyzer import Analyzer
from bm25db.contexts import contextmanager
from bm25db.document.records import Encoded
from bm25db.store.cache import Memory
from bm25db.store.reader import Reader
from bm25db.store.sqlite import schema
from bm25db.store.tables.state import State
from bm25db.store.writer import Writer


@cache
def _tables() -> str:
    return ";".join(
        str(CreateTable(table).compile(dialect=sqlite.dialect())) for table in schema.metadata.tables.values()
    )


@contextmanager
def scratch_reader(
    analyzer: Analyzer, weights: dict[str, float] | None, records: Sequence[Encoded]
) -> Iterator[Reader]:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(_tables())
        db.execute("BEGIN")
        stop_words, protected = analyzer.own_words
        State(analyzer.language, weights, analyzer.fingerprint, stop_words=stop_words, protected=protected).save(db)
        writer = Writer(db, Memory())
        writer.put(records, {})
        yield writer.reader()
