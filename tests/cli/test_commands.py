import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bm25db import Index
from bm25db.cli import VERBS
from tests.helpers import sql

DOCUMENTS = [
    {"id": "a", "title": "Tides", "text": "Spring tides follow the moon", "tags": ["sea"], "year": 2024},
    {"id": "b", "title": "Kayaks", "text": "Paddle with the tide", "tags": ["sea", "sport"], "year": 2019},
    {"id": "c", "text": "Lentil soup by moonlight", "code": "007"},
]
LINES = "".join(json.dumps(document) + "\n" for document in DOCUMENTS).encode()


@pytest.fixture
def notes(run):
    assert run("add", "db", stdin=LINES) == (0, "3 added\n", "")
    return run


def hits(run, *arguments):
    return "".join(hit["id"] for hit in run(*arguments, "--json").json)


def test_search_prints_what_the_library_finds(notes):
    with Index("db") as index:
        expected = [{"id": hit.id, "score": hit.score, "document": hit.document} for hit in index.search("tide")]
    assert notes("search", "db", "tide", "--json").json == expected
    assert notes("search", "db", "moon").out == "1. Tides  (a, 0.92)\n   Spring tides follow the moon\n"
    assert notes("search", "db", "padle") == (0, "", "No hits. Did you mean: paddle\n")
    assert notes("search", "db", "moon", "-n0", "--total") == (0, "1 in all\n", "")
    assert notes("search", "db", "zeppelin", "--json").json == []


@pytest.mark.parametrize("arguments", [["db"], ["db", "spring", "tide"], ["db", ""], ["db", "padle"], ["none", "tide"]])
def test_a_search_without_flags_is_the_same_as_a_parsed_one(notes, arguments):
    assert notes("search", *arguments) == notes("search", "--", *arguments)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("tide --limit 1 --offset 1", "b"),
        ("tide --where year<2020", "b"),
        ("--where tags=sea --where tags!=sport", "a"),
        ("--where code=007", "c"),
        ('--where {"year":{"exists":false}}', "c"),
        ("--sort year", "bac"),
        ("moon --prefix", "ac"),
        ("lentel --fuzzy", "c"),
        ("tide paddle --match all", "b"),
        ("tide --fields title", "a"),
        ("tide --pin c --hide a --scorer tfidf --k1 2 --b 0", "cb"),
    ],
)
def test_search_flags(notes, flags, expected):
    assert hits(notes, "search", "db", *flags.split()) == expected


def test_within_limits_every_command(notes):
    assert hits(notes, "search", "db", "--within", "b", "--within", "c", "--no-wait") == "bc"
    assert notes("count", "db", "tide", "--within", "a").out == "1\n"
    assert notes("search", "db", "lentel", "--within", "a").err == "No hits.\n"
    assert hits(notes, "request", "db", '{"query": {"match_all": {}}}', "--within", "c") == "c"


def test_the_other_ways_to_ask(notes):
    assert notes("count", "db", "tide").out == "2\n"
    assert notes("suggest", "db", "moo", "--json").json == ["moon", "moonlight"]
    assert notes("correct", "db", "lentel soup").out == "lentil soup\n"
    assert (
        hits(notes, "similar", "db", "a") == hits(notes, "request", "db", '{"query": {"term": {"year": 2019}}}') == "b"
    )
    assert "idf" in notes("explain", "db", "tide", "a").out
    assert notes("search", "db", "tide", "--facet", "tags").out.endswith("tags: sea (2), sport (1)\n")
    assert notes("terms", "db", "paddling", "--json").json == [
        {"term": "paddl", "documents": 1, "postings": [{"id": "b", "field": "text", "positions": [0]}]}
    ]
    assert notes("analyze", "db", "Tides").out.split()[-3:] == ["0", "tides", "tide"]


def test_documents_go_in_and_out(notes):
    Path("all.jsonl.gz").write_bytes(gzip.compress(notes("export", "db").out.encode()))
    assert notes("add", "copy", "all.jsonl.gz", "--json").json["added"] == 3
    assert notes("add", "db", "all.jsonl.gz").out == "0 added, 3 unchanged\n"
    assert notes("delete", "copy", "a", "zzz").out == "1 deleted\n"
    assert [json.loads(line) for line in notes("export", "copy").out.splitlines()] == DOCUMENTS[1:]
    assert notes("get", "copy", "c").json == DOCUMENTS[2]


def test_stored_settings(notes):
    Path("synonyms.txt").write_text("# Boats\ncanoe, kayak\n")
    assert notes("synonyms", "db", "synonyms.txt").json == {"canoe": ["kayak"], "kayak": ["canoe"]}
    assert notes("configure", "db", "--fuzzy").json == {"fuzzy": True}
    assert notes("rule", "db", "canoe", "--pin", "c").json == {"canoe": {"pin": ["c"], "hide": []}}
    assert (hits(notes, "search", "db", "canoe"), hits(notes, "search", "db", "lentel")) == ("cb", "c")


def test_administration(notes):
    notes("optimize", "db")  # Recent documents have no rows of postings yet.
    sql("db", "DELETE FROM bm25db_postings")
    damaged = notes("check", "db")
    assert damaged.code == 1 and "postings" in damaged.out and "rebuild" in damaged.err
    for command in ("rebuild db --language none", "optimize db", "migrate db", "backup db copy", "check copy"):
        assert notes(*command.split()).code == 0
    assert notes("stats", "copy", "--json").json["language"] is None
    assert notes("stats", "copy").out.split()[:2] == ["documents", "3"]


def test_a_sync_tells_cron_when_something_failed(run):
    Path("notes").mkdir()
    Path("notes/a.md").write_text("# Tides\nkayak")
    planned = f"would add: a.md in {Path('notes').resolve().as_posix()}\n1 added\n"
    assert run("sync", "db", "notes", "--dry-run").out == planned and not Path("db").exists()
    Path("notes/b.pdf").write_text("%PDF-1.7 broken")
    result = run("sync", "db", "notes", "--json")
    assert (result.code, json.loads(result.out)["added"], "b.pdf" in result.err) == (1, 1, True)
    assert run("search", "db", "kayak", "--json").json[0]["document"]["title"] == "Tides"


def test_judged_queries_and_the_log(notes):
    Path("set/qrels").mkdir(parents=True)
    Path("set/queries.jsonl").write_text("".join(f'{{"_id": "{n}", "text": "tide"}}\n' for n in range(6)))
    for split in ("test", "train"):
        Path(f"set/qrels/{split}.tsv").write_text(
            "query-id\tcorpus-id\tscore\n" + "".join(f"{n}\tb\t1\n" for n in range(6))
        )
    assert notes("evaluate", "db", "set", "--json", "--run", "run.txt").json["map"] == 0.5
    assert Path("run.txt").read_text().startswith("0 Q0 a 1 ")
    assert "6 queries helped" in notes("compare", "db", "set", "--candidate", "hide=a").out
    assert "k1 \\ b" in notes("tune", "db", "set").out
    assert "5 or more queries" in notes("train", "db", "set").err
    notes("log", "db", "--enable")
    request = notes("search", "db", "tide", "--json").json[0]["request_id"]
    assert notes("feedback", "db", request, "b").code == 0
    assert [hit["clicked"] for hit in notes("log", "db").json["hits"]] == [False, True]


@pytest.mark.parametrize(
    ("command", "stdin", "code", "cause"),
    [
        ("add db", b'{"id": "d"}\n{"text": "x"}', 1, "line 2: the record has no id"),
        ("add db", b'{"id": "d"}\n{"id": "d"}', 1, "also on line 1"),
        ("add db absent.jsonl", b"", 1, "absent.jsonl: no such file"),
        ("add db --language klingon", LINES, 2, "klingon"),
        ("add db --language german", LINES, 2, "rebuild"),
        ("sync db absent", b"", 1, "absent"),
        ("sync db . --delimiter ;", b"", 2, "only to a record file"),
        ("delete db --source gone", b"", 2, "no source 'gone'"),
        ("get db zzz", b"", 1, "no document 'zzz'"),
        ("search db x --b nan", b"", 2, "b is a finite number"),
        ("search db x --fields body", b"", 2, "'body'"),
        ("search db x --where year", b"", 2, "--where takes"),
        ("search db x --limit many", b"", 2, "--limit"),
        ("search db x --mode hybrid", b"", 1, "`embed` it first"),
        ("request db", b"{", 2, "not valid JSON"),
        ("embed db", b"", 1, "name a model"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(notes, command, stdin, code, cause):
    result = notes(*command.split(), stdin=stdin)
    assert (result.code, result.out) == (code, "") and cause in result.err
    with Index("db") as index:
        assert list(index) == DOCUMENTS


@pytest.mark.parametrize("command", ["search db x", "get db x", "export db", "stats db", "check db", "delete db x"])
def test_only_add_and_sync_create_a_file(run, command):
    assert run(*command.split()) == (1, "", "error: there is no index at db: no such file\n")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "command", ["search db kayak --facet title", "search db kayak --json", "export db", "terms db kayak", "stats db"]
)
def test_a_documents_text_does_not_act_on_the_terminal(run, command):
    text = "[bold red]kayak[/] \x1b]0;owned\x07 \x9b2J \u202e"
    run("add", "db", stdin=json.dumps({"id": text, "title": text, text: text}).encode())
    out = run(*command.split()).out
    assert "[bold red]kayak[/]" in out and not set(out) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize("verb", [verb for verbs in VERBS.values() for verb in verbs])
def test_every_command_has_help_and_is_in_the_manual(run, verb):
    assert run(verb, "--help").code == 0
    assert f"`{verb} {'FROM TO' if verb == 'copy' else 'DB'}" in (
        Path(__file__).parents[2] / "docs/command-line.md"
    ).read_text("utf-8")


def test_a_closed_pipe_ends_quietly(index, path):
    index.add_many({"id": at, "text": "kayak " * 50} for at in range(2000))
    command = [sys.executable, "-m", "bm25db", "export", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_operators_are_stored_and_typed(run):
    run("add", "db", "-", stdin=b'{"id": "a", "year": 2024}\n{"id": "b", "year": 2019}\n')
    stored = run("configure", "db", "--operator", 'after={"year": {"gt": "$"}}', "--operator", "y=year").json
    assert stored == {"operators": {"after": {"year": {"gt": "$"}}, "y": "year"}}
    assert (run("ids", "db", "after:2020").out, run("suggest", "db", "y:201").out) == ("a\n", "y:2019\n")
    assert run("configure", "db", "--operator", "none").json == {}


def test_a_hit_says_why_its_file_was_not_read(run):
    Path("drive").mkdir()
    Path("drive/lease.txt").touch()
    run("sync", "db", "drive")
    assert "not read: it has no text" in run("search", "db", "lease").out


def test_a_hit_from_a_file_says_where_it_is(run, tmp_path, monkeypatch):
    (tmp_path / "my notes").mkdir()
    (file := tmp_path.resolve() / "my notes/trip.md").write_text(
        "# Trip\n\n## Day two\n\nWe paddled the kayak far upriver."
    )
    run("sync", "db", "my notes")
    found = run("search", "db", "kayak uprivre")
    assert found.out.splitlines()[1] == f"   {file}:5  § Day two"
    assert found.err == "Did you mean: kayak upriver\n"
    (hit,) = run("search", "db", "kayak", "--json", "--snippets", "--select", "title").json
    assert (hit["document"], hit["location"]["line"]) == ({"title": "Trip"}, 5)

    monkeypatch.setenv("COLUMNS", "24")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, place, *lines = run("search", "db", "kayak").out.splitlines()
    assert os.name == "nt" or f"\x1b]8;;{file.as_uri()}\x1b" in place
    assert [re.sub("\x1b.*?m", "", line) for line in lines[-2:]] == ["   paddled the kayak far", "   upriver."]
