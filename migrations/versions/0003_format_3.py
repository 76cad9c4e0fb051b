"""Format 3: a row for each document of a small commit, corrections to columns, codes of vectors, and checksums.

The transaction that runs this revision writes the tables that derive from the stored documents anew, because the
rules of analysis have changed too.
"""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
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
