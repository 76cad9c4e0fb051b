"""Several sources, and documents that were added directly, in one index."""

import pytest

from bm25db import DocumentError, Index, OptionError, SourceError
from tests.helpers import found


def test_two_folders_each_keep_their_readme(index, root, write):
    write("one/README.md", "kayak")
    write("two/README.md", "canoe")
    write("two/more.md")
    index.add({"id": "README.md", "text": "raft"})
    for name in ("one", "two"):
        index.sync(root / name)
    (root / "two/README.md").unlink()
    assert index.sync(root / "two").removed == 1
    assert [index.count(word) for word in ("kayak", "canoe", "raft")] == [1, 0, 1]


@pytest.mark.parametrize(("first", "second"), [("", "boats"), ("boats", ""), ("boats", "boats")])
def test_no_file_is_indexed_twice(index, root, write, first, second):
    write("boats/a.txt", "kayak")
    write("b.txt")
    index.sync(root / first, name="first")
    with pytest.raises(SourceError, match=r"a\.txt again.*--exclude"):
        index.sync(root / second, name="second")
    assert (index.count("kayak"), list(index.stats()["sources"])) == (1, ["first"])


def test_a_folder_may_lie_in_one_that_leaves_it_out(index, root, write):
    write("boats/a.txt", "kayak")
    write("b.txt")
    index.sync(root, exclude="boats/")
    index.sync(root / "boats")
    with pytest.raises(SourceError, match="again"):
        index.sync(root, reset="exclude")
    assert (index.sync().unchanged, index.count("kayak")) == (2, 1)


def test_an_id_that_two_sources_claim_names_both(index, write):
    first, second = write("first.csv", "id,text\n1,kayak\n"), write("second.csv", "id,text\n1,canoe\n2,raft\n")
    index.sync(first)
    (failure,) = index.sync(second).failures
    assert "first.csv" in failure.message and "second.csv" in failure.message
    with pytest.raises(DocumentError, match=r"belongs to .*first\.csv"):
        index.add({"id": 1, "text": "punt"})
    assert (found(index, "kayak raft"), found(index, "canoe punt")) == ({"1", "2"}, set())


def test_a_sync_brings_back_what_was_deleted_by_hand(index, root, write):
    write("a.txt", "kayak")
    index.sync(root, name="notes")
    index.delete("notes/a.txt")
    assert index.sync(root, name="notes").added == 1
    assert found(index, "kayak") == {"notes/a.txt"}


def test_only_a_files_name_folders_title_and_text_are_searched(index, root, write):
    write("boats/trip.md", "# Tides\n\nkayak")
    index.sync(root)
    assert [index.count(word) for word in ("trip", "tides", "kayak", "boats", "notes")] == [1, 1, 1, 1, 0]
    assert index.count(where={"path": {"under": "boats"}, "modified": {"gte": "2020"}}) == 1


def test_an_index_inside_its_folder_is_left_alone(root, write):
    write("a.txt")
    with Index(root / "index.txt") as index:
        summary = index.sync(root)
        assert (summary.added, summary.skipped, summary.failed) == (1, 0, 0)


def test_a_source_can_be_removed(index, root, write):
    write("a.txt")
    index.add({"id": "own"})
    index.sync(root, name="old")
    with pytest.raises(OptionError, match="there are 'old'"):
        index.remove_source("odl")
    assert (index.remove_source("old"), list(index), index.stats()["sources"]) == (1, [{"id": "own"}], {})
