"""What all adapters read from a document: its main text, and where that stands."""

from dataclasses import asdict
from typing import Any

from bm25db.document import outline
from bm25db.document.documents import Document, id_key
from bm25db.document.passages.joining import SPLIT_KEY
from bm25db.ingest.text import printable
from bm25db.pipeline.results import Hit, Location
from bm25db.query.options import SearchOptions

# A search with these loads no model and leaves no hit out, whatever the index has stored as its defaults.
BY_WORDS: SearchOptions = {"mode": "keyword", "rerank": False, "diversify": {}}
# One with these writes nothing: no log entry, and no changes of a followed table.
READING: SearchOptions = {**BY_WORDS, "log": False, "wait": False}


def main_key(document: Document, preferred: str = "text") -> str | None:
    """The key of the text to show: the preferred one or, in a document without it, that of the longest text."""
    texts = [key for key, value in document.items() if isinstance(value, str) and key != id_key(document)]
    return preferred if preferred in texts else max(texts, key=lambda key: len(document[key]), default=None)


def other_values(document: Document, shown: str | None) -> Document:
    """All but the id, the text that is shown, and what only serves to find locations and to join passages."""
    is_outlined = document.get(outline.KEY) == {} or outline.outline_of(document) != outline.Outline()
    hidden = {id_key(document), shown, SPLIT_KEY, outline.KEY if is_outlined else None}
    return {key: value for key, value in document.items() if key not in hidden}


def parent_of(hit: Hit) -> str | None:
    """The id of the document that the hit is a passage of. A short one is its own only passage."""
    parent = hit.document.get("parent")
    is_passage = isinstance(parent, str) and parent in (hit.id, hit.id.rpartition("#")[0])
    return parent if is_passage and type(hit.document.get("start")) is type(hit.document.get("end")) is int else None


def known(location: Location | None) -> dict[str, Any]:
    """The parts that are not None, with the path as valid text."""
    parts = asdict(location or Location())
    return {name: printable(value) if name == "path" else value for name, value in parts.items() if value is not None}
