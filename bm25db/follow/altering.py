"""Keeping what is followed in step with a migration. Call these before the table itself is altered.

They drop the triggers on the table, which could stand in the migration's way. The next search renews them.
"""

from collections.abc import Iterator

from bm25db.follow.declaring import unfollow
from bm25db.store import ROWID, Followed, Related, Selection, Writer


def alter_column(writer: Writer, table: str, old: str, new: str | None) -> None:
    """The column is renamed and keeps its key in the documents, or is removed if `new` is None."""

    def altered(columns: list[str]) -> list[str]:
        return [name for column in columns if (name := new if column == old else column)]

    for name, followed in _watching(writer, table):
        if (name, followed.key) == (table, old):
            if new is None:
                unfollow(writer, name)
            else:
                followed.key = new
        for selection in _selections(name, followed, table):
            if new and old in selection.columns:
                selection.names.setdefault(old, old)
            selection.columns = altered(selection.columns)
            for by_column in selection.kinds, selection.zones, selection.members, selection.names:
                if old in by_column and (value := by_column.pop(old)) and new:
                    by_column[new] = value  # type: ignore[assignment]
            for related in selection.related.values():
                related.near = altered(related.near)
            if isinstance(selection, Related):
                selection.far, selection.order = altered(selection.far), altered(selection.order) or [ROWID]
        _drop_broken_joins(followed)


def alter_table(writer: Writer, old: str, new: str | None) -> None:
    """The table is renamed, or removed if `new` is None."""
    for name, followed in _watching(writer, old):
        for *_, related in followed.routes():
            if related.table == old:
                related.table = new or ""
        _drop_broken_joins(followed)
        if name == old:
            unfollow(writer, old)
            if new:
                writer.settings.follows[new] = followed


def _watching(writer: Writer, table: str) -> Iterator[tuple[str, Followed]]:
    """The followed tables whose documents draw on this one, each after its triggers have been dropped."""
    for name, followed in list(writer.settings.follows.items()):
        if _selections(name, followed, table):
            writer.application.triggers(name).drop()
            yield name, followed


def _selections(name: str, followed: Followed, table: str) -> list[Selection]:
    own: list[Selection] = [followed] if name == table else []
    return own + [related for *_, related in followed.routes() if related.table == table]


def _drop_broken_joins(selection: Selection) -> None:
    for name, related in list(selection.related.items()):
        _drop_broken_joins(related)
        if not (related.table and 0 < len(related.near) == len(related.far) and (related.columns or related.related)):
            del selection.related[name]
