import re
import subprocess
import sys
import tempfile

import pytest

from bm25db import Error, Index, OptionError, StorageError
from tests.helpers import found, sql


def test_settings_are_stored_in_the_file(path):
    with Index(path, fields={"name": 3}, language="german") as index:
        index.add({"id": 1, "name": "Häuser", "note": "geheim"})
    with Index(path) as index:
        assert (found(index, "haus"), found(index, "geheim")) == ({"1"}, set())
    for contradiction in ({"language": "english"}, {"language": None}, {"fields": {"name": 1}}):
        with pytest.raises(OptionError, match="rebuild"):
            Index(path, **contradiction)


def test_by_default_every_text_but_the_id_is_searched(index):
    index.add({"id": "ant", "title": "bat", "tags": ["cat", 5], "year": 2024, "inner": {"text": "dog"}})
    assert [word for word in ("ant", "bat", "cat", "2024", "dog") if not index.search(word)] == ["ant"]
    assert {name: field["weight"] for name, field in index.stats()["fields"].items()} == {
        "title": 2,
        "tags": 1,
        "inner": 1,
    }


def test_a_named_field_may_be_nested_or_a_number():
    with Index(":memory:", fields=["author.name", "isbn"]) as index:
        index.add({"id": 1, "author": [{"name": "Woolf"}], "isbn": 9780156907392})
        assert found(index, "woolf") == found(index, "9780156907392") == {"1"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "klingon"}, "klingon"),
        ({"fields": {"text": -1}}, "weight of 'text'"),
        ({"fields": {"text": float("nan")}}, "weight of 'text'"),
        ({"fields": {}}, "needs a field"),
        ({"timeout": -1}, "timeout"),
        ({"journal": "off"}, "journal"),
        ({"create": False}, "no such file"),
        ({"readonly": True}, "no such file"),
    ],
)
def test_a_refused_option_creates_nothing(path, options, cause):
    with pytest.raises(Error, match=cause):
        Index(path, **options)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_text("Dear diary, " * 100), "not a bm25db index"),
        (lambda path: path.write_text("x"), "not a bm25db index"),
        (lambda path: sql(path, "CREATE TABLE notes (text)"), "another program's database"),
    ],
)
def test_another_kind_of_file_is_refused_untouched(path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=cause):
        Index(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_file_from_a_newer_release_is_refused(path):
    Index(path).close()
    sql(path, "UPDATE bm25db_version SET version_num = '0099'")
    with pytest.raises(StorageError, match="newer release"):
        Index(path)


def test_a_folder_and_a_missing_folder_are_named(tmp_path):
    with pytest.raises(StorageError, match="is a folder"):
        Index(tmp_path)
    with pytest.raises(StorageError, match="no folder"):
        Index(tmp_path / "absent/index.db")


@pytest.mark.parametrize("name", ["a#b %20.db", "naïve 猫.db", *["a?b.db"] * (sys.platform != "win32")])
def test_any_file_name_will_do(tmp_path, name):
    Index(tmp_path / name).close()
    assert sql(tmp_path / name, "SELECT count(*) FROM bm25db_state") == [(1,)]


def test_a_throwaway_index_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with Index(":memory:") as index, Index(":memory:") as other:
        index.add({"id": 1})
        assert (len(index), len(other)) == (1, 0)
    assert list(tmp_path.iterdir()) == []


NOT_FOR_A_SEARCH = re.compile(
    r"(alembic|lightgbm|onnxruntime|rapidfuzz|selectolax|yaml)\b"
    r"|bm25db\.(cluster|integrations|index\.asynchronous|write\.writing|evaluation\.|pipeline\.learning\.)"
    r"|bm25db\.ingest\.(?!text$|sql$|sql\.sql_values$|sql\.jsonb$)"  # These only convert names and values.
)


@pytest.mark.parametrize(
    ("search", "needless"),
    [
        ("print(bm25db.Index(path).search('kayak')[0].id)", {"typer", "pydantic"}),
        ("import bm25db.cli; bm25db.cli.main(['search', path, 'kayak'])", {"pydantic"}),
        ("import bm25db.cli; bm25db.cli.main(['search', path, 'kayak', '--json'])", set()),
    ],
)
def test_a_search_imports_only_what_it_needs(texts, path, search, needless):
    texts(canoe="kayak")
    start = "import atexit, sys, bm25db; path = sys.argv[1]; atexit.register(lambda: print(*sys.modules))"
    *hits, modules = subprocess.check_output([sys.executable, "-c", f"{start}; {search}", path], text=True).splitlines()
    assert "canoe" in hits[0]
    assert [name for name in modules.split() if name in needless or NOT_FOR_A_SEARCH.match(name)] == []
