"""Which documents a caller may see at all: those `within` its permissions, and none whose row has been deleted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import SelectBase

from bm25db.arrays import Mask
from bm25db.errors import DocumentError
from bm25db.follow.rows import id_of_row
from bm25db.pipeline import querysets
from bm25db.query.options import Options
from bm25db.search.values import columns, policy
from bm25db.store import Reader, source_of_table


def visible(reader: Reader, options: Options) -> Mask | None:
    """For each slot, whether `where`, `within` and the followed tables let it be seen. None stands for all."""
    masks = []
    if options.where is not None:
        masks.append(columns.passing(reader, options.where, options.timezone))
    if options.within is not None:
        masks.append(_within(reader, options.within))
    if not options.wait and (gone := [id for table in reader.settings.follows for id in _deleted(reader, table)]):
        masks.append(~columns.with_ids(reader, gone))
    return np.logical_and.reduce(masks) if masks else None


def among(slots: list[int], allowed: Mask | None) -> list[int]:
    return slots if allowed is None else [slot for slot in slots if allowed[slot]]


def visible_slots(reader: Reader, id: str, options: Options) -> list[int]:
    """That of a document, or those of its passages. One that is hidden is as if it were not there."""
    for slots in policy.slots_of(reader, [id]):
        if shown := among(slots, visible(reader, options)):
            return shown
    raise DocumentError(f"there is no document {id!r}")


def pending(reader: Reader) -> int:
    """How many rows of followed tables may have changed since they were indexed."""
    application = reader.application
    return sum(
        len(application.keys(table)) if application.triggers(table).missing() else application.count_queued(table)
        for table in reader.settings.follows
    )


def _within(reader: Reader, items: Sequence[Any]) -> Mask:
    rows: list[str] = []
    for select in (item for item in items if not isinstance(item, str)):
        if isinstance(select, SelectBase):
            rows += _of_table(reader, reader.selects.table_of(select), reader.selects.keys(select))
        else:
            rows += _of_table(reader, *querysets.keys_of(reader, select))
    ids = [item for item in items if isinstance(item, str)]
    return columns.with_ids(reader, rows) | policy.with_passages(reader, ids)


def _deleted(reader: Reader, table: str) -> list[str]:
    """The ids of the table's documents whose rows are gone."""
    application, followed = reader.application, reader.settings.follows[table]
    if application.triggers(table).missing():  # Rows may have gone without being queued.
        present = {id_of_row(followed, key) for key in application.keys(table)}
        return [id for id in reader.claims.all_ids(source_of_table(table)) if id not in present]
    return _of_table(reader, table, application.deleted_keys(table))


def _of_table(reader: Reader, table: str, keys: Sequence[Any]) -> list[str]:
    """The ids of the documents of these rows. Another document may have the id that a row would get."""
    followed, source = reader.settings.follows[table], source_of_table(table)
    owners = reader.claims.owners([id_of_row(followed, key) for key in keys])
    return [id for id, (owner, _) in owners.items() if owner == source]
