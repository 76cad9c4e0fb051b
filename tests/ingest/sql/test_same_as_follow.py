"""A row gives the same document whether its table is synced or followed."""

import enum
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
import sqlalchemy as sa

from bm25db import Index, SqlTable
from tests.helpers import sql

OWNER = UUID(int=7)


class Status(enum.Enum):
    OPEN = "open"


def documents(path, tmp_path, query, target, columns, updated=None):
    """Their `repr`, since 9.5 equals Decimal("9.50")."""
    with Index(tmp_path / "synced.db") as synced, Index(sa.create_engine(f"sqlite:///{path}")) as followed:
        source = SqlTable(f"sqlite:///{path}", query, updated=updated)
        synced.sync(source)
        assert synced.sync(source).unchanged == 1
        followed.follow(target, columns)
        return repr(synced.get(1)), repr(followed.get(1))


def test_mapped_types(path, tmp_path):
    types = {"status": sa.Enum(Status), "price": sa.Numeric(10, 2), "owner": sa.Uuid, "data": sa.JSON}
    columns = [sa.Column(name, kind) for name, kind in types.items()]
    columns.append(sa.Column("at", sa.DateTime, server_default=sa.func.now()))
    table = sa.Table("t", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), *columns)
    row = {"id": 1, "status": Status.OPEN, "price": 9.9, "owner": OWNER, "data": "12", "at": datetime(2024, 1, 31)}
    with sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool).begin() as connection:
        table.create(connection)
        connection.execute(table.insert(), row)
    expected = row | {"status": "open", "price": Decimal("9.90"), "at": datetime(2024, 1, 31, tzinfo=UTC)}
    assert documents(path, tmp_path, sa.select(table), table, [*types, "at"]) == (repr(expected),) * 2


@pytest.mark.parametrize(
    ("declared", "cell", "value"),
    [
        ("NUMERIC(10, 2)", 9.9, Decimal("9.90")),
        ("UUID", str(OWNER), OWNER),
        ("char(32)", OWNER.hex, OWNER),
        ("bool", 1, True),
        ("DATE", "soon", "soon"),
        ("DATETIME DEFAULT CURRENT_TIMESTAMP", "2024-01-31 00:00:00", datetime(2024, 1, 31, tzinfo=UTC)),
        ('text CHECK (JSON_VALID("cell"))', "[1]", [1]),
        ("text /* JSON_VALID(cell) */", "[1]", "[1]"),
        ("BLOB", b"\x00\xff", "00ff"),
        ("BLOB", b"x" * 65, None),
        ("REAL", float("inf"), "Infinity"),
    ],
)
def test_declared_types(path, tmp_path, declared, cell, value):
    sql(path, f"CREATE TABLE t (id INTEGER PRIMARY KEY, cell {declared})")
    sql(path, "INSERT INTO t VALUES (1, ?)", cell)
    assert documents(path, tmp_path, "t", "t", ["cell"], updated="cell") == (repr({"id": 1, "cell": value}),) * 2
