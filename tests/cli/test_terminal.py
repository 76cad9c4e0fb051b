import sys

import pytest

MAIL = "From: {}\nDate: Tue, 03 Mar 2020 09:30:00 +0000\nSubject: Kiln\n\nThanks"


@pytest.fixture
def synced(run, root, write):
    write("a b.txt", "first kiln\nnothing\n\tthe kilns \x1b cool\n")
    write("old/copy.txt", "a glaze for the kiln")
    write("new/copy.txt", "a glaze for the kiln")
    assert run("sync", "db", root).out == "3 added\n"
    return root.resolve()


def test_paths_lists_every_file_once(run, synced, write):
    for number in range(12):
        write(f"{number}.txt", "kiln " * 9)
    run("sync", "db", synced, "--passages", 3)
    every = sorted(str(path) for path in synced.rglob("*.txt"))
    assert sorted(run("search", "db", "kiln", "--paths").out.splitlines()) == every
    assert sorted(run("search", "db", "kiln", "-0").out.split("\0")) == ["", *every]
    assert run("search", "db", "absent", "--paths")[1:] == ("", "")
    assert "only one of" in run("search", "db", "kiln", "--paths", "--json").err


@pytest.mark.parametrize("flags", [(), ("--passages", 2)])
def test_lines_has_every_matching_line(run, synced, flags):
    run("sync", "db", synced, *flags)
    path = synced / "a b.txt"
    lines = run("search", "db", "kiln", "--lines", "--where", "folder=").out.splitlines()
    assert lines == [f"{path}:1:first kiln", f"{path}:3:        the kilns \\x1b cool"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs such a name")
def test_only_nul_ends_leave_a_name_as_it_is(run, synced, write):
    path = write("two\nlines.txt", "slip").resolve()
    run("sync", "db", synced)
    assert run("search", "db", "slip", "-0").out == f"{path}\0"
    assert run("search", "db", "slip", "--paths").out == f"{synced}/two\\nlines.txt\n"


def test_copies_are_one_hit_but_not_in_json(run, synced):
    shown = run("search", "db", "glaze").out
    assert "2. " not in shown
    assert "also " in shown
    assert all(str(synced / folder / "copy.txt") in shown for folder in ("old", "new"))
    assert len(run("search", "db", "glaze", "--json").json) == 2


def test_passages_of_one_file_are_no_copies(run, synced):
    run("sync", "db", synced, "--passages", 2)
    shown = run("search", "db", "kiln", "--where", "folder=").out
    assert "2. " in shown
    assert "also " not in shown


def test_messages_show_their_senders_and_are_no_copies(run, synced, write):
    write("1.eml", MAIL.format("ann@example.org"))
    write("2.eml", MAIL.format("bo@example.org"))
    run("sync", "db", synced)
    shown = run("search", "db", "thanks").out
    assert "from ann@example.org, 2020-03-03 09:30" in shown
    assert "from bo@example.org" in shown


def test_get_is_for_reading_only_on_a_terminal(run, synced, monkeypatch):
    id = f"{synced.as_posix()}/a b.txt"
    assert run("get", "db", id).json["name"] == "a b.txt"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "\n\nfirst kiln\nnothing\n\tthe kilns \\x1b cool\n" in run("get", "db", id).out
    assert run("get", "db", id, "--json").json["name"] == "a b.txt"


@pytest.mark.parametrize("verb", ["search", "ids", "count"])
def test_a_key_that_no_document_has_is_named(run, synced, verb):
    assert "no document has a key 'ext'; did you mean 'extension'?" in run(verb, "db", "kiln", "--where", "ext=md").err
    assert "key" not in run(verb, "db", "kiln", "--where", "extension=md").err


def test_a_wrong_key_to_sort_by_is_named(run, synced):
    assert "'modifed'; did you mean 'modified'?" in run("search", "db", "kiln", "--sort=-modifed").err
    assert run("search", "db", "kiln", "--sort=zzz").err == "warning: no document has a key 'zzz'\n"


def test_notes_are_summed_up_and_are_no_errors(run, synced, write):
    for number in range(5):
        write(f"empty{number}.txt", "")
    done = run("sync", "db", synced)
    assert (done.out.count("note: "), done.err) == (1, "")
    assert "4 more like it" in done.out
    assert run("sync", "db", "--verbose").out.count("note: ") == 5


def test_short_help_and_completion(run, monkeypatch):
    assert run("search", "-h").out == run("search", "--help").out
    for name, value in {"_BM25DB_COMPLETE": "complete_bash", "COMP_WORDS": "bm25db search db --pa"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COMP_CWORD", "3")
    assert run().out.split() == ["--paths"]
