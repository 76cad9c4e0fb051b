"""Named values that are too large for the state row, as compressed JSON: synonyms, rules and the learned ranker."""

import hashlib
from typing import Any

import msgspec
from sqlalchemy import bindparam, select

from bm25db.store.sqlite.compression import compress, decompress
from bm25db.store.sqlite.schema import resources
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged, replacing
from bm25db.store.tables.state import State

_named = resources.c.name == bindparam("name")
_READ = Statement(lambda: select(resources.c.data).where(_named))
_DROP = Statement(lambda: resources.delete().where(_named))
_WRITE = Insert(resources, replacing)


def read(db: Connection, state: State, name: str) -> Any:
    if name not in state.resources:
        return None
    rows = _READ(db, name=name)
    if not rows:
        raise damaged(f"its {name} are missing; set them again")
    return msgspec.json.decode(decompress(rows[0][0]))


def write(db: Connection, state: State, name: str, value: Any) -> None:
    """An empty value removes the resource."""
    if value:
        data = msgspec.json.encode(value)
        _WRITE(db, [(name, compress(data))])
        state.resources[name] = hashlib.sha256(data).hexdigest()[:16]
    else:
        _DROP(db, name=name)
        state.resources.pop(name, None)
