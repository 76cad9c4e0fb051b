"""One write transaction: collects documents, and turns them into segments and exact totals."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.contexts import contextmanager
from bm25db.document.records import Encoded, Record, RecordBytes, decode, decode_for_indexing
from bm25db.errors import StorageError
from bm25db.store.amending import Amendment, changed_cells, head_of
from bm25db.store.cache import Memory
from bm25db.store.merger import SegmentWriter
from bm25db.store.postings import segments
from bm25db.store.postings.inversion import Inverted, invert
from bm25db.store.postings.offloading import Portable, Workers, invert_in_worker
from bm25db.store.reader import Reader
from bm25db.store.recent import rows
from bm25db.store.recent.rows import RecentRows
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import Connection, clear, execute
from bm25db.store.tables.access import Tables
from bm25db.store.tables.state import MAX_FIELDS, new_token, read_state
from bm25db.store.tables.tally import Tally
from bm25db.store.tables.vectors import Vector

_BYTES_PER_STEP = 200_000  # For so many bytes that it writes, a commit does one more step of a large merge.


@dataclass(frozen=True)
class Changes:
    """What became of the documents given to `add_many`."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(self.added + other.added, self.changed + other.changed, self.unchanged + other.unchanged)


class Writer(Tables):
    """Changes to `settings` and through the tables are part of the transaction too."""

    def __init__(self, db: Connection, memory: Memory) -> None:
        self._db, self._memory = db, memory
        self.failure: BaseException | None = None
        self.hurried = False  # If so, it leaves all but the smallest merges to other writers.
        self._workers: Workers | None = None
        self._batch_documents = min(segments.MAX_DOCUMENTS, max(1, memory.for_writing // 2000))
        self._batch_bytes = min(segments.MAX_BYTES, memory.for_writing // 5)
        self._vocabulary_bytes = memory.for_writing * 4 // 5
        self._load()

    def _load(self) -> None:
        self._state = read_state(self._db)
        self._saved_state = self._state.encode()
        self._segments = SegmentWriter(self._db, self._state, self._memory)
        self._arriving: dict[str, bytes] = {}
        self._vectors: dict[str, Vector] = {}
        self._leaving: dict[str, tuple[int, bytes]] = {}
        self._amended: dict[int, Amendment] = {}  # By number.
        self._bytes = 0
        # The numbers and records of segments whose documents are stored, and whose postings a worker is making.
        self._offloaded: deque[tuple[list[int], list[bytes], Future[Portable]]] = deque()
        self.use_analyzer(self._memory.analyzer(self._state.language, self._state.stop_words, self._state.protected))

    def use_analyzer(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self._tally = Tally(self.dictionary, self._state, analyzer)

    @contextmanager
    def helped_by(self, workers: Workers | None) -> Iterator[None]:
        """Inside the block, they invert the segments of a load that has more than one."""
        before, self._workers = self._workers, workers or self._workers
        try:
            yield
            if self._offloaded:
                with self.guarded():
                    self.flush()
        finally:
            self._workers = before

    def is_full(self, documents: int, size: int) -> bool:
        """Whether a batch of so many documents, and of this size with the next, must be written before that."""
        return documents >= self._batch_documents or size > self._batch_bytes

    def reader(self) -> Reader:
        """A reader that sees everything written so far."""
        self.publish()
        return Reader(self._db, self._memory)

    def forget_postings(self) -> None:
        """Drop everything that derives from the stored documents, so that it can be written anew."""
        clear(self._db, *schema.DERIVED)
        self._state.documents, self._state.fields, self._state.next_word = 0, {}, 0
        self._state.merge, self._state.discarded, self._state.recent, self._state.recent_bytes = None, [], [], 0
        self._segments.segments, self._segments.changed = [], True

    def forget_terms(self) -> None:
        clear(self._db, schema.terms)

    def unfit(self, records: Sequence[Encoded]) -> dict[str, str]:
        """Why each record that `put` would refuse cannot be indexed. The others can be put together."""
        if self._state.weights is not None:
            return self._state.with_cut_markup(record for _, record in records)
        if self._leaving and len(self._state.fields) > MAX_FIELDS // 2:  # Their keys may make room.
            self.publish()
        return self._state.without_room(map(decode, self._arriving.values()), (decode(record) for _, record in records))

    def put(self, records: Sequence[Encoded], embedded: Mapping[str, Vector]) -> Changes:
        """Add or replace documents, with the vectors of those that have any."""
        self._state.refuse_cut_markup(record for _, record in records)
        with self.guarded():
            return self._put(records, embedded)

    def _put(self, records: Sequence[Encoded], embedded: Mapping[str, Vector]) -> Changes:
        numbers = self.blocks.numbers_of([id for id, _ in records])
        added = unchanged = 0
        for at, (id, record) in enumerate(records):
            if self.is_full(len(self._arriving), self._bytes + len(record)):
                self.flush(more_follow=True)
                numbers = self.blocks.numbers_of([id for id, _ in records[at:]])
            old = self._stored(id, numbers)
            current = old[1] if old else self._arriving.get(id)
            if record == current:
                unchanged += 1
                if old:
                    if id in embedded:
                        self.vectors.update({old[0]: embedded[id]})
                    continue
            elif old and (id in embedded or not self.vectors.read([old[0]])) and self._amend_to(record, *old):
                if id in embedded:
                    self.vectors.update({old[0]: embedded[id]})
                continue
            else:
                added += current is None
                self._vectors.pop(id, None)
                if (
                    current
                    and not old
                    and not Amendment(*map(decode_for_indexing, (current, record))).fits(self._state)
                ):
                    del self._arriving[id]  # Ties go by order of arrival, which must not depend on where batches end.
            if old:
                self._leaving[id] = old
            if id in embedded:
                self._vectors[id] = embedded[id]
            self._arriving[id] = record
            self._bytes += max(len(record), len(old[1]) if old else 0)
        return Changes(added, len(records) - added - unchanged, unchanged)

    def _amend_to(self, record: bytes, number: int, stored: bytes) -> bool:
        new, old = decode_for_indexing(record), decode_for_indexing(stored)
        if not Amendment(old, new).fits(self._state):
            return False
        head = decode_for_indexing(self.blocks.read_heads([number])[0])
        return self.amend(number, head, head_of(new, old, head))

    def heads(self, ids: Sequence[str]) -> dict[str, tuple[int, Record]]:
        """The number and head of each of these that is stored, and has not changed since the last flush."""
        numbers = self.blocks.numbers_of([id for id in ids if id not in self._leaving and id not in self._arriving])
        heads = map(decode_for_indexing, self.blocks.read_heads(list(numbers.values())))
        return {id: (number, head) for (id, number), head in zip(numbers.items(), heads, strict=True)}

    def amend(self, number: int, old: Record, new: Record) -> bool:
        """Give a document a new head without indexing it again. If it needs that, do nothing and return False."""
        if not Amendment(old, new).fits(self._state):
            return False
        with self.guarded():
            self.blocks.rewrite({number: new})
            earlier = self._amended.get(number)
            self._amended[number] = earlier.then(new) if earlier else Amendment(old, new)
            self._bytes += len(new.packed())
        return True

    def _flush_amended(self) -> None:
        stored, recent = self._stored_and_recent(self._amended)
        if recent:
            self._state.recent_amendments = new_token()
        for at, numbers, offsets in self._segments.locate(stored):
            segment, amendments = self._segments.segments[at], [self._amended[number] for number in numbers]
            by_offset = dict(zip(offsets.tolist(), amendments, strict=True))
            for key, values in changed_cells(by_offset, self._state.weights is None).items():
                self._segments.change_column(segment, key, values)
            self._segments.put(
                at, replace(segment, live_bytes=segment.live_bytes + sum(one.growth for one in amendments))
            )
        self._amended = {}

    def _stored_and_recent(self, numbers: Iterable[int]) -> tuple[list[int], list[int]]:
        ordered = sorted(numbers)
        first = bisect_left(ordered, self._state.recent[0]) if self._state.recent else len(ordered)
        return ordered[:first], ordered[first:]

    def delete(self, ids: Sequence[str]) -> int:
        if not ids:
            return 0
        with self.guarded():
            gone = {id for id in ids if self._arriving.pop(id, None)}
            numbers = self.blocks.numbers_of([id for id in ids if id not in self._leaving])
            for id in sorted(numbers, key=numbers.__getitem__):
                if self.is_full(len(self._leaving), self._bytes):
                    self.flush()
                if old := self._stored(id, numbers):
                    self._leaving[id] = old
                    self._bytes += len(old[1])
                    gone.add(id)
            if gone:
                self.claims.release(list(gone))
                self.log.forget(list(gone))
            return len(gone)

    def records(self, ids: Sequence[str]) -> dict[str, bytes]:
        """The current record of each id that has one."""
        numbers = self.blocks.numbers_of(ids)
        stored = {id: old[1] for id in numbers if (old := self._stored(id, numbers))}
        return stored | {id: self._arriving[id] for id in ids if id in self._arriving}

    def _stored(self, id: str, numbers: Mapping[str, int]) -> tuple[int, bytes] | None:
        """A stored document's number and record. They are read one by one, since any of them may be huge."""
        if id not in numbers or id in self._leaving:
            return None
        if self._offloaded and numbers[id] >= self._offloaded[0][0][0]:
            self.collect()
        return numbers[id], bytes(self.blocks.read_bytes([numbers[id]])[0])

    def flush(self, more_follow: bool = False) -> None:
        """Write the collected documents, and merge for a time that suits their size."""
        if not (self._arriving or self._leaving or self._amended or self._offloaded):
            return
        if self._amended:
            self._flush_amended()
        if self._leaving:
            self._mask(dict(self._leaving.values()))
            self.blocks.erase({id: number for id, (number, _) in self._leaving.items()})
            self.vectors.erase([number for number, _ in self._leaving.values()])
            self._leaving = {}
            self._state.drop_unused_fields()
        if self._arriving:
            self._write_arriving(more_follow)
        if self._offloaded and not more_follow:
            self.collect()
        if self._segments.changed or self._state.merge or self._state.discarded:
            self._segments.merge(steps=0 if self.hurried else 1 + self._bytes // _BYTES_PER_STEP)
        self._arriving, self._vectors, self._bytes = {}, {}, 0

    def _write_arriving(self, more_follow: bool) -> None:
        state, records = self._state, list(self._arriving.values())
        count, size = len(records), sum(map(len, records))
        is_small = count <= rows.SMALL_COMMIT and rows.fit(count, size) and not self._offloaded
        if not (is_small and rows.fit(len(state.recent) + count, state.recent_bytes + size)):
            self.fold(self.take_recent())
        if is_small:
            RecentRows(self._db, state).add(self._store_arriving(), records)
        elif self._workers and (more_follow or self._offloaded):
            self.append_in_turn(self._store_arriving(), records, more_follow)
        else:
            numbers: list[int] = []
            inverted = self._invert(records, meanwhile=lambda: numbers.extend(self._store_arriving()))
            self.append_segment(numbers, records, inverted)

    def take_recent(self) -> list[int]:
        """Drop the rows of the recent documents, whose numbers must then be given to `fold`."""
        if numbers := self._state.recent:
            RecentRows(self._db, self._state).remove(numbers)
        return numbers

    def fold(self, numbers: Sequence[int]) -> None:
        if numbers:
            self.append_segment(numbers, self.blocks.read_bytes(numbers))

    def _store_arriving(self) -> list[int]:
        numbers = self.blocks.append(self._arriving.values(), self._state.next_number)
        self.blocks.register(sorted(zip(self._arriving, numbers, strict=True)))
        embedded = zip(numbers, map(self._vectors.get, self._arriving), strict=True)
        self.vectors.write((number, vector) for number, vector in embedded if vector)
        return numbers

    def _mask(self, leaving: Mapping[int, RecordBytes]) -> None:
        """Take documents, given as records by number, out of the segments and the totals."""
        stored, recent = self._stored_and_recent(leaving)
        if recent:
            RecentRows(self._db, self._state).remove(recent)
        for at, numbers, offsets in self._segments.locate(stored):
            records = [leaving[number] for number in numbers]
            inverted = self._invert(records)  # This may save the tally, and start another.
            self._tally.count(inverted, -1)
            self._segments.put(at, self._segments.segments[at].without(offsets, sum(map(len, records))))

    def append_segment(
        self, numbers: Sequence[int], records: Sequence[RecordBytes], inverted: Inverted | None = None
    ) -> None:
        inverted = inverted or self._invert(records)
        self._tally.count(inverted, 1)
        self._state.next_number = max(self._state.next_number, numbers[-1] + 1)
        self._segments.append(numbers, sum(map(len, records)), inverted, self._tally.word_ids(), self._tally.folded)

    def append_in_turn(self, numbers: list[int], records: Sequence[RecordBytes], more_follow: bool) -> None:
        """Like `append_segment`, but it may be left to a worker until `collect`. A lone segment is not worth one."""
        if not (self._workers and (more_follow or self._offloaded)):
            self.collect()
            self.append_segment(numbers, records)
            return
        self._state.next_number = max(self._state.next_number, numbers[-1] + 1)
        plain, weights = list(map(bytes, records)), self._state.weights
        fields = None if weights is None else list(weights)
        html, protected = self._state.html, self.analyzer.protected
        answer = self._workers.submit(invert_in_worker, plain, fields, html, protected, self._vocabulary_bytes)
        self._offloaded.append((numbers, plain, answer))
        self.collect(leave=self._workers.processes)

    def collect(self, leave: int = 0) -> None:
        """Write the segments that workers have inverted, in order. Wait until at most so many are left."""
        with self.guarded():
            while self._offloaded and (len(self._offloaded) > leave or self._offloaded[0][2].done()):
                numbers, records, answer = self._offloaded.popleft()
                inverted = answer.result().numbered(records, self._state, self._vocabulary())
                del answer  # It holds the places a second time.
                self.append_segment(numbers, records, inverted)
                del inverted

    def _invert(self, records: Sequence[RecordBytes], meanwhile: Callable[[], object] = lambda: None) -> Inverted:
        return invert(records, self._state, self._vocabulary(), meanwhile)

    def _vocabulary(self) -> Vocabulary:
        if self._tally.vocabulary.weight > self._vocabulary_bytes:
            self.save_dictionary()
        return self._tally.vocabulary

    def merge_further(self) -> bool:
        """Work toward the fewest segments, without deleted documents. Returns whether more is to be done."""
        with self.guarded():
            self.fold(self.take_recent())
            return self._segments.merge(steps=20, thorough=True)

    def scrub(self) -> None:
        """Remove the last traces of deleted documents, and what has expired from the log. Fold, for a quick start."""
        self.log.expire()
        self._segments.scrub()
        self.vectors.write_codes(self.vectors.uncoded())
        if len(self._state.recent) > rows.SMALL_COMMIT:
            self.fold(self.take_recent())
            self._segments.merge(steps=0)

    def save_dictionary(self) -> None:
        before = self._state.words_token
        if added := self._tally.save():
            self._memory.advance("words", before, self._state.words_token, lambda words: words.extended(added))
        self.use_analyzer(self.analyzer)

    def publish(self) -> None:
        """Bring every table up to date, for a commit or for a read inside the transaction."""
        with self.guarded():
            self.flush()
            if self._segments.changed or self._state.encode() != self._saved_state:
                if self._tally.vocabulary.spellings:
                    self.save_dictionary()
                self._state.save(self._db)
                self._saved_state, self._segments.changed = self._state.encode(), False

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """After a failure here the tables may be half written, or rolled back by SQLite: nothing more may happen."""
        if self.failure is not None:
            raise StorageError(f"this transaction cannot go on after an error: {self.failure!r}")
        if not self._db.in_transaction:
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
            execute(self._db, "SAVEPOINT bm25db_part")
        try:
            yield
        except BaseException:
            if not isinstance(self.failure, StorageError):
                self.failure = None
                with self.guarded():
                    execute(self._db, "ROLLBACK TO bm25db_part")
                    execute(self._db, "RELEASE bm25db_part")
                    self._load()
            raise
        with self.guarded():
            execute(self._db, "RELEASE bm25db_part")
