"""Format 2: postings of written words, and where lines end.

Only tables that derive from the stored documents change. They are left empty here, and the transaction that runs
this revision fills them again, because the rules of analysis have changed too.
"""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in "terms", "words", "lengths":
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
    )
