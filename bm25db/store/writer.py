"""One write transaction: collects documents, and turns them into segments and exact totals."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeAlias

import numpy as np
from msgspec import Raw

from bm25db.analysis.analyzer import Analyzer
from bm25db.arrays import find
from bm25db.contexts import contextmanager
from bm25db.errors import StorageError
from bm25db.store.postings import segments
from bm25db.store.postings.inversion import Inverted, invert, texts_of
from bm25db.store.postings.merging import fill, next_merge
from bm25db.store.postings.segments import Layouts, Segment
from bm25db.store.sqlite.sql import Connection, damaged, execute
from bm25db.store.tables import blocks, claims, columns, log, vectors
from bm25db.store.tables.dictionary import Dictionary
from bm25db.store.tables.state import MAX_FIELDS, State, read_state

MAX_VOCABULARY_BYTES = 140 << 20

Records: TypeAlias = Sequence[bytes | Raw]
# Gives the vectors of documents that are about to be written, by id.
Embed: TypeAlias = Callable[[Connection, State, Sequence[tuple[str, bytes]]], dict[str, bytes]]


@dataclass(frozen=True)
class Changes:
    """What became of the documents given to `add_many`."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(self.added + other.added, self.changed + other.changed, self.unchanged + other.unchanged)


class Writer:
    def __init__(
        self, db: Connection, layouts: Layouts, analyzers: Callable[[str | None], Analyzer], embed: Embed
    ) -> None:
        self.db = db
        self.layouts = layouts
        self.failure: BaseException | None = None
        self._analyzers, self._embed = analyzers, embed
        self._load()

    def _load(self) -> None:
        self.state = read_state(self.db)
        self.segments = segments.read_segments(self.db)
        self.dirty = False
        self._arriving: dict[str, bytes] = {}
        self._vectors: dict[str, bytes] = {}
        self._leaving: dict[str, tuple[int, bytes]] = {}
        self._bytes = 0
        self.use_analyzer(self._analyzers(self.state.language))

    def use_analyzer(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self.dictionary = Dictionary(self.db, self.state, analyzer)

    def embed(self, records: Sequence[tuple[str, bytes]]) -> dict[str, bytes]:
        return self._embed(self.db, self.state, records)

    def unfit(self, records: Sequence[tuple[str, bytes]]) -> dict[str, str]:
        """Why each record that `put` would refuse cannot be indexed. The others can be put together."""
        if self.state.weights is not None:
            return {}
        if self._leaving and len(self.state.fields) > MAX_FIELDS // 2:  # Their keys may make room.
            self.publish()
        fields = set(self.state.fields).union(*(_fields_of(record) for record in self._arriving.values()))
        reasons = {}
        for id, record in records:
            if len(fields) + len(new := _fields_of(record) - fields) > MAX_FIELDS:
                reasons[id] = (
                    f"its {len(new):,} new keys would pass the limit of {MAX_FIELDS:,} searched fields; "
                    "name the ones to search with `fields`"
                )
            else:
                fields |= new
        return reasons

    def put(self, records: Sequence[tuple[str, bytes]], embedded: Mapping[str, bytes]) -> Changes:
        """Add or replace documents, with the vectors of those that have any."""
        with self.guarded():
            return self._put(records, embedded)

    def _put(self, records: Sequence[tuple[str, bytes]], embedded: Mapping[str, bytes]) -> Changes:
        numbers = blocks.numbers_of(self.db, [id for id, _ in records])
        added = unchanged = 0
        for at, (id, record) in enumerate(records):
            if len(self._arriving) == segments.MAX_DOCUMENTS or self._bytes + len(record) > segments.MAX_BYTES:
                self.flush()
                numbers = blocks.numbers_of(self.db, [id for id, _ in records[at:]])
            old = self._stored(id, numbers)
            current = old[1] if old else self._arriving.get(id)
            if record == current:
                unchanged += 1
                if old:
                    if id in embedded:
                        self.dirty |= vectors.update(self.db, self.state, {old[0]: embedded[id]})
                    continue
            else:
                added += current is None
                self._vectors.pop(id, None)
            if old:
                self._leaving[id] = old
            if id in embedded:
                self._vectors[id] = embedded[id]
            self._arriving[id] = record
            self._bytes += max(len(record), len(old[1]) if old else 0)
        return Changes(added, len(records) - added - unchanged, unchanged)

    def delete(self, ids: Sequence[str]) -> int:
        if not ids:
            return 0
        with self.guarded():
            gone = {id for id in ids if self._arriving.pop(id, None)}
            numbers = blocks.numbers_of(self.db, [id for id in ids if id not in self._leaving])
            for id in sorted(numbers, key=numbers.__getitem__):
                if len(self._leaving) >= segments.MAX_DOCUMENTS or self._bytes > segments.MAX_BYTES:
                    self.flush()
                if old := self._stored(id, numbers):
                    self._leaving[id] = old
                    self._bytes += len(old[1])
                    gone.add(id)
            if gone:
                claims.release(self.db, list(gone))
                log.forget(self.db, list(gone))
            return len(gone)

    def records(self, ids: Sequence[str]) -> dict[str, bytes]:
        """The current record of each id that has one."""
        numbers = blocks.numbers_of(self.db, ids)
        stored = {id: old[1] for id in numbers if (old := self._stored(id, numbers))}
        return stored | {id: self._arriving[id] for id in ids if id in self._arriving}

    def _stored(self, id: str, numbers: Mapping[str, int]) -> tuple[int, bytes] | None:
        """A stored document's number and record. They are read one by one, since any of them may be huge."""
        if id not in numbers or id in self._leaving:
            return None
        return numbers[id], bytes(blocks.read(self.db, [numbers[id]])[0])

    def flush(self) -> None:
        """Write the collected documents as a segment, and merge at most about one full segment's worth."""
        if not (self._arriving or self._leaving):
            return
        self.dirty = True
        if self._leaving:
            self.mask(sorted(self._leaving.values()))
            self.erase({id: number for id, (number, _) in self._leaving.items()})
            self._leaving = {}
            self.state.drop_unused_fields()
        if self._arriving:
            numbers: list[int] = []
            records = list(self._arriving.values())
            inverted = self._invert(records, meanwhile=lambda: numbers.extend(self._store_arriving()))
            self.append_segment(numbers, records, inverted)
        self._arriving, self._vectors, self._bytes = {}, {}, 0
        self.merge(budget=0.5)

    def _store_arriving(self) -> list[int]:
        numbers = blocks.append(self.db, self._arriving.values(), self.state.next_number)
        self.state.next_number = numbers[-1] + 1
        blocks.register(self.db, sorted(zip(self._arriving, numbers, strict=True)))
        embedded = zip(numbers, map(self._vectors.get, self._arriving), strict=True)
        vectors.write(self.db, ((number, data) for number, data in embedded if data))
        return numbers

    def mask(self, leaving: Sequence[tuple[int, bytes | Raw]]) -> None:
        """Take documents, given as ascending numbers with their records, out of the segments and the totals."""
        firsts = [segment.first for segment in self.segments]
        for at, group in groupby(leaving, lambda item: bisect_right(firsts, item[0]) - 1):
            numbers, records = zip(*group, strict=True)
            if at < 0:
                raise damaged("a document is in no segment")
            offsets, present = find(self.layouts.of(self.db, self.segments[at]).numbers, np.array(numbers))
            if not present.all():
                raise damaged("a document is in no segment")
            inverted = self._invert(records)
            self.dictionary.count(inverted, -1)
            self.segments[at] = self.segments[at].without(offsets, sum(map(len, records)))
            self.segments[at].save(self.db)

    def erase(self, numbers: dict[str, int]) -> None:
        blocks.erase(self.db, numbers)
        vectors.erase(self.db, list(numbers.values()))

    def append_segment(self, numbers: Sequence[int], records: Records, inverted: Inverted | None = None) -> None:
        inverted = inverted or self._invert(records)
        self.dictionary.count(inverted, 1)
        self.segments.append(self._write(self.segments[-1].id + 1 if self.segments else 0, numbers, records, inverted))

    def _write(self, id: int, numbers: Sequence[int], records: Records, inverted: Inverted) -> Segment:
        size = sum(map(len, records))
        segment = segments.write_segment(self.db, id, numbers, size, inverted, self.dictionary.term_ids())
        columns.write_columns(self.db, segment, inverted.documents)
        return segment

    def _invert(self, records: Records, meanwhile: Callable[[], object] = lambda: None) -> Inverted:
        if self.dictionary.vocabulary.weight > MAX_VOCABULARY_BYTES:
            self.save_dictionary()
        return invert(records, self.state, self.dictionary.vocabulary, meanwhile)

    def merge(self, budget: float, thorough: bool = False) -> None:
        """A merge indexes the live documents again: one code path writes every segment."""
        for segment in [segment for segment in self.segments if segment.dead == segment.size]:
            segments.drop_segment(self.db, segment)
            self.segments.remove(segment)
        while budget > 0 and (chosen := next_merge(self.segments, thorough)):
            self.dirty = True
            parts = self.segments[chosen]
            budget -= sum(map(fill, parts))
            numbers = np.concatenate([self.layouts.of(self.db, part).numbers[part.live()] for part in parts]).tolist()
            for part in parts:
                segments.drop_segment(self.db, part)
            records = blocks.read(self.db, numbers)
            self.segments[chosen] = [self._write(parts[0].id, numbers, records, self._invert(records))]

    def scrub(self) -> None:
        if self.state.log:
            log.expire(self.db, self.state.log)
        for at, segment in enumerate(self.segments):
            if segment.scrubbed < segment.dead:
                columns.scrub(self.db, segment, self.layouts.of(self.db, segment).numbers)
                self.segments[at] = replace(segment, scrubbed=segment.dead)
                self.segments[at].save(self.db)
                self.dirty = True

    def save_dictionary(self) -> None:
        self.dictionary.save()
        self.use_analyzer(self.analyzer)

    def publish(self) -> None:
        """Bring every table up to date, for a commit or for a read inside the transaction."""
        with self.guarded():
            self.flush()
            if self.dirty:
                self.save_dictionary()
                self.state.save(self.db)
                self.dirty = False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """After a failure here the tables may be half written, or rolled back by SQLite: nothing more may happen."""
        if self.failure is not None:
            raise StorageError(f"this transaction cannot go on after an error: {self.failure!r}")
        if not self.db.in_transaction:
            raise StorageError("the transaction was ended inside `transaction()`; commit after leaving the block")
        try:
            yield
        except BaseException as error:
            self.failure = error
            raise

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """A part of the transaction that can fail alone, unless the failure is the database's."""
        self.publish()
        with self.guarded():
            execute(self.db, "SAVEPOINT bm25db_part")
        try:
            yield
        except BaseException:
            if not isinstance(self.failure, StorageError):
                self.failure = None
                with self.guarded():
                    execute(self.db, "ROLLBACK TO bm25db_part")
                    execute(self.db, "RELEASE bm25db_part")
                    self._load()
            raise
        with self.guarded():
            execute(self.db, "RELEASE bm25db_part")


def _fields_of(record: bytes) -> set[str]:
    return {field for field, _ in texts_of(record, None)}
