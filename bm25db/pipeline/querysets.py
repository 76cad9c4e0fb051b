"""Django's querysets, as the limit of a search and as the way from hits to model objects."""

from collections.abc import Mapping, Sequence
from typing import Any

from bm25db.errors import OptionError
from bm25db.follow.rows import id_of_row
from bm25db.store import Followed, Reader


def keys_of(reader: Reader, queryset: Any) -> tuple[str, list[Any]]:
    """The followed table of a queryset's model, and the keys of its rows as SQLite stores them."""
    from django.db import connections

    connection = connections[queryset.db]
    if not reader.selects.runs_on(connection.connection):  # Another database's keys could name the wrong rows.
        raise OptionError(
            f"`within` takes this queryset only in the index of `open_index({queryset.db!r})`; "
            "pass the ids, as in list(queryset.values_list('pk', flat=True))"
        )
    table, key = followed_key(queryset, reader.settings.follows)
    return table, [key.get_db_prep_value(one, connection) for one in queryset.values_list(key.attname, flat=True)]


def followed_key(queryset: Any, follows: Mapping[str, Followed]) -> tuple[str, Any]:
    """The followed table of a queryset's model or of a parent of that, and the field of its key."""
    meta, query = queryset.model._meta, queryset.all().query
    for model in queryset.model, *meta.get_parent_list():
        table = model._meta.db_table
        for key in model._meta.concrete_fields if table in follows else ():
            if key.column == follows[table].key:
                if {*query.values_select} - {"pk", key.name, key.attname} or not (query.default_cols or query.select):
                    raise OptionError(f"pass a queryset of whole {meta.object_name} objects, without `values`")
                return table, key
    raise OptionError(f"the index does not follow {meta.label}; pass a queryset of a model that it follows")


def load(queryset: Any, key: Any, followed: Followed, ids: Sequence[str]) -> dict[str, Any]:
    from django.db import connections

    keys = ["" if id == '""' else id.removeprefix(followed.prefix) for id in ids]
    return {
        id_of_row(followed, key.get_db_prep_value(getattr(one, key.attname), connections[queryset.db])): one
        for one in queryset.filter(**{f"{key.attname}__in": keys})
    }
