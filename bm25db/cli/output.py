"""Printing. Text from documents, files and queries passes through `safe`, so none of it acts on the terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from bm25db.document.documents import to_json
from bm25db.search.snippets.snippet import Snippet

_BREAKS = re.compile(r"\s+")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: str, spaces: bool = False) -> str:
    """One line, with control codes spelt out. With `spaces`, a run of them stays as it is, as a path needs."""
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text if spaces else _BREAKS.sub(" ", text))


def show_json(value: Any) -> None:
    print(to_json(value))


def note(message: str) -> None:
    print(safe(message), file=sys.stderr)


def report_upgrade(done: int, total: int) -> None:
    """In plain lines, so that a cron job's mail shows them too."""
    note(f"Upgrading the index: {done:,} of {total:,} documents")


def show_table(rows: Iterable[Iterable[Any]]) -> None:
    cells = [[f"{cell:.4f}" if isinstance(cell, float) else safe(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def show_marked(snippet: Snippet, as_json: bool) -> None:
    """Lines and indents stay as they are."""
    if as_json:
        show_json({"spans": snippet.spans, "html": snippet.html})
        return
    for part, marked in snippet.parts():
        shown = _CONTROLS.sub(
            lambda control: control[0] if control[0] in "\n\t" else repr(control[0])[1:-1], part.replace("\r\n", "\n")
        )
        typer.echo(typer.style(shown, fg="red", bold=True) if marked else shown, nl=False)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float | None], None]]:
    """Yields a function of how much is done and the total, if known. Only a terminal gets a bar."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
