"""One-byte checksums of small rows. They are sums, so that SQL can keep them current, and one addition verifies many.

A row's checksum is the sum of the UTF-8 bytes of its texts and of its integers, modulo 127. Any flipped bit changes it.
"""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from sqlalchemy import Integer, Table, Text, bindparam, case, func, literal_column, select

from bm25db.store.sqlite.sql import Connection, Statement, damaged, each, listed

MODULUS = 127
_MANY_KEYS = 512  # So many are looked up by loads, where most are new and the neighbours would take long.


def checksum(text: str, number: int) -> int:
    return (sum(text.encode()) + number) % MODULUS


def remainder(number: Any) -> Any:
    """In SQL, whose own remainder may be negative."""
    modulus = literal_column(str(MODULUS), Integer)
    return (number % modulus + modulus) % modulus


class Checksums:
    """Verifies a table whose first column is its key. `text` joins a row's texts, and `number` adds its integers."""

    def __init__(self, table: Table, text: Any, number: Any) -> None:
        self._table, self._text, self._number = table, text, number

    def balanced(self) -> Any:
        """A row's texts, and one more character with which its bytes add up to a multiple of the modulus."""
        return self._text + func.char(MODULUS - remainder(self._table.c.checksum - self._number), type_=Text)

    def around(self, low: Any, high: Any) -> Any:
        """The same of the rows on both sides of a range. If a damaged key misleads SQLite's search, it ends there."""
        text = func.coalesce(self.balanced(), "?")  # A damaged pointer can lead to a row of NULLs, which must not pass.
        key, row = self._table.c[0], select(text).limit(1).correlate_except(self._table)
        sides = row.where(key < low).order_by(key.desc()), row.where(key > high).order_by(key)
        before, after = (func.coalesce(side.scalar_subquery(), "", type_=Text) for side in sides)
        return before + after

    def finder(self, *columns: Any) -> Callable[[Connection, Iterable[str]], list[Any]]:
        """Selects by keys, for `verified`. For a key that has no row, it selects NULL and what is around."""

        def build() -> Any:
            key, wanted = self._table.c[0], each("keys")
            found = func.coalesce(self.balanced(), self.around(wanted, wanted))
            text = case((key.concat("") != wanted, "?"), else_=found)  # A damaged page may give another key's row.
            rows = select(*columns, text).select_from(wanted.table.outerjoin(self._table, key == wanted))
            return rows.where(key.is_not(None) | (bindparam("count") < _MANY_KEYS))

        def find(db: Connection, keys: Iterable[str]) -> list[Any]:
            keys = list(dict.fromkeys(keys))
            return statement(db, keys=listed(keys), count=len(keys))

        statement = Statement(build)
        return find

    def verified(self, rows: list[Any], is_wary: bool = True) -> list[Any]:
        """The rows without their last item, which is a balanced text."""
        try:
            if not is_wary or not sum("".join(map(itemgetter(-1), rows)).encode()) % MODULUS:
                return [row[:-1] for row in rows if row[0] is not None]
        except TypeError:
            pass
        raise damaged(f"a row of {self._table.name} does not match its checksum")

    def verify_all(self, db: Connection) -> None:
        for row in Statement(lambda: select(self.balanced()))(db):
            self.verified([row])
