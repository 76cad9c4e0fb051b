"""Which item of which source each synced document came from, and the change mark that the item had."""

from collections.abc import Iterable, Sequence

from sqlalchemy import bindparam, func, select, tuple_

from bm25db.store.sqlite.schema import claims, marks
from bm25db.store.sqlite.sql import Connection, Insert, Statement, among, listed, replacing

_of_ids = among(claims.c.id, "ids")
_of_items = (claims.c.source == bindparam("source")) & among(claims.c.key, "keys")

_ANY = Statement(lambda: select(claims.c.id).limit(1))
_OWNERS = Statement(lambda: select(claims).where(_of_ids))
_parents = func.json_each(bindparam("ids")).table_valued("value")
_NUMBERED = Statement(
    lambda: select(claims.c.id).where(claims.c.id.between(_parents.c.value.concat("#1"), _parents.c.value.concat("#:")))
)
_IDS = Statement(lambda: select(claims.c.id).where(_of_items))
_ALL_IDS = Statement(lambda: select(claims.c.id).where(claims.c.source == bindparam("source")))
_MARKS = Statement(lambda: select(marks.c.key, marks.c.mark).where(marks.c.source == bindparam("source")))
_SOURCES = Statement(lambda: select(claims.c.source, func.count()).group_by(claims.c.source))
_NEXT_SOURCE = Statement(lambda: select(func.min(marks.c.source)).where(marks.c.source > bindparam("after")))
_RELEASE = Statement(lambda: claims.delete().where(_of_ids))
_items_of_ids = select(claims.c.source, claims.c.key).where(_of_ids)
_SPOIL_MARKS = Statement(
    lambda: marks.update().values(mark="").where(tuple_(marks.c.source, marks.c.key).in_(_items_of_ids))
)
_UNMARK = Statement(lambda: marks.delete().where(marks.c.source == bindparam("source"), among(marks.c.key, "keys")))
_CLAIM = Insert(claims, replacing)
_MARK = Insert(marks, replacing)


class Claims:
    """A claim says which item of which source owns an id. A mark says which version of an item is indexed."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def exist(self) -> bool:
        return bool(_ANY(self._db))

    def owners(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        """The source and item key of the ids that have one."""
        return {id: (source, key) for id, source, key in _OWNERS(self._db, ids=listed(ids))}

    def numbered(self, ids: Sequence[str]) -> list[str]:
        """The claimed ids that could be passages of these: `id#1` and so on."""
        return [id for (id,) in _NUMBERED(self._db, ids=listed(ids))]

    def ids_of(self, source: str, keys: Sequence[str]) -> list[str]:
        return [id for (id,) in _IDS(self._db, source=source, keys=listed(keys))]

    def all_ids(self, source: str) -> list[str]:
        return [id for (id,) in _ALL_IDS(self._db, source=source)]

    def marks_of(self, source: str) -> dict[str, str]:
        return dict(_MARKS(self._db, source=source))

    def sources(self) -> dict[str, int]:
        return {source: count for source, count in _SOURCES(self._db) if source}

    def source_names(self) -> list[str]:
        """Those with marks. Unlike `sources`, this reads one row for each."""
        names = [""]
        while name := _NEXT_SOURCE(self._db, after=names[-1])[0][0]:
            names.append(name)
        return names[1:]

    def release(self, ids: Sequence[str]) -> None:
        """These documents are gone, so the next sync must read their items again."""
        _SPOIL_MARKS(self._db, ids=listed(ids))
        _RELEASE(self._db, ids=listed(ids))

    def unmark(self, source: str, keys: Sequence[str]) -> None:
        _UNMARK(self._db, source=source, keys=listed(keys))

    def claim(self, rows: Iterable[tuple[str, str, str]]) -> None:
        """Each row is an id, its source and its item's key."""
        _CLAIM(self._db, rows)

    def mark(self, rows: Iterable[tuple[str, str, str]]) -> None:
        """Each row is a source, an item's key and its mark."""
        _MARK(self._db, rows)
