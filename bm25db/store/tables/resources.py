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


class Resources:
    """The state holds a digest of each, which tells whether it exists and when it has changed."""

    def __init__(self, db: Connection, state: State) -> None:
        self._db = db
        self._state = state

    def read(self, name: str) -> Any:
        if name not in self._state.resources:
            return None
        rows = _READ(self._db, name=name)
        if not rows:
            raise damaged(f"its {name} are missing; set them again")
        return msgspec.json.decode(decompress(rows[0][0]))

    def write(self, name: str, value: Any) -> None:
        """An empty value removes the resource."""
        if value:
            data = msgspec.json.encode(value)
            _WRITE(self._db, [(name, compress(data))])
            self._state.resources[name] = hashlib.sha256(data).hexdigest()[:16]
        else:
            _DROP(self._db, name=name)
            self._state.resources.pop(name, None)

    def digests(self) -> dict[str, str]:
        return dict(self._state.resources)
