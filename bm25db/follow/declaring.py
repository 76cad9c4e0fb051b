"""`follow` and `unfollow`: which tables and columns the index keeps up with."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy

from bm25db.errors import OptionError
from bm25db.follow import times, ways
from bm25db.follow.catching_up import Embed, catch_up, drop_all_but
from bm25db.follow.selecting import Selector
from bm25db.store import Followed, Settings, Writer


def follow(
    writer: Writer,
    target: Any,
    columns: Sequence[str],
    key: str | None,
    prefix: str,
    joins: Any,
    stored_timezone: Any,
    embed: Embed,
) -> None:
    """`target` is a table's name, a Table or a mapped class."""
    name, application = table_name(target), writer.application
    described = application.columns(name)
    if not described:
        raise OptionError(f"the database has no table {name!r} to follow")
    if isinstance(columns, str) or not columns:
        raise OptionError(f"name the columns to index in a list; {name!r} has {', '.join(described)}")
    if not isinstance(prefix, str):
        raise OptionError(f"prefix is text, not {prefix!r:.60}")
    if rivals := [other for other, one in writer.settings.follows.items() if other != name and one.prefix == prefix]:
        raise OptionError(f"the ids of {name!r} could collide with those of {rivals[0]!r}; give it a `prefix`")
    selector = Selector(
        application, target, joins, None if stored_timezone is None else times.zone_name(stored_timezone)
    )
    primary = application.primary_key(name)
    if key is None and len(primary) != 1:
        raise OptionError(f"{name!r} has no primary key of one column; name a unique column with `key`")
    key = primary[0] if key is None else selector.column(name, getattr(target, "__mapper__", None), _path(key))
    if [key] not in (primary, *(index.columns for index in application.unique_indexes(name))):
        raise OptionError(f"the key {key!r} needs a unique index, so that each row has an id of its own")
    followed = Followed(key=key, prefix=prefix)
    selector.select(followed, name, getattr(target, "__mapper__", None), list(map(_path, columns)))
    if "id" in followed.related or ("id" in followed.columns and key != "id"):
        raise OptionError("the column 'id' cannot be indexed beside another key, which takes that name")
    followed.columns = [column for column in followed.columns if column != "id"]
    followed.names = _names(writer.settings, name, followed.names)
    if (before := writer.settings.follows.get(name)) != followed:
        if before and (before.key, before.prefix) != (key, prefix):
            unfollow(writer, name)
        application.drop_triggers(name)  # Catching up makes new ones, and reads every row again.
        writer.settings.follows[name] = followed
    catch_up(writer, embed, retry=["values", "fields", "embedder"])


def _path(column: Any) -> str:
    return str(getattr(column, "key", column))


def _names(settings: Settings, table: str, given: dict[str, str]) -> dict[str, str]:
    """Documents get the caller's name for a column, unless the index knows the column only by its own."""
    searched, before = settings.weights or {}, settings.follows.get(table)
    known = set(searched) | (set(before.columns) - set(before.names) if before else set())
    return {
        column: name
        for column, name in given.items()
        if "id" not in (name, column) and (name in searched or column not in known)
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
    return table if isinstance(table, str) else ways.name_of(table)
