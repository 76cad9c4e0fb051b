"""Deriving the index again from the stored documents: all of it, or what a new stemmer changes."""

import copy
from collections.abc import Iterator
from itertools import compress, groupby

import numpy as np
from msgspec import Raw

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import union
from bm25db.documents import decode, id_of
from bm25db.store.postings import segments
from bm25db.store.postings.inversion import WINDOW, invert, texts_of
from bm25db.store.postings.segments import Segment
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import clear, damaged
from bm25db.store.tables import blocks, claims, dictionary, log, vectors
from bm25db.store.tables.dictionary import Dictionary
from bm25db.store.upkeep.check import postings_differences
from bm25db.store.writer import Writer

_BATCH = 1000
_DERIVED = schema.columns, schema.terms, schema.words, schema.segments, schema.postings, schema.lengths


def rebuild(writer: Writer, analyzer: Analyzer, salvage: bool = False) -> list[str]:
    """Returns the ids whose stored documents are lost, which is an error without `salvage`."""
    db, state = writer.db, writer.state
    clear(db, *_DERIVED)
    blocks.doubt_ids(db)
    state.language, state.analysis = analyzer.language, analyzer.fingerprint
    state.documents, state.fields, state.next_term = 0, {}, 0
    writer.segments, writer.dirty = [], True
    writer.use_analyzer(analyzer)
    for batch in _full_segments(blocks.scan(db, salvage)):
        blocks.register(db, sorted((id_of(decode(record)), number) for number, record in batch.items()))
        writer.append_segment(list(batch), list(batch.values()))
        state.next_number = max(state.next_number, max(batch) + 1)
    if (lost := blocks.drop_doubted(db)) and not salvage:
        raise damaged(f"{len(lost):,} stored documents are lost, such as {lost[0]!r}")
    claims.release(db, lost)
    log.forget(db, lost)
    vectors.drop_unfit(db, state)
    return lost


def _full_segments(stored: Iterator[tuple[int, Raw]]) -> Iterator[dict[int, Raw]]:
    batch: dict[int, Raw] = {}
    size = 0
    for number, record in stored:
        if batch and (len(batch) == segments.MAX_DOCUMENTS or size + len(record) > segments.MAX_BYTES):
            yield batch
            batch, size = {}, 0
        batch[number] = record
        size += len(record)
    if batch:
        yield batch


def reanalyse(writer: Writer) -> None:
    """Bring an index that another stemmer or Unicode version wrote in line with this one."""
    analyzer, before = writer.analyzer, writer.state.analysis
    rows = dictionary.words_starting(writer.db, "")
    stems = analyzer.terms([row.spelling for row in rows])
    old_stems = {row.spelling: row.term for row, stem in zip(rows, stems, strict=True) if row.term != stem}
    old = Analyzer(analyzer.language, old_stems)
    # How other rules or Unicode tables split a text cannot be repeated, so what they counted cannot be taken back.
    if before.rules != analyzer.fingerprint.rules or (
        before.unicode != analyzer.fingerprint.unicode
        and any(_splits_differently(writer, segment, old) for segment in writer.segments)
    ):
        rebuild(writer, analyzer)
        return
    writer.state.analysis, writer.dirty = analyzer.fingerprint, True
    affected = _documents_with(writer, old_stems)
    batches = [affected[start : start + _BATCH] for start in range(0, len(affected), _BATCH)]
    # A word has one term, so all its old occurrences must go before any new one arrives.
    writer.use_analyzer(old)
    for numbers in batches:
        writer.mask(list(zip(numbers, blocks.read(writer.db, numbers), strict=True)))
    writer.save_dictionary()
    writer.use_analyzer(analyzer)
    for numbers in batches:
        records = [(id_of(decode(record)), bytes(record)) for record in blocks.read(writer.db, numbers)]
        ids = {id: number for (id, _), number in zip(records, numbers, strict=True)}
        embedded = vectors.read(writer.db, numbers)
        writer.erase(ids)
        writer.put(records, {id: embedded[number] for id, number in ids.items() if number in embedded})
    writer.flush()


def _documents_with(writer: Writer, old_stems: dict[str, str]) -> list[int]:
    """The numbers of the live documents that have one of these spellings."""
    terms = [id for _, id, _ in dictionary.find_terms(writer.db, list(old_stems.values()))]
    by_id = {segment.id: segment for segment in writer.segments}
    found: list[int] = []
    for id, rows in groupby(segments.read_postings(writer.db, terms, positions=False), lambda row: row[0]):
        layout = writer.layouts.of(writer.db, by_id[id])
        entries = np.frombuffer(b"".join(row[1] for row in rows), "<u4")
        offsets = union(layout.windows.view(WINDOW)["document"][entries >> 8])
        numbers = layout.numbers[offsets[by_id[id].live()[offsets]]]
        # These have the old terms, but perhaps through words whose stems stay.
        vocabulary = Vocabulary(writer.analyzer)
        for number, record in zip(numbers.tolist(), blocks.read(writer.db, numbers.tolist()), strict=True):
            words = vocabulary.tokens([text for _, text in texts_of(record, writer.state.weights)]).words
            if any(vocabulary.spellings[word] in old_stems for word in words.tolist()):
                found.append(number)
    return found


def _splits_differently(writer: Writer, segment: Segment, analyzer: Analyzer) -> bool:
    """Only text beyond ASCII depends on the Unicode version."""
    layout, chosen = writer.layouts.of(writer.db, segment), segment.live()
    records = blocks.read(writer.db, layout.numbers[chosen].tolist())
    exotic = [not all(text.isascii() for _, text in texts_of(record, writer.state.weights)) for record in records]
    chosen[chosen] = exotic
    if not chosen.any():
        return False
    scratch = Dictionary(writer.db, copy.deepcopy(writer.state), analyzer)
    inverted = invert(compress(records, exotic), scratch.state, scratch.vocabulary)
    return any(postings_differences(writer.db, segment, layout, chosen, inverted, scratch))
