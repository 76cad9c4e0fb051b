"""A Django model's fields and relations, as the tables and joins that `follow` takes."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import sqlalchemy

from bm25db.errors import OptionError


class ModelTables:
    """`zone` is that in which Django stores times."""

    def __init__(self, model: Any, paths: Sequence[str], zone: str | tzinfo) -> None:
        if isinstance(paths, str) or not paths or not all(isinstance(path, str) for path in paths):
            raise OptionError(f"name the fields of {model.__name__} to index in a list, such as ['title', 'tags.name']")
        self._metadata, self._zone = sqlalchemy.MetaData(), zone
        self.joins: dict[str, list[str]] = {}
        self.needed: set[tuple[str, str]] = set()  # Each table and column that the database must have.
        self.model, self.table = model, self._table(model._meta)
        self.paths = [self._path(model._meta, path.replace("__", ".")) for path in paths]

    def _table(self, meta: Any) -> sqlalchemy.Table:
        if meta.db_table not in self._metadata.tables:
            fields = meta.concrete_model._meta.local_concrete_fields
            sqlalchemy.Table(meta.db_table, self._metadata, *map(self._column, fields))
        return self._metadata.tables[meta.db_table]

    def _column(self, field: Any) -> sqlalchemy.Column[Any]:
        """It says only what the table's own declaration does not tell."""
        kind = field.get_internal_type()
        typed = sqlalchemy.Numeric() if kind == "DecimalField" else None
        info = {"stored_timezone": self._zone} if kind == "DateTimeField" else {}
        return sqlalchemy.Column(field.column, typed, key=field.name, info=info)

    def _path(self, meta: Any, path: str) -> str:
        *relations, last = path.split(".")
        for count, name in enumerate(relations, 1):
            field = _field(meta, name)
            if not hasattr(field, "path_infos"):
                raise OptionError(f"{meta.label}.{name} leads to no one model, so {path!r} cannot be followed")
            steps = [*meta.get_path_to_parent(field.model._meta.concrete_model), *field.path_infos]
            self.joins[".".join(relations[:count])] = [self._join(step, path) for step in steps]
            meta = steps[-1].to_opts
        field, table = _field(meta, last), self._table(meta)
        if field.many_to_many or not field.concrete:
            raise OptionError(f"{meta.label}.{last} has no column; name a field of its rows, as in '{path}.name'")
        if field.name not in table.c:
            link = meta.get_ancestor_link(field.model).name
            raise OptionError(
                f"{meta.label}.{last} is in a parent's table; follow it as {'.'.join([*relations, link, last])!r}"
            )
        self.needed.add((table.name, field.column))
        return ".".join([*relations, last if last == field.column else field.name])

    def _join(self, step: Any, path: str) -> str:
        if step.join_field.get_extra_restriction("near", "far") is not None:
            raise OptionError(f"{path!r} cannot be followed, since it has a condition besides equal columns")
        here, there = step.from_opts.db_table, step.to_opts.db_table
        pairs = [(near.column, far.column) for near, far in step.join_field.get_joining_fields()]
        self.needed.update(end for near, far in pairs for end in ((here, near), (there, far)))
        return " and ".join(f"{here}.{near} = {there}.{far}" for near, far in pairs)


def _field(meta: Any, name: str) -> Any:
    from django.core.exceptions import FieldDoesNotExist

    try:
        return meta.pk if name == "pk" else meta.get_field(name)
    except FieldDoesNotExist:
        known = ", ".join(field.name for field in meta.get_fields())
        raise OptionError(f"{meta.label} has no field {name!r}; it has {known}") from None
