import mailbox
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import sql

SCRIPTS = Path(__file__).parents[2] / "scripts/examples"


def script(name, *arguments):
    return subprocess.check_output([sys.executable, SCRIPTS / name, *arguments], text=True).splitlines()


def test_the_mailbox_example(path, tmp_path):
    box = mailbox.mbox(tmp_path / "mail")
    box.add("Message-ID: <1@example.org>\nSubject: Kayak trip\nDate: 1 May 2024 10:00 +0000\n\nSaturday?")
    box.add("Message-ID: <2@example.org>\nReferences: <1@example.org>\nSubject: Re: trip\n\nMy kayak leaks")
    box.add("Subject: Sale\nContent-Type: text/html\n\n<p>One used red <b>kayak</b>, hardly wet</p>")
    box.close()
    summary, *hits = script("index_mailbox.py", path, tmp_path / "mail", "kayak")
    assert "added=3" in summary and [hit[6:] for hit in hits] == ["'Kayak trip'", "'Sale'"]


def test_the_sql_example(path, tmp_path):
    blog = tmp_path / "blog.db"
    sql(blog, "CREATE TABLE articles (id, title, body, updated_at)")
    sql(blog, "INSERT INTO articles VALUES (1, 'Tides', 'moon', '2024-01-01'), (2, 'Soup', 'kayak', '2024-01-01')")
    script("index_sql_table.py", path, f"sqlite:///{blog}")
    sql(blog, "UPDATE articles SET body = 'kayak', updated_at = '2024-02-01' WHERE id = 1")
    sql(blog, "DELETE FROM articles WHERE id = 2")
    summary, hit = script("index_sql_table.py", path, f"sqlite:///{blog}", "kayak")
    assert (summary, hit[6:]) == ("0 added, 1 changed, 1 removed", "'Tides'")


def test_the_notes_app(path, tmp_path, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    widgets = pytest.importorskip(
        "PySide6.QtWidgets", reason="Qt or its system libraries are missing", exc_type=ImportError
    )
    application = widgets.QApplication.instance() or widgets.QApplication()
    (tmp_path / "Trips").mkdir()
    (tmp_path / "Trips/Tides.md").write_text("Launch the kayak at noon")
    app = runpy.run_path(str(SCRIPTS / "notes_app.py"))
    engine = app["open_database"](str(path))
    with app["open_index"](engine) as index:
        window = app["Notes"](engine, index)

        def shown(query):
            window.query.setText(query)
            return window.results.toPlainText().splitlines()[::2]

        window.start_import(str(tmp_path / "Trips"))
        window.title.setText("<b>Kayak</b>")
        window.tags.setText("todo, sea, todo")
        window.text.setPlainText("🛶 Patch the kayak")
        window.save()
        kayak = window.note_id
        window.importing.wait()
        application.processEvents()
        assert window.statusBar().currentMessage() == "Imported 1 notes"

        assert shown("kay") == ["<b>Kayak</b>", "Tides"] and window.results.toHtml().count("#ffe680") == 3
        assert [window.facets.item(row).text() for row in (1, 2)] == ["sea (1)", "todo (1)"]
        assert [one.cursor.selectedText() for one in window.text.extraSelections()] == ["kayak"]
        assert shown("in:trips edited:>=yesterday kayak") == shown("kayak -tag:sea") == ["Tides"]
        sql(path, "UPDATE tags SET name = 'ocean' WHERE name = 'sea'")
        assert shown("tag:ocean") == ["<b>Kayak</b>"]
        assert shown("lanch ") == [] and window.found.text() == "Did you mean: launch "

        assert shown("kayak") == ["<b>Kayak</b>", "Tides"]
        [(tides,)] = sql(path, "SELECT id FROM notes WHERE title = 'Tides'")
        window.results.anchorClicked.emit(app["QtCore"].QUrl(str(tides)))
        window.recorder.waitForDone()
        assert window.title.text() == "Tides" and len(list(index.log)) == 1
        assert shown("kayaks") == ["Tides", "<b>Kayak</b>"]

        assert len(shown("")) == 2
        window.facets.itemClicked.emit(window.facets.item(2))
        assert window.found.text() == "1 found"
        window.edit(kayak)
        assert (window.notebook.text(), set(window.tags.text().split(", "))) == ("Inbox", {"ocean", "todo"})
        window.delete()
        assert window.found.text() == "0 found"
        window.close()
    engine.dispose()
