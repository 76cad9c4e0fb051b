"""What the application's schema says about its tables: columns, foreign keys and unique indexes."""

import re
from itertools import groupby
from typing import NamedTuple

from bm25db.store.sqlite.schema import PREFIX
from bm25db.store.sqlite.sql import Connection, execute, quote

ROWID = "_rowid_"

# A comment, something in quotes, a word, or any other character.
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'|(?:"[^"]*")+|`[^`]*`|\[[^]]*]|[\w$]+|.""", re.DOTALL)


class Declared(NamedTuple):
    """A column as its table declares it."""

    type: str  # In lower case.
    is_primary: bool
    default: str  # As SQL.


class Join(NamedTuple):
    """From the `near` columns of `origin` to the rows of `table` that have the same in their `far` columns."""

    origin: str
    near: list[str]
    table: str
    far: list[str]

    def reversed(self) -> "Join":
        return Join(self.table, self.far, self.origin, self.near)


class IndexedTerm(NamedTuple):
    """A column or expression in an index."""

    columns: list[str]  # That column, or those that the expression reads.
    collation: str = "BINARY"
    expression: str = ""


class Unique(NamedTuple):
    parts: list[IndexedTerm]
    condition: str = ""  # Of a partial index.
    primary: bool = False

    @property
    def columns(self) -> list[str]:
        """An expression has the name ""."""
        return ["" if part.expression else part.columns[0] for part in self.parts]


def columns(db: Connection, table: str) -> dict[str, Declared]:
    """Nothing, if the application has no such table."""
    rows = [] if table.startswith(PREFIX) else execute(db, f"PRAGMA main.table_xinfo({quote(table)})")
    return {
        name: Declared(kind.lower(), bool(primary), default or "") for _, name, kind, _, default, primary, _ in rows
    }


def primary_key(db: Connection, table: str) -> list[str]:
    return [name for (name,) in execute(db, "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])]


def checked_as_json(db: Connection, table: str) -> list[str]:
    """Django declares JSON as text, with `CHECK (JSON_VALID(column) ...)`."""
    tokens = [token for token in _tokens(db, table) if not token.isspace()]
    return _named(db, table, [tokens[at + 2] for at, token in enumerate(tokens[:-2]) if token.upper() == "JSON_VALID"])


def tables(db: Connection) -> dict[str, str]:
    """The name of each table, by that name in lower case: SQL ignores the case."""
    return {name.lower(): name for (name,) in execute(db, "SELECT name FROM sqlite_master WHERE type = 'table'")}


def foreign_keys(db: Connection) -> list[Join]:
    """Those of all tables, each from the table that declares it."""
    found, names = [], tables(db)
    for origin in names.values():
        rows = sorted(execute(db, f"PRAGMA foreign_key_list({quote(origin)})"))
        for _, group in groupby(rows, lambda row: row[0]):
            _, _, targets, near, far, *_ = zip(*group, strict=True)
            if table := names.get(targets[0].lower()):
                referred = _named(db, table, list(far)) if all(far) else primary_key(db, table)
                found += [Join(origin, list(near), table, referred)] if len(referred) == len(near) else []
    return found


def unique_indexes(db: Connection, table: str) -> list[Unique]:
    found = []
    for index, unique, origin, partial in sorted(row[1:] for row in execute(db, f"PRAGMA index_list({quote(table)})")):
        if unique:
            rows = execute(db, f"PRAGMA index_xinfo({quote(index)})")
            keys = [(column, collation) for _, _, column, _, collation, is_key in rows if is_key]
            is_plain = not partial and all(column is not None for column, _ in keys)
            terms, condition = ([], "") if is_plain else _terms_and_condition(_tokens(db, index))
            parts = [
                IndexedTerm([column], collation)
                if column is not None
                else IndexedTerm(_named(db, table, terms[at]), collation, "".join(terms[at]).strip())
                for at, (column, collation) in enumerate(keys)
            ]
            found.append(Unique(parts, condition, origin == "pk"))
    return found


def _terms_and_condition(tokens: list[str]) -> tuple[list[list[str]], str]:
    """SQLite tells an index's expressions and condition only as part of the statement that made it."""
    terms: list[list[str]] = [[]]
    rest, depth = iter(tokens[tokens.index("(") + 1 :]), 0
    for token in rest:
        depth += (token == "(") - (token == ")")
        if depth < 0:
            break
        if depth == 0 and token == ",":
            terms.append([])
        elif depth or token.upper() not in ("ASC", "DESC"):
            terms[-1].append(token)
    return terms, "".join(rest).strip()[len("WHERE") :].strip()


def _tokens(db: Connection, name: str) -> list[str]:
    """Of the statement that made a table or an index, with a space for each comment."""
    rows = execute(db, "SELECT sql FROM sqlite_master WHERE type != 'trigger' AND name = ? COLLATE NOCASE", [name])
    return [" " if token.startswith(("--", "/*")) else token for (sql,) in rows for token in _TOKEN.findall(sql)]


def _named(db: Connection, table: str, tokens: list[str]) -> list[str]:
    """The table's columns that these tokens name, in any case and with or without quotes."""
    known = {column.lower(): column for column in columns(db, table)}
    names = [(token[1:-1].replace('""', '"') if token[0] in '"`[' else token).lower() for token in tokens]
    return list(dict.fromkeys(known[name] for name in names if name in known))
