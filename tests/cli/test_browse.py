import json
import os
import shlex
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from bm25db import Error, Location
from bm25db.cli.browse import FACETS
from bm25db.cli.browse.opening import open_file

UP, DOWN, ENTER, ESCAPE, PAGE_UP, PAGE_DOWN = "\x1b[A", "\x1b[B", "\r", "\x1b", "\x1b[5~", "\x1b[6~"
CLEAR, SHOW_FACETS, OPEN, NEXT, PREVIOUS = "\x15", "\x06", "\x0f", "\x13", "\x12"
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX terminals and programs")


class Terminal:
    """An emulated screen, on which a browser runs in a thread."""

    encoding = "utf-8"

    def __init__(self, stack, index, query, columns, options):
        pyte = pytest.importorskip("pyte")
        pytest.importorskip("prompt_toolkit")
        from prompt_toolkit.application import create_app_session
        from prompt_toolkit.data_structures import Size
        from prompt_toolkit.input import create_pipe_input
        from prompt_toolkit.output.vt100 import Vt100_Output

        from bm25db.cli.browse.screen import Browser

        self.screen, self.lock = pyte.Screen(columns, 24), threading.Lock()
        self.stream = pyte.Stream(self.screen)
        self.keys = stack.enter_context(create_pipe_input())

        def run():
            with create_app_session(self.keys, Vt100_Output(self, lambda: Size(24, columns), enable_cpr=False)):
                return Browser(index, FACETS, options).run(query)

        self.running = stack.enter_context(ThreadPoolExecutor(1)).submit(run)
        stack.callback(self.keys.send_text, "\x03")

    def write(self, text):
        with self.lock:
            self.stream.feed(text)

    def flush(self):
        pass

    def press(self, keys, *expected):
        """Type, and return the screen once it shows all that is expected."""
        self.keys.send_text(keys)
        for _ in range(1000):
            with self.lock:
                shown = "\n".join(self.screen.display)
            if all(text in shown for text in expected):
                return shown
            assert not self.running.done(), self.running.result()
            time.sleep(0.02)
        pytest.fail(f"{expected} is not in\n{shown}")

    def result(self, keys):
        self.keys.send_text(keys)
        return self.running.result(30)


@pytest.fixture
def browse(index):
    with ExitStack() as stack:
        yield lambda query="", columns=80, **options: Terminal(stack, index, query, columns, options)


@pytest.fixture
def drive(index, root, write):
    write("sea/tides.md", "---\ntags: [sea]\n---\n# Tides\nThe moon pulls.\n" + "Calm.\n" * 90 + "A full moon again.\n")
    write("sea/kayak.txt", "Paddle under the moon, far from any of the harbours along this coast")
    os.utime(write("soup.txt", "Lentils"), (2**31 - 9, 2**31 - 9))
    index.sync(root, name="notes")
    return root


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Stand-ins for an editor, an opener and a viewer. Returns a function that gives the last call."""
    folder, log = tmp_path / "bin", tmp_path / "call.json"
    folder.mkdir()
    record = f"import json, sys; open({str(log)!r}, 'w').write(json.dumps(sys.argv[1:]))"
    for name in ("edit", "code", "hx", "xdg-open", "open", "evince"):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", record, name])} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("VISUAL", "edit --wait")

    def last_call():
        for _ in range(1000):
            if log.exists() and log.read_text():
                return json.loads(log.read_text())
            time.sleep(0.02)
        pytest.fail("no program was called")

    return last_call


@pytest.mark.parametrize("columns", [40, 80, 160])
def test_hits_follow_the_keys_and_forgive_slips(browse, drive, columns):
    terminal = browse(columns=columns)
    terminal.press("", "1/3", "> soup")
    assert "soup" not in terminal.press("moo", "1/2", "notes/sea/kayak.txt")
    shown = terminal.press("n padle", "1/1", "Paddle under")
    assert ("│" in shown) == (columns == 160)
    terminal.press(" zeppelin", "none has every word")
    terminal.press(CLEAR + "zeppelin" + ENTER, "0/0")
    assert terminal.result(ESCAPE) is None


def test_enter_means_the_hit_of_all_that_was_typed(browse, drive):
    assert browse(sort="path").result("moon" + DOWN + ENTER) == str(drive / "sea/tides.md")
    assert browse("lentil").result(DOWN * 3 + ENTER) == str(drive / "soup.txt")


def test_typing_goes_on_during_a_search(browse, drive, index, monkeypatch):
    release, search = threading.Event(), index.search
    monkeypatch.setattr(index, "search", lambda *query, **options: release.wait(30) and search(*query, **options))
    terminal = browse()
    terminal.press("lentil", "> lentil", "0/0")
    release.set()
    terminal.press("", "1/1", "Lentils")


def test_the_preview_steps_through_matches_and_scrolls(browse, drive):
    terminal = browse("moon extension:md")
    terminal.press("", "match 1 of 2 · line 5 · Tides", "The moon pulls.")
    assert "pulls" not in terminal.press(NEXT, "match 2 of 2 · line 96", "A full moon")
    terminal.press(PAGE_UP * 15, "The moon pulls.")
    terminal.press(PAGE_DOWN * 15, "A full moon")
    terminal.press(PREVIOUS, "match 1 of 2", "The moon pulls.")


def test_a_match_deep_in_one_long_line_is_in_view(browse, texts):
    texts(a="潮汐 " * 9000 + "needle " + "x" * 9000)
    browse("needle").press("", "match 1 of 1", " needle ", "xxxx")


def test_a_passage_has_its_place_in_the_file(browse, drive, index):
    index.sync(drive, name="notes", passages=20)
    browse("full").press("", "match 1 of 1 · line 96 · Tides")


def test_a_filter_completes(browse, drive):
    terminal = browse("moon extension:t")
    terminal.press("\t", "> moon extension:txt")
    assert terminal.result(ENTER + ENTER) == str(drive / "sea/kayak.txt")


def test_a_facet_narrows_and_is_lifted(browse, drive):
    terminal = browse()
    terminal.press("", "1/3")
    terminal.press(SHOW_FACETS, ">      2  extension: txt", "1  tags: sea")
    terminal.press(ENTER, "1/2 [extension: txt]")
    terminal.press(SHOW_FACETS, "✓  extension: txt")
    assert "[extension" not in terminal.press(ENTER, "1/3")


def test_every_hit_can_be_reached_and_a_record_gives_its_id(browse, index):
    index.add_many({"id": f"r{number}", "rank": number, "body": "row"} for number in range(130))
    terminal = browse("row", sort="rank", where={"rank": {"gte": 10}})
    terminal.press("", "1/120", "body: row")
    terminal.press(DOWN * 125, "120/120", "rank: 129")
    assert terminal.result(UP + ENTER) == "r128"


def test_control_codes_and_markup_stay_text(browse, index):
    code = "\x1b]0;taken\x07<b>[red]\u202e"
    index.add({"id": code, "title": code, "text": f"moon {code}", "tags": [code], "from": code})
    index.add({"id": "other", "text": "sun"})
    terminal = browse("moon", columns=160)
    terminal.press("", r"moon \x1b]0;taken\x07<b>[red]\u202e", r"> \x1b]0;taken")
    terminal.press(CLEAR, "1/2")
    terminal.press(SHOW_FACETS, r"tags: \x1b]0;taken")
    assert terminal.screen.title == ""


@posix
def test_a_key_opens_the_editor_at_the_current_match(browse, drive, programs, capfd):
    terminal = browse("moon extension:md")
    terminal.press("", "match 1 of 2")
    terminal.press(NEXT + OPEN)
    assert programs() == ["edit", "--wait", "+96", str(drive / "sea/tides.md")]
    (drive / "sea/tides.md").unlink()
    terminal.press(OPEN, "is gone")


@posix
@pytest.mark.parametrize(
    ("editor", "name", "place", "expected"),
    [
        ("edit", "$(touch x); a.sh", {"line": 3}, ["edit", "+3", "{}"]),
        ("edit", "run.desktop", {}, ["edit", "+1", "{}"]),
        ("code", "a.txt", {"line": 3}, ["code", "--goto", "{}:3"]),
        ("hx", "a.txt", {"line": 3}, ["hx", "{}:3"]),
        ("edit", "a.PDF", {"page": 7}, ["evince", "--page-index=7", "{}"]),
        ("edit", "a.docx", {}, ["open" if sys.platform == "darwin" else "xdg-open", "{}"]),
    ],
)
def test_each_kind_of_file_has_its_program(programs, write, monkeypatch, capfd, editor, name, place, expected):
    monkeypatch.setenv("VISUAL", editor)
    path = write(name)
    open_file(Location(str(path), **place))
    assert programs() == [part.format(path) for part in expected]


@posix
def test_nothing_that_could_run_is_opened(programs, write, monkeypatch):
    write("a.pdf", "#!/bin/sh\n").chmod(0o755)
    program = write("a.exe", b"MZ\0\0")
    (program.parent / "link.pdf").symlink_to(program)
    for name, reason in [("a.pdf", "executable"), ("a.exe", "neither text"), ("link.pdf", "neither text")]:
        with pytest.raises(Error, match=reason):
            open_file(Location(str(program.parent / name)))
    monkeypatch.setenv("VISUAL", "code.CMD")
    with pytest.raises(Error, match="through a shell"):
        open_file(Location(str(write("a.txt"))))


@posix
def test_only_the_path_goes_to_standard_output(drive, path):
    pytest.importorskip("prompt_toolkit")
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-m", "bm25db", "browse", path, "lentils"]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE) as process:
        os.close(terminal)
        assert os.read(keyboard, 1) == b"\x1b"
        os.write(keyboard, b"\r")
        assert process.communicate(timeout=60)[0] == os.fsencode(drive / "soup.txt") + b"\n"
    os.close(keyboard)
    assert process.returncode == 0


def test_it_needs_a_terminal(run, drive, path):
    pytest.importorskip("prompt_toolkit")
    result = run("browse", path)
    assert (result.code, result.out) == (2, "")
    assert "needs a terminal" in result.err


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "prompt_toolkit.application", None)
    assert "install bm25db[tui]" in run("browse", "db").err
