"""What an index holds, as plain values for people to read."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

import msgspec

from bm25db.analysis import words
from bm25db.analysis.folding import normalize
from bm25db.analysis.loose import MARK, loose_spellings
from bm25db.document.documents import write_exported
from bm25db.document.records import decode
from bm25db.store.reader import Reader
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import execute


def stats(reader: Reader) -> dict[str, Any]:
    state, db, embedding = reader._state, reader._db, reader.settings.embedding
    fields = {}
    for name, weight in reader.weights.items():
        documents, length = (state.fields[name].documents, state.fields[name].words) if name in state.fields else (0, 0)
        fields[name] = {"weight": weight, "documents": documents, "mean_length": length / (documents or 1)}
        fields[name] |= {kind: True for kind in ("html", "named_only") if name in getattr(state, kind)}
    ranker = reader.resource("ranker")
    return {
        "documents": state.documents,
        "terms": reader.dictionary.count_terms(),
        "language": list(state.language) if isinstance(state.language, tuple) else state.language,
        "stop_words": None if state.stop_words is None else list(state.stop_words),
        "protected": list(state.protected),
        "fields": fields,
        "segments": len(reader.segments),
        "deleted": reader.segments.slots - state.documents,
        "bytes": execute(db, "PRAGMA page_count")[0][0] * execute(db, "PRAGMA page_size")[0][0],
        "format": int(schema.REVISION),
        "defaults": msgspec.to_builtins(state.defaults),
        "sources": reader.claims.sources(),
        "set_aside": reader.set_aside.reasons(),
        "vectors": embedding
        and {"model": embedding.name, "dimension": embedding.dimension, "documents": reader.vectors.count()}
        | ({"pooling": embedding.pooling} if embedding.pooling else {})
        | ({"prompts": prompts} if any((prompts := msgspec.to_builtins(embedding.prompts) or {}).values()) else {}),
        "ranker": ranker and {key: msgspec.to_builtins(value) for key, value in ranker.items() if key != "trees"},
        "log": state.log and {"on": state.logging, "logged": reader.log.count(), **msgspec.to_builtins(state.log)},
    }


def export(reader: Reader, file: TextIO) -> None:
    write_exported((decode(record).marked() for _, record in reader.blocks.scan()), file)


def analyze(reader: Reader, text: str) -> list[dict[str, Any]]:
    normal, loose, protected = normalize(text), defaultdict(list), reader.analyzer.protected
    for position, spelling in loose_spellings(normal, list(words.split(normal, protected)), protected):
        loose[position].append(spelling)
    return [
        {
            "term": term,
            "word": spelling,
            "position": position,
            "start": word.start,
            "end": word.end,
            "stop": reader.analyzer.is_stop_word(spelling),
            "loose": loose.pop(position, []),
        }
        for position, word in enumerate(words.locate(text, protected))
        for spelling in (word.spelling, *word.parts)
        for term in reader.analyzer.terms([spelling])[0]
    ]


def terms(reader: Reader, text: str | None, limit: int) -> list[dict[str, Any]]:
    if text is None:
        return [{"term": row.term, "documents": row.documents} for row in reader.dictionary.commonest_terms(limit)]
    wanted = [one["term"] for one in analyze(reader, text)]
    stored = {row.term: row for row in reader.find_terms(wanted)}
    return [
        {
            "term": term,
            "documents": stored[term].documents if term in stored else 0,
            "postings": list(islice(_postings(reader, stored[term].words), limit)) if term in stored else [],
        }
        for term in dict.fromkeys(wanted)
    ]


def _postings(reader: Reader, spellings: dict[str, int]) -> Iterator[dict[str, Any]]:
    """One for each text that has one of the words, with positions from 0 in that text."""
    names = {field.id: name for name, field in reader.fields.items()}
    ids = tuple(id for spelling, id in spellings.items() if not spelling.startswith(MARK))
    for strip in reader.strips:
        for slot, field, positions in strip.positions(strip.places(reader.db, ids)):
            if reader.live[slot]:
                yield {"id": reader.records([slot])[0].id, "field": names[field], "positions": positions}
