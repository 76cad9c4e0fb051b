"""The tables that a reader and a writer both offer."""

from collections.abc import Mapping

from bm25db.store.cache import Memory
from bm25db.store.followed.application import Application
from bm25db.store.followed.aside import SetAside
from bm25db.store.followed.selects import Selects
from bm25db.store.sqlite.sql import Connection
from bm25db.store.tables.blocks import Blocks
from bm25db.store.tables.claims import Claims
from bm25db.store.tables.dictionary import Dictionary
from bm25db.store.tables.log import Log
from bm25db.store.tables.resources import Resources
from bm25db.store.tables.state import FieldTotals, Settings, State
from bm25db.store.tables.vectors import Vectors


class Tables:
    """`_db`, `_state` and `_memory` are for the store's own modules; everything else goes through these properties."""

    _db: Connection
    _state: State
    _memory: Memory

    @property
    def settings(self) -> Settings:
        return self._state

    @property
    def memory(self) -> Memory:
        return self._memory

    @property
    def document_count(self) -> int:
        return self._state.documents

    @property
    def fields(self) -> Mapping[str, FieldTotals]:
        """The fields in which some live document has a word."""
        return self._state.fields

    @property
    def blocks(self) -> Blocks:
        return Blocks(self._db)

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(self._db)

    @property
    def claims(self) -> Claims:
        return Claims(self._db)

    @property
    def vectors(self) -> Vectors:
        return Vectors(self._db, self._state, self._memory.erased_vectors)

    @property
    def log(self) -> Log:
        return Log(self._db, self._state)

    @property
    def resources(self) -> Resources:
        return Resources(self._db, self._state)

    @property
    def application(self) -> Application:
        return Application(self._db, self._state.follows)

    @property
    def selects(self) -> Selects:
        return Selects(self._db, self._state.follows)

    @property
    def set_aside(self) -> SetAside:
        return SetAside(self._db, self._state)
