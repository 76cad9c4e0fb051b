"""The command that searches interactively."""

import os
import sys
from typing import Annotated, Any

import typer

from bm25db.cli.flags import Database, existing, search_flags
from bm25db.cli.output import safe
from bm25db.errors import OptionError, needs_extra

Query = Annotated[list[str] | None, typer.Argument(help="What to start with.")]
Facets = Annotated[list[str] | None, typer.Option("--facet", help="A key to narrow by, in place of a folder's keys.")]
FACETS = {"extension": 8, "folder": 8, "tags": 8, "from": 8, "modified": "year"}


@search_flags(only=("where", "within", "fields", "sort", "mode"))
def browse(db: Database, query: Query = None, facet: Facets = None, **options: Any) -> None:
    """Search as you type, with a preview. Enter prints the hit's path, and Ctrl-O opens it."""
    with needs_extra("tui", "browse"):
        from prompt_toolkit.application import create_app_session
        from prompt_toolkit.output import create_output
    from bm25db.cli.browse.screen import Browser

    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise OptionError("browse needs a terminal as its standard input and error; in a script, use search")
    with existing(db) as index, create_app_session(output=create_output(sys.stderr)):
        chosen = Browser(index, dict.fromkeys(facet, 50) if facet else FACETS, options).run(" ".join(query or ()))
    if chosen is None:
        raise typer.Exit(130)
    if sys.stdout.isatty():
        print(safe(chosen, spaces=True))
    else:  # A program needs the very bytes of the name.
        sys.stdout.buffer.write(os.fsencode(chosen) + b"\n")
