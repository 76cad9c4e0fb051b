import sqlite3
import traceback
from contextlib import closing
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
import sqlalchemy as sa

from bm25db.errors import Error, SourceError
from bm25db.ingest.sql import SqlTable


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'app.db'}"


@pytest.fixture
def run(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        connection.executescript("""
            CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT, at DATE);
            INSERT INTO notes VALUES (1, 'a', '2024-01-01'), (2, 'b', '2024-01-02'), (3, 'c', '2024-01-03'),
                                     (4, 'd', '2024-01-04'), (5, 'e', NULL);
        """)
        yield connection.executescript


@pytest.mark.parametrize("updated", [None, "at"])
@pytest.mark.parametrize("query", ["notes", "SELECT * FROM notes WHERE text != ':x' -- all\n;"])
def test_rows_are_mirrored(index, url, run, query, updated):
    source = SqlTable(url, query, updated=updated)
    assert index.sync(source).added == 5
    assert index.sync(source).unchanged == 5
    run("""
        DELETE FROM notes WHERE id = 1;
        UPDATE notes SET text = 'later', at = '2024-02-01' WHERE id = 2;
        UPDATE notes SET text = 'same tick' WHERE id = 4;
        INSERT INTO notes VALUES (6, 'backdated', '2020-01-01');
    """)
    summary = index.sync(source)
    assert (summary.added, summary.changed, summary.removed, summary.unchanged) == (1, 2, 1, 2)
    assert sorted(document["text"] for document in index) == ["backdated", "c", "e", "later", "same tick"]


def test_values(index, url):
    columns = sa.Column("key", sa.Uuid), sa.Column("price", sa.Numeric(9, 2)), sa.Column("on", sa.Date)
    table = sa.Table("t", sa.MetaData(), *columns, sa.Column("photo", sa.LargeBinary))
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        table.create(connection)
        connection.execute(
            table.insert().values([(UUID(int=n), Decimal("1.10"), date.min, b"x" * n or None) for n in (0, 1)])
        )
    summary = index.sync(SqlTable(engine, sa.select(table), id="key"))
    engine.dispose()
    id = str(UUID(int=0))
    assert list(index) == [{"id": id, "key": id, "price": 1.1, "on": date.min, "photo": None}]
    assert "column 'photo' holds bytes" in summary.failures[0].message


@pytest.mark.parametrize(
    ("change", "message"), [("DROP TABLE notes", "no such table"), ("DELETE FROM notes", "allow_empty")]
)
def test_a_lost_table_deletes_nothing(index, url, run, change, message):
    index.sync(SqlTable(url, "notes"))
    run(change)
    with pytest.raises(SourceError, match=message):
        index.sync(SqlTable(url, "notes"))
    assert len(index) == 5


def test_a_missing_file_is_not_created(index, url, tmp_path):
    with pytest.raises(SourceError, match="no database at"):
        index.sync(SqlTable(url, "notes"))
    assert not (tmp_path / "app.db").exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@db/app",
        "postgresql://db/app?password=hunter2",
        "postgresql://me:a@hunter2@db/app",
        "me:hunter2@db",
    ],
)
def test_a_password_is_never_shown(index, monkeypatch, url):
    def refuse(url):
        raise sa.exc.OperationalError(None, None, Exception(url.render_as_string(hide_password=False)))

    monkeypatch.setattr(sa, "create_engine", refuse)
    with pytest.raises(Error) as caught:
        index.sync(SqlTable(url, "notes"))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
