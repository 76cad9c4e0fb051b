"""How a query that is new to an index stands to its other sources: it may be one of them, or share their ids."""

import re
from typing import NamedTuple

from bm25db.ingest.source import Source, Target, digest
from bm25db.ingest.sql import SqlTable

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")
_BRACKETED = re.compile(r"\([^()]*\)")
_SELECT = re.compile(
    r"(?P<before>.*?)\bselect\b.*?(?<!distinct )\bfrom\b ?(?P<table>[^ ,;]+).*?"
    r"(?P<after>\b(?:where|group|union|intersect|except|limit)\b.*?)?[ ;]*",
    re.IGNORECASE,
)


class _Rows(NamedTuple):
    """What picks a query's rows: all of it but its columns and joins."""

    table: str
    before: str = ""
    after: str = ""


def placed(target: Target, source: Source) -> Source:
    """The source under the name it had with other columns, or with a prefix if another table has some of its ids."""
    if not isinstance(source, SqlTable) or not (known := target.sources()) or source.name in known:
        return source
    rows, start, given = _rows_of(source.statement), f"{source.address} ", source.origin.options
    for name, origin in known.items():
        # Only names tell the queries of release 0.1, which stored no origins.
        if source.name.startswith(start) and name.startswith(start) and _rows_of(name.removeprefix(start)) == rows:
            former = source.named(name, given | {"id": given["id"] or (origin and origin.options["id"])})
            if not former.keys().isdisjoint(target.marks(name)):
                return source.named(name, given)
    if given["prefix"] is not None:
        return source
    keys = source.keys()
    rivals = [
        _rows_of(" ".join(origin.query.split()) if origin and origin.query else name.partition(" ")[2]).table
        for name, origin in known.items()
        if not (origin and (origin.kind == "folder" or origin.options.get("prefix")))
        and not keys.isdisjoint(target.marks(name))
    ]
    # Rows of a table of the same name may be the very same rows, and must not be indexed twice unasked.
    if not rivals or rows.table in rivals:
        return source
    table = rows.table if re.fullmatch(r"[\w.]+", rows.table) else digest(source.name.encode(), 4)
    return source.named(source.name, given | {"prefix": f"{table}:"})


def _rows_of(statement: str) -> _Rows:
    def hide(found: re.Match[str]) -> str:
        return "#" * len(found[0])

    outer, hidden = _QUOTED.sub(hide, statement), 1
    while hidden:
        outer, hidden = _BRACKETED.subn(hide, outer)
    if not (match := _SELECT.fullmatch(outer)):
        return _Rows(statement.replace('"', ""))
    table, before, after = (statement[slice(*match.span(part))] for part in _Rows._fields)
    return _Rows(re.sub('["`]', "", table), before, after)
