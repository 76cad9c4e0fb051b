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


class Declarations:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def columns(self, table: str) -> dict[str, Declared]:
        """Nothing, if the application has no such table."""
        rows = [] if table.startswith(PREFIX) else execute(self._db, f"PRAGMA main.table_xinfo({quote(table)})")
        return {name: Declared(kind.lower(), default or "") for _, name, kind, _, default, *_ in rows}

    def primary_key(self, table: str) -> list[str]:
        return [
            name for (name,) in execute(self._db, "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])
        ]

    def foreign_keys(self) -> list[Join]:
        """Those of all tables, each from the table that declares it."""
        found, tables = [], execute(self._db, "SELECT name FROM sqlite_master WHERE type = 'table'")
        names = {name.lower(): name for (name,) in tables}  # SQL ignores the case.
        for origin in names.values():
            rows = sorted(execute(self._db, f"PRAGMA foreign_key_list({quote(origin)})"))
            for _, group in groupby(rows, lambda row: row[0]):
                _, _, targets, near, far, *_ = zip(*group, strict=True)
                if table := names.get(targets[0].lower()):
                    referred = self._named(table, list(far)) if all(far) else self.primary_key(table)
                    found += [Join(origin, list(near), table, referred)] if len(referred) == len(near) else []
        return found

    def unique_indexes(self, table: str) -> list[Unique]:
        found = []
        for index, unique, origin, partial in sorted(
            row[1:] for row in execute(self._db, f"PRAGMA index_list({quote(table)})")
        ):
            if unique:
                rows = execute(self._db, f"PRAGMA index_xinfo({quote(index)})")
                keys = [(column, collation) for _, _, column, _, collation, is_key in rows if is_key]
                is_plain = not partial and all(column is not None for column, _ in keys)
                terms, condition = ([], "") if is_plain else _terms_and_condition(self.definition(index))
                parts = [
                    IndexedTerm([column], collation)
                    if column is not None
                    else IndexedTerm(self._named(table, terms[at]), collation, "".join(terms[at]).strip())
                    for at, (column, collation) in enumerate(keys)
                ]
                found.append(Unique(parts, condition, origin == "pk"))
        return found

    def definition(self, name: str) -> str:
        """The statement that made a table or an index."""
        rows = execute(
            self._db, "SELECT sql FROM sqlite_master WHERE type != 'trigger' AND name = ? COLLATE NOCASE", [name]
        )
        return "".join(sql for (sql,) in rows)

    def _named(self, table: str, tokens: list[str]) -> list[str]:
        """The table's columns that these tokens name, in any case and with or without quotes."""
        known = {column.lower(): column for column in self.columns(table)}
        names = [(token[1:-1].replace('""', '"') if token[0] in '"`[' else token).lower() for token in tokens]
        return list(dict.fromkeys(known[name] for name in names if name in known))


def _terms_and_condition(sql: str) -> tuple[list[list[str]], str]:
    """SQLite tells an index's expressions and condition only as part of the statement that made it."""
    tokens = [" " if token.startswith(("--", "/*")) else token for token in _TOKEN.findall(sql)]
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
