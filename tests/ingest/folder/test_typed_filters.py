import os

import pytest

from bm25db import Index


@pytest.fixture
def files(root, write):
    write("plans/roof.md", "---\ntags: [house]\n---\nslate")
    os.utime(write("plans/old/wall.txt", "slate " * 400), (0, 0))
    write("plans2/offer.eml", "From: a@example.org\nSubject: Gutter\n\nslate")
    write("schema.txt", "slate has type:string")
    with Index(":memory:") as index:
        index.sync(root, name="n")
        yield index


def names(ids):
    return " ".join(sorted(id.rpartition("/")[2].partition(".")[0] for id in ids))


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("ext:md", "roof"),
        ("EXT:.MD", "roof"),
        ("-ext:txt", "offer roof"),
        ("type:mail", "offer"),
        ("type:md", "roof"),
        ("size:>1kb", "wall"),
        ("dir:plans/old", "wall"),
        ("tag:house", "roof"),
        ("subject:gutter", "offer"),
        ("modified:>-7d", "offer roof schema"),
        ('dir:"{root}/plans"', "roof wall"),
        ('path:"{root}/schema.txt"', "schema"),
    ],
)
def test_what_people_type(files, root, typed, found):
    assert names(files.ids("slate " + typed.format(root=root.resolve().as_posix()), match="all")) == found


def test_a_quoted_line_is_still_found(files):
    assert names(files.ids("has type:string")) == "schema"


def test_a_notes_own_type_leaves_the_kinds_of_files(files, root, write):
    write("call.md", "---\ntype: meeting\n---\nslate")
    files.sync(root, name="n")
    assert [names(files.ids(f"type:{typed}")) for typed in ("meeting", "mail")] == ["call", "offer"]


def test_records_have_no_such_names():
    with Index(":memory:") as index:
        index.add_many([{"id": 1, "text": "ext md"}, {"id": 2, "text": "other", "extension": "txt"}])
        assert "1" in index.ids("ext:txt")


def test_a_full_path_is_a_filter(files, root, tmp_path):
    (other := tmp_path / "other" / "plans").mkdir(parents=True)
    (other / "shed.md").write_text("slate")
    files.sync(other.parent, name="n/inner")
    root = root.resolve()
    for where, found in [
        ({"path": {"under": str(root / "plans")}}, "roof wall"),
        ({"path": {"under": str(root.parent)}}, "offer roof schema shed wall"),
        ({"path": {"prefix": str(root / "plans")}}, "offer roof wall"),
        ({"path": str(root / "plans" / "roof.md")}, "roof"),
        ({"folder": str(root)}, "schema"),
        ({"not": {"folder": {"under": str(root)}}}, "shed"),
    ]:
        assert names(files.ids("slate", where=where)) == found
