import sqlite3
import traceback
from contextlib import closing
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
import sqlalchemy as sa

from bm25db.errors import Error, SourceError
from bm25db.ingest.sql.sql_table import SqlTable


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
            table.insert().values([(UUID(int=n), Decimal("1.10"), date.min, b"x" * (1 + 99 * n)) for n in (0, 1)])
        )
    summary = index.sync(SqlTable(engine, sa.select(table), id="key"))
    engine.dispose()
    id = str(UUID(int=0))
    assert index.get(id) == {"id": id, "key": id, "price": Decimal("1.10"), "on": date.min, "photo": "78"}
    assert (summary.added, index.get(str(UUID(int=1)))["photo"]) == (2, None)


def test_two_tables_with_serial_ids_are_kept_apart_by_a_prefix(index, url, run):
    run("CREATE TABLE posts (id, text); INSERT INTO posts VALUES (1, 'post'), (9, 'other')")
    index.sync(SqlTable(url, "notes"))
    with pytest.raises(SourceError, match="--prefix"):
        index.sync(SqlTable(url, "posts"))
    assert index.sync(SqlTable(url, "posts", prefix="p:")).added == index.sync(SqlTable(url, "posts")).unchanged == 2
    assert (index.get(1)["text"], index.get("p:1")) == ("a", {"id": "p:1", "original_id": 1, "text": "post"})


@pytest.mark.parametrize("has_origin", [True, False])
@pytest.mark.parametrize(
    "second", ["SELECT n.id, m.text FROM notes n JOIN notes m ON m.id = n.id + 3", "SELECT id FROM notes WHERE id < 3"]
)
def test_a_second_query_replaces_the_first_only_under_its_name(index, url, run, second, has_origin):
    first = SqlTable(url, "SELECT id, text FROM notes")
    with pytest.MonkeyPatch.context() as patch:
        if not has_origin:  # As release 0.1 left it.
            patch.setattr("bm25db.write.writing.WriteTarget.remember", lambda *arguments: None)
        index.sync(first)
    before = list(index)
    with pytest.raises(SourceError, match="--name"):
        index.sync(SqlTable(url, second))
    assert list(index) == before
    assert index.sync(SqlTable(url, second, name=first.name)).removed == 3
    assert index.sync(SqlTable(url, second)).unchanged == 2
    with pytest.raises(SourceError, match="now names the query"):
        index.sync(first)
    assert index.sync(SqlTable(url, first.statement, name=first.name)).added == 3


def test_a_query_means_its_named_source(index, url, run):
    index.sync(SqlTable(url, "SELECT text FROM notes", id="text", name="n"))
    assert index.sync(SqlTable(url, "SELECT text\nFROM notes")).unchanged == 5


def test_other_rows_of_the_same_table_are_another_source(index, url, run):
    index.sync(SqlTable(url, "SELECT id FROM notes WHERE id < 3"))
    assert (index.sync(SqlTable(url, "SELECT id FROM notes WHERE id > 2")).added, len(index)) == (3, 5)


def test_a_column_that_the_table_gains_reaches_rows_whose_time_is_unchanged(index, url, run):
    index.sync(SqlTable(url, "notes", updated="at"))
    run("ALTER TABLE notes ADD COLUMN tag DEFAULT 'new'")
    assert index.sync(SqlTable(url, "notes")).changed == 5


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
