"""A notes app: search as you type, highlighted snippets, tag facets and a background import.

    python scripts/notes_app.py [DB] [FOLDER to import]

Needs PySide6. The window searches on the GUI thread while a worker imports into the same Index.
"""

import html
import secrets
import sys
from datetime import UTC, datetime
from typing import Any

from PySide6 import QtCore, QtGui, QtWidgets

import bm25db

STYLE = "a { text-decoration: none; font-weight: bold } .match { background: #ffe680; color: black }"
LOOSE = "(all notes)"


class Import(QtCore.QThread):
    progressed = QtCore.Signal(int)

    def __init__(self, index: bm25db.Index, folder: str) -> None:
        super().__init__()
        self.index, self.folder, self.outcome = index, folder, ""

    def run(self) -> None:
        try:
            summary = self.index.sync(self.folder, progress=self.report)
            self.outcome = f"Imported {summary.added + summary.changed} notes, {summary.failed} failed"
        except bm25db.Error as error:
            self.outcome = str(error)

    def report(self, step: Any) -> bool:
        if step.done % 100 == 0:
            self.progressed.emit(step.done)
        return not self.isInterruptionRequested()


class Notes(QtWidgets.QMainWindow):
    def __init__(self, index: bm25db.Index) -> None:
        super().__init__(windowTitle="Notes")
        self.index, self.tag, self.note = index, None, {}
        self.hits: list[bm25db.Hit] = []
        self.importing: Import | None = None

        self.query = QtWidgets.QLineEdit(placeholderText="Search", clearButtonEnabled=True, textChanged=self.search)
        self.facets = QtWidgets.QListWidget(maximumWidth=150, itemClicked=self.choose_tag)
        self.results = QtWidgets.QTextBrowser(openLinks=False, anchorClicked=self.open_hit)
        self.results.document().setDefaultStyleSheet(STYLE)
        self.title = QtWidgets.QLineEdit(placeholderText="Title")
        self.tags = QtWidgets.QLineEdit(placeholderText="Tags, with commas between them")
        self.text = QtWidgets.QPlainTextEdit()
        self.found = QtWidgets.QLabel(textFormat=QtCore.Qt.TextFormat.PlainText)
        self.statusBar().addPermanentWidget(self.found)

        toolbar = self.addToolBar("Notes")
        toolbar.addWidget(self.query)
        toolbar.addAction("New", lambda: self.edit({}))
        self.changes = [toolbar.addAction("Save", self.save), toolbar.addAction("Delete", self.delete)]
        toolbar.addAction("Import…", lambda: self.start_import(QtWidgets.QFileDialog.getExistingDirectory(self)))
        grid = QtWidgets.QGridLayout(central := QtWidgets.QWidget())
        grid.addWidget(self.facets, 0, 0, 3, 1)
        grid.addWidget(self.results, 0, 1, 3, 1)
        for row, widget in enumerate((self.title, self.tags, self.text)):
            grid.addWidget(widget, row, 2)
        self.setCentralWidget(central)
        self.resize(960, 480)
        self.search()

    def search(self) -> None:
        text = self.query.text()
        options = {"prefix": True, "match": "all", "sort": None if text.strip() else "-modified"}
        where = {} if self.tag is None else {"tags": self.tag}
        self.hits = self.index.search(text, where=where, snippets=True, limit=20, **options)
        self.results.setHtml("".join(self.as_html(at, hit) for at, hit in enumerate(self.hits)))
        self.facets.clear()
        self.facets.addItem(LOOSE)
        self.facets.setCurrentRow(0)
        for tag, count in self.index.search(text, facets="tags", limit=0, **options).facets["tags"].items():
            item = QtWidgets.QListWidgetItem(f"{tag} ({count})", self.facets)
            item.setData(QtCore.Qt.ItemDataRole.UserRole, tag)
            if tag == self.tag:
                self.facets.setCurrentItem(item)
        better = None if self.hits else self.index.correct(text)
        count = self.index.count(text, where=where, **options)
        self.found.setText(f"Did you mean: {better}" if better else f"{count} of {len(self.index)} notes")

    @staticmethod
    def as_html(at: int, hit: Any) -> str:
        snippet = hit.snippet.html.replace("<mark>", "<span class=match>").replace("</mark>", "</span>")
        title = html.escape(str(hit.document.get("title") or "Untitled"))
        return f'<p><a href="{at}">{title}</a><br>{"…" * hit.snippet.before}{snippet}{"…" * hit.snippet.after}</p>'

    def choose_tag(self, item: QtWidgets.QListWidgetItem) -> None:
        self.tag = item.data(QtCore.Qt.ItemDataRole.UserRole)
        self.search()

    def open_hit(self, link: QtCore.QUrl) -> None:
        self.edit(self.hits[int(link.toString())].document)

    def edit(self, note: dict[str, Any]) -> None:
        self.note, tags = note, note.get("tags") or []
        self.title.setText(str(note.get("title", "")))
        self.tags.setText(", ".join(map(str, tags if isinstance(tags, list) else [tags])))
        self.text.setPlainText(note.get("text", ""))
        for action in self.changes:
            action.setEnabled("path" not in note)  # An imported note is changed in its file.

    def save(self) -> None:
        self.note = {
            "id": self.note.get("id") or secrets.token_hex(8),
            "title": self.title.text(),
            "tags": [tag.strip() for tag in self.tags.text().split(",") if tag.strip()],
            "text": self.text.toPlainText(),
            "modified": datetime.now(UTC),
        }
        self.index.add(self.note)
        self.search()

    def delete(self) -> None:
        if self.note:
            self.index.delete(self.note["id"])
        self.edit({})
        self.search()

    def start_import(self, folder: str) -> None:
        if folder and not (self.importing and self.importing.isRunning()):
            self.importing = Import(self.index, folder)
            self.importing.progressed.connect(self.show_import)
            self.importing.finished.connect(self.show_import)
            self.importing.start()

    def show_import(self, done: int = 0) -> None:
        if self.importing:
            self.statusBar().showMessage(self.importing.outcome or f"Importing: {done} files")
            self.search()

    def closeEvent(self, event: QtGui.QCloseEvent) -> None:
        if self.importing:
            self.importing.requestInterruption()
            self.importing.wait()


def main(db: str = "notes.db", folder: str = "") -> None:
    application = QtWidgets.QApplication()
    with bm25db.Index(db) as index:
        window = Notes(index)
        window.show()
        window.start_import(folder)
        application.exec()


if __name__ == "__main__":
    main(*sys.argv[1:])
