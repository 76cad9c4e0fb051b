"""The best passages of a page's hits. Of a long text, the postings tell which window to look at."""

from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

import numpy as np
import regex

from bm25db.analysis.words import Protected, locate
from bm25db.arrays import Integers, is_first
from bm25db.document.records import Record
from bm25db.search.matches import Highlight
from bm25db.search.snippets.marking import Marker
from bm25db.search.snippets.snippet import Snippet, cut
from bm25db.store import Memory, Reader, Settings

LENGTH = 200  # Characters.
_LONG_TEXT = 3000
_BLANK = regex.compile(r"[\s。，、]")
_LAST_BLANK = regex.compile(r"(?r)[\s。，、]")

Lengths: TypeAlias = Mapping[str, int | None]  # By field. None is the whole text.
_Texts: TypeAlias = dict[str, list[str]]  # Of one hit, by field.


class _Region(NamedTuple):
    """The part of a text that is analysed. A snippet starts from a match in its core."""

    hit: int
    field: str
    text: str
    start: int
    end: int
    core: range


class _Window(NamedTuple):
    item: int  # Which of its field's texts it is in.
    items: int  # How many texts with words the field has.
    start: int
    end: int | None


def snippets_of(
    reader: Reader,
    highlights: Sequence[Highlight],
    slots: list[int],
    records: list[Record],
    lengths: Lengths | None,
    searched: Collection[str],
) -> list[dict[str, Snippet]]:
    """For each hit, a snippet of each field in `lengths`; or, without those, the best one of any searched field."""
    highlights = list({(*one[:4], one.marks, one.literal): one for one in highlights}.values())
    if reader.settings.named_only:
        searched = {*searched, *(field for one in highlights for field in one.fields)}
    texts = [
        _telling(record, reader.settings, searched)
        if lengths is None
        else _by_field(record.texts(lengths, reader.settings.html))
        for record in records
    ]
    regions = list(_regions(reader, highlights, slots, texts, lengths))
    marker = Marker(
        [one.text[one.start : one.end] for one in regions],
        [one.field for one in regions],
        highlights,
        reader.memory,
        reader.analyzer.protected,
    )
    bounds = marker.marks.texts.searchsorted(np.arange(len(regions) + 1)).tolist()
    starts, merits = marker.marks.starts.tolist(), marker.marks.merits.tolist()
    longest = [max(own, key=lambda field: sum(map(len, own[field])), default="") for own in texts]
    best: dict[tuple[int, str | None], tuple[float, int, int]] = {}  # The merit, region and mark for each snippet.
    for at, region in enumerate(regions):
        marks = [mark for mark in range(bounds[at], bounds[at + 1]) if region.start + starts[mark] in region.core]
        mark = max(marks, key=merits.__getitem__, default=-1)
        # The page shows the title anyway, so a match in the longest field counts double.
        merit = (merits[mark] if marks else 0.001) * (2 if region.field == longest[region.hit] else 1)
        purpose = region.hit, None if lengths is None else region.field
        if purpose not in best or merit > best[purpose][0]:
            best[purpose] = merit, at, mark
    found: list[dict[str, Snippet]] = [{field: Snippet(field, "", []) for field in lengths or ()} for _ in records]
    for _, at, mark in best.values():
        hit, field, text, start, _, _ = regions[at]
        length = LENGTH if lengths is None else lengths[field] or len(text)
        anchor = start + marker.span(mark)[0] if mark >= 0 else 0
        near = (one for one in range(bounds[at], bounds[at + 1]) if start + starts[one] <= anchor + length)
        spans = [(start + first, start + last) for first, last in map(marker.span, near)]
        found[hit][field] = cut(field, text, spans, anchor, length)
    return found


def marked_whole(text: str, highlights: Sequence[Highlight], field: str, protected: Protected) -> Snippet:
    marker = Marker([text], [None], highlights, Memory(), protected)
    return cut(field, text, list(map(marker.span, range(len(marker.marks.texts)))), 0, len(text))


def _by_field(texts: Iterable[tuple[str, str]]) -> _Texts:
    return {field: list(map(itemgetter(1), own)) for field, own in groupby(texts, itemgetter(0))}


def _telling(record: Record, settings: Settings, searched: Container[str]) -> _Texts:
    """A file's hit shows its path, so its name or folder is the snippet only if it has no other text."""
    texts = {
        field: own
        for field, own in _by_field(record.texts(settings.weights, settings.html)).items()
        if field in searched
    }
    path = str(record.document.get("path", "")) if "path" in record.unsearched else ""
    telling = {field: kept for field, own in texts.items() if (kept := [text for text in own if text not in path])}
    return telling or texts


def _regions(
    reader: Reader,
    highlights: Sequence[Highlight],
    slots: list[int],
    texts: list[_Texts],
    lengths: Lengths | None,
) -> Iterator[_Region]:
    margins = {}  # For each field that is too long to analyse.
    for hit, own in enumerate(texts):
        for field, items in own.items():
            length = LENGTH if lengths is None else lengths[field]
            if length and sum(map(len, items)) > _LONG_TEXT + 2 * length:
                margins[hit, field] = length + 50
    windows = _best_windows(reader, highlights, np.array(sorted({slots[hit] for hit, _ in margins}))) if margins else {}
    for hit, own in enumerate(texts):
        for field, items in own.items():
            window = windows.get((slots[hit], field), _Window(0, len(items), 0, 0))
            if (hit, field) in margins and len(items) != window.items:  # An item without words has no window.
                items = [text for text in items if any(locate(text))]
            if (hit, field) not in margins or len(items) != window.items:
                yield from (_Region(hit, field, text, 0, len(text), range(len(text))) for text in items)
                continue
            text, start, end = items[window.item], window.start, window.end
            core, margin = range(start, len(text) if end is None else end + 1), margins[hit, field]
            before = _LAST_BLANK.search(text, max(0, start - 2 * margin), max(0, start - margin))
            after = _BLANK.search(text, core.stop + margin, core.stop + 2 * margin)
            start, end = (
                before.end() if before else max(0, start - margin),
                after.start() if after else core.stop + margin,
            )
            yield _Region(hit, field, text, start, end, core)


def _best_windows(reader: Reader, highlights: Sequence[Highlight], slots: Integers) -> dict[tuple[int, str], _Window]:
    """For each slot and field, the first window that has a mark, and most of the query."""
    found = {}
    names = {field.id: name for name, field in reader.fields.items()}
    for strip in reader.strips:
        parts = [highlight.places(strip, slots) >> 8 for highlight in highlights]
        parts = [windows[is_first(windows)] for windows in parts]
        weights = np.repeat([highlight.weight + 0.1 for highlight in highlights], list(map(len, parts)))
        windows, inverse = np.unique(np.concatenate([np.zeros(0, np.int64), *parts]), return_inverse=True)
        owners = strip.counts(windows << 8)
        texts = owners.slots << 16 | owners.fields
        # The postings cannot tell whether an operator's words are written as one, so those may get no mark.
        marks = np.repeat([one.marks and not one.literal for one in highlights], list(map(len, parts)))
        order = np.lexsort([-np.bincount(inverse, weights), np.bincount(inverse, marks) == 0, texts])
        for at in order[is_first(texts.take(order))].tolist():
            slot, field, window = owners.slots.item(at), owners.fields.item(at), windows.item(at)
            ((segment, _, (offset,)),) = reader.segments.split(np.array([slot]))
            table = reader.layout(segment).windows
            own = slice(table.documents.searchsorted(offset.astype(np.uint16)), None)
            entries = strip.windows_of(np.array([slot]))
            before = (table.openings[own][: len(entries)] & (table.fields[own][: len(entries)] == field)).cumsum()
            item = before.item(window - (entries.item(0) >> 8)) - 1
            found[slot, names[field]] = _Window(item, before.item(-1), *strip.characters(window))
    return found
