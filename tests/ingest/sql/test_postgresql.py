"""Syncing from a real server, whose URL is in BM25DB_TEST_POSTGRESQL. `.ci/postgresql` starts one."""

import os
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID, uuid4

import pytest
import sqlalchemy as sa

from bm25db import SourceError, SqlTable

URL = os.environ.get("BM25DB_TEST_POSTGRESQL")
pytestmark = pytest.mark.skipif(not URL, reason="needs a PostgreSQL server, named by BM25DB_TEST_POSTGRESQL")

KEY = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
VALUES = [  # A type, a literal, and what the document holds.
    ("numeric", "9.90", Decimal("9.90")),
    ("numeric", "12345678901234567890.123456789", Decimal("12345678901234567890.123456789")),
    ("numeric", "NaN", None),
    ("numeric", "-Infinity", "-Infinity"),
    ("float8", "Infinity", "Infinity"),
    ("real", "NaN", None),
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("money", "12.34", "$12.34"),
    ("boolean", "t", True),
    ("char(2)", "ab", "ab"),
    ("inet", "10.1.2.3", "10.1.2.3"),
    ("cidr", "10.0.0.0/8", "10.0.0.0/8"),
    ("macaddr", "08:00:2b:01:02:03", "08:00:2b:01:02:03"),
    ("interval", "1 month 2 hours", "1 mon 02:00:00"),
    ("int4range", "[1,10]", "[1,11)"),
    ("daterange", "[2024-01-01,infinity)", "[2024-01-01,infinity)"),
    ("numrange", "empty", "empty"),
    ("int4multirange", "{[1,3),[5,7)}", "{[1,3),[5,7)}"),
    ("jsonb", '{"tags": ["kayak"], "n": 1.5}', {"tags": ["kayak"], "n": 1.5}),
    ("json", '"bare"', "bare"),
    ("text[]", "{a,NULL}", ["a", None]),
    ("numeric[]", "{{1.5},{2}}", [[Decimal("1.5")], [Decimal(2)]]),
    ("date[]", "{2024-01-31,infinity}", [date(2024, 1, 31), "infinity"]),
    ("uuid", KEY, UUID(KEY)),
    ("uuid[]", f"{{{KEY}}}", [UUID(KEY)]),
    ("bytea", r"\x00ff", "00ff"),
    ("bytea", "x" * 100, None),
    ("mood", "calm", "calm"),
    ("mood[]", "{calm}", ["calm"]),
    ("pair", "(1,left)", {"n": 1, "side": "left"}),
    ("positive", "5", 5),
    ("date", "2024-01-31", date(2024, 1, 31)),
    ("date", "0044-03-15 BC", "0044-03-15 BC"),
    ("timestamp", "2024-01-31 10:00:00.5", datetime(2024, 1, 31, 10, 0, 0, 500_000)),
    ("timestamp", "-infinity", "-infinity"),
    ("timestamptz", "2024-01-31 10:00+01", datetime(2024, 1, 31, 9, tzinfo=UTC)),
    ("timestamptz", "infinity", "infinity"),
    ("time", "10:30", time(10, 30)),
    ("timetz", "10:30+02", time(10, 30, tzinfo=timezone(timedelta(hours=2)))),
    ("bit(3)", "101", "101"),
    ("point", "(1,2)", "(1,2)"),
    ("xml", "<a>b</a>", "<a>b</a>"),
    ("tsvector", "tide", "'tide'"),
]


@pytest.fixture(params=["pg8000", "psycopg"])
def url(request):
    pytest.importorskip(request.param)
    server, name = sa.make_url(URL).set(drivername=f"postgresql+{request.param}"), f"test_{uuid4().hex}"
    execute(server, f"CREATE DATABASE {name}")
    yield server.set(database=name)
    execute(server, f"DROP DATABASE {name}")


def execute(url, *statements):
    with sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


@pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")
@pytest.mark.parametrize("query", ["things", "SELECT * FROM things"])
def test_every_type_syncs(index, url, query):
    columns = ", ".join(f"'{literal}'::{kind} AS \"C{place}\"" for place, (kind, literal, _) in enumerate(VALUES))
    execute(
        url,
        "CREATE TYPE mood AS ENUM ('calm')",
        "CREATE TYPE pair AS (n int, side text)",
        "CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
        f"CREATE TABLE things AS SELECT 1 AS id, {columns}",
        "INSERT INTO things (id) VALUES (2)",
    )
    assert index.sync(SqlTable(url, query)).added == 2
    assert index.get(1) == {"id": 1} | {f"C{place}": value for place, (*_, value) in enumerate(VALUES)}
    assert set(index.get(2).values()) == {2, None}
    assert [index.count(word) for word in ("kayak", "calm", "10.1.2.3")] == [1, 1, 1]
    assert index.sync(SqlTable(url, query)).unchanged == 2


@pytest.mark.parametrize("query", ["notes", "SELECT * FROM notes WHERE text NOT LIKE '%:x'"])
@pytest.mark.parametrize(
    ("kind", "ids"),
    [("int", "123"), ("uuid", [KEY[:-1] + end for end in "123"]), ("date", [f"2024-01-0{day}" for day in "123"])],
)
def test_changes_are_found_by_their_time(index, url, query, kind, ids):
    rows = zip(ids, ("2024-01-01", "2024-01-02", "infinity"), strict=True)
    execute(
        url,
        f"CREATE TABLE notes (id {kind}, at timestamptz, text text DEFAULT 'old')",
        "INSERT INTO notes VALUES " + ", ".join(map(str, rows)),
    )
    index.sync(SqlTable(url, query, updated="at"))
    execute(url, f"UPDATE notes SET text = 'new', at = now() WHERE id = '{ids[0]}'")
    summary = index.sync(SqlTable(url, query))
    assert (summary.changed, summary.unchanged, index.get(ids[0])["text"]) == (1, 2, "new")


def test_two_tables_with_serial_ids_and_a_new_column(index, url):
    for table, prefix in ("posts", None), ("pages", "pages:"):
        execute(url, f"CREATE TABLE {table} (id serial, text text)", f"INSERT INTO {table} (text) VALUES ('{table}')")
        assert index.sync(SqlTable(url, f"SELECT id FROM {table}", name=table, prefix=prefix)).added == 1
        assert index.sync(SqlTable(url, f"SELECT id, text FROM {table}", name=table, prefix=prefix)).changed == 1
    assert {document["id"]: document["text"] for document in index} == {1: "posts", "pages:1": "pages"}
    with pytest.raises(SourceError, match="one column named 'id'"):
        index.sync(SqlTable(url, "SELECT * FROM posts, pages"))
