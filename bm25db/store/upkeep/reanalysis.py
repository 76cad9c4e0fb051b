"""Deriving the index again from the stored documents: all of it, or what a new stemmer changes."""

import copy
from collections.abc import Callable, Iterator
from itertools import compress
from typing import TypeAlias

from bm25db.analysis.analyzer import Analyzer
from bm25db.document.records import RecordBytes, decode
from bm25db.store.postings.inversion import invert
from bm25db.store.postings.segments import Segment
from bm25db.store.reader import Reader
from bm25db.store.sqlite.sql import damaged
from bm25db.store.tables.dictionary import by_term
from bm25db.store.tables.tally import Tally
from bm25db.store.upkeep.check import postings_differences
from bm25db.store.writer import Writer

Reporter: TypeAlias = Callable[[int, int], object] | None  # Called with the documents that are done, and the total.


def rebuild(writer: Writer, analyzer: Analyzer, salvage: bool = False, progress: Reporter = None) -> list[str]:
    """Returns the ids whose stored documents are lost, which is an error without `salvage`."""
    with writer.guarded():
        total = writer.document_count
        writer.forget_postings()
        writer.blocks.doubt_ids()
        writer.settings.language, writer.settings.analysis = analyzer.language, analyzer.fingerprint
        writer.use_analyzer(analyzer)
        for batch, more_follow in _full_segments(writer, salvage):
            if progress:
                progress(writer.document_count, total)
            writer.settings.refuse_cut_markup(batch.values())
            writer.blocks.register(sorted((decode(record).id, number) for number, record in batch.items()))
            writer.append_in_turn(list(batch), list(batch.values()), more_follow)
        writer.collect()
        if (lost := writer.blocks.drop_doubted()) and not salvage:
            raise damaged(f"{len(lost):,} stored documents are lost, such as {lost[0]!r}")
        writer.claims.release(lost)
        writer.log.forget(lost)
        writer.vectors.rebuild()
    return lost


def _full_segments(writer: Writer, salvage: bool) -> Iterator[tuple[dict[int, RecordBytes], bool]]:
    """The records of each by number, and whether more follow."""
    batch: dict[int, RecordBytes] = {}
    size = 0
    for number, record in writer.blocks.scan(salvage):
        if batch and writer.is_full(len(batch), size + len(record)):
            yield batch, True
            batch, size = {}, 0
        batch[number] = record
        size += len(record)
    if batch:
        yield batch, False


def reanalyse(writer: Writer, progress: Reporter = None) -> None:
    """Bring an index that other rules, another stemmer or another Unicode version wrote in line with this one."""
    before, now = writer.settings.analysis, writer.analyzer.fingerprint
    recent = writer.take_recent() if before.rules == now.rules else []
    if before.rules != now.rules or (before.unicode != now.unicode and _splits_otherwise(writer.reader())):
        rebuild(writer, writer.analyzer, progress=progress)
        return
    # Postings are those of written words, so a new stemmer only groups them in another way.
    reader, words = writer.reader(), writer.dictionary.words_starting("")
    documents = {row.spelling: row.documents for row in words if not row.is_loose}
    stored = {frozenset(row.words): row.documents for row in writer.dictionary.all_terms()}

    def count(spellings: dict[str, int]) -> int:
        if len(spellings) == 1:
            return documents.get(next(iter(spellings)), 0)
        return stored.get(frozenset(spellings)) or reader.count_with(spellings)

    writer.forget_terms()
    groups = sorted(by_term(words, writer.analyzer).items())
    writer.dictionary.add_to_terms((term, count(spellings), spellings) for term, spellings in groups)
    writer.settings.analysis = now
    writer.fold(recent)


def _splits_otherwise(reader: Reader) -> bool:
    return any(_segment_differs(reader, segment) for segment in reader.segments)


def _segment_differs(reader: Reader, segment: Segment) -> bool:
    """Only text beyond ASCII depends on the Unicode version."""
    chosen, weights, html = segment.live(), reader.settings.weights, reader.settings.html
    records = reader.blocks.read_bytes(reader.postings.layout(segment).numbers[chosen].tolist())
    exotic = [not all(text.isascii() for _, text in decode(record).texts(weights, html)) for record in records]
    chosen[chosen] = exotic
    if not chosen.any():
        return False
    scratch = Tally(reader.dictionary, copy.deepcopy(reader._state), reader.analyzer)
    inverted = invert(compress(records, exotic), scratch.state, scratch.vocabulary)
    return any(postings_differences(reader.postings, segment, chosen, inverted, scratch))
