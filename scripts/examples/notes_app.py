"""A notes app on the SQLAlchemy ORM: search as you type, typed filters, highlights, tag facets and a background import.

    python scripts/examples/notes_app.py [DB] [FOLDER of .md and .txt files to import]

Needs PySide6. The app only writes to its own tables, which the index follows. The window searches on the GUI thread,
and does not wait while a worker imports. A hit that is opened rises in later searches for such words.
"""

import sys
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from PySide6 import QtCore, QtGui, QtWidgets
from sqlalchemy import URL, Column, Engine, ForeignKey, Table, create_engine, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

import bm25db

STYLE = "a { text-decoration: none; font-weight: bold } .match { background: #ffe680; color: black }"
TYPING: bm25db.SearchOptions = {"prefix": True, "match": "all", "wait": False}
NOTES_PER_COMMIT = 100


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


class Notebook(Base):
    __tablename__ = "notebooks"
    name: Mapped[str] = mapped_column(unique=True)


class Tag(Base):
    __tablename__ = "tags"
    name: Mapped[str] = mapped_column(unique=True)


note_tags = Table(
    "note_tags",
    Base.metadata,
    Column("note_id", ForeignKey("notes.id"), primary_key=True),
    Column("tag_id", ForeignKey("tags.id"), primary_key=True),
)


class Note(Base):
    __tablename__ = "notes"
    __table_args__ = ({"sqlite_autoincrement": True},)
    title: Mapped[str]
    text: Mapped[str]
    modified: Mapped[datetime] = mapped_column(default=datetime.now, onupdate=datetime.now)
    notebook_id: Mapped[int] = mapped_column(ForeignKey("notebooks.id"))
    notebook: Mapped[Notebook] = relationship()
    tags: Mapped[list[Tag]] = relationship(secondary=note_tags)


def open_database(path: str) -> Engine:
    engine = create_engine(URL.create("sqlite", database=path))
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL").all()
        Base.metadata.create_all(connection)
    return engine


def open_index(engine: Engine) -> bm25db.Index:
    index = bm25db.Index(engine, fields=["title", "text", "notebook.name", "tags.name"])
    index.follow(Note, ["title", "text", "modified", "notebook.name", "tags.name"])
    index.configure(operators={"tag": "tags.name", "in": "notebook.name", "edited": "modified"})
    index.log.enable()
    return index


def named(session: Session, kind: type[Notebook | Tag], name: str) -> Any:
    """The notebook or tag of this name, which is made if there is none."""
    session.add(found := session.scalar(select(kind).filter_by(name=name)) or kind(name=name))
    return found


def record_click(index: bm25db.Index, text: str, options: dict[str, Any], id: str) -> None:
    """Keystrokes are not logged, so the search runs once more. This may wait for a writer, so a worker calls it."""
    hits = index.search(text, **options)
    with suppress(bm25db.OptionError):  # The note has gone from the hits meanwhile.
        index.log.feedback(hits.request_id, id)


class Import(QtCore.QThread):
    """Copies a folder's files into a notebook of its name."""

    progressed = QtCore.Signal(int)

    def __init__(self, engine: Engine, index: bm25db.Index, folder: Path) -> None:
        super().__init__()
        self.engine, self.index, self.folder, self.outcome = engine, index, folder, ""

    def run(self) -> None:
        files, done = sorted(file for file in self.folder.rglob("*") if file.suffix in (".md", ".txt")), 0
        try:
            while (batch := files[done : done + NOTES_PER_COMMIT]) and not self.isInterruptionRequested():
                with Session(self.engine) as session, session.begin():
                    notebook = named(session, Notebook, self.folder.name)
                    for file in batch:
                        session.add(Note(title=file.stem, text=file.read_text("utf-8-sig"), notebook=notebook))
                len(self.index)  # Catches up here, so that the window need not.
                self.progressed.emit(done := done + len(batch))
            self.outcome = f"Imported {done} notes"
        except (OSError, UnicodeError, SQLAlchemyError, bm25db.Error) as error:
            self.outcome = f"Stopped after {done} notes: {error}"


class Notes(QtWidgets.QMainWindow):
    def __init__(self, engine: Engine, index: bm25db.Index) -> None:
        super().__init__(windowTitle="Notes")
        self.engine, self.index, self.tag = engine, index, None
        self.note_id = 0  # No note has this id.
        self.importing: Import | None = None
        self.again = QtCore.QTimer(self, singleShot=True, interval=200, timeout=self.search)
        self.recorder = QtCore.QThreadPool(self, maxThreadCount=1)

        hint = "Search, as in: tide tag:sea in:trips edited:today"
        self.query = QtWidgets.QLineEdit(placeholderText=hint, clearButtonEnabled=True, textChanged=self.search)
        self.facets = QtWidgets.QListWidget(maximumWidth=150, itemClicked=self.choose_tag)
        self.results = QtWidgets.QTextBrowser(openLinks=False, anchorClicked=lambda url: self.open_hit(url.path()))
        self.results.document().setDefaultStyleSheet(STYLE)
        self.title = QtWidgets.QLineEdit(placeholderText="Title")
        self.notebook = QtWidgets.QLineEdit(placeholderText="Notebook")
        self.tags = QtWidgets.QLineEdit(placeholderText="Tags, with commas between them")
        self.text = QtWidgets.QPlainTextEdit()
        self.found = QtWidgets.QLabel(textFormat=QtCore.Qt.TextFormat.PlainText)
        self.statusBar().addPermanentWidget(self.found)

        toolbar = self.addToolBar("Notes")
        toolbar.addWidget(self.query)
        toolbar.addAction("New", lambda: self.edit(0))
        toolbar.addAction("Save", self.save)
        toolbar.addAction("Delete", self.delete)
        toolbar.addAction("Import…", lambda: self.start_import(QtWidgets.QFileDialog.getExistingDirectory(self)))
        grid = QtWidgets.QGridLayout(central := QtWidgets.QWidget())
        grid.addWidget(self.facets, 0, 0, 4, 1)
        grid.addWidget(self.results, 0, 1, 4, 1)
        for row, widget in enumerate((self.title, self.notebook, self.tags, self.text)):
            grid.addWidget(widget, row, 2)
        self.setCentralWidget(central)
        self.resize(960, 480)
        self.search()

    def search(self) -> None:
        text, page = self.query.text(), {"total": True, "facets": "tags.name", "snippets": {"title": None, "text": 200}}
        hits = self.index.search(text, log=False, **page, **self.options())
        self.results.setHtml("".join(map(self.as_html, hits)))
        self.show_tags(hits.facets["tags.name"])
        better = None if hits else self.index.correct(text, wait=False)
        self.found.setText(f"Did you mean: {better}" if better else f"{hits.total} found")
        self.highlight()
        if hits.pending:
            self.again.start()

    def options(self) -> dict[str, Any]:
        order = {"rerank": "learned"} if self.query.text().strip() else {"sort": "-modified"}
        return {"where": {"tags.name": self.tag} if self.tag else {}, "limit": 20, **order, **TYPING}

    def open_hit(self, id: str) -> None:
        self.edit(int(id))
        self.recorder.start(partial(record_click, self.index, self.query.text(), self.options(), id))

    @staticmethod
    def as_html(hit: bm25db.Hit) -> str:
        title, text = hit.snippets["title"], hit.snippets["text"]
        line = (
            f'<p><a href="{hit.id}">{title.html or "Untitled"}</a><br>{"…" * text.before}{text.html}{"…" * text.after}'
        )
        return line.replace("<mark>", "<span class=match>").replace("</mark>", "</span>")

    def highlight(self) -> None:
        self.paint(self.index.highlight(self.query.text(), self.text.toPlainText(), field="text", **TYPING).parts())

    def paint(self, parts: list[tuple[str, bool]]) -> None:
        selections, position = [], 0
        for part, is_match in parts:
            start, position = position, position + len(part.encode("utf-16-le")) // 2  # Qt counts an emoji as two.
            if is_match:
                selections.append(selection := QtWidgets.QTextEdit.ExtraSelection())
                selection.cursor = self.text.textCursor()
                selection.cursor.setPosition(start)
                selection.cursor.setPosition(position, QtGui.QTextCursor.MoveMode.KeepAnchor)
                selection.format.setBackground(QtGui.QColor("#ffe680"))
                selection.format.setForeground(QtGui.QColor("black"))
        self.text.setExtraSelections(selections)

    def show_tags(self, counts: dict[str, int]) -> None:
        self.facets.clear()
        self.facets.addItem("(any tag)")
        for tag, count in counts.items():
            item = QtWidgets.QListWidgetItem(f"{tag} ({count})", self.facets)
            item.setData(QtCore.Qt.ItemDataRole.UserRole, tag)
            item.setSelected(tag == self.tag)

    def choose_tag(self, item: QtWidgets.QListWidgetItem) -> None:
        self.tag = item.data(QtCore.Qt.ItemDataRole.UserRole)
        self.search()

    def edit(self, note_id: int) -> None:
        with Session(self.engine) as session:
            self.note_id, note = note_id, session.get(Note, note_id) or Note(notebook=Notebook())
            self.title.setText(note.title)
            self.notebook.setText(note.notebook.name)
            self.tags.setText(", ".join(tag.name for tag in note.tags))
            self.text.setPlainText(note.text)
        self.highlight()

    def save(self) -> None:
        with Session(self.engine) as session:
            notebook = named(session, Notebook, self.notebook.text().strip() or "Inbox")
            names = dict.fromkeys(filter(None, map(str.strip, self.tags.text().split(","))))
            tags = [named(session, Tag, name) for name in names]
            session.add(note := session.get(Note, self.note_id) or Note())
            note.title, note.text, note.notebook, note.tags = self.title.text(), self.text.toPlainText(), notebook, tags
            session.commit()
            self.note_id = note.id
        self.search()

    def delete(self) -> None:
        with Session(self.engine) as session, session.begin():
            if note := session.get(Note, self.note_id):
                session.delete(note)
        self.edit(0)
        self.search()

    def start_import(self, folder: str) -> None:
        if folder and not (self.importing and self.importing.isRunning()):
            self.importing = Import(self.engine, self.index, Path(folder).resolve())
            self.importing.progressed.connect(self.show_import)
            self.importing.finished.connect(self.show_import)
            self.importing.start()

    def show_import(self, done: int = 0) -> None:
        if self.importing:
            self.statusBar().showMessage(self.importing.outcome or f"Importing: {done} files")
            self.search()

    def closeEvent(self, event: QtGui.QCloseEvent) -> None:
        self.again.stop()
        self.recorder.waitForDone()
        if self.importing:
            self.importing.requestInterruption()
            self.importing.wait()


def main(db: str = "notes.db", folder: str = "") -> None:
    application = QtWidgets.QApplication()
    engine = open_database(db)
    with open_index(engine) as index:
        window = Notes(engine, index)
        window.show()
        window.start_import(folder)
        application.exec()


if __name__ == "__main__":
    main(*sys.argv[1:])
