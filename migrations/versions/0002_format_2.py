"""Format 2: postings of written words and of short prefixes, lines, sorted columns, and long texts apart.

The tables that derive from the stored documents are left empty here, and the transaction that runs this revision
fills them again, because the rules of analysis have changed too. Vectors gain a digest, which the old ones lack.
"""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Numeric, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in "terms", "words", "lengths", "columns":
        op.drop_table(f"bm25db_{table}")
    op.create_table(
        "bm25db_terms",
        Column("term", Text, primary_key=True),
        Column("documents", Integer, nullable=False),
        Column("words", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_words",
        Column("word", Text, primary_key=True),
        Column("spelling", Text, primary_key=True),
        Column("id", Integer, nullable=False),
        Column("documents", Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_lengths",
        Column("segment", Integer, primary_key=True),
        Column("numbers", LargeBinary, nullable=False),
        Column("windows", LargeBinary, nullable=False),
        Column("openings", LargeBinary, nullable=False),
        Column("lines", LargeBinary, nullable=False),
        Column("starts", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_columns",
        Column("segment", Integer, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("token", Integer, nullable=False),
        Column("long", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_joins",
        Column("source", Text, primary_key=True),
        Column("route", Integer, primary_key=True),
        Column("value", Numeric, primary_key=True),
        Column("key", LargeBinary, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("bm25db_joins_by_key", "bm25db_joins", ["source", "key"])
    op.add_column("bm25db_vectors", Column("digest", Text))
    op.create_index("bm25db_vectors_by_digest", "bm25db_vectors", ["digest"])
    op.create_table(
        "bm25db_bodies",
        Column("number", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_prefixes",
        Column("segment", Integer, primary_key=True),
        Column("last", Text, primary_key=True),
        Column("names", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
