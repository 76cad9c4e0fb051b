"""Format 3: a row for each document of a small commit, corrections to columns, codes of vectors, choices, checksums.

The transaction that runs this revision writes the tables that derive from the stored documents anew, because the
rules of analysis have changed too.
"""

from alembic import op
from sqlalchemy import Column, Float, Integer, LargeBinary, Text, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_checksums()
    op.create_table(
        "bm25db_recent",
        Column("number", Integer, primary_key=True),
        Column("token", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_corrections",
        Column("segment", Integer, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("token", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_codes",
        Column("first", Integer, primary_key=True),
        Column("token", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "bm25db_choices",
        *(Column(name, Text, primary_key=True) for name in ("document", "words", "request")),
        Column("time", Float, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("bm25db_choices_by_request", "bm25db_choices", ["request", "time"])


def _add_checksums() -> None:
    for table in "terms", "words", "postings":
        op.drop_table(f"bm25db_{table}")
    op.create_table(
        "bm25db_terms",
        Column("term", Text, primary_key=True),
        Column("documents", Integer, nullable=False),
        Column("words", Text, nullable=False),
        Column("checksum", Integer, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_words",
        Column("word", Text, primary_key=True),
        Column("spelling", Text, primary_key=True),
        *(Column(name, Integer, nullable=False) for name in ("id", "documents", "checksum")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bm25db_postings",
        Column("key", Integer, primary_key=True),
        Column("checksum", Integer, nullable=False),
        *(Column(name, LargeBinary, nullable=False) for name in ("entries", "positions")),
    )
    op.add_column("bm25db_state", Column("checksum", Integer))
    op.add_column("bm25db_documents", Column("checksum", Integer, nullable=False, server_default="0"))
    connection = op.get_bind()
    rows = connection.execute(text("SELECT id, number FROM bm25db_documents"))
    if sums := [((sum(id.encode()) + number) % 127, id) for id, number in rows]:
        connection.exec_driver_sql("UPDATE bm25db_documents SET checksum = ? WHERE id = ?", sums)
