"""Commands that search."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bm25db.cli.flags import PAGE, Database, Json, existing, from_json, read_text, search_flags
from bm25db.cli.output import note, safe, show_json, show_marked, show_results
from bm25db.errors import OptionError
from bm25db.index import Index
from bm25db.index.stored_keys import stored_keys, unknown_keys
from bm25db.store import is_url

Query = Annotated[list[str] | None, Argument(help="What to find. Put -- before one that starts with a dash.")]
Id = Annotated[str, Argument(help="A document's id.")]
VISIBLE = ("where", "within", "wait", "fields")
_COPIES: dict[str, Any] = {"group": "text_digest", "inner": 4}


def _name_unknown_keys(index: Index, options: dict[str, Any]) -> None:
    for message in unknown_keys(index, options.get("where"), options.get("sort", ())):
        note(f"warning: {message}")


@search_flags()
def search(
    db: Database,
    query: Query = None,
    as_json: Json = False,
    paths: Annotated[bool, Option("--paths", "-l", help="Print only the path of every hit.")] = False,
    lines: Annotated[bool, Option("--lines", help="Print path:line:text for every matching line.")] = False,
    null: Annotated[bool, Option("--null", "-0", help="End each path or line with NUL, for xargs -0.")] = False,
    **options: Any,
) -> None:
    """Show the best hits, as in: bm25db search notes.db 'spring tide' --where 'year>=2020'."""
    text = " ".join(query or ())
    if as_json + lines + (paths or (null and not lines)) > 1:
        raise OptionError("give only one of --json, --paths and --lines; -0 goes with the last two")
    options.setdefault("snippets", not as_json)
    with existing(db) as index:
        _name_unknown_keys(index, options)
        if paths or lines or null:
            from bm25db.cli.piping import show_for_pipe

            if not show_for_pipe(index, text, options, lines, null) and sys.stdout.isatty():
                note("No hits.")
            return
        joins_copies = not (as_json or options.keys() & {"group", "inner"}) and "text_digest" in stored_keys(index)
        results = index.search(text, **options | (_COPIES if joins_copies else {}))
        show_results(results, as_json, options.get("offset", 0) + 1, joins_copies)
        if as_json:
            return
        visible = {name: options[name] for name in VISIBLE if name in options}
        better = None if is_url(db) else index.correct(text, **visible)
        has_hits = bool(results or results.total or any(results.facets.values()))  # The page may be past them.
        if better and has_hits and (options.get("prefix") or options.get("fuzzy") or re.search("[*~]", text)):
            better = None  # The unknown word was meant to stand for others, and did.
        if better or not has_hits:
            note(" ".join([*([] if has_hits else ["No hits."]), *([f"Did you mean: {better}"] if better else [])]))


@search_flags(only=(*VISIBLE, "match", "syntax", "prefix", "fuzzy", "synonyms", "timezone", "mode", "min_similarity"))
def count(db: Database, query: Query = None, **options: Any) -> None:
    """Count the matches or, without a query, the documents."""
    with existing(db) as index:
        _name_unknown_keys(index, options)
        print(index.count(" ".join(query) if query else None, **options))


@search_flags(without=("facets", "snippets", "total", "select", "inner"))
def ids(db: Database, query: Query = None, as_json: Json = False, **options: Any) -> None:
    """List the ids of all hits, in order."""
    with existing(db) as index:
        _name_unknown_keys(index, options)
        _show_texts(found := index.ids(" ".join(query or ()), **options), found, as_json)


@search_flags(only=("match", "syntax", "prefix", "fuzzy", "synonyms"))
def highlight(
    db: Database,
    query: str,
    file: Annotated[Path, Argument(help="A text file, or - for standard input.")] = Path("-"),
    as_json: Json = False,
    **options: Any,
) -> None:
    """Print a text with the query's matches marked."""
    with existing(db) as index:
        show_marked(index.highlight(query, read_text(file), **options), as_json)


@search_flags(without=PAGE)
def explain(db: Database, query: str, id: Id, as_json: Json = False, **options: Any) -> None:
    """Show how a document gets its score."""
    with existing(db) as index:
        explanation = index.explain(query, id, **options)
    if as_json:
        show_json(explanation.to_dict())
    else:
        print(*("  " * depth + safe(line) for depth, line in explanation.lines()), sep="\n")


@search_flags(only=VISIBLE)
def suggest(
    db: Database, text: str, limit: Annotated[int, Option(help="How many.")] = 10, as_json: Json = False, **options: Any
) -> None:
    """Complete the last word or filter."""
    with existing(db) as index:
        _show_texts(found := index.suggest(text, limit, **options), found, as_json)


@search_flags(only=VISIBLE)
def correct(db: Database, text: str, as_json: Json = False, **options: Any) -> None:
    """Respell unknown words; prints nothing if there are none."""
    with existing(db) as index:
        better = index.correct(text, **options)
    _show_texts([better] if better else [], better, as_json)


def _show_texts(lines: list[str], value: Any, as_json: bool) -> None:
    if as_json:
        show_json(value)
    elif lines:
        print(*map(safe, lines), sep="\n")


@search_flags(only=(*PAGE, *VISIBLE, "mode", "min_similarity", "diversify", "group"))
def similar(db: Database, id: Id, as_json: Json = False, **options: Any) -> None:
    """Show the documents that are most like one."""
    options.setdefault("snippets", not as_json)
    with existing(db) as index:
        _name_unknown_keys(index, options)
        show_results(index.similar(id, **options), as_json, options.get("offset", 0) + 1)


@search_flags(only=("within", "wait"))
def request(
    db: Database,
    body: Annotated[str, Argument(help="JSON, a file of it, or - for standard input.")] = "-",
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run a request in a subset of Elasticsearch's query language."""
    parsed = from_json(body if body.lstrip().startswith("{") else read_text(Path(body)), "the request")
    with existing(db) as index:
        show_results(index.request(parsed, snippets=not as_json, **options), as_json, parsed.get("from", 0) + 1)
