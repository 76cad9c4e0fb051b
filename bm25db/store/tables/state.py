"""The one row that holds an index's settings and totals, as JSON.

Its token is drawn at random by every write. Caches are keyed on it: a counter would repeat after a
rollback or a restore. Its checksum is a CRC-32 of the JSON and of all rows of the segments table. It is NULL only
during an upgrade.
"""

import secrets
import zlib
from collections.abc import Iterable
from typing import Any

import msgspec
from sqlalchemy import select

from bm25db.analysis.analyzer import Fingerprint
from bm25db.document.records import Record, RecordBytes, decode_for_indexing
from bm25db.errors import DocumentError, OptionError
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import Connection, Insert, Statement, damaged, replacing

MAX_FIELDS = 4096
DEFAULT_WEIGHTS = {"title": 2.0, "folder_names": 0.3}  # The latter is a key of a synced file.

_READ_TOKEN = Statement(lambda: select(schema.state.c.token))
_READ = Statement(lambda: select(schema.state.c.data))
_READ_CHECKED = Statement(lambda: select(schema.state.c.data, schema.state.c.checksum))
_SEGMENTS = Statement(lambda: select(schema.segments).order_by(schema.segments.c.id))
_WRITE = Insert(schema.state, replacing)


class FieldTotals(msgspec.Struct):
    """Totals over the live documents that have a word in the field."""

    id: int
    documents: int = 0
    words: int = 0


class Selection(msgspec.Struct, kw_only=True):
    """What the documents hold of one of the application's tables."""

    columns: list[str] = []
    kinds: dict[str, str] = {}  # The columns of dates, booleans and so on, which SQLite stores as something else.
    zones: dict[str, str] = {}  # For a column, the zone of the times that it stores without one.
    members: dict[str, dict[str, str | int | float]] = {}  # For the column of an Enum, the value for each stored text.
    names: dict[str, str] = {}  # The key in the documents, for each column that has another name there.
    related: dict[str, "Related"] = {}  # By their key in the documents.

    def used_columns(self) -> list[str]:
        """The followed columns, and those that lead to related rows."""
        return list(dict.fromkeys([*self.columns, *(column for one in self.related.values() for column in one.near)]))

    def routes(self) -> list[tuple["Related", ...]]:
        """The joins that lead from here to each related table. A route's place in the list is its number."""
        return [(one, *rest) for one in self.related.values() for rest in [(), *one.routes()]]


class Related(Selection, kw_only=True):
    """The rows of `table` whose `far` columns equal the `near` columns of the table before it."""

    table: str
    near: list[str]
    far: list[str]
    order: list[str] = []  # The columns that tell the rows apart, and put them in order.
    many: bool = False  # Whether the documents have a list of rows, rather than one or None.
    is_link: bool = False  # A link table stands for the rows of its one related table.

    def used_columns(self) -> list[str]:
        return list(dict.fromkeys([*super().used_columns(), *self.far, *self.order]))


class Followed(Selection, kw_only=True):
    key: str
    prefix: str

    def used_columns(self) -> list[str]:
        return list(dict.fromkeys([self.key, *super().used_columns()]))


class Prompts(msgspec.Struct, frozen=True):
    """What is put before each text that a model reads."""

    query: str = ""
    document: str = ""


class VectorModel(msgspec.Struct):
    name: str
    dimension: int
    loadable: bool  # Whether `name` is a model that can be loaded, not a label for a callable or for given vectors.
    fields: list[str] | None
    given: bool = False  # Whether the caller brings the vectors, so that a document may arrive without one.
    token: int = msgspec.field(default_factory=lambda: new_token())  # Changes when stored documents get vectors.
    salt: int = msgspec.field(default_factory=lambda: new_token())  # Keeps the digests of two models' texts apart.
    prompts: Prompts | None = None  # None for the vectors of release 0.1, and for given ones.
    pooling: str | None = None  # That of an ONNX model. Release 0.1 stored none.

    def definition(self) -> list[Any]:
        return [self.name, self.dimension, self.fields, self.pooling, msgspec.to_builtins(self.prompts)]


class Retention(msgspec.Struct):
    days: float
    requests: int


class Settings(msgspec.Struct):
    """What the user chose. A writer's settings may be changed, and are stored with its commit."""

    language: str | tuple[str, ...] | None
    weights: dict[str, float] | None  # None searches all text.
    analysis: Fingerprint
    journal: str = "wal"
    defaults: dict[str, Any] = {}  # Search options.
    follows: dict[str, Followed] = {}
    embedding: VectorModel | None = None
    log: Retention | None = None
    logging: bool = False
    stop_words: tuple[str, ...] | None = None  # None for those of the languages.
    protected: tuple[str, ...] = ()
    html: tuple[str, ...] = ()  # These and the next are among `weights`.
    named_only: tuple[str, ...] = ()

    def default_fields(self) -> list[str] | None:
        """Those that are searched and embedded without being named. None for all text."""
        return None if self.weights is None else [name for name in self.weights if name not in self.named_only]

    def weight(self, field: str) -> float:
        return default_weight(field) if self.weights is None else self.weights[field]

    def with_cut_markup(self, records: Iterable[RecordBytes]) -> dict[str, str]:
        """The id of each passage of an HTML field, with a message. A cut inside a tag would make words of markup."""
        return {
            record.id: f"{record.parent!r} cannot be split into passages, because its {record.split_key!r} is read as "
            "HTML; split its plain text, or leave it whole"
            for record in map(decode_for_indexing, records if self.html else ())
            if record.parent not in (None, record.id) and record.split_key in self.html
        }

    def refuse_cut_markup(self, records: Iterable[RecordBytes]) -> None:
        for reason in self.with_cut_markup(records).values():
            raise DocumentError(reason)


class Merge(msgspec.Struct):
    """How far the merge of some segments has come. Its target is in no list of segments until it is whole."""

    sources: list[int]
    target: int
    token: int = msgspec.field(default_factory=lambda: new_token())  # The target's.
    next_prefix: str = ""
    next_word: int = 0
    columns: list[str] = []  # The keys that are done.


class State(Settings):
    """The settings, and the totals that only the store changes."""

    documents: int = 0
    fields: dict[str, FieldTotals] = {}
    next_number: int = 0
    next_word: int = 0
    words_token: int = 0  # Changes when the index gains a word.
    recent: list[int] = []  # The numbers of the documents that are in no segment yet.
    recent_bytes: int = 0  # Of their records.
    recent_amendments: int = 0  # Changes when one of them is changed in place.
    merge: Merge | None = None
    discarded: list[int] = []  # The ids of former segments that still have postings.
    resources: dict[str, str] = {}  # The digest of each row of the resources table.

    def field_ids(self, names: Iterable[str]) -> list[int]:
        """The id of each field. A new one takes the lowest id that is free."""
        taken = {field.id for field in self.fields.values()}
        free = (id for id in range(MAX_FIELDS) if id not in taken)
        ids = []
        for name in names:
            if name not in self.fields:
                if (id := next(free, None)) is None:
                    raise DocumentError(
                        f"the key {name!r} would pass the limit of {MAX_FIELDS} searched fields; "
                        "name the ones to search with `fields`"
                    )
                self.fields[name] = FieldTotals(id)
            ids.append(self.fields[name].id)
        return ids

    def add_to_totals(self, documents: int, fields: Iterable[tuple[int, int, int]], sign: int) -> None:
        """Add (1) or take away (-1) some documents. `fields` has each id, with its documents and their words."""
        self.documents += sign * documents
        by_id = {field.id: field for field in self.fields.values()}
        for id, having, words in fields:
            by_id[id].documents += sign * having
            by_id[id].words += sign * words

    def without_room(self, accepted: Iterable[Record], records: Iterable[Record]) -> dict[str, str]:
        """The id of each record whose keys would be too many fields, after those that are accepted, with a message."""
        fields, reasons = set(self.fields).union(*(dict(record.texts(None)) for record in accepted)), {}
        for record in records:
            if len(fields) + len(new := dict(record.texts(None)).keys() - fields) > MAX_FIELDS:
                reasons[record.id] = (
                    f"its {len(new):,} new keys would pass the limit of {MAX_FIELDS:,} searched fields; "
                    "name the ones to search with `fields`"
                )
            else:
                fields |= new
        return reasons

    def drop_unused_fields(self) -> None:
        """Masked postings may still name a dropped field's id, so readers must allow for ids that no field has."""
        self.fields = {name: field for name, field in self.fields.items() if field.documents}

    def encode(self) -> bytes:
        try:
            return msgspec.json.encode(self)
        except (TypeError, ValueError) as error:
            raise OptionError(f"a setting cannot be stored: {error}") from None

    def save(self, db: Connection) -> None:
        try:
            msgspec.json.decode(data := self.encode(), type=State)
        except msgspec.DecodeError as error:  # Such a state would lock everyone out.
            raise OptionError(f"a setting cannot be stored: {error}") from None
        _WRITE(db, [(1, new_token(), data.decode(), _checksum(db, data))])


def source_of_table(name: str) -> str:
    """The source that claims the documents of a followed table."""
    return f"table {name}"


def default_weight(field: str) -> float:
    return DEFAULT_WEIGHTS.get(field.lower(), 1.0)


def new_token() -> int:
    return secrets.randbits(63)


def _checksum(db: Connection, data: bytes) -> int:
    return zlib.crc32(msgspec.msgpack.encode(_SEGMENTS(db)), zlib.crc32(data))


def verify_state(db: Connection) -> None:
    """Opening does without this, so that `check` and `rebuild` can still be called."""
    for data, checksum in _READ_CHECKED(db):
        if checksum not in (None, _checksum(db, str(data).encode())):
            raise damaged("its settings, totals or segments do not match their checksum")


def read_token(db: Connection) -> int:
    rows = _READ_TOKEN(db)
    if not rows:
        raise damaged("its settings are missing")
    token: int = rows[0][0]
    return token


def read_state(db: Connection) -> State:
    try:
        state = msgspec.json.decode(_READ(db)[0][0], type=State)
    except (IndexError, TypeError, msgspec.DecodeError) as error:
        raise damaged(f"its settings cannot be read: {error}") from error
    state.drop_unused_fields()
    return state
