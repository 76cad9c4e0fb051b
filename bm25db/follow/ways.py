"""The joins that lead to related rows: from a mapped relationship, from foreign keys, or as the user spelt them out."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy
from sqlalchemy.sql import operators

from bm25db.errors import OptionError
from bm25db.store import Join

EXAMPLE = "{'tags': ['notes.id = note_tags.note_id', 'note_tags.tag_id = tags.id']}"

_EQUALITY = re.compile(r"\s*([^.=]+)\.([^=]+?)\s*=\s*([^.=]+)\.([^=]+?)\s*")
_AND = re.compile(r"\s+and\s+", re.IGNORECASE)


def is_in_main(table: sqlalchemy.Table) -> bool:
    return (table.schema or "main").lower() == "main"


def name_of(table: sqlalchemy.Table) -> str:
    """A trigger reaches only the tables of its own database, so one of another schema is refused."""
    if not is_in_main(table):
        raise OptionError(
            f"{table.fullname!r} is in the schema {table.schema!r}, and only the tables of the index's own database "
            "can be followed; open an index in that database"
        )
    return str(table.name)


def of_relationship(table: str, relationship: Any) -> list[Join]:
    if relationship.secondary is None:
        steps = [(relationship.primaryjoin, relationship.local_remote_pairs, relationship.target)]
    else:
        onward = [(near, far) for far, near in relationship.secondary_synchronize_pairs]
        steps = [
            (relationship.primaryjoin, relationship.synchronize_pairs, relationship.secondary),
            (relationship.secondaryjoin, onward, relationship.target),
        ]
    way = []
    for condition, pairs, target in steps:
        if (
            _equalities(condition) != len(pairs)
            or not isinstance(target, sqlalchemy.Table)
            or relationship.mapper.single
            or any(near.table.name != table for near, _ in pairs)
        ):
            raise OptionError(
                f"the relationship {relationship} cannot be followed, since it has a condition besides equal columns "
                "or involves inheritance; name a plain relationship, or spell out its `joins`"
            )
        way.append(
            Join(table, [str(near.name) for near, _ in pairs], name_of(target), [str(far.name) for _, far in pairs])
        )
        table = str(target.name)
    return way


def _equalities(condition: Any) -> int | None:
    """How many pairs of columns the condition equates, or None if it does anything else."""
    operator = getattr(condition, "operator", None)
    if operator is operators.and_:
        counts = list(map(_equalities, condition.clauses))
        return None if None in counts else sum(filter(None, counts))
    sides = (condition.left, condition.right) if operator is operators.eq else (None,)
    return 1 if all(isinstance(side, sqlalchemy.Column) for side in sides) else None


def by_foreign_keys(keys: Sequence[Join], table: str, name: str) -> list[Join]:
    """The name is that of a foreign key's column, else of a table next to this one, else of one behind a link table."""
    outward = [key for key in keys if key.origin.lower() == table.lower()]
    inward = [key for key in keys if key.table.lower() == table.lower()]
    linked = [[link.reversed(), key] for link in inward for key in keys if key.origin == link.origin and key != link]
    for ways in (
        [[key] for key in outward if {name, f"{name}_id"} & set(key.near)],
        [[key] for key in (*outward, *map(Join.reversed, inward)) if key.table == name],
        # Django calls a link table after the table and the field.
        [[link, key] for link, key in linked if key.table == name or link.table == f"{table}_{name}"],
    ):
        if len(ways) == 1:
            return ways[0]
        if ways:
            choices = " or ".join(repr(list(map(_spelling, way))) for way in ways)
            raise OptionError(f"several foreign keys lead from {table!r} to {name!r}; give its `joins` as {choices}")
    raise OptionError(
        f"no relationship or foreign key leads from {table!r} to {name!r}; spell out the way, as in joins={EXAMPLE}"
    )


def _spelling(join: Join) -> str:
    pairs = zip(join.near, join.far, strict=True)
    return " and ".join(f"{join.origin}.{near} = {join.table}.{far}" for near, far in pairs)


def spelt_out(name: str, table: str, given: Any) -> list[Join]:
    """Each join is like "notes.id = note_tags.note_id", with the table that has been reached on the left."""
    way = []
    for text in given if isinstance(given, list | tuple) and given else [given]:
        matches = list(map(_EQUALITY.fullmatch, _AND.split(text))) if isinstance(text, str) else [None]
        found = [match for match in matches if match and match[1] == table]
        if len(found) < len(matches) or len({match[3] for match in found}) > 1:
            raise OptionError(
                f"a join of {name!r} leads from {table!r} to the next table, as in '{table}.column = other.column', "
                f"with 'and' between several columns; not {text!r:.100}"
            )
        way.append(Join(table, [match[2] for match in found], found[0][3], [match[4] for match in found]))
        table = found[0][3]
    return way
