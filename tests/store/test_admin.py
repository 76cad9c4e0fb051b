import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from bm25db import DamagedError, Index, StorageError
from bm25db.analysis import analyzer, vocabulary
from bm25db.store.sqlite import migrate, schema
from tests.helpers import found, scores, sql

DOCUMENTS = [{"id": at, "title": f"Häuser {at}", "text": "red kayak " * at, "year": at % 3} for at in range(20)]
KAYAK = "key = (SELECT id FROM bm25db_words WHERE word = 'kayak')"


@pytest.fixture
def closed(path, tiny):
    with Index(path) as index:
        index.add_many(DOCUMENTS)
        index.delete(3)
        return scores(index.search("kayak 7", limit=99))


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (f"DELETE FROM bm25db_postings WHERE {KAYAK}", "postings or positions differ for 'kayak'"),
        (f"UPDATE bm25db_postings SET positions = zeroblob(length(positions)) WHERE {KAYAK}", "checksum"),
        (f"UPDATE bm25db_postings SET entries = x'01' WHERE {KAYAK}", "segment 0: cannot be read"),
        ("INSERT INTO bm25db_postings VALUES (99 << 32, 0, x'00000000', x'00')", "no segment"),
        ("UPDATE bm25db_terms SET documents = 2 WHERE term = 'red'", "frequencies differ for 'red'"),
        ("DELETE FROM bm25db_terms WHERE term = 'red'", "frequencies differ for 'red'"),
        ("UPDATE bm25db_words SET documents = 1 WHERE word = 'red'", "words table differs for 'red'"),
        (
            "UPDATE bm25db_lengths SET windows = (SELECT max(windows) FROM bm25db_lengths)",
            "lengths differ",
        ),
        ("UPDATE bm25db_terms SET words = '{}' WHERE term = 'red'", "spellings differ for the terms 'red'"),
        (
            "UPDATE bm25db_lengths SET lines = (SELECT lines FROM bm25db_lengths WHERE segment = 4)",
            "ends of lines differ",
        ),
        ("DELETE FROM bm25db_lengths WHERE segment = 2", "lengths of segment 2"),
        ("UPDATE bm25db_state SET data = json_set(data, '$.documents', 5)", "document count is 5, not 19"),
        ("UPDATE bm25db_state SET data = json_set(data, '$.fields.text.words', 5)", "total lengths differ for 'text'"),
        ("UPDATE bm25db_segments SET deletions = NULL", "segment 0"),
        ("DELETE FROM bm25db_segments WHERE id = 2", "19 stored ids for 11"),
        ("DELETE FROM bm25db_documents WHERE id = '5'", "documents table is wrong for '5'"),
        ("DELETE FROM bm25db_columns WHERE key = 'year'", "filter values differ for 'year'"),
    ],
)
def test_check_names_damage_and_rebuild_repairs_it(closed, path, damage, named):
    sql(path, damage)
    with Index(path) as index:
        assert named in "\n".join(index.check())
        index.rebuild()
        assert (index.check(), scores(index.search("kayak 7", limit=99))) == ([], closed)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE bm25db_blocks SET records = x'00' || records WHERE block = 5",
        "DELETE FROM bm25db_blocks WHERE block = 5",
    ],
)
def test_lost_documents_are_reported_with_the_way_out(closed, path, damage):
    sql(path, damage)
    with Index(path) as index:
        assert index.check()
        with pytest.raises(DamagedError, match="restore a backup"):
            index.search("kayak", limit=99)
        with pytest.raises(DamagedError, match="salvage"):
            index.rebuild()
        lost = index.rebuild(salvage=True)
        assert lost and found(index, "kayak") == closed.keys() - set(lost)
        assert index.check() == []


def test_a_damaged_vector_is_reported_and_dropped(closed, path):
    with Index(path) as index:
        index.add_vectors({1: [1, 0], 2: [0, 1]})
        sql(path, "UPDATE bm25db_vectors SET data = x'00' WHERE number = (SELECT min(number) FROM bm25db_vectors)")
        assert "wrong size" in index.check()[0]
        with pytest.raises(DamagedError):
            index.search(mode="semantic", vector=[1, 1])
        index.rebuild()
        assert found(index, mode="semantic", vector=[1, 1]) == {"2"}


def test_damaged_pages_give_a_clear_error(closed, path):
    data = path.read_bytes()
    for damaged in (data[: len(data) // 2], data[:8192] + b"\xa5" * (len(data) - 8192)):
        path.write_bytes(damaged)
        with pytest.raises(DamagedError, match="backup"), Index(path) as index:
            index.search("kayak")


def test_rebuild_changes_fields_and_language_for_everyone(closed, path):
    with Index(path) as index, Index(path) as other:
        assert not found(other, "haus")
        index.rebuild(fields=["title"], language="german")
        assert (other.count("haus"), other.count("kayak"), other.check()) == (19, 0, [])


def test_a_failed_rebuild_leaves_the_old_index(closed, path):
    sql(path, "CREATE TRIGGER stop BEFORE INSERT ON bm25db_lengths WHEN NEW.segment BEGIN SELECT RAISE(FAIL, 'x'); END")
    with Index(path) as index:
        with pytest.raises(StorageError):
            index.rebuild(language="german")
        assert (index.check(), scores(index.search("kayak 7", limit=99))) == ([], closed)


def test_a_backup_holds_the_last_commit(texts, tmp_path, path):
    index = texts(a="kayak")
    with index.transaction():
        index.add({"id": "b", "text": "kayak"})
        assert index.count("kayak") == 2
        index.backup(tmp_path / "copy.db")
    for target, cause in (tmp_path / "copy.db", "exists"), (path, "itself"), (tmp_path / "no/copy.db", "cannot write"):
        with pytest.raises(StorageError, match=cause):
            index.backup(target)
    with Index(tmp_path / "copy.db") as copy:
        assert (found(copy, "kayak"), copy.check()) == ({"a"}, [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX permissions, and a way for root to give up its own")
def test_a_read_only_index_opens_from_a_read_only_folder(closed, path):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(path, folder))
        copy.chmod(0o444)
        copy.parent.chmod(0o555)
        user = os.getuid()
        os.setresuid(user or 65534, user or 65534, user)
        try:
            with Index(copy) as index:
                assert scores(index.search("kayak 7", limit=99)) == closed
                with pytest.raises(StorageError, match="read-only"):
                    index.add({"id": 1})
        finally:
            os.setresuid(user, user, user)


def test_the_tables_are_those_of_the_last_revision(index, path):
    assert ScriptDirectory(str(migrate.SCRIPTS)).get_current_head() == schema.REVISION
    with sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.version.name})
        assert compare_metadata(context, schema.metadata) == []


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    def install(*statements):
        scripts = shutil.copytree(migrate.SCRIPTS, tmp_path / "migrations")
        body = "".join(f"    op.execute({statement!r})\n" for statement in statements)
        header = f"from alembic import op\nrevision, down_revision = '9999', '{schema.REVISION}'\n"
        (scripts / "versions/9999.py").write_text(f"{header}def upgrade():\n{body}")
        monkeypatch.setattr(migrate, "SCRIPTS", scripts)
        monkeypatch.setattr(schema, "REVISION", "9999")

    return install


def test_an_older_file_migrates_on_open(closed, path, next_release):
    next_release("CREATE TABLE bm25db_new (x)")
    with Index(path) as index:
        assert scores(index.search("kayak 7", limit=99)) == closed
    assert sql(path, "SELECT * FROM bm25db_version LEFT JOIN bm25db_new") == [("9999", None)]


def test_a_failed_migration_changes_nothing(closed, path, next_release):
    next_release("DROP TABLE bm25db_terms", "nonsense")
    with closing(sqlite3.connect(path)) as db:
        before = list(db.iterdump())
        with pytest.raises(StorageError):
            Index(path)
        assert list(db.iterdump()) == before


@pytest.fixture
def from_another_stemmer(path, monkeypatch):
    texts = ["international trade", "an intern", "internationally", *["kayak trade"] * 9]
    documents = [{"id": at, "text": text} for at, text in enumerate(texts)]
    with monkeypatch.context() as patch:
        stem = analyzer.Analyzer._stem
        patch.setattr(analyzer.Analyzer, "_stem", lambda *arguments: [one[:6] for one in stem(*arguments)])
        patch.setattr(analyzer, "_stemmer_release", lambda: "0.1")
        with Index(path) as index:
            index.add_many(documents)
            index.optimize()
            index.add(late := {"id": "late", "text": "international"})
            assert found(index, "intern") == {"0", "1", "2", "late"}
    return [*documents, late]


def test_after_a_stemmer_change_no_document_is_analysed_again(from_another_stemmer, path):
    before = set(sql(path, "SELECT * FROM bm25db_postings"))
    with Index(path) as index, Index(":memory:") as fresh:
        fresh.add_many(from_another_stemmer)
        for query in ("international trade", "intern"):
            assert scores(index.search(query, limit=99)) == scores(fresh.search(query, limit=99))
        assert index.check() == []
    assert set(sql(path, "SELECT * FROM bm25db_postings")) >= before != set()


def test_a_read_only_index_answers_by_the_new_stemmer(from_another_stemmer, path):
    with Index(path, readonly=True) as index:
        assert found(index, "international") == found(index, "internationals") == {"0", "2", "late"}
        assert index.check() == []


def test_a_unicode_change_that_splits_text_otherwise_is_followed(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(vocabulary, "normalize", lambda text: text.replace("🔥", " "))
        patch.setattr(analyzer, "_unicode_release", lambda: "5.0")
        with Index(path) as index:
            index.add({"id": 1, "text": "urgent 🔥"})
            assert not found(index, "🔥")
    with Index(path) as index:
        assert (found(index, "🔥"), index.check()) == ({"1"}, [])
