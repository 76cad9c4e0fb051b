"""The columns and dotted paths that were given to `follow` -> what to read of which table."""

from collections.abc import Mapping, Sequence
from typing import Any

from bm25db.errors import OptionError
from bm25db.follow import cells, times, ways
from bm25db.store import ROWID, Application, Join, Related, Selection

MAX_JOINS = 32  # On one route. SQLite allows 64 tables in a query.


class Selector:
    """A `mapper` is the SQLAlchemy mapper of a table, or None. `zone` is that of the times that have none."""

    def __init__(self, application: Application, target: Any, joins: Any, zone: str | None) -> None:
        if not isinstance(joins, Mapping | None):
            raise OptionError(f"joins is a mapping such as {ways.EXAMPLE}, not {joins!r:.60}")
        self._application, self._unused_joins = application, dict(joins or {})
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
        column, described = str(known[name].name if name in known else name), self._application.columns(table)
        if column not in described:
            raise OptionError(
                f"{table!r} has no column {column!r}; it has {', '.join(described)}. "
                "A column of related rows is named as in 'labels.name'"
            )
        return column

    def _select(self, into: Selection, table: str, mapper: Any, paths: Sequence[str], trail: str, joins: int) -> None:
        """`trail` is the path to this table, with a dot at its end, and `joins` the number of joins on the way."""
        described, as_json = self._application.columns(table), self._application.checked_as_json(table)
        mapped = {column.name: column for column in getattr(self._tables.get(table), "columns", ())}
        typed = {name: column.type for name, column in mapped.items()}
        onward: dict[str, list[str]] = {}
        for path in paths:
            if "." in path and path not in described:
                name, _, rest = path.partition(".")
                onward.setdefault(name, []).append(rest)
            elif (column := self.column(table, mapper, path)) not in into.columns:
                into.columns.append(column)
                into.names |= {column: path} if column != path else {}
                if kind := cells.kind_of("json" if column in as_json else described[column].type, typed.get(column)):
                    into.kinds[column] = kind
                if members := cells.members_of(typed.get(column)):
                    into.members[column] = members
                if times.is_filled_in_utc(described[column].default, mapped.get(column)):
                    into.zones[column] = times.UTC
                elif self._zone:
                    into.zones[column] = self._zone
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
            way = ways.by_foreign_keys(self._application.foreign_keys(), table, name)
        return way, not all(map(self._leads_to_one, way)), None

    def _leads_to_one(self, join: Join) -> bool:
        unique = [index.columns for index in self._application.unique_indexes(join.table) if not index.condition]
        return any(key and set(key) <= set(join.far) for key in (self._application.primary_key(join.table), *unique))

    def _lead(self, selection: Selection, name: str, way: list[Join], many: bool) -> Related:
        """Hang the joins below a selection, and return the last. All before it are link tables."""
        for join, following in zip(way, [*way[1:], None], strict=True):
            for table, columns in (join.origin, join.near), (join.table, join.far):
                if not (described := self._application.columns(table)):
                    raise OptionError(f"the database has no table {table!r} to join")
                if unknown := [column for column in columns if column not in described]:
                    raise OptionError(f"{table!r} has no column {unknown[0]!r} to join; it has {', '.join(described)}")
            order = following.near if following else self._application.primary_key(join.table) or [ROWID]
            related = Related(
                table=join.table, near=join.near, far=join.far, order=order, many=many, is_link=following is not None
            )
            selection.related[name] = selection = related
        return related
