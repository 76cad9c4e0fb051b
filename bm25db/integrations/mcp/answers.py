"""What the tools answer. Every part has a limit, so that no document can flood a model's context."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from bm25db.document import outline
from bm25db.document.documents import Document, selected, to_json
from bm25db.errors import OptionError
from bm25db.integrations.hits import known, main_key, other_values, parent_of
from bm25db.pipeline.results import Hit, Location, Results

T = TypeVar("T")

MAX_HITS = 50
MAX_FILES = 200
# These count characters.
MAX_LENGTH = 20_000  # Of a part of a text, and of a page's hits.
MAX_VALUE = 300  # Of a snippet, or any other value that stands beside the text.
MAX_VALUES = 2000  # Of one document's values together.
MAX_PATH = 1000


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def fitting(items: Iterable[T], length: int) -> Iterator[T]:
    """The first item, and as many more as stay within this length as JSON."""
    for at, item in enumerate(items):
        length -= len(to_json(item)) + 1
        if at and length < 0:
            return
        yield item


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def page(found: Results, offset: int, select: list[str]) -> dict[str, Any]:
    return _paged(found, offset, "hits", (_hit(hit, select) | _others(hit) for hit in found))


def files(found: Results, offset: int) -> dict[str, Any]:
    entries = (
        {"id": parent_of(hit.id, hit.document) or hit.id}
        | {key: _short(hit.document[key]) for key in ("title", "name_only") if hit.document.get(key)}
        for hit in found
    )
    folders = list(fitting((_short(one) for one in found.facets.get("folder", ()) if one), MAX_VALUES))
    return ({"folders": folders} if folders else {}) | _paged(found, offset, "files", entries)


def _paged(found: Results, offset: int, name: str, entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    hits = list(fitting(entries, MAX_LENGTH))
    answer: dict[str, Any] = {"total": found.total, name: hits}
    if hits and offset + len(hits) < (found.total or 0):
        answer["next_offset"] = offset + len(hits)
    if found.set_aside:
        answer["rows_that_cannot_be_indexed"] = found.set_aside
    return answer | behind(found.pending)


def behind(pending: int) -> dict[str, int]:
    return {"rows_not_yet_indexed": pending} if pending else {}


def _hit(hit: Hit, select: list[str]) -> dict[str, Any]:
    document, snippet = hit.document, hit.snippet
    answer: dict[str, Any] = {"id": hit.id, "score": round(hit.score, 3)}
    if (parent := parent_of(hit.id, hit.document)) not in (None, hit.id):
        answer["parent"] = parent
    if document.get("title"):
        answer["title"] = _short(document["title"])
    answer |= _cited(hit.location)
    if snippet and snippet.text:
        answer["snippet"] = _short(snippet.text)
        if isinstance(document.get(snippet.field), str):
            answer |= {"key": _short(snippet.field), "offset": snippet.start}
    return answer | (_values(selected(document, select)) if select else {})


def _others(hit: Hit) -> dict[str, Any]:
    """The next best passages of the hit's document."""
    shown = ("id", "page", "line", "heading", "snippet")
    also = [{key: value for key, value in _hit(one, []).items() if key in shown} for one in hit.inner[1:]]
    return {"matching_passages": hit.count, "also": also} if also else {}


def line_offset(document: Document, line: int) -> int:
    """Where a line of the file begins in the text. Lines before the text, such as front matter, give its start."""
    first, text = outline.outline_of(document).line, document.get("text")
    if first is None or not isinstance(text, str):
        raise OptionError("this document has no line numbers; use `offset`")
    lines = text.split("\n")
    if line >= first + len(lines):
        raise OptionError(f"line {line} is past the end: the last is {first + len(lines) - 1}")
    return sum(len(one) + 1 for one in lines[: max(0, line - first)])


def part(id: str, document: Document, key: str | None, offset: int, length: int) -> dict[str, Any]:
    """Some characters of one value, and the others in short. A document without any text is read as JSON."""
    if key is not None and key not in document:
        raise OptionError(f"the document has no key {key!r:.60}; it has {', '.join(document)}")
    key = main_key(document) if key is None else key
    whole = as_text(document if key is None else document[key])
    if offset > len(whole):
        raise OptionError(f"offset {offset} is past the end: the text has {len(whole)} characters")
    text = whole[offset : offset + length]
    answer = {"id": id, "key": _short(key), "offset": offset, "total_length": len(whole), "text": text}
    if offset + length < len(whole):
        answer["next_offset"] = offset + length
    if key == "text":
        here = outline.outline_of(document).of_part(whole, offset, offset + 1)
        answer |= _cited(Location(None, here.page, here.line, here.heading_at(0)))
    return answer | (_values(other_values(document, key)) if offset == 0 else {})


def _cited(location: Location | None) -> dict[str, Any]:
    return {name: _short(value, MAX_PATH if name == "path" else MAX_VALUE) for name, value in known(location).items()}


def _values(values: Document) -> dict[str, Any]:
    shown = dict(fitting(((_short(key), _short(value)) for key, value in values.items()), MAX_VALUES))
    return {"values": shown} | ({"values_left_out": len(values) - len(shown)} if len(shown) < len(values) else {})


def _short(value: Any, length: int = MAX_VALUE) -> Any:
    """The value itself or, if it is long, the start of its text."""
    text = as_text(value)
    return value if len(text) <= length else clipped(text, length)
