"""What an index holds, as plain values for people to read."""

from itertools import pairwise
from typing import Any, TextIO

import msgspec
import numpy as np

from bm25db.analysis import words
from bm25db.arrays import is_first
from bm25db.documents import decode_marked, id_of, to_exported, to_json
from bm25db.errors import OptionError
from bm25db.follow import catching_up as follow
from bm25db.store.postings.inversion import WINDOW
from bm25db.store.postings.segments import read_postings
from bm25db.store.reader import Reader
from bm25db.store.sqlite import schema
from bm25db.store.sqlite.sql import execute
from bm25db.store.tables import blocks, claims, dictionary, log, vectors


def stats(reader: Reader) -> dict[str, Any]:
    state, db, embedding = reader.state, reader.db, reader.state.embedding
    fields = {}
    for name, weight in reader.snapshot.weights.items():
        documents, length = (state.fields[name].documents, state.fields[name].words) if name in state.fields else (0, 0)
        fields[name] = {"weight": weight, "documents": documents, "mean_length": length / (documents or 1)}
    ranker = reader.resource("ranker")
    return {
        "documents": state.documents,
        "terms": dictionary.count_terms(db),
        "language": state.language,
        "fields": fields,
        "segments": len(reader.snapshot.segments),
        "deleted": reader.snapshot.size - state.documents,
        "bytes": execute(db, "PRAGMA page_count")[0][0] * execute(db, "PRAGMA page_size")[0][0],
        "format": int(schema.REVISION),
        "defaults": msgspec.to_builtins(state.defaults),
        "sources": claims.sources(db),
        "set_aside": follow.set_aside(db, state),
        "vectors": embedding
        and {"model": embedding.name, "dimension": embedding.dimension, "documents": vectors.count(db)},
        "ranker": ranker and {key: msgspec.to_builtins(value) for key, value in ranker.items() if key != "trees"},
        "log": state.log and {"on": state.logging, "logged": log.count(db), **msgspec.to_builtins(state.log)},
    }


def export(reader: Reader, file: TextIO) -> None:
    if not hasattr(file, "encoding"):
        raise OptionError(f"`export` takes a text file that is open for writing, not {file!r:.60}")
    file.writelines(to_json(to_exported(decode_marked(record))) + "\n" for _, record in blocks.scan(reader.db))


def analyze(reader: Reader, text: str) -> list[dict[str, Any]]:
    return [
        {
            "term": reader.analyzer.term(spelling),
            "word": spelling,
            "position": position,
            "start": word.start,
            "end": word.end,
            "stop": reader.analyzer.is_stop_word(spelling),
        }
        for position, word in enumerate(words.locate(text))
        for spelling in (word.spelling, *word.parts)
    ]


def terms(reader: Reader, text: str | None, limit: int) -> list[dict[str, Any]]:
    if text is None:
        return [{"term": term, "documents": count} for term, _, count in dictionary.commonest_terms(reader.db, limit)]
    wanted = [one["term"] for one in analyze(reader, text)]
    stored = {row[0]: row[1:] for row in dictionary.find_terms(reader.db, wanted)}
    return [
        {"term": term, "documents": stored[term][1], "postings": _postings(reader, stored[term][0], limit)}
        if term in stored
        else {"term": term, "documents": 0, "postings": []}
        for term in dict.fromkeys(wanted)
    ]


def _postings(reader: Reader, term: int, limit: int) -> list[dict[str, Any]]:
    """A term's first postings: one for each text that has it, with positions from 0 in that text."""
    names = {field.id: name for name, field in reader.state.fields.items()}
    found: list[dict[str, Any]] = []
    for id, entry_bytes, position_bytes in read_postings(reader.db, [term], positions=True):
        segment, base = reader.snapshot.by_id[id]
        layout, entries = reader.layout(segment), np.frombuffer(entry_bytes, "<u4").astype(np.int64)
        windows = (entries >> 8).repeat((entries & 0xFF) + 1)
        openings = layout.texts.searchsorted(layout.texts[windows])
        positions = (windows - openings << 8) + np.frombuffer(position_bytes, np.uint8)
        bounds = [*is_first(openings).nonzero()[0].tolist(), len(openings)]
        for start, end in pairwise(bounds):
            _, field, offset = layout.windows.view(WINDOW)[openings[start]].item()
            if len(found) == limit:
                return found
            if reader.snapshot.live[base + offset]:
                owner = id_of(reader.documents([base + offset])[0])
                found.append({"id": owner, "field": names[field], "positions": positions[start:end].tolist()})
    return found
