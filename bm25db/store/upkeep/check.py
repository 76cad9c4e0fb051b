"""Recomputing everything from the stored documents, and naming what differs."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from bm25db.arrays import Mask, union
from bm25db.document.documents import id_of, pack, unpack
from bm25db.document.records import Record, decode_for_indexing
from bm25db.errors import DamagedError
from bm25db.store.postings.codec import Postings
from bm25db.store.postings.inversion import Inverted, among_windows, invert
from bm25db.store.postings.prefixes import AFTER_ALL, Prefixes, among_kept, joined, packed, prefix_windows
from bm25db.store.postings.segments import Segment
from bm25db.store.reader import Reader
from bm25db.store.recent.rows import RecentRows, inverted_row
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import execute
from bm25db.store.tables.blocks import ID_SUMS
from bm25db.store.tables.columns import Columns, by_key, presence
from bm25db.store.tables.dictionary import TERM_SUMS, WORD_SUMS, Dictionary, by_term
from bm25db.store.tables.sorted_values import SortedValues
from bm25db.store.tables.state import FieldTotals, State, verify_state
from bm25db.store.tables.tally import Tally

K = TypeVar("K")

_EXAMPLES = 5
_ID_SHOWN = 200  # Characters.


def check(reader: Reader) -> list[str]:
    audit = _Audit(reader)
    problems = _attempt("the file", audit.pages)
    for segment in reader._snapshot.stored:
        problems += _attempt(f"segment {segment.id}", lambda: audit.segment(segment))  # noqa: B023
    problems += _attempt("the recent documents", audit.recent)
    problems += _attempt("the totals", audit.totals) + _attempt("the tables", audit.tables)
    problems += _attempt("the vectors", reader.vectors.problems)
    problems += _attempt("the checksums", audit.checksums)
    return problems + _attempt("the followed tables", audit.rows)


def _attempt(subject: str, step: Callable[[], Iterable[str]]) -> list[str]:
    try:
        return [f"{subject}: {problem}" for problem in step()]
    except (DamagedError, LookupError, TypeError, ValueError) as error:  # Whatever arrays make of damaged bytes.
        return [f"{subject}: cannot be read: {str(error).partition('. `check`')[0]}"]


def postings_differences(
    postings: Postings, segment: Segment, chosen: Mask, expected: Inverted, tally: Tally
) -> Iterator[str]:
    """Compare what a segment holds about the chosen documents with a fresh inversion of just those."""
    windows = postings.layout(segment).windows
    kept = chosen[windows.documents]
    stored = windows._replace(documents=(chosen.cumsum() - 1)[windows.documents])
    if not all(np.array_equal(ours[kept], theirs) for ours, theirs in zip(stored, expected.windows, strict=True)):
        yield "the lengths differ from those of the documents"
    if not np.array_equal(
        among_windows(postings.layout(segment).read_line_ends().astype(np.int64), kept), expected.line_ends
    ):
        yield "the ends of lines differ from those of the documents"
    tokens, ids = among_windows(postings.tokens(segment.id), kept), tally.word_ids()
    wanted = np.sort(ids[expected.tokens >> 32] << 32 | expected.places)
    if not np.array_equal(tokens, wanted):
        names = dict(zip(ids.tolist(), tally.vocabulary.spellings, strict=True))
        wrong = union(np.setxor1d(tokens, wanted) >> 32).tolist()
        yield f"the postings or positions differ for {_some([names.get(id, f'word {id}') for id in wrong])}"


class _Audit:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._db = reader, reader._db
        self._postings = Postings(self._db, {})  # From the file, not from a cache.
        self._stored, self._dictionary = reader._state, Dictionary(self._db, is_wary=False)
        self._state: State = copy.deepcopy(reader._state)
        self._state.documents = 0
        self._state.fields = {name: FieldTotals(field.id) for name, field in reader._state.fields.items()}
        self._terms: Counter[str] = Counter()
        self._words: Counter[tuple[str, str]] = Counter()
        self._vectors = 0
        self._last_number = -1

    def pages(self) -> Iterator[str]:
        own = execute(self._db, "PRAGMA application_id")[0][0] == schema.APPLICATION_ID
        for scope in [str(_EXAMPLES)] if own else schema.metadata.tables:
            yield from (row for (row,) in execute(self._db, f"PRAGMA integrity_check({scope})") if row != "ok")

    def segment(self, segment: Segment) -> Iterator[str]:
        layout, live = self._postings.layout(segment), segment.live()
        if not self._last_number < segment.first == layout.numbers[0] or segment.dead != segment.size - live.sum():
            yield "its row in the segments table is wrong"
        self._last_number = layout.numbers[-1]
        numbers = layout.numbers[live].tolist()
        tally = Tally(self._dictionary, self._state, self._reader.analyzer)
        inverted = invert(self._reader.blocks.read_bytes(numbers), self._state, tally.vocabulary)
        tally.count(inverted, 1)
        self._terms.update(dict(zip(tally.terms, tally.term_changes.tolist(), strict=True)))
        self._words.update({(word, spelling): count for word, spelling, _, count in tally.word_rows()})
        yield from postings_differences(self._postings, segment, live, inverted, tally)

        kept = live.take(layout.windows.documents)
        stored = among_kept(joined(list(Prefixes(self._db).read(segment.id, len(kept), "", AFTER_ALL))), kept)
        size = len(inverted.windows.documents)
        expected = prefix_windows(inverted, tally.folded)
        if kept.sum() == size and list(packed(size, stored)) != list(packed(size, expected)):
            yield "the windows of short prefixes differ from those of the documents"

        if wrong := list(self._wrong_columns(segment, inverted.records)):
            yield f"the filter values differ for {_some(wrong)}"
        yield from self._registered(numbers, inverted.records)

    def recent(self) -> Iterator[str]:
        stored, numbers = RecentRows(self._db, self._state).read(), self._stored.recent
        if [number for number, _, _ in stored] != numbers or (numbers and numbers[0] <= self._last_number):
            yield "they are not those that the state lists"
            return
        records = self._reader.blocks.read_bytes(numbers)
        for (number, _, row), record in zip(stored, records, strict=True):
            expected, windows = inverted_row(record, self._state)
            self._state.add_to_totals(1, windows.field_totals(), 1)
            self._last_number, expected.size = number, row.size  # A change in place leaves the size as it was.
            if row != expected:
                yield f"the postings differ for document {number}"
        yield from self._registered(numbers, list(map(decode_for_indexing, records)))

    def _registered(self, numbers: list[int], records: list[Record]) -> Iterator[str]:
        """Check the ids of some documents, and count their vectors."""
        ids = [id_of(unpack(pack(record.document))) for record in records]
        registered = self._reader.blocks.numbers_of(ids)
        if wrong := [id for id, number in zip(ids, numbers, strict=True) if registered.get(id) != number]:
            yield f"the documents table is wrong for {_some(wrong)}"
        sizes = dict(self._reader.vectors.sizes(numbers[0], numbers[-1])) if numbers else {}
        width = 4 * self._state.embedding.dimension if self._state.embedding else 0
        self._vectors += sum(bool(width and sizes.get(number) and sizes[number] % width == 0) for number in numbers)

    def _wrong_columns(self, segment: Segment, records: list[Record]) -> Iterator[str]:
        columns, live = Columns(self._db), segment.live()
        offsets, nothing = np.flatnonzero(live), SortedValues.of(segment.size, [], [])
        expected = {key: (at, values) for key, at, values in by_key(records, self._state.weights is None)}
        for key in dict.fromkeys([*expected, *columns.keys(segment)]):
            (at, values), header = expected.get(key, ([], [])), columns.header(segment, key)
            wanted = SortedValues.of(
                segment.size, offsets[list(at)].tolist(), presence(values) if header and header.long else values
            )
            stored = SortedValues(segment.size, columns.read(segment, key).replaced(~live, nothing))
            if stored.data != wanted.data and _described(stored) != _described(wanted):
                yield key

    def totals(self) -> Iterator[str]:
        if self._stored.documents != self._state.documents:
            yield f"the document count is {self._stored.documents}, not {self._state.documents}"
        if wrong := [name for name, field in self._state.fields.items() if self._stored.fields.get(name) != field]:
            yield f"the total lengths differ for {_some(wrong)}"
        words = self._dictionary.words_starting("")
        if spelt := _differing({(row.word, row.spelling): row.documents for row in words}, self._words):
            yield f"the words table differs for {_some([spelling for _, spelling in spelt])}"
        if self._last_number >= self._stored.next_number or any(row.id >= self._stored.next_word for row in words):
            yield "the next document number or word id is already in use"
        if not self._reader.is_stale:  # Another stemmer's terms are not used.
            terms = list(self._dictionary.all_terms())
            if wrong := _differing({row.term: row.documents for row in terms}, self._terms):
                yield f"the document frequencies differ for {_some(wrong)}"
            if wrong := _differing({row.term: row.words for row in terms}, by_term(words, self._reader.analyzer)):
                yield f"the spellings differ for the terms {_some(wrong)}"

    def tables(self) -> Iterator[str]:
        blocks = self._reader.blocks
        for name, count in ("ids", blocks.count_ids()), ("records", sum(1 for _ in blocks.scan())):
            if count != self._state.documents:
                yield f"there are {count} stored {name} for {self._state.documents} indexed documents"
        if bodies := blocks.stray_bodies():
            yield f"{len(bodies)} long texts belong to no document"
        merging = [self._stored.merge.target] if self._stored.merge else []
        if strays := self._postings.count_strays([*self._reader.segments.by_id, *self._stored.discarded, *merging]):
            yield f"{strays} rows of postings belong to no segment"
        if strays := self._reader.vectors.count() - self._vectors:
            yield f"{strays} vectors have the wrong size or no document"
        for name in self._stored.resources:
            self._reader.resources.read(name)

    def checksums(self) -> Iterable[str]:
        verify_state(self._db)
        for sums in ID_SUMS, TERM_SUMS, WORD_SUMS:
            sums.verify_all(self._db)
        return ()

    def rows(self) -> Iterator[str]:
        ids_by_reason = defaultdict(list)
        for id, reason in self._reader.set_aside.reasons().items():
            ids_by_reason[reason].append(id if len(id) <= _ID_SHOWN else f"{id[:_ID_SHOWN]}...")
        for reason, ids in ids_by_reason.items():
            yield f"{_some(ids)}: {reason}"


def _described(values: SortedValues) -> tuple[object, object]:
    """Values that are equal, such as 1 and 1.0, may stand in either order."""
    offsets, packed = values.occurrences()
    return sorted(zip(offsets, map(pack, packed), strict=True)), list(map(values.key, range(values.count)))


def _differing(stored: Mapping[K, object], expected: Mapping[K, object]) -> list[K]:
    return [key for key in {**stored, **expected} if stored.get(key) != expected.get(key)]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
    return ", ".join(map(repr, names[:_EXAMPLES])) + more
