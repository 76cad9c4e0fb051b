"""Format 1: every table of an index."""

from alembic import op
from sqlalchemy import Column, Float, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "bm25db_state",
        Column("id", Integer, primary_key=True),
        Column("token", Integer, nullable=False),
        Column("data", Text, nullable=False),
    )
    op.create_table(
        "bm25db_documents",
        Column("id", Text, primary_key=True),
        Column("number", Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_blocks",
        Column("block", Integer, primary_key=True),
        Column("records", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_terms",
        Column("term", Text, primary_key=True),
        Column("id", Integer, nullable=False),
        Column("documents", Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_words",
        Column("word", Text, primary_key=True),
        Column("spelling", Text, primary_key=True),
        Column("term", Text, nullable=False),
        Column("occurrences", Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_segments",
        Column("id", Integer, primary_key=True),
        Column("token", Integer, nullable=False),
        Column("first", Integer, nullable=False),
        Column("size", Integer, nullable=False),
        Column("live_bytes", Integer, nullable=False),
        Column("dead_bytes", Integer, nullable=False),
        Column("dead", Integer, nullable=False),
        Column("scrubbed", Integer, nullable=False),
        Column("deletions", LargeBinary),
    )
    op.create_table(
        "bm25db_postings",
        Column("key", Integer, primary_key=True),
        Column("entries", LargeBinary, nullable=False),
        Column("positions", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_lengths",
        Column("segment", Integer, primary_key=True),
        Column("numbers", LargeBinary, nullable=False),
        Column("windows", LargeBinary, nullable=False),
        Column("openings", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_columns",
        Column("segment", Integer, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("data", LargeBinary),
    )
    op.create_table(
        "bm25db_resources",
        Column("name", Text, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_marks",
        Column("source", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("mark", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_claims",
        Column("id", Text, primary_key=True),
        Column("source", Text, nullable=False),
        Column("key", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("bm25db_claims_by_item", "bm25db_claims", ["source", "key"])
    op.create_table(
        "bm25db_queue",
        Column("id", Integer, primary_key=True),
        Column("source", Text, nullable=False),
        Column("key", LargeBinary),
    )
    op.create_table(
        "bm25db_vectors",
        Column("number", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_requests",
        Column("id", Text, primary_key=True),
        Column("time", Float, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_index("bm25db_requests_by_time", "bm25db_requests", ["time"])
    op.create_table(
        "bm25db_impressions",
        Column("request", Text, primary_key=True),
        Column("document", Text, primary_key=True),
        Column("position", Integer, nullable=False),
        Column("score", Float, nullable=False),
        Column("features", LargeBinary, nullable=False),
        Column("clicked", Integer, nullable=False),
        Column("grade", Integer),
        sqlite_with_rowid=False,
    )
    op.create_index("bm25db_impressions_by_document", "bm25db_impressions", ["document"])
