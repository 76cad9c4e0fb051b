"""Printing. Text from documents, files and queries passes through `safe`, so none of it acts on the terminal."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import typer

from bm25db.document.documents import Document, to_json
from bm25db.ingest.text import printable
from bm25db.pipeline.results import Hit, Location, Results
from bm25db.search.snippets.snippet import Snippet

_BREAKS = re.compile(r"\s+")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_INDENT = "   "
_WORD = re.compile(r"[^ ]+| ")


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


def _styled(text: str, marked: bool) -> str:
    return typer.style(text, fg="red", bold=True) if marked else text


def show_marked(snippet: Snippet, as_json: bool) -> None:
    """Lines and indents stay as they are."""
    if as_json:
        show_json({"spans": snippet.spans, "html": snippet.html})
        return
    for part, marked in snippet.parts():
        shown = re.sub(r"[^\n\t]+", lambda run: safe(run[0], spaces=True), part.replace("\r\n", "\n"))
        typer.echo(_styled(shown, marked), nl=False)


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


def show_results(results: Results, as_json: bool, first_rank: int, groups_are_copies: bool = False) -> None:
    if results.pending:
        note(f"Rows that are not indexed yet: {results.pending:,}")
    if results.set_aside:
        note(f"Rows that cannot be indexed: {results.set_aside:,}. `bm25db check` says why.")
    if as_json:
        hits = [_as_json(hit, results.request_id) for hit in results]
        about: dict[str, Any] = {"facets": {key: list(counts.items()) for key, counts in results.facets.items()}}
        about = (about if results.facets else {}) | ({} if results.total is None else {"total": results.total})
        show_json({"hits": hits, **about} if about else hits)
        return
    for rank, hit in enumerate(results, first_rank):
        if groups_are_copies:
            _show_hit(str(rank), replace(hit, count=None))
            _show_copies(hit)
            continue
        _show_hit(str(rank), hit)
        for place, inner in enumerate(hit.inner[1:], 2):  # The first is the hit itself.
            _show_hit(f"{rank}.{place}", inner)
    for key, counts in results.facets.items():
        print(safe(f"{key}: " + ", ".join(f"{value} ({count})" for value, count in counts.items())))
    if results.total is not None:
        print(f"{results.total:,} in all")
    if results.request_id:
        note(f"request {results.request_id}")


def _as_json(hit: Hit, request_id: str | None) -> dict[str, Any]:
    found: dict[str, Any] = {"id": hit.id, "score": hit.score, "document": hit.document}
    found |= _sides(hit)
    if hit.count:
        found |= {"count": hit.count, "inner": [_as_json(inner, None) for inner in hit.inner]}
    if hit.snippet:
        found["snippet"] = {key: getattr(hit.snippet, key) for key in ("field", "text", "spans", "html", "start")}
    if hit.location and hit.location != Location():
        found["location"] = asdict(hit.location) | {"path": hit.location.path and printable(hit.location.path)}
    return found | ({"pinned": True} if hit.pinned else {}) | ({"request_id": request_id} if request_id else {})


def _sides(hit: Hit) -> dict[str, float]:
    return {name: score for name in ("keyword_score", "similarity") if (score := getattr(hit, name)) is not None}


def _show_hit(rank: str, hit: Hit) -> None:
    title, location = hit.document.get("title"), hit.location or Location()
    # A file's path says more than its id, but a message or record shares its file with others.
    names_id = title and not (location.path and hit.id.endswith(printable(Path(location.path).name)))
    label = (f"{safe(hit.id)}, " if names_id else "") + f"{hit.score:.2f}" + (", pinned" if hit.pinned else "")
    label += "".join(f", {name.removesuffix('_score')} {score:.2f}" for name, score in _sides(hit).items())
    label += f", {hit.count:,} in its group" if hit.count else ""
    typer.echo(
        f"{rank}. {typer.style(safe(str(title or hit.id))[:200], bold=True)}  {typer.style(f'({label})', dim=True)}"
    )
    if location.path:
        heading = f"  § {safe(location.heading)[:100]}" if location.heading and location.heading != title else ""
        typer.echo(_INDENT + _place(location.path, location) + heading)
    if location.path and hit.document.get("from"):
        sent = f", {_readable(hit.document['date'])}" if hit.document.get("date") else ""
        typer.echo(_INDENT + typer.style(f"from {_readable(hit.document['from'])[:200]}{sent}", dim=True))
    if hit.snippet and hit.snippet.text:
        typer.echo(_wrapped(hit.snippet))
    if location.path and (reason := hit.document.get("not_read")):
        typer.echo(_INDENT + typer.style(safe(f"not read: {reason}"), dim=True))


def _show_copies(hit: Hit) -> None:
    for copy in hit.inner[1:]:
        path = copy.location and copy.location.path
        typer.echo(f"{_INDENT}also {_place(path, Location()) if path else safe(copy.id)}")
    if more := (hit.count or 0) - len(hit.inner):
        typer.echo(f"{_INDENT}and {more:,} more with the same text, which --paths lists")


def show_document(document: Document) -> None:
    """Its short values as a head, like that of a message, and then its long ones with their lines."""
    long = [key for key, value in document.items() if isinstance(value, str) and (key == "text" or "\n" in value)]
    for key, value in document.items():
        if key not in (*long, "outline", "text_digest") and value not in (None, "", []):
            typer.echo(f"{typer.style(safe(key) + ':', bold=True)} {_readable(value)}")
    for key in long:
        typer.echo("" if key == "text" else f"\n{typer.style(safe(key) + ':', bold=True)}")
        show_marked(Snippet(key, document[key].replace("\f", "\n").rstrip() + "\n", []), as_json=False)


def _readable(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_readable, value))
    if isinstance(value, datetime):
        return value.isoformat(" ", "minutes")
    return safe(to_json(value) if isinstance(value, dict) else str(value))


def _place(path: str, location: Location) -> str:
    """`path:line`, which editors open, or the path and page. A terminal gets it as a link (OSC 8)."""
    text = safe(printable(path), spaces=True)
    text += f":{location.line}" if location.line else f", page {location.page}" if location.page else ""
    if not sys.stdout.isatty() or not Path(path).is_absolute():
        return text
    from rich.console import Console  # It knows which terminals can show a link.

    console = Console()
    if console.legacy_windows or console.is_dumb_terminal:
        return text
    address = Path(path).as_uri() + (f"#page={location.page}" if location.page else "")
    return f"\x1b]8;;{address}\x1b\\{typer.style(text, fg='blue')}\x1b]8;;\x1b\\"


def _wrapped(snippet: Snippet) -> str:
    """Only a terminal has a width. A pipe gets one line, which `grep` can match."""
    from rich.cells import cell_len

    parts = [("…" if snippet.before else "", False), *snippet.parts(), ("…" if snippet.after else "", False)]
    words: list[list[tuple[str, bool]]] = [[]]  # A mark may begin or end inside a word.
    for part, marked in parts:
        for piece in _WORD.findall(safe(part)):
            if piece == " ":
                words.append([])
            else:
                words[-1].append((piece, marked))
    room = shutil.get_terminal_size().columns - len(_INDENT) if sys.stdout.isatty() else sys.maxsize
    lines: list[list[str]] = [[]]
    used = 0
    for word in filter(None, words):
        width = sum(cell_len(piece) for piece, _ in word)
        if lines[-1] and used + width > room:
            lines.append([])
            used = 0
        lines[-1].append("".join(_styled(piece, marked) for piece, marked in word))
        used += width + 1
    return "\n".join(_INDENT + " ".join(line) for line in lines)
