"""`follow` and `unfollow`: which tables and columns the index keeps up with."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy

from bm25db.errors import OptionError
from bm25db.follow.catching_up import Embed, catch_up, drop_all_but
from bm25db.follow.rows import KINDS
from bm25db.store import Followed, Settings, Writer


def follow(writer: Writer, target: Any, columns: Sequence[str], key: str | None, prefix: str, embed: Embed) -> None:
    """`target` is a table's name, a Table or a mapped class."""
    name = table_name(target)
    described = writer.application.columns(name)
    if not described:
        raise OptionError(f"the database has no table {name!r} to follow")
    if isinstance(columns, str) or not columns:
        raise OptionError(f"name the columns to index in a list; {name!r} has {', '.join(described)}")
    if not isinstance(prefix, str):
        raise OptionError(f"prefix is text, not {prefix!r:.60}")
    if rivals := [other for other, one in writer.settings.follows.items() if other != name and one.prefix == prefix]:
        raise OptionError(f"the ids of {name!r} could collide with those of {rivals[0]!r}; give it a `prefix`")
    given = {_column_name(target, column): str(getattr(column, "key", column)) for column in columns}
    columns, key = list(given), None if key is None else _column_name(target, key)
    primary = [column for column, declared in described.items() if declared.is_primary]
    if key is None and len(primary) != 1:
        raise OptionError(f"{name!r} has no primary key of one column; name a unique column with `key`")
    key = key or primary[0]
    if unknown := [column for column in (key, *columns) if column not in described]:
        raise OptionError(f"{name!r} has no column {unknown[0]!r}; it has {', '.join(described)}")
    unique = [[column for column, _ in index.columns] for index in writer.application.unique_indexes(name)]
    if [key] not in (primary, *unique):
        raise OptionError(f"the key {key!r} needs a unique index, so that each row has an id of its own")
    if "id" in columns and key != "id":
        raise OptionError("the column 'id' cannot be indexed beside another key, which takes that name")
    kinds = {column: KINDS[described[column].type] for column in columns if described[column].type in KINDS}
    followed = Followed(
        key, [column for column in columns if column != "id"], prefix, kinds, _names(writer.settings, name, given)
    )
    if writer.settings.follows.get(name) != followed:
        unfollow(writer, name)
        writer.settings.follows[name] = followed
    catch_up(writer, embed, retry=["values", "fields", "embedder"])


def _names(settings: Settings, table: str, given: dict[str, str]) -> dict[str, str]:
    """Documents get the caller's name for a column, unless the index knows the column only by its own."""
    searched, before = settings.weights or {}, settings.follows.get(table)
    known = set(searched) | (set(before.columns) - set(before.names) if before else set())
    return {
        column: name
        for column, name in given.items()
        if name != column and "id" not in (name, column) and (name in searched or column not in known)
    }


def unfollow(writer: Writer, target: Any) -> None:
    name = table_name(target)
    if writer.settings.follows.pop(name, None):
        writer.application.drop_triggers(name)
        drop_all_but(writer, name, set())


def table_name(target: Any) -> str:
    table = getattr(target, "__table__", target)
    if not isinstance(table, str | sqlalchemy.Table):
        raise OptionError(f"follow a table's name, a Table or a mapped class, not {target!r}")
    return table if isinstance(table, str) else str(table.name)


def _column_name(target: Any, column: Any) -> str:
    """The column's name in the database, which may differ from its name in a mapped class or a Table."""
    name = getattr(column, "key", column)
    known = getattr(getattr(target, "__mapper__", target), "columns", {})
    return str(known[name].name if name in known else name)
