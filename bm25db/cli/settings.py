"""Commands for what an index stores besides documents."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bm25db.cli.flags import Database, existing, read_text, search_flags
from bm25db.cli.output import show_json
from bm25db.errors import SourceError
from bm25db.query.options import STORABLE


@search_flags(only=STORABLE)
def configure(
    db: Database, reset: Annotated[bool, Option("--reset", help="Remove all defaults first.")] = False, **options: Any
) -> None:
    """Store defaults for search flags, and print them."""
    with existing(db) as index:
        if options or reset:
            index.configure(**dict.fromkeys(STORABLE if reset else ()) | options)
        show_json(index.stats()["defaults"])


def synonyms(
    db: Database,
    file: Annotated[Path | None, Argument(help="Lines such as 'tv, television' or 'ny => new york'.")] = None,
) -> None:
    """Replace the synonyms with those of a file, and print them."""
    with existing(db) as index:
        if file:
            index.set_synonyms(_synonyms_in(file))
        show_json(index.synonyms())


def _synonyms_in(file: Path) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = {}
    for number, line in enumerate(read_text(file).splitlines(), 1):
        sides = (
            side.replace(";", ",").replace("\t", ",").replace("|", ",") for side in line.partition(" # ")[0].split("=>")
        )
        groups = [[text.strip() for text in row if text.strip()] for row in csv.reader(sides, skipinitialspace=True)]
        if line.lstrip().startswith("#") or not any(groups):
            continue
        if len(groups) > 2 or not all(groups) or sum(map(len, groups)) < 2:
            raise SourceError(f"{file}, line {number}: write 'tv, television' or 'ny => new york', not {line!r:.60}")
        for text in groups[0]:
            rules.setdefault(text, []).extend(groups[-1])
    return rules


def rule(
    db: Database,
    query: Annotated[str | None, Argument(help="Without --pin or --hide, its rule is removed.")] = None,
    pin: Annotated[list[str] | None, Option(help="An id to put first.")] = None,
    hide: Annotated[list[str] | None, Option(help="An id to leave out.")] = None,
) -> None:
    """Pin or hide documents for a query from now on, and print all rules."""
    with existing(db) as index:
        if query is not None or pin or hide:
            index.set_rule(query or "", pin=pin or (), hide=hide or ())
        show_json(index.rules())
