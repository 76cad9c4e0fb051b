"""Printing. Text from documents, files and queries passes through `safe`, so none of it acts on the terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from bm25db.documents import to_json
from bm25db.results import Results
from bm25db.search.snippet import Snippet

_BREAKS = re.compile(r"\s+")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    """One line, with control codes spelt out."""
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], _BREAKS.sub(" ", text))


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


def show_results(results: Results, as_json: bool, first_rank: int) -> None:
    if as_json:
        hits = []
        for hit in results:
            hits.append({"id": hit.id, "score": hit.score, "document": hit.document})
            if snippet := hit.snippet:
                hits[-1]["snippet"] = {
                    key: getattr(snippet, key) for key in ("field", "text", "spans", "html", "start")
                }
            hits[-1] |= {"pinned": True} if hit.pinned else {}
            hits[-1] |= {"request_id": results.request_id} if results.request_id else {}
        facets = {key: list(counts.items()) for key, counts in results.facets.items()}
        about: dict[str, Any] = ({"facets": facets} if facets else {}) | (
            {} if results.total is None else {"total": results.total}
        )
        show_json({"hits": hits, **about} if about else hits)
        return
    for rank, hit in enumerate(results, first_rank):
        title = typer.style(safe(str(hit.document.get("title") or hit.id))[:200], bold=True)
        label = f"{safe(hit.id)}, " * bool(hit.document.get("title")) + f"{hit.score:.2f}" + ", pinned" * hit.pinned
        typer.echo(f"{rank}. {title}  {typer.style(f'({label})', dim=True)}")
        if hit.snippet and hit.snippet.text:
            typer.echo(f"   {_highlighted(hit.snippet)}")
    for key, counts in results.facets.items():
        print(safe(f"{key}: " + ", ".join(f"{value} ({count})" for value, count in counts.items())))
    if results.total is not None:
        print(f"{results.total:,} in all")
    if results.request_id:
        note(f"request {results.request_id}")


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


def _highlighted(snippet: Snippet) -> str:
    parts = (typer.style(safe(part), fg="red", bold=True) if marked else safe(part) for part, marked in snippet.parts())
    return "…" * snippet.before + "".join(parts).strip() + "…" * snippet.after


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
