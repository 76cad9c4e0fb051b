"""Deriving the index again from the stored documents: all of it, or what a new stemmer changes."""

import copy
from collections.abc import Iterator
from itertools import compress

from msgspec import Raw

from bm25db.analysis.analyzer import Analyzer
from bm25db.analysis.vocabulary import Vocabulary
from bm25db.arrays import union
from bm25db.records import decode
from bm25db.store.postings import segments
from bm25db.store.postings.inversion import invert
from bm25db.store.postings.segments import Segment
from bm25db.store.reader import Reader
from bm25db.store.sqlite.sql import damaged
from bm25db.store.tables.dictionary import DictionaryChanges
from bm25db.store.upkeep.check import postings_differences
from bm25db.store.writer import Writer

_BATCH = 1000


def rebuild(writer: Writer, analyzer: Analyzer, salvage: bool = False) -> list[str]:
    """Returns the ids whose stored documents are lost, which is an error without `salvage`."""
    with writer.guarded():
        writer.forget_postings()
        writer.blocks.doubt_ids()
        writer.settings.language, writer.settings.analysis = analyzer.language, analyzer.fingerprint
        writer.use_analyzer(analyzer)
        for batch in _full_segments(writer.blocks.scan(salvage)):
            writer.blocks.register(sorted((decode(record).id, number) for number, record in batch.items()))
            writer.append_segment(list(batch), list(batch.values()))
        if (lost := writer.blocks.drop_doubted()) and not salvage:
            raise damaged(f"{len(lost):,} stored documents are lost, such as {lost[0]!r}")
        writer.claims.release(lost)
        writer.log.forget(lost)
        writer.vectors.drop_unfit()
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
    reader, analyzer, before = writer.reader(), writer.analyzer, writer.settings.analysis
    rows = writer.dictionary.words_starting("")
    stems = analyzer.terms([row.spelling for row in rows])
    old_stems = {row.spelling: row.term for row, stem in zip(rows, stems, strict=True) if row.term != stem}
    old = Analyzer(analyzer.language, old_stems)
    # How other rules or Unicode tables split a text cannot be repeated, so what they counted cannot be taken back.
    if before.rules != analyzer.fingerprint.rules or (
        before.unicode != analyzer.fingerprint.unicode
        and any(_splits_differently(reader, segment, old) for segment in reader.segments)
    ):
        rebuild(writer, analyzer)
        return
    writer.settings.analysis = analyzer.fingerprint
    affected = _documents_with(reader, old_stems)
    batches = [affected[start : start + _BATCH] for start in range(0, len(affected), _BATCH)]
    # A word has one term, so all its old occurrences must go before any new one arrives.
    writer.use_analyzer(old)
    for numbers in batches:
        writer.mask(list(zip(numbers, writer.blocks.read_bytes(numbers), strict=True)))
    writer.save_dictionary()
    writer.use_analyzer(analyzer)
    for numbers in batches:
        records = [(decode(record).id, bytes(record)) for record in writer.blocks.read_bytes(numbers)]
        ids = {id: number for (id, _), number in zip(records, numbers, strict=True)}
        embedded = writer.vectors.read(numbers)
        writer.erase(ids)
        writer.put(records, {id: embedded[number] for id, number in ids.items() if number in embedded})
    writer.flush()


def _documents_with(reader: Reader, old_stems: dict[str, str]) -> list[int]:
    """The numbers of the live documents that have one of these spellings."""
    terms = [row.id for row in reader.dictionary.find_terms(list(old_stems.values()))]
    slots = union(*(counts.slots for counts in reader.postings.counts(terms)))
    vocabulary, found = Vocabulary(reader.analyzer), []
    # These have the old terms, but perhaps through words whose stems stay.
    for number in reader.numbers(slots[reader.live[slots]].tolist()):
        (record,) = reader.blocks.read([number])
        words = vocabulary.tokens([text for _, text in record.texts(reader.settings.weights)]).words
        if any(vocabulary.spellings[word] in old_stems for word in words.tolist()):
            found.append(number)
    return found


def _splits_differently(reader: Reader, segment: Segment, analyzer: Analyzer) -> bool:
    """Only text beyond ASCII depends on the Unicode version."""
    chosen, weights = segment.live(), reader.settings.weights
    records = reader.blocks.read_bytes(reader.postings.layout(segment).numbers[chosen].tolist())
    exotic = [not all(text.isascii() for _, text in decode(record).texts(weights)) for record in records]
    chosen[chosen] = exotic
    if not chosen.any():
        return False
    scratch = DictionaryChanges(reader._db, copy.deepcopy(reader._state), analyzer)
    inverted = invert(compress(records, exotic), scratch.state, scratch.vocabulary)
    return any(postings_differences(reader.postings, segment, chosen, inverted, scratch))
