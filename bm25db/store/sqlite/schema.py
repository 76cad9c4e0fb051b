"""The tables. docs/file-format.md describes them; the module that owns a table specifies its bytes."""

from typing import Any

from sqlalchemy import Column, Float, Index, Integer, LargeBinary, MetaData, Numeric, Table, Text

REVISION = "0003"  # The head of migrations/. Comparing with it spares importing Alembic.
APPLICATION_ID = 0x424D3235  # "BM25" marks a file as ours alone.
PREFIX = "bm25db_"

metadata = MetaData()


def _table(name: str, keys: dict[str, Any], optional: tuple[str, ...] = (), **values: Any) -> Table:
    return Table(
        PREFIX + name,
        metadata,
        *(Column(column, kind, primary_key=True) for column, kind in keys.items()),
        *(Column(column, kind, nullable=column in optional) for column, kind in values.items()),
    )


version = Table(PREFIX + "version", MetaData(), Column("version_num", Text))
state = _table("state", {"id": Integer}, token=Integer, data=Text, checksum=Integer, optional=("checksum",))

documents = _table("documents", {"id": Text}, number=Integer, checksum=Integer)
blocks = _table("blocks", {"block": Integer}, records=LargeBinary)

bodies = _table("bodies", {"number": Integer}, data=LargeBinary)
terms = _table("terms", {"term": Text}, documents=Integer, words=Text, checksum=Integer)
words = _table("words", {"word": Text, "spelling": Text}, id=Integer, documents=Integer, checksum=Integer)

segments = _table(
    "segments",
    {"id": Integer},
    token=Integer,
    first=Integer,
    size=Integer,
    live_bytes=Integer,
    dead_bytes=Integer,
    dead=Integer,
    scrubbed=Integer,
    deletions=LargeBinary,
    optional=("deletions",),
)
postings = _table("postings", {"key": Integer}, checksum=Integer, entries=LargeBinary, positions=LargeBinary)
lengths = _table(
    "lengths",
    {"segment": Integer},
    numbers=LargeBinary,
    windows=LargeBinary,
    openings=LargeBinary,
    lines=LargeBinary,
    starts=LargeBinary,
)
recent = _table("recent", {"number": Integer}, token=Integer, data=LargeBinary)
prefixes = _table("prefixes", {"segment": Integer, "last": Text}, names=Text, data=LargeBinary)
columns = _table("columns", {"segment": Integer, "key": Text}, token=Integer, long=Integer, data=LargeBinary)

corrections = _table("corrections", {"segment": Integer, "key": Text}, token=Integer, data=LargeBinary)

resources = _table("resources", {"name": Text}, data=LargeBinary)
marks = _table("marks", {"source": Text, "key": Text}, mark=Text)
claims = _table("claims", {"id": Text}, source=Text, key=Text)
queue = _table("queue", {"id": Integer}, source=Text, key=LargeBinary, optional=("key",))
joins = _table("joins", {"source": Text, "route": Integer, "value": Numeric, "key": LargeBinary})

vectors = _table("vectors", {"number": Integer}, data=LargeBinary, digest=Text, optional=("digest",))
codes = _table("codes", {"first": Integer}, token=Integer, data=LargeBinary)
requests = _table("requests", {"id": Text}, time=Float, data=LargeBinary)
impressions = _table(
    "impressions",
    {"request": Text, "document": Text},
    position=Integer,
    score=Float,
    features=LargeBinary,
    clicked=Integer,
    grade=Integer,
    optional=("grade",),
)
choices = _table("choices", {"document": Text, "words": Text, "request": Text}, time=Float)

# What can be written anew from the blocks.
DERIVED = columns, corrections, terms, words, segments, postings, prefixes, lengths, recent

Index("bm25db_claims_by_item", claims.c.source, claims.c.key)
Index("bm25db_joins_by_key", joins.c.source, joins.c.key)
Index("bm25db_vectors_by_digest", vectors.c.digest)
Index("bm25db_requests_by_time", requests.c.time)
Index("bm25db_impressions_by_document", impressions.c.document)
Index("bm25db_choices_by_request", choices.c.request, choices.c.time)


def include_name(name: str | None, type_: str, parent_names: object) -> bool:
    """For `context.configure(include_name=...)`: hides the index's tables from an application's autogenerate."""
    return not (type_ == "table" and name is not None and name.startswith(PREFIX))
