"""`follow` and `unfollow`: which tables and columns the index keeps up with."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy

from bm25db.document.zones import check_zone
from bm25db.errors import OptionError
from bm25db.follow import ways
from bm25db.follow.catching_up import Embed, catch_up, drop_all_but
from bm25db.ingest.sql.sql_values import checked_as_json, reading_of
from bm25db.store import ROWID, Declarations, Followed, Join, Related, Selection, Settings, Writer

MAX_JOINS = 32  # On one route. SQLite allows 64 tables in a query.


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
    name, declarations, mapper = (
        table_name(target),
        writer.application.declarations,
        getattr(target, "__mapper__", None),
    )
    described = declarations.columns(name)
    if not described:
        raise OptionError(f"the database has no table {name!r} to follow")
    if isinstance(columns, str) or not columns:
        raise OptionError(f"name the columns to index in a list; {name!r} has {', '.join(described)}")
    if not isinstance(prefix, str):
        raise OptionError(f"prefix is text, not {prefix!r:.60}")
    if rivals := [other for other, one in writer.settings.follows.items() if other != name and one.prefix == prefix]:
        raise OptionError(f"the ids of {name!r} could collide with those of {rivals[0]!r}; give it a `prefix`")
    selector = _Selector(declarations, target, joins, None if stored_timezone is None else _zone_name(stored_timezone))
    primary = declarations.primary_key(name)
    if key is None and len(primary) != 1:
        raise OptionError(f"{name!r} has no primary key of one column; name a unique column with `key`")
    key = primary[0] if key is None else selector.column(name, mapper, _path(key))
    if [key] not in (primary, *(index.columns for index in declarations.unique_indexes(name))):
        raise OptionError(f"the key {key!r} needs a unique index, so that each row has an id of its own")
    followed = Followed(key=key, prefix=prefix)
    selector.select(followed, name, mapper, list(map(_path, columns)))
    if "id" in followed.related or ("id" in followed.columns and key != "id"):
        raise OptionError("the column 'id' cannot be indexed beside another key, which takes that name")
    followed.columns = [column for column in followed.columns if column != "id"]
    followed.names = _names(writer.settings, name, followed.names)
    if (before := writer.settings.follows.get(name)) != followed:
        if before and (before.key, before.prefix) != (key, prefix):
            unfollow(writer, name)
        writer.settings.follows[name] = followed
        writer.application.triggers(name).drop()  # Catching up makes new ones, and reads every row again.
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
    if name in writer.settings.follows:
        writer.application.triggers(name).drop()
        del writer.settings.follows[name]
        drop_all_but(writer, name, set())


def table_name(target: Any) -> str:
    table = getattr(target, "__table__", target)
    if not isinstance(table, str | sqlalchemy.Table):
        raise OptionError(f"follow a table's name, a Table or a mapped class, not {target!r}")
    return table if isinstance(table, str) else ways.name_of(table)


def _zone_name(given: Any) -> str:
    """The option `stored_timezone` as it is stored."""
    zone = check_zone("stored_timezone", given)
    if isinstance(zone, timezone):
        return datetime.now(zone).strftime("%z")
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    raise OptionError(f"stored_timezone is stored, so it needs a name such as 'Europe/Paris', not {given!r:.60}")


class _Selector:
    """Works out what to read of which table for the columns and dotted paths that were given.

    A `mapper` is the SQLAlchemy mapper of a table, or None. `zone` is that of the times that have none.
    """

    def __init__(self, declarations: Declarations, target: Any, joins: Any, zone: str | None) -> None:
        if not isinstance(joins, Mapping | None):
            raise OptionError(f"joins is a mapping such as {ways.EXAMPLE}, not {joins!r:.60}")
        self._declarations, self._unused_joins = declarations, dict(joins or {})
        metadata = getattr(getattr(target, "__table__", target), "metadata", None)
        self._tables = {one.name: one for one in metadata.tables.values() if ways.is_in_main(one)} if metadata else {}
        self._zone = zone

    def select(self, selection: Selection, table: str, mapper: Any, paths: Sequence[str]) -> None:
        """Fill in a selection from the followed table."""
        self._select(selection, table, mapper, paths, "", 0)
        if self._unused_joins:
            raise OptionError(f"joins has {next(iter(self._unused_joins))!r}, but no column's path goes through that")

    def column(self, table: str, mapper: Any, name: str) -> str:
        """The column's name in the database, which may differ from its name in a mapped class or a Table."""
        known = getattr(mapper or self._tables.get(table), "columns", {})
        column, described = str(known[name].name if name in known else name), self._declarations.columns(table)
        if column not in described:
            raise OptionError(
                f"{table!r} has no column {column!r}; it has {', '.join(described)}. "
                "A column of related rows is named as in 'labels.name'"
            )
        return column

    def _select(self, into: Selection, table: str, mapper: Any, paths: Sequence[str], trail: str, joins: int) -> None:
        """`trail` is the path to this table, with a dot at its end, and `joins` the number of joins on the way."""
        described, definition = self._declarations.columns(table), self._declarations.definition(table)
        mapped = {column.name: column for column in getattr(self._tables.get(table), "columns", ())}
        onward: dict[str, list[str]] = {}
        for path in paths:
            if "." in path and path not in described:
                name, _, rest = path.partition(".")
                onward.setdefault(name, []).append(rest)
            elif (column := self.column(table, mapper, path)) not in into.columns:
                into.columns.append(column)
                into.names |= {column: path} if column != path else {}
                declared = "json" if checked_as_json(definition, column) else described[column].type
                kind, zone, members = reading_of(declared, described[column].default, mapped.get(column))
                if kind:
                    into.kinds[column] = kind
                if members:
                    into.members[column] = dict(members)
                if given := getattr(mapped.get(column), "info", {}).get("stored_timezone"):
                    zone = _zone_name(given)
                if zone := zone or self._zone:
                    into.zones[column] = zone
        for name, rests in onward.items():
            if name in paths:
                raise OptionError(f"{trail + name!r} cannot be both a column and related rows in a document")
            way, many, next_mapper = self._way(table, mapper, name, trail)
            if joins + len(way) > MAX_JOINS:
                raise OptionError(f"the path {trail + name!r} takes more than the limit of {MAX_JOINS} joins")
            end = self._lead(into, name, way, many)
            self._select(end, end.table, next_mapper, rests, f"{trail}{name}.", joins + len(way))

    def _way(self, table: str, mapper: Any, name: str, trail: str) -> tuple[list[Join], bool, Any]:
        """The joins for one name in a path, whether they can lead to many rows, and the mapper of those."""
        if trail + name in self._unused_joins:
            way = ways.spelt_out(trail + name, table, self._unused_joins.pop(trail + name))
        elif mapper and name in mapper.relationships:
            relationship = mapper.relationships[name]
            return ways.of_relationship(table, relationship), relationship.uselist, relationship.mapper
        else:
            way = ways.by_foreign_keys(self._declarations.foreign_keys(), table, name)
        return way, not all(map(self._leads_to_one, way)), None

    def _leads_to_one(self, join: Join) -> bool:
        unique = [index.columns for index in self._declarations.unique_indexes(join.table) if not index.condition]
        return any(key and set(key) <= set(join.far) for key in (self._declarations.primary_key(join.table), *unique))

    def _lead(self, selection: Selection, name: str, way: list[Join], many: bool) -> Related:
        """Hang the joins below a selection, and return the last. All before it are link tables."""
        for join, following in zip(way, [*way[1:], None], strict=True):
            for table, columns in (join.origin, join.near), (join.table, join.far):
                if not (described := self._declarations.columns(table)):
                    raise OptionError(f"the database has no table {table!r} to join")
                if unknown := [column for column in columns if column not in described]:
                    raise OptionError(f"{table!r} has no column {unknown[0]!r} to join; it has {', '.join(described)}")
            order = following.near if following else self._declarations.primary_key(join.table) or [ROWID]
            related = Related(
                table=join.table, near=join.near, far=join.far, order=order, many=many, is_link=following is not None
            )
            selection.related[name] = selection = related
        return related
