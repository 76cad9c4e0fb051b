"""One suite for `Index` and `Cluster`."""

import copy
import io
import multiprocessing
import sys
import threading
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from bm25db import Changes, DocumentError, OptionError, Q, Searchable, StorageError

NOTES = [
    {"id": "a", "title": "Spring tides", "text": "The sea rises with the moon", "year": 2019, "tags": ["sea", "sky"]},
    {"id": "b", "title": "Moon", "text": "Tides follow it. Wi-Fi does not", "year": 2024, "tags": ["sky"]},
    {"id": "c", "title": "Garden", "text": "Sow beans in spring", "year": 2021, "sent": date(2024, 3, 5)},
]


def ids(results):
    return [hit.id for hit in results]


@pytest.fixture
def notes(either):
    either.add_many(NOTES)
    return either


def test_built_queries_and_typed_ranges(notes):
    query = (Q.prefix("gard") | Q("moon", field="title") | Q.phrase("sea rises")) & ~Q.where({"year": 2024})
    assert (set(notes.ids(query)), notes.count(query), notes.ids("year:{2019 TO 2021]")) == ({"a", "c"}, 2, ["c"])
    assert notes.highlight(query, "A garden").html == "A <mark>garden</mark>"


def test_the_next_call_sees_each_write(either, opening):
    other = opening()
    assert isinstance(either, Searchable)
    assert (len(other), other.search("moon"), other.count(), list(other)) == (0, [], 0, [])
    assert either.add_many(NOTES) == Changes(3, 0, 0)
    assert (len(other), ids(other.search("moon")), other.get("c"), list(other)) == (3, ["b", "a"], NOTES[2], NOTES)
    assert either.add_many([NOTES[0], {"id": "b", "remark": "comet"}, {"id": 7}]) == Changes(1, 1, 1)
    assert (ids(other.search("moon")), ids(other.search("remark:comet")), 7 in other) == (["a"], ["b"], True)
    either.update("a", {"text": "Calm water", "read": True})
    assert (other.count("moon"), other.ids("calm", where={"read": True})) == (0, ["a"])
    assert (either.delete("a"), either.delete("a"), either.delete_many(["b", "b", "x"])) == (True, False, 1)
    assert (other.get("a"), other.ids(where={})) == (None, ["c", "7"])


def test_any_keys_and_types_come_back_as_they_were(either):
    values = [1, "one", 1.5, True, None, [], {}, {"a": {"b": 1}}, [1, "x", {"c": None}], 10**30, Decimal("0.10")]
    values += [date(2024, 1, 2), datetime(2024, 1, 2, 3, tzinfo=UTC), time(9), UUID(int=5), "x" * 50_000, "\0 |"]
    keys = ["value", "a.b", "a", "", "_source", "_id", "kind", "ключ*", "k" * 500]
    documents = [{"id": f"{at:02}", **dict.fromkeys(keys, value)} for at, value in enumerate(values)]
    documents += [{"id": "é" * 4096, "votes": {f"user{n}": n for n in range(3000)}}]
    documents += [{"id": "🙂", **{f"column{n}": f"cell{n}" for n in range(1500)}}]
    either.add_many(documents)
    assert [repr(dict(one)) for one in either] == list(map(repr, documents))
    assert either.ids(where={"votes.user2999": 2999}) == ["é" * 4096]
    assert either.ids("cell1499") == either.ids("column1499:cell1499") == ["🙂"]
    assert either.ids(where={"value": "x" * 50_000}) == ["15"]
    assert either.ids(where={"value": "x" * 49_999}) == []


def test_bad_documents_are_named(notes):
    with pytest.raises(DocumentError, match="needs an 'id'"):
        notes.add({"text": "nameless"})
    with pytest.raises(DocumentError, match="no document 'x'"):
        notes.update("x", {"read": True})
    with pytest.raises(DocumentError, match="cannot change the id"):
        notes.update("a", {"id": "z"})
    assert list(notes) == NOTES


def test_a_whole_results_page(notes):
    page = notes.search("moon ti", prefix=True, snippets=True, facets="tags", total=True, limit=1, select="year")
    assert (page.total, page.facets) == (2, {"tags": {"sky": 2, "sea": 1}})
    assert (page[0].document, page[0].snippet.html) == ({"year": 2024}, "<mark>Tides</mark> follow it. Wi-Fi does not")
    assert notes.search("wifi", snippets={"text": None})[0].snippets["text"].html.count("<mark>") >= 1
    assert notes.search("gardne", fuzzy=True, snippets={"title": None})[0].snippet.html == "<mark>Garden</mark>"
    assert notes.highlight("tide", "High tides").html == "High <mark>tides</mark>"


def test_paging_has_no_end(either):
    either.add_many({"id": n, "text": "word " * (1 + n % 7), "n": n} for n in range(10_500))
    every = either.ids("word")
    assert len(set(every)) == 10_500
    assert ids(either.search("word", offset=10_495)) == every[10_495:]
    assert either.ids("word", offset=10_500) == either.ids("word", offset=20_000) == []
    for offset in range(4):
        assert either.ids("word", pin=every[-2:], offset=offset, limit=2) == (every[-2:] + every)[offset : offset + 2]
    assert either.ids("word", sort="-n", limit=2) == ["10499", "10498"]
    assert len(either.search("word", facets="n", limit=0).facets["n"]) == 10_500


def test_passages_stand_for_their_parent(either):
    long = {"id": "book", "shelf": 1, "text": " ".join(f"Sentence number{n} is here." for n in range(30))}
    either.add_many([long], passages=20)
    assert len(either) > 3
    assert (either.get("book"), "book" in either) == (long, True)
    assert len(either.search("sentence", diversify="parent")) == 1
    assert either.count("sentence", within="book") == len(either)
    either.update("book", {"shelf": 2})
    assert either.count(where={"shelf": 2}) == len(either)
    either.add_many([long | {"text": "Short now"}], passages=20)
    assert (len(either), either.count("sentence")) == (1, 0)
    assert either.delete("book")
    assert not len(either)


def test_settings_hold_for_everyone(notes, opening):
    notes.set_synonyms([["sea", "ocean"]])
    notes.set_rule("tides", pin=["c"], hide=["b"])
    notes.configure(match="all", operators={"is:old": {"year": {"lt": 2020}}})
    other = opening()
    assert (other.ids("ocean"), other.ids("spring moon"), other.ids("is:old")) == (["a"], ["a"], ["a"])
    assert [(hit.id, hit.pinned) for hit in other.search("Tides")] == [("c", True), ("a", False)]
    assert (other.count("tides"), other.rules()) == (2, {"tides": {"pin": ["c"], "hide": ["b"]}})
    assert other.stats()["defaults"]["match"] == "all"
    with pytest.raises(OptionError, match="language"):
        opening(language="german")


def test_named_fields_keep_other_keys_out_of_reach(opening):
    index = opening(["title"])
    index.add_many(NOTES)
    assert index.ids("beans") == index.ids("tags:sea") == index.ids("2019") == []
    assert index.ids("moon", where={"tags": "sky"}) == ["b"]


def test_reading_only(notes, opening):
    reader = opening(readonly=True)
    with pytest.raises(StorageError, match=r"read.?only"):
        reader.delete("a")
    reader.export(file := io.StringIO())
    assert file.getvalue().count("\n") == 3


def test_updates_from_many_threads_all_count(notes):
    threads = [threading.Thread(target=notes.update, args=("a", {f"flag{n}": n})) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert notes.get("a") == NOTES[0] | {f"flag{n}": n for n in range(8)}


def test_a_folder_is_kept_in_step(either, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "tides.md").write_text("# Tides\n\nThe sea.\n\n## Causes\n\nThe moon pulls.\n")
    (folder / "beans.txt").write_text("Sow in spring")
    assert (either.sync(folder, dry_run=True).added, len(either)) == (2, 0)
    assert either.sync(folder, name="notes").added == 2
    (hit,) = either.search("moon", snippets=True)
    assert (hit.location.path, hit.location.line, hit.location.heading) == (str(folder / "tides.md"), 7, "Causes")
    with pytest.raises(DocumentError, match="belongs to notes"):
        either.add({"id": hit.id, "text": "mine"})
    either.delete(hit.id)
    (folder / "beans.txt").unlink()
    (folder / "peas.txt").write_text("Sow earlier")
    summary = either.sync()
    assert (summary.added + summary.changed, summary.removed, either.count("moon"), either.count("sow")) == (2, 1, 1, 1)
    assert either.sync().unchanged == 2
    assert either.stats()["sources"] == {"notes": 2}
    assert (either.remove_source("notes"), len(either), either.sync().added) == (2, 0, 0)


def test_a_sync_leaves_the_documents_of_others_alone(notes):
    summary = notes.sync([{"id": "a", "text": "other"}, NOTES[1], {"id": "d", "text": "new"}], name="feed")
    assert [failure.key for failure in summary.failures] == ["a"]
    assert (notes.get("a"), notes.stats()["sources"]) == (NOTES[0], {"feed": 2})


def test_each_version_in_one_call_is_counted(either):
    first, second = {"id": 1, "text": "first"}, {"id": 1, "text": "second"}
    changes = either.add_many([first, second, second])
    assert (changes.added, changes.changed, changes.unchanged, either.get(1)) == (1, 1, 1, second)


def test_a_list_of_years_or_days_may_be_long(either):
    days = [date(2020, 1, 1), datetime(2021, 6, 1, 12, tzinfo=UTC), date(2022, 12, 31), date(2023, 1, 1)]
    either.add_many({"id": n, "zip": str(2998 + n), "day": day} for n, day in enumerate(days))
    assert either.ids(where={"zip": [str(n) for n in range(3000, 6000)]}) == ["2", "3"]
    wanted = [*map(str, range(1000, 2020)), "2021", "2021-01", "2021-01-01", date(2022, 12, 31)]
    assert either.ids(where={"day": wanted}) == ["1", "2"]


def test_a_typed_filter_finds_a_long_text(opening):
    index = opening(["title"])
    notes = ["Padding " * 50 + "Zebra crossing", "1 " * 100 + "zebra", "A zebra", "Padding " * 50 + "horse"]
    index.add_many({"id": n, "title": note, "remark": [note]} for n, note in enumerate(notes))
    index.configure(operators={"note": "remark"})
    assert index.ids("note:zebra") == ["0", "1", "2"]
    assert index.ids(f'title:="{notes[0].lower()}"') == ["0"]
    assert index.ids("title:=padd*") == ["0", "3"]


def test_get_gives_only_what_passes(notes):
    book = {"id": "book", "year": 2024, "text": "Spring tides follow the moon. " * 30}
    notes.add_many([book], passages=20)
    for id, document in ("b", NOTES[1]), ("book", book):
        assert notes.get(id, where={"year": 2024}, within=["b", "book"]) == notes.get(id, where={}) == document
        assert notes.get(id, where={"year": 2019}) is notes.get(id, within=[]) is None
    assert notes.get("book", within=["book#1"]) is notes.get("x", where={}) is None


def test_a_long_value_hides_or_shows_every_passage(either):
    secret, text = "s" * 280, "Spring tides follow the moon. " * 30
    either.add_many([{"id": "hidden", "marks": [secret], "text": text}, {"id": "open", "text": text}], passages=20)
    for where, parent in ({"marks": {"ne": secret}}, "open"), ({"marks": secret}, "hidden"):
        assert either.ids("tide", where=where) == either.ids("tide", within=parent)
    assert either.get("hidden#2", where={"marks": {"ne": secret}}) is None
    assert either.ids(f"marks:={secret}") == either.ids(within="hidden")


def test_a_snippet_comes_from_the_fields_that_are_searched(notes):
    hits = notes.search("moon", fields=["title"], snippets=True, pin=["c"])
    assert [hit.snippet.text for hit in hits] == ["Garden", "Moon"]


def test_a_pinned_parent_shows_its_first_passage(either):
    text = " ".join(f"Sentence number{n} is here." for n in range(100))
    for start in "First", "Other":
        either.add_many([{"id": "book", "text": f"{start} {text}"}], passages=20)
    assert either.ids("absent", pin=["book"]) == ["book#1"]
    assert either.ids("absent", pin=["book"], hide=["book#1"]) == ["book#2"]


@pytest.mark.parametrize("quotas", [{"site": 1}, {"site": 3}, {"day": 1}, {"site": 2, "day": 1}])
def test_a_diversified_total_counts_the_hits_of_all_pages(either, quotas):
    sites = ["a", "b", ["b", "c"], None, 1, 1.0, "a"]
    days = [date(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), date(2024, 1, 2), None]
    either.add_many(
        {"id": n, "text": "word " * (1 + n % 3), "site": sites[n % 7], "day": days[n % 4]} for n in range(30)
    )
    options = {"diversify": quotas, "pin": ["7"]}
    assert either.search("word", total=True, limit=1, **options).total == len(either.ids("word", **options)) < 30


def test_a_deep_copy_shares_the_documents(either):
    holder = copy.deepcopy({"index": either})
    either.add({"id": "late", "text": "kayak"})
    assert holder["index"].ids("kayak") == ["late"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely by default")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_writes_beside_its_parent(either):
    def add(name):
        for number in range(5):
            either.add({"id": f"{name}-{number}", "text": "kayak"})

    child = multiprocessing.get_context("fork").Process(target=add, args=["child"], daemon=True)
    child.start()
    add("parent")
    child.join(60)
    assert child.exitcode == 0 and either.count("kayak") == 10
